import numpy as np
import pytest

from tests.engine.harness import Harness, stream
from worker.engine.scoring.alert_budget import AlertBudget
from worker.engine.state.layouts import BY_FOREST, DECISION, REMEMBERED
from worker.features import EVENT, inventory
from worker.settings.engine import ReviewSettings

ROWS = 200_000
RANDOM = np.random.default_rng(0)
STREAMS = {
    "steady": RANDOM.beta(2, 9, ROWS),
    "all tied": np.full(ROWS, 0.3),
    "three values": RANDOM.choice([0.0, 0.5, 1.0], ROWS),
    "rising": np.linspace(0, 1, ROWS),
    "falling": np.linspace(1, 0, ROWS),
    "jumping": RANDOM.random(ROWS) / 4 + np.arange(ROWS) // 30_000 % 2 * 0.7,
}


def select(score, ranking=None, leads=None, **review):
    decisions, rows = np.zeros(len(score), DECISION), np.zeros(len(score), REMEMBERED)
    decisions["sequence"] = rows["key"] = np.arange(len(score))
    decisions["score"], decisions["ranking"] = score, score if ranking is None else ranking
    leads = np.zeros(len(score), bool) if leads is None else leads
    AlertBudget().select(
        decisions,
        rows,
        np.zeros(len(score), EVENT),
        np.ones((len(score), len(inventory())), np.float32),
        leads,
        ReviewSettings(**review),
        ranking is not None,
        True,
        np.uint64(1),
    )
    return decisions


@pytest.mark.parametrize("share", [0.002, 0.01, 0.2])
@pytest.mark.parametrize("name", STREAMS)
def test_every_span_of_fifty_thousand_is_within_fifteen_percent_of_the_budget(name, share):
    total = np.cumsum([0, *(select(STREAMS["steady"], STREAMS[name], share=share)["alert"] > 0)])
    assert np.abs((total[50_000:] - total[:-50_000]) / (50_000 * share) - 1).max() <= 0.15


def test_alerts_are_the_top_of_the_ranking_with_a_share_for_the_forests_strangest():
    score, ranking = np.random.default_rng(1).random((2, ROWS))
    alert = select(score, ranking)["alert"]
    assert np.mean(alert[alert > 0] == BY_FOREST) == pytest.approx(0.1, abs=0.02)
    assert np.mean(((ranking > 0.98) | (score > 0.998))[alert > 0]) > 0.98


@pytest.mark.parametrize("share", [0, 1])
def test_a_budget_of_none_or_all_is_exact(share):
    assert np.mean(select(STREAMS["steady"], share=share)["alert"] > 0) == share


def test_the_sample_has_a_floor_crowds_under_the_line_and_matches_its_propensities():
    decisions = select(STREAMS["steady"])
    below = decisions[decisions["alert"] == 0]
    by_score = below["propensity"][np.argsort(below["score"])]
    assert by_score.min() >= 0.003
    assert by_score[-2000:].mean() > 5 * by_score[:100_000].mean()
    assert by_score.mean() == pytest.approx(0.005, rel=0.05)
    assert np.sum(below["sampled"] / below["propensity"]) == pytest.approx(len(below), rel=0.1)


@pytest.mark.parametrize(("every", "least"), [(2000, 1), (10, 0.015)])
def test_leads_are_followed_as_far_as_the_sample_can_afford(every, least):
    leads = np.arange(ROWS) % every == every - 1
    decisions = select(STREAMS["steady"], leads=leads)
    assert decisions["propensity"][leads].min() >= least
    assert decisions["propensity"][decisions["alert"] == 0].mean() == pytest.approx(0.005, rel=0.05)


@pytest.mark.parametrize("accounts", [1, 1000])
def test_a_burst_of_a_thousand_like_frauds_stays_strange_while_it_lasts(accounts):
    harness = Harness("forest.window=500")
    usual = np.quantile([each["score"] for each in harness.send(stream(30_000, accounts=1000))[5000:]], 0.99)
    burst = stream(1000, first=30_000 * 60, gap=1)
    frauds = [
        row | {"account": f"a{i % accounts}", "amount": 700, "counterparty": "x"}
        for i, row in enumerate(burst)
    ]
    assert min(each["score"] for each in harness.send(frauds)) > usual
