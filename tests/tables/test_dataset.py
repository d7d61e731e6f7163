import bz2
import gzip
import json
import lzma
from datetime import datetime
from decimal import Decimal

import cramjam
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from worker import tables
from worker.settings import load
from worker.settings.input import InputSettings
from worker.wire.batch import PRODUCTIVE, UNJUDGED, UNPRODUCTIVE, Origin
from worker.wire.incoming import Parser

CSV = "id,time,account,amount\nt1,2026-03-01T09:30:00Z,007,1234.5\nt2,2026-03-14T00:00:00Z,b,-2\n"
ROWS = [
    {"tenant": "default", "id": "t1", "time": "2026-03-01T09:30:00Z", "account": "007", "amount": 1234.5},
    {"tenant": "default", "id": "t2", "time": "2026-03-14T00:00:00Z", "account": "b", "amount": -2},
]
JSONL = "".join(json.dumps({key: row[key] for key in list(row)[1:]}) + "\n" for row in ROWS)


def mapping(*assignments):
    return load(assignments=[f"input.{text}" for text in assignments], environ={}).input


def rows(dataset):
    return [
        {key: value for key, value in row.items() if value is not None}
        for row in dataset.batch.messages().values()
    ]


@pytest.fixture
def read(tmp_path):
    def reading(content, *assignments, name="file.csv", **options):
        path = tmp_path / name
        if isinstance(content, pl.DataFrame):
            content.write_parquet(path := path.with_suffix(".parquet"))
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else bytes(content))
        return tables.read([path], mapping(*assignments), **options)

    return reading


@pytest.fixture
def counted(read):
    """For files whose times are 1, 2 and 3."""
    return lambda content, *assignments, **options: read(content, "epoch_unit=s", *assignments, **options)


def column(read, name, cells, *assignments):
    """What a file with these cells in one column gives for that field; a reason where the row is refused."""
    others = {"time": "2026-01-01", "account": "a", "amount": "1"}
    table = pl.DataFrame({"id": range(len(cells)), **others, name: cells})
    dataset = read(table.write_csv(), *assignments)
    found = {int(row["id"]): row.get(name) for row in rows(dataset)}
    found |= {rejection.offset - 2: rejection.reason for rejection in dataset.rejected}
    return [found[row] for row in range(len(cells))]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", CSV),
        ("a.tsv", CSV.replace(",", "\t")),
        ("a.txt", CSV.replace(",", " | ")),
        ("a.csv", "\ufeff" + CSV.replace("\n", "\r\n")),
        ("a.csv", CSV.replace("\n", "\r")),
        ("a.csv", "sep=;\n" + CSV.replace(",", ";").replace("1234.5", "1.234,50 €")),
        ("a.csv", 'Ledger, March\n"Two\nlines"\n\n' + CSV.replace("\nt2", "\n\n,,,\n  \nt2") + "\n\n"),
        ("a.csv", CSV.replace("id,time,account", " ID , Time,ACCOUNT")),
        ("a.csv", CSV.replace("\n", ",\n")),
        ("a.csv", CSV.replace("\nt1", "\n\nt1")),
        ("a.csv", CSV.replace("007", ' "007"').replace("t2", '"t2"')),
        ("a.csv.gz", gzip.compress(CSV.encode())),
        ("a.csv.bz2", bz2.compress(CSV.encode())),
        ("a.csv.xz", lzma.compress(CSV.encode())),
        ("a.jsonl.zst", cramjam.zstd.compress(JSONL.encode())),
        ("a.jsonl", "\ufeff" + JSONL.replace("\n", "\r\n\r\n").replace("account", "Account")),
        ("a.json", json.dumps(ROWS, indent=2)),
        ("a", pl.DataFrame(ROWS)),
    ],
    ids=lambda value: "",
)
def test_every_form_of_a_file_gives_the_clean_result(read, name, content):
    dataset = read(content, name=name)
    assert (rows(dataset), dataset.rejected) == (ROWS, [])


def test_typed_and_nested_parquet_columns(read):
    table = pl.DataFrame(
        {
            "id": [1],
            "time": pl.Series([datetime(2026, 3, 1, 10, 30)]).dt.replace_time_zone("Europe/Berlin"),
            "payer": [{"card": 42.0}],
            "amount": [Decimal("19.99")],
            "signals": [{"risk": 0.5}],
        }
    )
    expected = ROWS[0] | {"id": "1", "account": "42", "amount": 19.99, "signals": {"risk": 0.5}}
    assert rows(read(table, "fields.account=payer.card")) == [expected]


