"""Files as banks, card issuers, spreadsheets and warehouses write them."""

import json
import re
import shlex
import sys
import uuid
from datetime import date, datetime, time
from decimal import Decimal
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter
import xlwt

from tests.recording.staged import oddsmith
from tests.tables.test_dataset import CSV, ROWS, column, mapping, read, rows  # noqa: F401
from worker import tables
from worker.errors import OddsmithError
from worker.replay.run import Run
from worker.settings import SettingsError, load
from worker.wire.batch import PRODUCTIVE, UNPRODUCTIVE, Origin
from worker.wire.incoming import Parser

# ruff: noqa: F811

MORNING = "2026-03-04T09:05:00Z"
LONDON = "timezone=Europe/London"


def values(dataset, name):
    assert not dataset.rejected
    return [row.get(name) for row in rows(dataset)]


def parsed(messages, *assignments):
    sent = [
        json.dumps({"id": 1, "time": MORNING, "account": "a", "amount": 1} | each).encode()
        for each in messages
    ]
    parser = Parser(mapping("tenant=t", *assignments))
    batch, rejected = parser.transactions(sent, range(len(sent)), Origin("payments"))
    assert not rejected
    return batch.messages().values()


def decisions(folder="run"):
    return [json.loads(line) for line in Path(folder, "decisions.jsonl").read_text().splitlines()]


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("cells", "assignments"),
    [
        ("2026-03-04,09:05", ()),
        ("9:05 AM,2026-03-04", ()),
        ("20260304,905", ()),
        ("20260304,090500", ()),
        ("2026-03-04 00:00:00,09:05:00", ()),
        ("4 March 2026,10:05 CET", ()),
        ("04/03/2026,09:05", ("date_order=dmy",)),
        ("2026,3,4,9:05", ()),
        ("2026,March,4,9,5", ()),
        ("2026,3,4,9,5,0", ()),
        ("3,4,2026,09:05", ("date_order=mdy",)),
        ("260304,09h05", ("time_format=%y%m%d %Hh%M",)),
    ],
)
def test_a_time_in_several_columns(read, cells, assignments):
    names = list("uvwxyz"[: cells.count(",") + 1])
    content = f"account,amount,{','.join(names)}\na,1,{cells}\n"
    assert values(read(content, f"fields.time={names}", *assignments), "time") == [MORNING]


def test_a_date_that_lacks_its_clock_is_not_midnight(read):
    dataset = read("d,c,account,amount\n2026-03-04,09:05,a,1\n2026-03-04,,a,1\n", "fields.time=['d','c']")
    assert [(each.offset, each.field) for each in dataset.rejected] == [(3, "time")]


def test_joined_accounts_differ_whenever_their_parts_do_in_files_and_messages_alike(read):
    parts = [(10, "A1"), (11, "A1"), (1, "0A1"), ("1/0", "A1"), (1, "0/A1"), (None, "A1")]
    table = pl.DataFrame([{"time": MORNING, "amount": 1, "b": b and str(b), "n": n} for b, n in parts])
    joined = "fields.account=['b','n']"
    accounts = values(read(table, joined), "account")
    assert (accounts[0], len(set(accounts))) == ("10/A1", len(parts))
    assert values(read(table.write_ndjson(), joined, name="a.jsonl"), "account") == accounts
    assert [row["account"] for row in parsed([{"b": b, "n": n} for b, n in parts], joined)] == accounts


def test_messages_take_joined_times_two_amounts_a_constant_account_and_a_zone():
    message = {"d": "2026-06-01", "c": "10:00", "in": 20}
    settings = "fields.time=['d','c']", "fields.debit=out", "fields.credit=in", "account=mine", LONDON
    [row] = parsed([message], *settings)
    assert (row["time"], row["amount"], row["account"]) == ("2026-06-01T09:00:00Z", -20, "mine")


