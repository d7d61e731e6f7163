import lightgbm
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, logit
from sklearn.metrics import average_precision_score

from worker.ranker import Ranker, average_precision, surely_better


@pytest.fixture(scope="module")
def sample():
    random = np.random.default_rng(0)
    features = random.normal(size=(4000, 4)).round(1).astype("f4")
    features[random.random(4000) < 0.2, 2] = np.nan
    return features, random.random(4000) < expit(2 * features[:, 0] + 2 * np.isnan(features[:, 2]) - 4)


def test_the_arrays_rank_as_the_booster_that_grew_them(sample, monkeypatch):
    features, productive = sample
    boosters, train = [], lightgbm.train
    monkeypatch.setattr(lightgbm, "train", lambda *given: boosters.append(train(*given)) or boosters[0])
    ranker = Ranker.loads(Ranker.train(features, productive).dumps())
    log_odds = boosters[0].predict(np.nan_to_num(features, nan=-1e30), raw_score=True)
    log_odds += logit(productive.mean())
    assert ranker.rank(features) == pytest.approx(expit(log_odds / 4), abs=1e-6)
    assert ranker.rank(features[:3]).tolist() == ranker.rank(features)[:3].tolist()


def test_training_repeats(sample):
    assert Ranker.train(*sample).digest == Ranker.train(*sample).digest


def test_an_explanation_adds_up_and_names_what_matters(sample):
    ranker, row = Ranker.train(*sample), [2, 0, np.nan, 0]
    credit = ranker.explain([row])[0]
    assert credit.sum() == pytest.approx(
        4 * np.subtract(*logit(ranker.rank([row, ranker.baseline]))), abs=1e-3
    )
    assert np.argsort(-credit)[:2].tolist() == [0, 2]


def test_a_ranker_of_another_format_is_refused(sample):
    data = bytearray(Ranker.train(*sample).dumps())
    data[1] = 2
    with pytest.raises(ValueError, match="format 2"):
        Ranker.loads(bytes(data))


@given(st.lists(st.tuples(st.integers(0, 5), st.booleans(), st.floats(0.1, 9)), max_size=40))
def test_average_precision_agrees_with_scikit_learn(rows):
    ranking, productive, weight = zip(*rows, (3, True, 1.0), strict=True)
    expected = average_precision_score(productive, ranking, sample_weight=weight)
    assert average_precision(ranking, productive, weight) == pytest.approx(expected)


def test_luck_is_not_surely_better_and_skill_is():
    random, weight = np.random.default_rng(0), np.ones(1000)
    productive = random.random(1000) < 0.05
    assert not any(surely_better(*random.random((2, 1000)), productive, weight) for _ in range(100))
    assert surely_better(productive + 1.5 * random.random(1000), random.random(1000), productive, weight)
