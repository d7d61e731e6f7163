import math
from collections import deque
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

from worker.calibration import AdaptiveConformalSets, CalibrationError, ConformalSets


def draw(rng, rows, shift=2.0, rate=0.1):
    label = (rng.random(rows) < rate).astype(int)
    return expit(rng.normal(size=rows) + shift * label - 4), label


def coverage(sets, label):
    return [sets[label == k, k].mean() for k in (0, 1)]


@given(st.integers(1, 200), st.integers(1, 99))
def test_the_threshold_is_the_stated_order_statistic(rows, percent):
    p = np.random.default_rng(rows).random(rows)
    rank = math.ceil((rows + 1) * (1 - Fraction(percent, 100)))
    sets = ConformalSets.fit(p, np.ones(rows), alpha=percent / 100)
    assert sets.thresholds == (np.inf, np.sort(1 - p)[rank - 1] if rank <= rows else np.inf)


def test_each_class_is_covered_when_weights_undo_a_biased_sample():
    rng = np.random.default_rng(0)
    p, label = draw(rng, 200_000)
    chance = np.where(p > 0.1, 1, 0.1)
    seen = rng.random(len(p)) < chance
    weighted = ConformalSets.fit(p[seen], label[seen], 1 / chance[seen])
    assert coverage(weighted(p), label) == pytest.approx([0.9, 0.9], abs=0.02)
    assert coverage(ConformalSets.fit(p[seen], label[seen])(p), label)[1] < 0.7


def test_adaptive_sets_regain_coverage_after_a_drift_on_late_judgments():
    rng, sets, waiting, after = np.random.default_rng(0), AdaptiveConformalSets(gamma=0.001), deque(), []
    for step in range(300):
        p, label = draw(rng, 200, shift=2.0 if step < 100 else 1.0, rate=0.3)
        waiting.append((p, label, sets(p)))
        if step >= 120:
            after.append(waiting[-1])
        if len(waiting) > 3:
            sets.update(*waiting.popleft())
    _, label, issued = (np.concatenate(column) for column in zip(*after, strict=True))
    assert coverage(issued, label) == pytest.approx([0.9, 0.9], abs=0.02)


def test_a_late_judgment_is_checked_against_the_set_that_was_issued():
    sets = AdaptiveConformalSets(alpha=0.1, gamma=0.01)
    assert sets([0.5]).all()
    sets.update([0.5], [1], [[True, False]], weight=[2])
    assert sets.levels == pytest.approx([0.1, 0.1 + 0.01 * 2 * (0.1 - 1)])


def test_old_judgments_are_forgotten():
    sets = AdaptiveConformalSets(gamma=0, memory=50)
    for p in (0.1, 0.9):
        sets.update([p] * 50, [1] * 50, np.ones((50, 2)))
    assert sets([0.5, 0.9])[:, 1].tolist() == [False, True]


def test_a_wrong_number_of_classes_is_refused():
    with pytest.raises(CalibrationError, match="3 classes"):
        AdaptiveConformalSets()([[0.2, 0.3, 0.5]])
