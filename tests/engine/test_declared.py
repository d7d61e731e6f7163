"""A tenant's own columns and transfers, through the whole engine."""

import numpy as np
import pytest

from tests.engine.harness import DAY, NOW, START, Harness, judgment, stream
from tests.engine.test_snapshot import take
from worker.engine import snapshot
from worker.engine.entries import Forget
from worker.ranker import average_precision
from worker.wire.batch import Batch
from worker.wire.json_column import JsonColumn

ALL = (
    "labels.coverage=all",
    "features.keys=email,shop",
    "features.signals=km",
    "features.times=opened",
    "features.transfers=true",
)


def rows(count, first=0):
    """Fraud goes by the shop alone. `score` is a model that knows it, with some noise."""
    random = np.random.default_rng(first)
    shops, noise = random.integers(25, size=count).tolist(), random.normal(0, 1, count).tolist()
    return [
        row
        | {"fraud": shop == 0, "counterparty": f"a{(shop + n) % 40}"}
        | {
            "signals": {
                "email": f"{row['account']}@example.org",
                "shop": shop,
                "km": abs(each),
                "opened": START - shop * DAY,
                "score": 1 / (1 + np.exp(-each - 3 * (shop == 0) - 7)).item(),
            }
        }
        for n, (row, shop, each) in enumerate(zip(stream(count, first=first), shops, noise, strict=True))
    ]


def precision(decisions, sent):
    return average_precision([each["probability"] for each in decisions], [row["fraud"] for row in sent])


def feature(harness, name):
    store = harness.tenant.decisions
    return (
        (store.features(np.array([len(store) - 1]), [name]).astype(np.uint32) << 16).view(np.float32).item()
    )


def test_batch_cuts_duplicates_and_a_restore_change_nothing():
    whole, cut, sent = Harness(*ALL), Harness(*ALL), rows(3000)
    for start in range(0, 3000, 1000):
        part = sent[start : start + 1000]
        for harness in whole, cut:
            harness.judge([judgment(row, 600) for row in part])
        whole.send(part)
        for at in range(0, 1000, 37):
            cut.send(part[max(at - 3, 0) : at + 37])
        cut.driver.engine = snapshot.restore(*take(cut.engine))
        for harness in whole, cut:
            harness.tick()
    assert whole.tenant.fits.ranker
    assert cut.raw["decisions"] == whole.raw["decisions"]


def test_declaring_a_key_on_a_live_tenant_keeps_its_probabilities_and_then_betters_them():
    harness = Harness("labels.coverage=all")
    harness.live(rows(3000))
    harness.configure("labels.coverage=all", "features.keys=shop", "features.transfers=true")
    decisions = harness.live(sent := rows(6000, 3000), 500)
    assert all(each["probability"] for each in decisions)
    assert precision(decisions[-1000:], sent[-1000:]) > 0.9
    harness.configure("labels.coverage=all")
    assert precision(harness.send(sent := rows(500, 9000)), sent) > 0.9  # the old shape still has its key
    assert all(each["probability"] for each in harness.live(rows(1000, 9500), 500))
    assert not harness.tenant.aggregates.features.declaration.keys


def test_the_state_holds_no_value_of_a_key_and_forgets_those_of_an_account():
    harness = Harness(*ALL)
    harness.live(rows(1000))
    hasher = harness.engine.hasher
    batch = Batch([], [], np.zeros(1), {"signals": JsonColumn.of([{"email": "a3@example.org"}])})
    email = hasher.of_keys(batch, np.arange(1), ("email",))[0, 0]
    hashes = email, hasher.of("account", "a3"), hasher.of("counterparty", "a3")

    def traces():
        stored = b"".join(array.tobytes() for array in arrays(harness.tenant.state()))
        return [each.tobytes()[4:] in stored for each in hashes] + [b"example.org" in stored]

    assert traces() == [True, True, True, False]
    harness.apply(Forget("acme", "a3"))
    assert traces() == [False] * 4


def arrays(state):
    if isinstance(state, np.ndarray):
        yield state
    for each in state.values() if isinstance(state, dict) else state if isinstance(state, list) else ():
        yield from arrays(each)