def test_judgments_under_their_own_names_fit_a_joined_mapping(read):
    joined = "fields.time=['d','c']", "fields.account=['b','n']"
    assert values(read(f"id,time,productive\n1,{MORNING},yes\n", *joined, judgments=True), "time") == [
        MORNING
    ]


def test_a_list_in_toml_joins_and_a_name_in_brackets_does_not():
    Path("a.toml").write_text('[input.fields]\ntime = ["Day", "Clock"]\n')
    fields = load(Path("a.toml"), ["input.fields.account=[Card, no]"], environ={}).input.fields
    assert (fields.time, fields.account) == (("Day", "Clock"), "[Card, no]")


@pytest.mark.parametrize(
    "assignments", [["timezone=Mars"], ["epoch_origin=2026-01-01"], ["fields.amount=a", "fields.debit=b"]]
)
def test_settings_that_cannot_work_are_refused(assignments):
    with pytest.raises(SettingsError):
        mapping(*assignments)


@pytest.mark.parametrize(
    ("body", "amounts"),
    [
        ("10.00;|;20.00|0;5|-3;|4;", [10, -20, -5, -3, 4]),
        ("-10.00;-|-;20.00", [10, -20]),
        ("1.200;|;2,50", [1200, -2.5]),
    ],
)
def test_debits_and_credits(read, body, amounts):
    content = "time;out;in\n" + "".join(f"{MORNING};{cells}\n" for cells in body.split("|"))
    assert values(read(content, "fields.debit=out", "fields.credit=in", "account=me"), "amount") == amounts


def test_cr_and_dr_are_signs_and_no_part_of_a_currency(read):
    cells = ["10.00 DR", "20.00CR", "Cr. 1,000.50", "$5 cr", "7 IDR", "8 SCR", "CRC 9", "-2 CR"]
    assert column(read, "amount", cells) == [10, -20, -1000.5, -5, 7, 8, 9, "bad_value"]


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl", "a.parquet"])
@pytest.mark.parametrize(
    ("number", "assignments", "expected"),
    [
        (20260304, (), "2026-03-04T00:00:00Z"),
        (202603040905, (), MORNING),
        (20260304090500, (), MORNING),
        (260304, ("time_format=%y%m%d",), "2026-03-04T00:00:00Z"),
        (3, ("epoch_unit=d", "epoch_origin=2026-03-01"), "2026-03-04T00:00:00Z"),
        (25, ("epoch_unit=h",), "1970-01-02T01:00:00Z"),
    ],
)
def test_a_number_is_in_the_1970s_only_when_asked(read, name, number, assignments, expected):
    table = pl.DataFrame({"time": [number], "account": "a", "amount": 1})
    content = {"a.csv": table.write_csv(), "a.jsonl": table.write_ndjson()}.get(name, table)
    assert values(read(content, *assignments, name=name), "time") == [expected]
    if assignments:
        with pytest.raises(tables.TableError, match=f"1970s.*input.{assignments[0]}"):
            read(content, name=name)


def test_a_stray_zero_among_epochs_is_rejected(read):
    assert column(read, "time", ["1772615100", "0"]) == [MORNING, "bad_value"]


@pytest.mark.parametrize("assignments", [(), ("time_format=%d/%m/%Y",)])
@pytest.mark.parametrize(("stray", "rejected"), [(0, 1), ("soon", 1), ("1975-01-01", 0)])
def test_a_stray_time_in_json_stops_nothing(read, stray, rejected, assignments):
    content = json.dumps([*ROWS, ROWS[0] | {"time": stray}])
    dataset = read(content, *assignments, name="a.json")
    assert (len(dataset.batch), len(dataset.rejected)) == (3 - rejected, rejected)


def test_a_declared_time_in_json_is_not_in_the_1970s_in_silence(read):
    declared = load(assignments=["features.times=opened"], environ={})
    with pytest.raises(tables.TableError, match="1970s"):
        read(json.dumps(ROWS[0] | {"opened": 20240301}), name="a.jsonl", declared=declared)