def test_a_parquet_time_in_the_wrong_unit_is_refused_and_does_not_wrap_round(read):
    times = pl.Series([2**62, 1772357400 * 10**9]).cast(pl.Datetime("ms"))
    dataset = read(pl.DataFrame(ROWS).with_columns(time=times))
    assert [rejection.reason for rejection in dataset.rejected] == ["out_of_range"] * 2


def test_signs_that_differ_stand_in_for_a_currency_column(counted):
    found = rows(counted("time,account,amount\n1,a,$5\n2,a,5 €\n3,a,5"))
    assert [row.get("currency") for row in found] == ["$", "€", None]


def test_signals_and_carried_fields_come_from_plain_columns(counted):
    dataset = counted(
        "time,account,amount,Risk,Note\n1,a,1,0.5,<b>\n2,a,1,,\n3,a,1,high,\n4,a,1,true,",
        "fields.signals.risk=risk",
        "carry=note",
    )
    assert [(row["signals"]["risk"], row["carry"]["note"]) for row in rows(dataset)] == [
        (0.5, "<b>"),
        (None, None),
        (1, None),
    ]
    assert [rejection.field for rejection in dataset.rejected] == ["signals.risk"]


@pytest.mark.parametrize(
    ("cells", "amounts"),
    [
        (
            ["$1,234.50", "-$3", "(4.00)", "5.00-", "USD 6", "\u22127", "12,34,567.00"],
            [1234.5, -3, -4, -5, 6, -7, 1234567],
        ),
        (["1.234,5", "1 234,50 €", "1.234", "0,125", "2,5"], [1234.5, 1234.5, 1234, 0.125, 2.5]),
        (["1.234", "1e3", "CHF 1'000.50"], [1.234, 1000, 1000.5]),
        (
            ["1.50", "2.50", "1,5", "5k", "12 CRS?", "$", "inf", "", "2e15"],
            [1.5, 2.5, *["bad_value"] * 5, "missing", "out_of_range"],
        ),
    ],
)
def test_spellings_of_amounts(read, cells, amounts):
    assert column(read, "amount", cells) == amounts


@pytest.mark.parametrize("amount", ["1.234", "1,234"])
def test_a_doubtful_decimal_mark_is_asked_about(counted, amount):
    content = f"time;account;amount\n1;a;{amount}\n"
    with pytest.raises(tables.TableError, match=rf"file.csv: amount has '{amount}'.*input.decimal_mark"):
        counted(content)
    found = {rows(counted(content, f"decimal_mark={mark}"))[0]["amount"] for mark in ("point", "comma")}
    assert found == {1.234, 1234}


@pytest.mark.parametrize(
    ("cell", "assignments"),
    [
        ("2026/3/14 13:05", ()),
        ("14.03.2026 14:05:00,0 +01:00", ()),
        ("3/14/26 1:05 PM", ()),
        ("14-Mar-26 13:05", ()),
        ("Sat, 14 Mar 2026 13:05:00 GMT", ()),
        ("March 14th, 2026 at 1:05 p.m.", ()),
        ("2026-03-14 13:05:00 UTC", ()),
        ("20260314130500", ()),
        ("1773493500", ()),
        ("1773493500000.0", ()),
        ("46095.545138889", ("time_format=spreadsheet",)),
        ("13h05 14 03 2026", ("time_format=%Hh%M %d %m %Y",)),
    ],
)
def test_spellings_of_times(read, cell, assignments):
    assert column(read, "time", [cell, "soon", ""], *assignments) == [
        "2026-03-14T13:05:00Z",
        "bad_value",
        "missing",
    ]


def test_one_clear_date_settles_the_order_of_a_column(read):
    assert column(read, "time", ["01/02/2026", "13/02/2026"])[0] == "2026-02-01T00:00:00Z"
    assert column(read, "time", ["01/02/2026 12:10 AM"], "date_order=mdy") == ["2026-01-02T00:10:00Z"]