@pytest.mark.parametrize("field", ["device", "session"])
def test_a_new_value_on_every_row_cannot_push_out_the_accounts(field):
    harness = Harness("features.keys=session", "memory.megabytes=2")
    harness.send([row | {"account": f"quiet{n}"} for n, row in enumerate(stream(1500))])
    busy = stream(40_000, first=100_000, gap=1)
    harness.send(
        [row | ({field: n} if field == "device" else {"signals": {field: n}}) for n, row in enumerate(busy)]
    )
    assert harness.tenant.nbytes < 1.3 * 2**21
    assert np.count_nonzero(harness.tenant.aggregates.features.entities["parties"].used["month"]) == 1540


def test_a_report_reaches_a_key_through_a_stub_or_by_carrying_it():
    harness = Harness("features.keys=shop", "memory.megabytes=1")
    harness.send(sent := [row | {"signals": {"shop": n % 2}} for n, row in enumerate(stream(9000, gap=1))])
    thinned = set(harness.tenant.stubs.rows["key"].tolist())
    row = next(row for row in sent[::2] if harness.engine.hasher.of("id", row["id"]) in thinned)
    unknown = {"id": "never sent", "signals": {"shop": "1"}}
    harness.judge([judgment(row, productive=True), judgment(sent[-1], productive=True, **unknown)])
    for _ in range(2):
        harness.tick(NOW * 2)
    for shop in 0, 1:
        harness.send([stream(1, first=9000 + shop, gap=1)[0] | {"signals": {"shop": shop}}])
        assert feature(harness, "keys.shop.productive") == pytest.approx(1, 0.02)


@pytest.mark.parametrize("more", [(), ("ranker.enabled=false",)])
def test_a_baseline_ranks_from_the_first_fit_and_stays_while_nothing_beats_it(more):
    harness = Harness("labels.coverage=all", "ranker.baseline=score", *more)
    harness.live(rows(1000))
    assert harness.tenant.fits.ranker
    assert not harness.tenant.fits.trained
    decisions = harness.live(sent := rows(5000, 1000))
    own = average_precision([row["signals"]["score"] for row in sent], [row["fraud"] for row in sent])
    assert precision(decisions, sent) > 0.96 * own
    assert sum(each["probability"] for each in decisions) == pytest.approx(
        sum(row["fraud"] for row in sent), 0.15
    )
    causes = [
        each["causes"][0]["feature"] for each in decisions if each["alert"] and each["probability"] > 0.5
    ]
    assert set(causes) == {"baseline.score.value"}


def test_a_ranker_that_knows_more_replaces_the_baseline():
    harness = Harness("labels.coverage=all", "ranker.baseline=score", "features.keys=shop")
    decisions = harness.live(sent := rows(8000))
    assert harness.tenant.fits.trained
    assert precision(decisions[-1000:], sent[-1000:]) > 0.97


def test_a_baseline_that_begins_later_is_calibrated_only_on_its_own_rows():
    harness = Harness("labels.coverage=all", "ranker.enabled=false")
    harness.live(rows(4000))
    harness.configure("labels.coverage=all", "ranker.enabled=false", "ranker.baseline=score")
    decisions = harness.live(sent := rows(4000, 4000))
    assert all(each["probability"] for each in decisions)
    assert precision(decisions[-2000:], sent[-2000:]) > 0.6
    assert np.median([each["probability"] for each in decisions[-2000:]]) < 0.01


def test_one_value_of_a_key_has_one_hash_however_it_is_spelled():
    alike = (
        [7, 7.0, "7", "7.00"],
        [True, "true", "TRUE"],
        [-3.0, "-3"],
        ["007"],
        ["7."],
        [7.5, "7.5"],
        ["7.0x"],
        [70],
    )
    sent = JsonColumn.of([{"k": value} for values in alike for value in values])
    hashes = Harness().engine.hasher.of_keys(
        Batch([], [], np.zeros(1), {"signals": sent}), np.arange(len(sent)), ("k",)
    )
    groups = [set(group[:, 0]) for group in np.split(hashes, np.cumsum(list(map(len, alike)))[:-1])]
    assert sum(map(len, groups)) == len(set.union(*groups)) == len(alike)
