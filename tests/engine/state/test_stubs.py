"""A tenant at its ceiling, whose judgments come after most decisions were thinned."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.engine.harness import Harness, judgment, stream
from worker.engine import snapshot
from worker.engine.entries import Forget
from worker.engine.state.stubs import STUB, Stubs

SMALL = ("memory.megabytes=1", "labels.coverage=all", "ranker.enabled=false")


def fed(rows, size=3000, *more):
    harness = Harness(*SMALL, *more)
    for start in range(0, len(rows), size):
        harness.send(rows[start : start + size])
    return harness


def confirmed(harness, account):
    parties = harness.tenant.aggregates.features.entities["parties"].used
    return parties["productive"][parties["key"] == harness.engine.hasher.of("account", account)].sum()


def report(row, at, **more):
    return judgment(row, productive=True, time=at["time"] - 600, source="outcome", **more)


def test_a_report_finds_a_thinned_transaction_and_teaches_its_account_once():
    harness = fed(rows := stream(9000, gap=10))
    assert len(harness.tenant.decisions) < 5000
    reports = [report(row, rows[-1]) for row in rows[:3000] if row["account"] == "a1"]
    harness.judge(reports)
    (roomy := fed(rows, 3000, "memory.megabytes=64")).judge(reports)
    assert (once := confirmed(harness, "a1")) == pytest.approx(confirmed(roomy, "a1"), rel=0.01)
    harness.judge(reports)
    harness.tick()
    assert (confirmed(harness, "a1"), harness.rejected) == (once, [])
    assert harness.engine.status()[0].found == 1


def test_identifiers_place_a_judgment_of_a_forgotten_transaction_once():
    harness = fed(rows := stream(30_000, gap=10))
    bare, row = rows[:2]
    placed = report(row, rows[-1], account=row["account"], transaction_time=row["time"])
    harness.judge([report(bare, rows[-1]), placed, placed])
    harness.send(stream(10, first=30_000, gap=10))
    harness.judge([placed])
    harness.tick(2 * 10**15)
    assert confirmed(harness, row["account"]) == pytest.approx(1, rel=0.2)
    assert [(each["reason"], each["input"]) for each in harness.rejected] == [
        ("unknown_transaction", '{"id":"t0"}')
    ]
    status = harness.engine.status()[0]
    assert (status.found, status.placed) == pytest.approx((0, 3 / 4))
    assert harness.tenant.nbytes < 1.2 * 2**20


def test_neither_batch_cuts_nor_a_restore_change_what_is_kept():
    rows = stream(12_000, gap=10)
    whole, cut = fed(rows), fed(rows, 777)
    taking = snapshot.Snapshot(cut.engine, frozenset())
    chunks = dict(taking.chunks())
    cut.driver.engine = snapshot.restore(taking.manifest(), chunks)
    for harness in (whole, cut):
        harness.judge([report(row, rows[-1]) for row in rows if row["fraud"]])
        harness.send(stream(2000, first=12_000, gap=10))
        harness.tick()
    assert whole.raw == cut.raw
    assert whole.tenant.stubs.rows.tobytes() == cut.tenant.stubs.rows.tobytes() != b""


def test_forgetting_an_account_erases_its_stubs():
    harness = fed(rows := stream(9000, gap=10))
    harness.apply(Forget("acme", "a1"))
    harness.judge(reports := [report(row, rows[-1]) for row in rows if row["account"] == "a1"])
    harness.tick(2 * 10**15)
    assert len(harness.rejected) == len(reports)


@given(st.lists(st.lists(st.integers(1, 40), max_size=12), max_size=6), st.integers(1, 3))
def test_stubs_stay_sorted_beside_their_parties_as_they_come_and_go(rounds, forgotten):
    stubs, expected = Stubs(), []
    for number, keys in enumerate(rounds):
        new, width = np.zeros(len(keys), STUB), 1 + number % 3
        new["key"] = keys
        stubs.add(
            new, np.array([[1 + key % 3, key, key][:width] for key in keys], np.uint32).reshape(-1, width)
        )
        expected += [(key, [1 + key % 3, key, key][:width]) for key in keys]
        if number % 2:
            stubs.forget(np.uint64(forgotten << 32), None)
            expected = [(key, parties) for key, parties in expected if parties[0] != forgotten]
        keys, parties = stubs.rows["key"].tolist(), ([*filter(None, row)] for row in stubs.parties.tolist())
        assert keys == sorted(keys)
        assert sorted(zip(keys, parties, strict=True)) == sorted(expected)
