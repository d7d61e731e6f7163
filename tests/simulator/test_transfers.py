import polars as pl
import pytest
from sklearn.metrics import average_precision_score

from worker.simulator import PATTERNS, TRANSFER_PATTERNS, simulate


@pytest.fixture(scope="module")
def stream():
    return simulate(transactions=100_000, tenants=1, fraud_share=0.02, transfers=True)


@pytest.fixture(scope="module")
def transfers(stream):
    return stream.filter(pl.col("counterparty").str.starts_with("a"))


def sent_on(rows):
    """Each payment beside the last that its payer received, if that was within two days."""
    received = rows.select(account="counterparty", time="time", source="account", received="amount")
    joined = rows.join_asof(received, on="time", by="account", tolerance="2d", check_sortedness=False)
    return joined.drop_nulls("received")


def test_every_pattern_is_there_and_nobody_pays_themselves(stream, transfers):
    assert set(stream["pattern"].drop_nulls()) == {*PATTERNS, *TRANSFER_PATTERNS}
    assert set(transfers["pattern"].drop_nulls()) == set(TRANSFER_PATTERNS)
    assert stream["fraud"].sum() == 2000
    assert (stream["account"] != stream["counterparty"]).all()
    assert set(transfers["category"]) == {"transfer"}


def test_a_chain_sends_on_what_it_received_less_a_cut_through_old_and_new_accounts(stream):
    chains = stream.filter(pattern="pass_through")
    onward = sent_on(chains)
    assert len(onward) > 0.7 * len(chains)
    assert (onward["amount"] / onward["received"]).is_between(0.9, 1).mean() > 0.95
    assert 0.4 < onward["account"].is_in(stream.filter(~pl.col("fraud"))["account"].implode()).mean() < 0.9


def test_in_cycles_every_payer_is_paid(stream):
    cycles = stream.filter(pattern="cycle")
    assert len(set(cycles["account"]) ^ set(cycles["counterparty"])) <= 2  # the last may be cut short


def test_honest_transfers_repeat_go_back_and_go_on(transfers):
    honest = transfers.filter(~pl.col("fraud"))
    assert (honest.group_by("account", "counterparty").len()["len"] >= 4).sum() > 1000
    onward = sent_on(honest).filter((pl.col("amount") / pl.col("received")).is_between(0.9, 1))
    back = (onward["source"] == onward["counterparty"]).sum()
    assert min(back, len(onward) - back) > 200


def test_neither_size_nor_rounding_gives_laundering_away(transfers):
    assert average_precision_score(transfers["fraud"], transfers["amount"]) < 0.1
    shares = transfers.group_by("fraud").agg(round=(pl.col("amount") % 5 == 0).mean())["round"]
    assert shares.max() - shares.min() < 0.1