def test_messages_in_the_1970s_are_read_with_one_warning(caplog):
    parsed([{"time": 5}], "epoch_unit=s")
    parsed([{"time": "1975-01-01"}])
    assert not caplog.records
    assert len(parsed([{"time": 5}, {"time": 6}])) == 2
    assert ["input.epoch_unit" in message for message in caplog.messages] == [True]


@pytest.mark.parametrize(
    ("cell", "assignments"),
    [
        ("2026-03-04 04:05:00 EST", ()),
        ("March 4, 2026 1:05 AM PST", (LONDON,)),
        ("2026-03-04 10:05 Europe/Berlin", ()),
        ("2026-03-04T10:05:00+01:00[Europe/Berlin]", ()),
        ("2026-03-04 03:05 CST", ("timezone=America/Chicago",)),
        ("2026-03-04 17:05 CST", ("timezone=Asia/Shanghai",)),
        ("2026-03-04 04:05:00 EST", ("time_format=%Y-%m-%d %H:%M:%S %Z",)),
        ("Wed Mar 04 04:05:00 EST 2026", ("time_format=%a %b %d %T %Z %Y",)),
        *(
            (cell, ("timezone=Asia/Tokyo",))
            for cell in (
                MORNING,
                "2026-03-04 18:05",
                "4 Mar 2026 18:05",
                "4 Mar 2026 09:05 UTC",
                "202603041805",
                "20260304T090500Z",
                "2026-03-04T08:05-01",
                "1772615100",
            )
        ),
        ("04|03|26 18:05", ("timezone=Asia/Tokyo", "time_format=%d|%m|%y %H:%M")),
    ],
)
def test_zones(read, cell, assignments):
    assert column(read, "time", [cell], *assignments) == [MORNING]


def test_a_zone_name_with_several_meanings_is_asked_about(read):
    with pytest.raises(tables.TableError, match=r"CST.*input.timezone"):
        column(read, "time", ["2026-03-04 03:05 CST"])


def test_a_time_that_a_clock_change_repeats_or_skips_has_the_offset_before_it(read):
    cells = ["2026-03-29 01:30", "2026-10-25 01:30", "2026-10-25 02:00", "2026-06-02"]
    expected = [f"2026-{each}:00Z" for each in ("03-29T01:30", "10-25T00:30", "10-25T02:00", "06-01T23:00")]
    assert column(read, "time", cells, LONDON) == expected
    assert [row["time"] for row in parsed([{"time": cell} for cell in cells], LONDON)] == expected
    typed = pl.DataFrame({"time": list(map(datetime.fromisoformat, cells)), "account": "a", "amount": 1})
    assert values(read(typed, LONDON), "time") == sorted(expected)


def test_a_pattern_keeps_a_fraction_of_a_second(read):
    [found] = column(read, "time", ["04|03|2026 09:05:00.25"], "time_format=%d|%m|%Y %H:%M:%S.%f")
    assert datetime.fromisoformat(found).microsecond == 250_000


def test_columns_of_one_name_are_numbered(read):
    content = f"time,Account,Account,amount\n{MORNING},A1,B7,5\n"
    with pytest.raises(tables.TableError, match="account=Account#1"):
        read(content)
    [row] = rows(read(content, "fields.account=Account#1", "fields.counterparty=account#2"))
    assert (row["account"], row["counterparty"]) == ("A1", "B7")


@pytest.mark.parametrize(
    "content",
    [
        CSV.replace("\nt2", "\n\ufeffid,time, account,amount\nt2"),
        re.sub(r"[^,\n]+", r"'\g<0>'", CSV),
        CSV.replace("007", "'007'").replace(",b,", ", 'b',"),
    ],
)
def test_repeated_headers_and_single_quotes_give_the_clean_result(read, content):
    dataset = read(content)
    assert (rows(dataset), dataset.rejected) == (ROWS, [])


def test_single_quotes_hold_separators_and_apostrophes(read):
    content = "time,account,amount\n" + "".join(
        f"{MORNING},{cell},1\n" for cell in ("'a, b'", "'O'Hara'", "'it''s'", "'5\" disks'")
    )
    assert values(read(content), "account") == ["a, b", "O'Hara", "it's", '5" disks']


