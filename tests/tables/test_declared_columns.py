import json
from dataclasses import replace
from datetime import date

import numpy as np
import polars as pl
import pytest

from worker import Scorer, tables
from worker.engine.state.id_hashing import IdHasher
from worker.settings import SettingsError, load
from worker.tables import TableError
from worker.wire.json_column import JsonColumn

BASE = {"time": [1772357401, 1772357402, 1772357403], "account": ["a", "b", "c"], "amount": [1.0, 2.0, 3.0]}
DECLARED = ("features.keys=shop,online,grade", "features.signals=risk", "features.times=opened")
OWN = {
    "shop": [7.0, None, 8.0],
    "online": [True, False, None],
    "grade": [1.5, 2.0, None],
    "risk": [0.5, None, 2.0],
    "opened": [date(2025, 3, 14), None, date(1960, 1, 2)],
}
WRITERS = {
    "csv": pl.DataFrame.write_csv,
    "parquet": pl.DataFrame.write_parquet,
    "jsonl": pl.DataFrame.write_ndjson,
}


@pytest.fixture
def read(tmp_path):
    def reading(content, *assignments, suffix="csv", **options):
        path = tmp_path / f"file.{suffix}"
        if isinstance(content, str):
            path.write_text(content)
        else:
            WRITERS[suffix](pl.DataFrame(BASE | content), path)
        settings = load(assignments=assignments, environ={})
        return tables.read([path], settings.input, settings, **options)

    return reading


def assert_keys(dataset, expected):
    """As the engine sees them."""
    batches = dataset.batch, replace(dataset.batch, texts={"signals": JsonColumn.of(expected)})
    read, wanted = (IdHasher(b"").of_keys(batch, np.arange(3), tuple(expected[0])) for batch in batches)
    assert read.tolist() == wanted.tolist()


def signals(dataset):
    return [
        {name: value for name, value in (row or {}).items() if value is not None}
        for row in dataset.batch.texts["signals"].values()
    ]


@pytest.mark.parametrize(
    ("suffix", "nested"), [*((suffix, False) for suffix in WRITERS), ("parquet", True), ("jsonl", True)]
)
def test_every_format_gives_the_same_values_with_no_mapping(read, suffix, nested):
    content = {"signals": pl.DataFrame(OWN).to_struct()} if nested else OWN
    found = signals(dataset := read(content, *DECLARED, suffix=suffix))
    assert [row.pop("opened", "")[:10] for row in found] == ["2025-03-14", "", "1960-01-02"]
    assert [row.get("risk") for row in found] == [0.5, None, 2]
    keys = {"shop": "7", "online": "true", "grade": "1.5"}, {"online": "false", "grade": "2"}, {"shop": "8"}
    assert_keys(dataset, keys)


def test_keys_keep_their_zeros_and_lose_a_spreadsheets_spelling(read):
    assert_keys(
        read({"k": ["007", "TRUE", "7.00"]}, "features.keys=k"), [{"k": "007"}, {"k": "true"}, {"k": "7"}]
    )


@pytest.mark.parametrize("pattern", [(), ("input.time_format=%s",)])
def test_times_are_read_as_people_write_them_whatever_the_pattern_of_time(read, pattern):
    dataset = read({"opened": ["14 March 2025", "never", None]}, "features.times=opened", *pattern)
    assert signals(dataset) == [{"opened": "2025-03-14T00:00:00Z"}, {}]
    assert [each.field for each in dataset.rejected] == ["signals.opened"]


def test_a_mapped_column_an_object_and_a_plain_column_go_together(read):
    objects = [json.dumps({"k": "own", "risk": 9}), None, json.dumps({"risk": 9})]
    content = {"signals": objects, "k": ["x", "y", None], "score": [1, 2, None]}
    dataset = read(content, "features.keys=k", "features.signals=risk", "input.fields.signals.risk=score")
    assert signals(dataset) == [{"k": "own", "risk": 1}, {"k": "y", "risk": 2}, {}]


@pytest.mark.parametrize("suffix", WRITERS)
def test_a_declared_name_that_is_nowhere_stops_the_read(read, suffix):
    with pytest.raises(TableError, match=r"did you mean 'risky'.*--map signals.risk=COLUMN, or take"):
        read({"risky": ["risk", "b", "c"]}, "features.signals=risk", suffix=suffix)


@pytest.mark.parametrize("suffix", WRITERS)
def test_text_declared_as_a_number_names_the_setting_for_keys(read, suffix):
    with pytest.raises(TableError, match=r"'Swipe'.*features.keys=entry"):
        read({"entry": ["Swipe", "Online", None]}, "features.signals=entry", suffix=suffix)


def test_a_tenants_name_is_read_and_is_needed_only_if_the_tenant_has_rows(read):
    own = 'tenants={acme = {features = {keys = ["k"], signals = []}}}'
    assert len(read({}, own).batch) == 3
    assert signals(read({"k": [1, 2, 3]}, own, "input.tenant=acme"))[0] == {"k": "1"}
    with pytest.raises(TableError, match="no column 'k'"):
        read({}, own, "input.tenant=acme")
    with pytest.raises(TableError, match="different kinds"):
        read({"k": [1, 2, 3]}, own, "features.signals=k")


def test_judgments_may_carry_keys_but_their_own_source_is_not_one(read):
    declared = "features.keys=shop,source,email"
    text = "id,time,productive,source,shop,Transaction Time\na,1772357409,yes,outcome,7,1772357402\n"
    dataset = read(text, declared, judgments=True)
    assert signals(dataset) == [{"shop": "7"}]
    assert dataset.batch.rows["made_at"].tolist() == [1772357402_000_000]


@pytest.mark.parametrize("header", ["Card Type", "card-type", "CARD_TYPE"])
def test_a_header_in_words_matches_and_an_exact_name_wins(read, header):
    assert signals(read({header: ["x"] * 3}, "features.keys=card_type"))[0] == {"card_type": "x"}
    both = {header: ["x"] * 3, "card_type": ["y"] * 3}
    assert signals(read(both, "features.keys=card_type"))[0] == {"card_type": "y"}


def test_two_headers_that_match_equally_are_refused(read):
    with pytest.raises(TableError, match="more than one column"):
        read({"Card Type": [1] * 3, "card-type": [2] * 3}, "features.keys=card_type")


def test_a_scorer_reads_frames_and_dictionaries_and_refuses_what_it_cannot_use():
    scorer = Scorer({"features.keys": "k", "review.sample": 1, "forest.window": 8, "input.tenant": "acme"})
    scorer.score(pl.concat([pl.DataFrame(BASE | {"k": [8.0, None, 7.0]})] * 10))
    assert scorer.reviews[-1]["signals"] == {"k": "7"}
    scorer.score({"id": 1, "time": 1772357404, "account": "a", "amount": 1, "k": 7})
    assert scorer.reviews[0]["signals"] == {"k": 7}
    with pytest.raises(TableError, match="no column 'k'"):
        scorer.score(pl.DataFrame(BASE))
    with pytest.raises(SettingsError, match=r"add 'risk' to features.signals"):
        scorer.configure({"input.fields.signals.risk": "score"})