@pytest.mark.parametrize(
    ("cells", "option"),
    [
        (["01/02/2026"], "date_order"),
        (["13/02/2026", "02/13/2026"], "date_order"),
        (["26-03-14"], "time_format"),
        (["46095"], "time_format=spreadsheet"),
        (["the ides of March"], "time_format"),
    ],
)
def test_doubtful_times_are_asked_about(read, cells, option):
    with pytest.raises(tables.TableError, match=f"input.{option}"):
        column(read, "time", cells)


def test_identifiers_stay_as_written_unless_a_spreadsheet_has_ruined_them(read):
    cells = ["007", "12e45", 'a "b"\n\\', "NULL", "4.12345E+15", "x" * 257]
    assert column(read, "device", cells) == [*cells[:3], None, "bad_value", "too_long"]


def test_a_bad_row_is_rejected_with_its_file_row_and_text(read):
    dataset = read("Title\n" + CSV + "\nt3,2026-03-15,c,1,234.50\nt4,2026-03-15\nTotal,,,1232.5\n")
    assert rows(dataset) == ROWS
    assert [(rejection.offset, rejection.reason, rejection.input) for rejection in dataset.rejected] == [
        (6, "bad_row", "t3,2026-03-15,c,1,234.50"),
        (7, "missing", "t4,2026-03-15,,"),
        (8, "missing", "Total,,,1232.5"),
    ]
    assert dataset.rejected[0].source.endswith("file.csv")


def test_a_stray_quote_inside_a_cell_swallows_no_rows(counted):
    dataset = counted(
        'time,account,amount,counterparty\n1,a,1,5" disks\n2,b,2,x\n3,c,3,"y, z"\n4,d,4,3" nails\n5,e,5,7"\n'
    )
    assert [row["counterparty"] for row in rows(dataset)] == ['5" disks', "x", "y, z", '3" nails', '7"']


def test_fields_that_few_json_lines_have_are_still_read(counted):
    usual = {"time": 1, "account": "a", "amount": 1, "shop": {"id": 1}}
    lines = [usual] * 1001 + [usual | {"tenant": "rare", "device": "d"}] + [usual] * 999
    found = rows(counted("\n".join(map(json.dumps, lines)), name="a.jsonl"))
    assert len(found) == 2001
    assert [(row["tenant"], row.get("device")) for row in found[1000:1002]] == [
        ("default", None),
        ("rare", "d"),
    ]


def test_json_lines_are_refused_just_as_messages_are(read):
    bad = [
        b"{",
        b"[]",
        b'{"id":"x","time":1,"account":"\xff","amount":1}',
        b'{"id":"x","time":1,"amount":true}',
    ]
    dataset = read(JSONL.encode() + b"\n".join(bad), name="a.jsonl")
    _, expected = Parser(mapping("tenant=default")).transactions(
        bad, range(3, 7), Origin(dataset.rejected[0].source)
    )
    assert (rows(dataset), dataset.rejected) == (ROWS, expected)


@pytest.mark.parametrize(
    ("name", "content", "assignments", "cause"),
    [
        (
            "a.csv",
            CSV.replace("account", "payer"),
            (),
            "--map account=COLUMN. The columns are 'id', 'time', 'payer'",
        ),
        ("a.jsonl", JSONL.replace("account", "payer"), (), "--map account=COLUMN"),
        ("a.csv", CSV, ("fields.device=acount",), "did you mean 'account'"),
        ("a.csv", CSV, ("fields.tenant=bank",), "no column 'bank'"),
        ("a.csv", CSV.replace("id,", "amount,"), (), "more than one column"),
        ("a.csv", CSV.encode("utf-16"), (), "input.encoding"),
        ("a.csv", CSV + 't3,1,"open,1\nt4,2,b,1\n', (), "quote"),
        ("a.csv.gz", gzip.compress(CSV.encode())[:-9], (), "decompressed"),
        ("a.parquet", "PAR1", (), "a.parquet"),
        ("a", pl.DataFrame(ROWS).with_columns(amount=True), (), "amount holds Boolean"),
        ("a.xlsx", "PK", (), "as CSV"),
        ("a.jsonl", CSV, (), "no line is a JSON object"),
    ],
    ids=lambda value: "",
)
def test_a_bad_file_names_the_cause_and_the_option(read, name, content, assignments, cause):
    with pytest.raises(tables.TableError, match=cause):
        read(content, *assignments, name=name)