@pytest.mark.parametrize("last", ['t3,2026-03-15,"c', 't3,"2026-0\n', "t3,2026-03-15,c"])
def test_a_last_line_that_is_cut_off_is_one_bad_row(read, last):
    dataset = read(CSV + last)
    assert (rows(dataset), [(each.offset, each.reason) for each in dataset.rejected]) == (
        ROWS,
        [(4, "bad_row")],
    )


def test_labels_that_mark_only_frauds_or_are_dates(read):
    content = "time,account,amount,fraud\n2026-03-01,a,1,\n2026-03-02,a,1,{}\n"
    marked, dated = (read(content.format(cell), labels="fraud") for cell in ("Y", "20 April 2026"))
    assert marked.labels.tolist() == dated.labels.tolist() == [UNPRODUCTIVE, PRODUCTIVE]
    assert marked.label_times is None
    assert dated.label_times.astype("M8[us]").tolist() == [None, datetime(2026, 4, 20)]
    with pytest.raises(tables.TableError, match="true_words"):
        read(content.format("4839201923"), labels="fraud")


SHEET = [
    ["Ledger"],
    [],
    ["id", "time", "account", "amount"],
    ["t1", datetime(2026, 3, 1, 9, 30), "007", 1234.5],
    ["t2", date(2026, 3, 14), "b", -2],
]


def workbook(name, **sheets):
    old = name.endswith(".xls")
    book = xlwt.Workbook() if old else xlsxwriter.Workbook(name)
    dated = xlwt.easyxf(num_format_str="m/d/yy h:mm") if old else book.add_format({"num_format": "m/d/yy"})
    for title, cells in sheets.items():
        sheet = book.add_sheet(title) if old else book.add_worksheet(title)
        for row, own in enumerate(cells):
            for place, cell in enumerate(own):
                sheet.write(row, place, cell, *[dated] * isinstance(cell, date | time))
    book.save(name) if old else book.close()
    return [Path(name)]


@pytest.mark.parametrize("name", ["a.xlsx", "a.xls"])
def test_the_sheet_that_has_the_columns_is_read(name):
    paths = workbook(name, Notes=[["Read me"]], Empty=[], March=SHEET)
    assert (
        rows(tables.read(paths, mapping())) == rows(tables.read(paths, mapping("decimal_mark=comma"))) == ROWS
    )


def test_several_sheets_that_fit_are_asked_about():
    paths = workbook("a.xlsx", March=SHEET, April=SHEET[:4])
    for assignments in [], ["sheet=May"]:
        with pytest.raises(tables.TableError, match=r"(?=.*input.sheet).*'March', 'April'"):
            tables.read(paths, mapping(*assignments))
    assert (
        rows(tables.read(paths, mapping("sheet=april")))
        == rows(tables.read(paths, mapping("sheet=2")))
        == ROWS[:1]
    )


def test_a_workbooks_numbers_dates_and_clocks():
    when = date(2026, 3, 4), time(9, 5)
    cells = [["d", "c", "account", "amount"], [*when, 42, 1.234], [*when, 4123456789012345, 1]]
    dataset = tables.read(workbook("a.xlsx", Sheet=cells), mapping("fields.time=['d','c']"))
    assert [(row["time"], row["account"], row["amount"]) for row in rows(dataset)] == [(MORNING, "42", 1.234)]
    assert [(each.offset, each.field) for each in dataset.rejected] == [(3, "account")]


def test_a_workbook_without_the_extra_gives_its_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "python_calamine", None)
    with pytest.raises(OddsmithError, match=r"oddsmith\[excel\]"):
        tables.read(workbook("a.xlsx", Sheet=SHEET), mapping())


