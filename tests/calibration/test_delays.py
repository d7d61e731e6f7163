import numpy as np
import pytest
from scipy.stats import lognorm

from worker.calibration.delays import DelayCurve, silent_share


def curve_after(days, delay):
    """Of reports on transactions that were spread evenly over so many days."""
    age = np.random.default_rng(1).uniform(0, days, len(delay))
    seen = delay <= age
    return DelayCurve.fit(delay[seen], age[seen], np.ones(seen.sum()), 90)


def slow(median, count=6000):
    return np.random.default_rng(0).lognormal(np.log(median), 0.7, count).clip(max=89)


@pytest.mark.parametrize(("median", "days"), [(5, 30), (20, 50), (20, 120)])
def test_the_curve_is_found_while_reports_are_still_arriving(median, days):
    ages = np.array([3, 10, 20, 30])
    assert curve_after(days, slow(median))(ages) == pytest.approx(lognorm.cdf(ages, 0.7, 0, median), abs=0.05)


def test_a_short_history_leaves_the_tail_in_doubt():
    _, low, high = curve_after(20, slow(45)).seen
    assert low < lognorm.cdf(20, 0.7, 0, 45) < high
    assert high > 2 * low


def test_a_fixed_delay_gives_all_or_nothing():
    curve = curve_after(40, np.full(3000, 7.03))
    assert set(curve.exposure(np.linspace(0, 40, 5000)).round(2)) == {0, 1}
    assert curve.exposure(np.array([7.02, 7.4])).round(2).tolist() == [0, 1]


def test_both_classes_count_by_exposure():
    exposure, p = np.array([0.1, 0.5, 1]), 0.3
    reported, silent = exposure * p, (1 - exposure * p) * silent_share(exposure, p)
    assert reported / (reported + silent) == pytest.approx(p)