def test_a_named_encoding_and_separator_are_used(read):
    assert rows(read(CSV.replace(",", "~").encode("utf-16"), "encoding=utf-16", "separator=~")) == ROWS


@pytest.mark.parametrize(
    "content",
    ["", "time,account,amount,fraud", pl.DataFrame(ROWS).with_columns(fraud=1).clear()],
    ids=lambda _: "",
)
def test_a_file_without_rows_is_an_empty_dataset(read, content):
    dataset = read(content, labels="fraud")
    assert (len(dataset.batch), dataset.rejected, len(dataset.labels)) == (0, [], 0)


def test_labels_and_their_times_follow_their_rows(counted):
    content = "time,account,amount,fraud,known\n3,a,1,YES,9\n0,,1,1,9\n2,b,1,0,\n1,c,1,,\n"
    dataset = counted(content, labels="Fraud", label_time="known")
    assert dataset.labels.tolist() == [UNJUDGED, UNPRODUCTIVE, PRODUCTIVE]
    assert dataset.label_times.tolist() == [tables.NO_TIME, tables.NO_TIME, 9_000_000]
    with pytest.raises(tables.TableError, match=r"row 2 has the label 'bad'.*input.true_words"):
        counted(content.replace("YES", "bad"), labels="fraud")


def test_judgments_under_the_contracts_names_need_no_mapping_of_their_own(counted):
    dataset = counted(
        "ID,Time,productive\nt1,5,yes\nt2,6,\n", "fields.id=TX", "fields.account=CARD", judgments=True
    )
    assert [row["productive"] for row in dataset.batch.messages().values()] == [True, None]


def test_made_up_ids_depend_on_the_row_and_not_on_the_file(counted):
    ids = [row["id"] for row in rows(counted("time,account,amount\n1,7,1\n1,7,1\n2,7,1\n"))]
    other = counted(
        '{"time":2,"account":7,"amount":1.0}\n{"time":1,"account":7,"amount":1}\n', name="b.jsonl"
    )
    assert len(set(ids)) == 3
    assert [row["id"] for row in rows(other)] == [ids[0], ids[2]]


cells = st.tuples(st.integers(1, 3), st.sampled_from("ab"), st.integers(1, 2))


@settings(max_examples=20)
@given(st.lists(st.lists(cells, max_size=4), min_size=1, max_size=3), st.randoms())
def test_the_order_of_files_changes_nothing(tmp_path_factory, files, random):
    folder = tmp_path_factory.mktemp("files")
    paths = [folder / f"{number}.csv" for number in range(len(files))]
    for path, lines in zip(paths, files, strict=True):
        path.write_text("time,account,amount\n" + "".join("{},{},{}\n".format(*line) for line in lines))
    found = rows(tables.read(paths, InputSettings(epoch_unit="s")))
    assert found == rows(tables.read(random.sample(paths, len(paths)), InputSettings(epoch_unit="s")))
    assert [row["time"] for row in found] == sorted(row["time"] for row in found)
    assert len({row["id"] for row in found}) == sum(map(len, files))


@given(st.lists(st.text(min_size=1, max_size=6), min_size=1, max_size=4))
def test_a_table_and_a_message_spell_an_identifier_alike(tmp_path_factory, accounts):
    path = tmp_path_factory.mktemp("files") / "a.parquet"
    sent = [ROWS[0] | {"account": account} for account in accounts]
    pl.DataFrame(sent).write_parquet(path)
    batch, _ = Parser(InputSettings()).transactions(
        [json.dumps(row).encode() for row in sent], range(len(sent)), Origin("")
    )
    assert tables.read([path], InputSettings()).batch.texts["account"].data == batch.texts["account"].data


def test_real_ledgers_whose_columns_change_by_month(shared):
    fields = "time=TRANS DATE", "account=CARD NUMBER", "amount=ORIGINAL GROSS AMT", "category=MCC CODE"
    paths = (shared / "data/birmingham").glob("*.csv.gz")
    dataset = tables.read(paths, mapping(*(f"fields.{text}" for text in fields)))
    assert (len(set(dataset.batch.texts["id"].values())), dataset.rejected) == (49_197, [])
