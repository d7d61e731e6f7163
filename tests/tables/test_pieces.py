"""A file that is read in pieces, or through a spool, gives what it gives when read whole."""

from contextlib import closing

import numpy as np
import polars as pl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from worker import tables
from worker.settings.duration import DAY
from worker.settings.input import InputSettings
from worker.tables import delimited, files, json_lines, spool
from worker.wire.batch import Batch

TIMES = [
    ["2026-03-01T09:30:00Z", "2026-03-02T10:00:00Z", "2026-02-01T10:00:00Z"],
    ["03/04/2026", "04/03/2026"],
    ["13/04/2026", "03/04/2026"],
    ["04/13/2026"],
    ["20260301", "20260302"],
    ["1772357400"],
    ["soon", "2026-03-01"],
]
AMOUNTS = [["5", "7.5"], ["1.234"], ["1,50", "1.234"], ["1,234"], ["$5"], ["€5"], ["", "x", "3"]]
ACCOUNTS = ["a", "b", '"two\nlines"', '"say ""hi"""', "a;too;many;cells"]


@st.composite
def texts(draw):
    """Stretches of rows, each with its own spellings."""
    lines = ["time;amount;account"]
    for _ in range(draw(st.integers(1, 3))):
        cells = [st.sampled_from(draw(st.sampled_from(each))) for each in (TIMES, AMOUNTS, [ACCOUNTS])]
        lines += draw(st.lists(st.tuples(*cells).map(";".join) | st.just(""), min_size=8, max_size=20))
    return "\n".join(lines) + "\n"


def in_pieces(patch):
    for module, name, size in (
        (files, "PIECE_ROWS", 7),
        (files, "PIECE_CHARACTERS", 100),
        (delimited, "_HEAD_CHARACTERS", 60),
        (json_lines, "_BLOCK_BYTES", 300),
        (spool, "RUN_ROWS", 12),
        (spool, "BLOCK_ROWS", 3),
    ):
        patch.setattr(module, name, size)


def outcome(paths, spooled=None):
    try:
        dataset = tables.read(paths, InputSettings(), spool=spooled)
    except tables.TableError as error:
        return str(error)
    batch = Batch.concat([dataset.batch, *(spooled or ())])
    assert dataset.count == len(batch)
    rows = [
        {key: value for key, value in row.items() if value is not None} for row in batch.messages().values()
    ]
    return rows, batch.rows["offset"].tolist(), dataset.rejected


def check(paths):
    whole = outcome(paths)
    with pytest.MonkeyPatch.context() as patch, closing(tables.Spool(paths[0])) as spooled:
        in_pieces(patch)
        assert outcome(paths) == whole
        assert outcome(paths, spooled) == whole
    return whole


@settings(max_examples=150, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(text=texts())
def test_pieces_that_would_choose_apart_are_read_as_one(text, tmp_path):
    (path := tmp_path / "a.csv").write_text(text, encoding="utf-8")
    check([path])


@pytest.mark.parametrize("writer", ["write_csv", "write_parquet", "write_ndjson", "write_json"])
@pytest.mark.parametrize("shuffled", [False, True])
def test_a_spool_sorts_files_and_counts_alike_rows_across_pieces(writer, shuffled, tmp_path):
    random = np.random.default_rng(0)
    paths = [tmp_path / f"{name}.{writer.removeprefix('write_')}" for name in "ab"]
    for path in paths:
        times = 1_772_357_400 + random.integers(0, 15, 200)
        columns = {"time": times if shuffled else np.sort(times), "account": random.integers(0, 2, 200)}
        getattr(pl.DataFrame(columns).with_columns(amount=1), writer)(path)
    rows, _, _ = check(paths)
    assert len({row["id"] for row in rows}) == 400


@pytest.mark.parametrize("writer", ["write_csv", "write_parquet", "write_ndjson"])
def test_dispute_dates_take_their_order_from_the_whole_file(writer, tmp_path, monkeypatch):
    def read(later):
        columns = {"time": "2026-03-01", "account": "a", "amount": 1}
        frame = pl.DataFrame({"disputed": ["13/04/2026"] * 28 + [later] * 28, **columns})
        getattr(frame, writer)(path := tmp_path / "a")
        return tables.read([path], InputSettings(), labels="disputed")

    in_pieces(monkeypatch)
    assert np.ptp(read("03/04/2026").label_times) == 10 * DAY
    with pytest.raises(tables.TableError, match="whether the day or the month comes first"):
        read("04/13/2026")


def test_a_spool_of_rows_in_order_holds_few_at_once(tmp_path, monkeypatch):
    in_pieces(monkeypatch)
    frame = pl.DataFrame({"time": 1_772_357_400 + np.arange(300), "account": "a", "amount": 1})
    frame.write_csv(path := tmp_path / "a.csv")
    with closing(tables.Spool(tmp_path / "not" / "yet")) as spooled:
        assert not len(tables.read([path], InputSettings(), spool=spooled).batch)
        assert max(map(len, spooled)) <= 2 * spool.BLOCK_ROWS
    assert list(tmp_path.iterdir()) == [path]
