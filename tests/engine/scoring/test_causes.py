from collections import defaultdict

import numpy as np
import pytest

from tests.engine.harness import Harness, judgment, stream
from worker import Scorer
from worker.simulator import simulate

OWN = {
    "structuring": {"near_limit", "amount_over_limit"},
    "fan_in": {"fan_in"},
    "card_testing": {"burst", "day_count"},
    "shared_device": {"device_accounts"},
    "takeover": {"device_novelty", "burst", "amount_over_account", "day_mean_over_account"},
    "pass_through": {"hops", "pass_through"},
    "cycle": {"cycle", "hops", "paid_back", "triangles"},
}


def test_a_first_payment_is_compared_with_all_accounts_and_said_once():
    harness = Harness()
    harness.send(stream(2000))
    (decision,) = harness.send([stream(1, first=2000)[0] | {"account": "new", "amount": 2500}])
    sized = [cause for cause in decision["causes"] if "times" in cause["text"]]
    assert [cause["feature"] for cause in sized] == ["amount_over_tenant"]
    assert sized[0]["share"] > 0.8


def test_a_ranker_is_explained_against_the_stream_and_not_against_its_alerts():
    harness, sent = Harness("review.share=0.05", "review.sample=0.05"), stream(12_000)
    for start in range(0, len(sent), 1000):
        part = [row | {"fraud": 60 < row["amount"] < 110} for row in sent[start : start + 1000]]
        asked = [
            row
            for row, each in zip(part, harness.send(part), strict=True)
            if each["alert"] or each["sampled"]
        ]
        harness.judge(list(map(judgment, asked)))
        harness.tick()
    typical = harness.tenant.fits.ranker.baseline[harness.tenant.aggregates.columns.index("amount")]
    assert typical == pytest.approx(np.median([row["amount"] for row in sent]), 0.15)


@pytest.mark.parametrize("judged", [False, True])
def test_caught_frauds_have_their_patterns_own_cause_and_no_cause_is_ordinary(judged):
    frame = simulate(3, transactions=40_000, tenants=1, days=40, fraud_share=0.01, transfers=True)
    scorer, named = (
        Scorer({"features.transfers": True, "review.share": 0.02, "labels.coverage": "all"}),
        defaultdict(list),
    )
    for part in frame.iter_slices(2000):
        decisions = scorer.score(part)
        for pattern, causes in zip(part["pattern"], decisions["causes"].to_list(), strict=True):
            if causes and pattern:
                named[pattern].append(bool(OWN[pattern] & {cause["feature"] for cause in causes}))
            for cause in causes or ():
                assert not cause["feature"].endswith("unproductive")
                assert cause["baseline"] != 1 or not 0.5 < cause["observed"] < 1.5
        if judged:
            scorer.judge(part.select("tenant", "id", "time", productive="fraud"))
    assert scorer.status()["sim-cards"]["ranker"] == judged
    assert np.mean(np.concatenate(list(named.values()))) > 0.85
    # The first payment of an episode cannot show its pattern.
    assert not {
        pattern: np.mean(own) for pattern, own in named.items() if len(own) >= 20 and np.mean(own) < 0.7
    }
