from datetime import UTC, datetime, timedelta, timezone

import pytest
from hypothesis import given
from hypothesis import strategies as st

from worker.wire.json_column import JsonColumn
from worker.wire.times import BAD_TIME, from_text

zones = st.integers(-1439, 1439).map(lambda minutes: timezone(timedelta(minutes=minutes)))


def microseconds(moment):
    return (moment - datetime(1970, 1, 1, tzinfo=UTC)) // timedelta(microseconds=1)


@given(st.lists(st.datetimes(timezones=zones), min_size=10))
def test_agrees_with_the_standard_library(moments):
    read = from_text(JsonColumn.of([moment.isoformat() for moment in moments]))
    assert read.tolist() == list(map(microseconds, moments))


@pytest.mark.parametrize(
    "text",
    [
        "2024-02-29",
        "2024-02-29T00:00",
        "2024-02-29 00:00:00",
        "2024-02-29t00:00:00.000000999z",
        "2024-02-29T01:30:00+0130",
        "2024-02-28T22:00:00-02",
        "2024-02-28T23:59:60Z",
    ],
)
def test_near_spellings_of_one_moment(text):
    assert from_text(JsonColumn.of([text]))[0] == microseconds(datetime(2024, 2, 29, tzinfo=UTC))


@pytest.mark.parametrize(
    "text",
    [
        "2023-02-29",
        "2100-02-29",
        "2024-04-31",
        "2024-12-32",
        "2024-13-01",
        "2024-01-00",
        "2024-01-xx",
        "20x4-01-01",
        "2024-01-01T",
        "2024-01-01T24:00:00Z",
        "2024-01-01T10:6",
        "2024-01-01T10:00:61",
        "2024-01-01T10:00:00.",
        "2024-01-01T10:00:00+1",
        "2024-01-01T10:00:00+24:00",
        "2024-01-01T10:00:00Z ",
        "2024-01-01T10:00:00 CET",
    ],
)
def test_impossible_and_unfinished_times_are_bad(text):
    assert from_text(JsonColumn.of([text]))[0] == BAD_TIME