@pytest.mark.parametrize("unit", ["s", "ms", "us", "ns", "int96"])
def test_parquet_as_warehouses_write_it(unit):
    key = uuid.UUID(int=2**127 + 5)
    table = {
        "id": pa.array([key.bytes], pa.uuid()),
        "time": pa.array([datetime(2026, 3, 4, 9, 5)], pa.timestamp(unit.replace("int96", "ns"))),
        "account": pa.array([Decimal(10**30)], pa.decimal128(38, 2)),
        "amount": [Decimal("19.99")],
        "counterparty": ["café".encode()],
        "device": [b"\xff\x00"],
        "category": pa.array([2**64 - 1], pa.uint64()),
    }
    pq.write_table(pa.table(table), "a.parquet", use_deprecated_int96_timestamps=unit == "int96")
    [row] = rows(tables.read([Path("a.parquet")], mapping()))
    expected = [str(key), MORNING, str(10**30), 19.99, "café", "ff00", str(2**64 - 1)]
    assert [row[name] for name in table] == expected


def test_a_folder_of_parts_is_checked_replayed_and_found_again():
    table = pl.DataFrame(ROWS).with_columns(tenant=pl.Series(["a b", "007"]))
    pq.write_to_dataset(table.to_arrow(), "table", partition_cols=["tenant"])
    Path("table/_SUCCESS").touch()
    Path("table/_temporary").mkdir()
    table.write_parquet("table/_temporary/part.parquet")
    assert "2 transactions read, 0 rejected" in oddsmith("check", "table")
    oddsmith("replay", "table", "--out", "run")
    assert sorted(each["tenant"] for each in decisions()) == ["007", "a b"]
    oddsmith("explain", "run", "007", "t2")
    table.write_parquet("table/more.parquet")
    assert "has changed" in oddsmith("explain", "run", "007", "t2", code=1)
    Path("table/_delta_log").mkdir()
    assert "Delta" in oddsmith("check", "table", code=1)


@pytest.mark.parametrize(
    ("header", "cells", "given"),
    [
        ("TRANS DATE,CARD NUMBER,GROSS AMT", f"{MORNING},7,5", []),
        ("Date,Time,Paid out,Paid in", "2026-03-04,09:05,5,", []),
        ("User,Year,Month,Day,Time,Amount", "7,2026,3,4,09:05,$5", []),
        ("trans_date_trans_time,cc_num,amt", f"{MORNING},7,5", []),
        ("time,Payer's card,amount", f"{MORNING},7,5", ["--map", "account=Payers card"]),
    ],
)
def test_the_likely_command_works_when_pasted(header, cells, given):
    Path("my file.csv").write_text(f"{header}\n{cells}\n")
    message = oddsmith("check", "my file.csv", *given, code=1)
    assert all(repr(name) in message for name in header.split(","))
    shown = oddsmith(*shlex.split(message.partition("\nTry: oddsmith")[2]))
    assert MORNING in shown
    assert "Amounts: 5.00" in shown


def test_an_amount_cannot_be_joined():
    Path("a.csv").write_text(CSV)
    assert "debit=" in oddsmith("check", "a.csv", "--map", "amount=a", "--map", "amount=b", code=2)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("cards.csv", [("2026-03-14T10:21:00Z", "7/0", 134.09), ("2026-03-15T21:45:00Z", "7/1", 38.48)]),
        ("statement.csv", [("2026-05-31T23:00:00Z", "mine", 1200), ("2026-06-01T23:00:00Z", "mine", -2500)]),
    ],
)
def test_the_recipes_run(name, expected):
    page = (Path(__file__).parents[2] / "docs/input.md").read_text()
    content, command = re.search(rf"```csv\n([^`]*)```\s*```sh\n(oddsmith replay {name}[^`]*)", page).groups()
    Path(name).write_text(content)
    oddsmith(*shlex.split(command.replace("\\\n", ""))[1:])
    ran = Run.open(Path("run"))
    found = rows(tables.read([Path(name)], ran.input))
    assert [each["id"] for each in decisions()] == [row["id"] for row in found]
    assert [(row["time"], row["account"], row["amount"]) for row in found] == expected
