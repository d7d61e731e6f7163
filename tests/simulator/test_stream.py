import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score

from worker import tables
from worker.settings.input import InputSettings
from worker.simulator import PATTERNS, simulate


@pytest.fixture(scope="module")
def stream():
    return simulate()


def test_a_seed_repeats_and_another_differs():
    first = simulate(1, transactions=2000)
    assert first.equals(simulate(1, transactions=2000))
    assert not first.equals(simulate(2, transactions=2000))


def test_every_tenant_has_every_pattern(stream):
    frauds = stream.filter("fraud")
    assert len(frauds) == 900
    assert frauds.select("tenant", "pattern").n_unique() == 3 * len(PATTERNS)
    assert stream.filter(~pl.col("fraud"))["pattern"].is_null().all()


def test_every_row_meets_the_contract(stream, tmp_path):
    stream.write_parquet(tmp_path / "stream.parquet")
    dataset = tables.read([tmp_path / "stream.parquet"], InputSettings(), labels="fraud")
    assert (len(dataset.batch), dataset.rejected) == (150_000, [])


def test_honest_payments_overlap_each_pattern(stream):
    honest = stream.filter(~pl.col("fraud"))
    assert honest["amount"].is_between(8000, 10_000).sum() > 10
    assert honest["amount"].is_between(0, 3).sum() > 1000
    assert (honest["amount"] < 0).sum() > 1000
    accounts = honest.drop_nulls("device").group_by("tenant", "device").agg(pl.col("account").n_unique())
    assert (accounts["account"] >= 8).sum() > 10
    assert average_precision_score(stream["fraud"], stream["amount"]) < 0.3


def test_nights_are_quiet(stream):
    hours = stream["time"].dt.hour()
    assert 4 * hours.is_between(1, 4).sum() < hours.is_between(11, 14).sum()


@settings(max_examples=40)
@given(
    st.integers(1, 400), st.integers(1, 7), st.integers(1, 5), st.sampled_from([0, 0.02, 1]), st.booleans()
)
def test_any_size_is_exact_ordered_and_within_its_days(count, tenants, days, share, more):
    stream = simulate(
        transactions=count, tenants=tenants, days=days, fraud_share=share, transfers=more, extras=more
    )
    assert len(stream) == stream["id"].n_unique() == count
    assert stream["time"].is_sorted()
    assert (stream["time"].max() - stream["time"].min()).days < days
