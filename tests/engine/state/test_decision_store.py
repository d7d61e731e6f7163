import numpy as np
import pytest

from tests.engine.harness import DAY, Harness, judgment, stream


def test_idle_entities_and_old_decisions_expire():
    harness = Harness("memory.idle=8d", "memory.horizon=16d", "memory.megabytes=2")
    harness.send([row | {"account": row["id"]} for row in stream(12_288, gap=DAY // 200)])
    assert 8 * 200 <= len(harness.tenant.aggregates.features.entities["links"]) <= 14 * 200
    assert 16 * 200 <= len(harness.tenant.decisions) <= 22 * 200


@pytest.fixture(scope="module")
def crowded():
    harness, sizes = Harness("memory.megabytes=2", "review.sample=0.01"), []
    for first in range(0, 80_000, 4000):
        harness.send(stream(4000, first=first, gap=10, accounts=10**6))
        sizes.append(harness.tenant.nbytes)
    return harness, sizes


def test_memory_stays_under_the_ceiling(crowded):
    slack = 1024 * 500  # it is checked every 1,024 transactions
    assert 2**20 < min(crowded[1][1:]) <= max(crowded[1]) <= 2 * 2**20 + slack


def test_thinned_decisions_still_stand_for_all_and_requests_go_last(crowded):
    harness, _ = crowded
    rows = harness.tenant.decisions.rows
    requested = rows["sampled"] | (rows["alert"] > 0)
    assert len(rows) < 10_000
    assert np.sum(1 / rows["kept"]) == pytest.approx(80_000, rel=0.1)
    assert requested.sum() > 0.99 * len(harness.reviews)


def test_the_duplicate_window_is_never_thinned(crowded):
    harness, _ = crowded
    assert not harness.send(stream(4000, first=76_000, gap=10, accounts=10**6)[-2000:])
    assert [each["reason"] for each in harness.rejected] == ["duplicate"] * 2000


def test_a_fit_on_thinned_decisions_keeps_the_true_prevalence():
    harness, rows = (
        Harness("memory.megabytes=2", "labels.coverage=all", "ranker.enabled=false"),
        stream(40_000, gap=5),
    )
    for start in range(0, len(rows), 500):
        harness.send(rows[start : start + 500])
        harness.judge([judgment(row) for row in rows[start : start + 500]])
    harness.tick()
    assert harness.fits[-1]["rows"] < 11_000
    assert harness.fits[-1]["prevalence"] == pytest.approx(np.mean([row["fraud"] for row in rows]), rel=0.1)
