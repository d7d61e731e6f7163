"""Whatever one argument is, a public function of the numeric parts gives the right value or a ValueError."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score

from worker import calibration, ranker
from worker.calibration import (
    AdaptiveConformalSets,
    CalibrationError,
    CalibrationMonitor,
    ConformalSets,
    TemperatureScaling,
)
from worker.features import events
from worker.forest import Forest
from worker.ranker import Ranker, average_precision, precision_recall

RANDOM = np.random.default_rng(0)
P, TABLE = RANDOM.random(60), RANDOM.random((60, 3))
Y, W = RANDOM.random(60) < P, RANDOM.integers(1, 4, 60).astype(float)


def monitored(*rows):
    monitor = CalibrationMonitor()
    monitor.update(*rows)
    return monitor.error()


def adapted(p, y, w):
    sets = AdaptiveConformalSets()
    sets.update(p, y, np.ones((60, 2), bool), w)
    return sets.levels


OF_ROWS = {
    "average_precision": average_precision,
    "precision_recall": lambda *rows: np.array(precision_recall(*rows)).tolist(),
    "surely_better": lambda p, y, w: ranker.surely_better(p, -P, y, w),
    "calibrate": lambda *rows: calibration.calibrate(*rows, shape="s"),
    "isotonic_regression": lambda *rows: calibration.isotonic_regression(*rows).tolist(),
    "brier_score": calibration.brier_score,
    "reliability": calibration.reliability,
    "expected_calibration_error": calibration.expected_calibration_error,
    "max_calibration_error": calibration.max_calibration_error,
    "TemperatureScaling": TemperatureScaling.fit,
    "ConformalSets": ConformalSets.fit,
    "AdaptiveConformalSets": adapted,
    "CalibrationMonitor": monitored,
}
FORMS = [list, pl.Series, lambda a: a[:, None], lambda a: a.astype(object), lambda a: pl.DataFrame({"a": a})]
NO_NUMBERS = ["No", {}, 1j, 10**400, [1, 2]]
BAD_CELLS = [NO_NUMBERS, [*NO_NUMBERS, -1, 2, 0.5, np.nan, None], [*NO_NUMBERS, -1, np.nan, np.inf, None]]


def spoiled(column, cells):
    """The column with one bad cell, or of another length or shape."""
    yield from ([*column[:7], cell, *column[8:]] for cell in cells)
    yield from (column[1:], column[:1], column.reshape(20, 3), column.astype("i8").astype("M8[s]"), object())


@pytest.mark.parametrize("name", OF_ROWS)
@pytest.mark.parametrize("place", range(3))
def test_a_column_may_come_in_any_form_and_a_bad_one_is_refused(name, place):
    def call(column):
        return OF_ROWS[name](*(column if at == place else own for at, own in enumerate((P, Y, W))))

    column = (P, Y, W)[place]
    assert [call(form(column)) for form in FORMS] == [call(column)] * len(FORMS)
    for bad in spoiled(column, BAD_CELLS[place]):
        with pytest.raises(CalibrationError if hasattr(calibration, name) else ValueError):
            call(bad)


@settings(derandomize=True, deadline=None)
@given(
    st.lists(
        st.tuples(st.integers(0, 4), st.booleans(), st.sampled_from([0, 0, 1e-9, 1, 7, 1e9])), max_size=12
    )
)
def test_average_precision_is_right_under_zero_weights_infinities_and_missing_rankings(rows):
    place, productive, weight = np.array(rows, float).reshape(-1, 3).T
    ranking = np.array([np.nan, -np.inf, -1e308, 1e308, np.inf])[place.astype(int)]
    if productive @ weight:
        expected = average_precision_score(productive, place, sample_weight=weight)
        assert average_precision(ranking, productive, weight) == pytest.approx(expected)
    else:
        assert average_precision(ranking, productive, weight) is None
        assert not ranker.surely_better(ranking, ranking, productive, weight)
        with pytest.raises(ValueError, match="no row is productive"):
            precision_recall(ranking, productive, weight)


def test_training_takes_any_form_leaves_out_rows_of_no_weight_and_refuses_bad_rows():
    trained = Ranker.train(TABLE, Y, W).digest
    assert Ranker.train(pl.DataFrame(TABLE), pl.Series(Y), pl.Series(W)).digest == trained
    assert Ranker.train([*TABLE, [9, 9, 9]], [*Y, 1], [*W, 0]).digest == trained
    bad = [(TABLE, y, W) for y in (*spoiled(Y, BAD_CELLS[1]), Y | True, Y & False)]
    bad += [(TABLE, Y, w) for w in (*spoiled(W, BAD_CELLS[2]), 0 * W, 1e50 * W)]
    bad += [(table, Y, W) for table in (P, TABLE[1:], np.ones((60, 1100)), np.ones((60, 0)), None)]
    for arguments in bad:
        with pytest.raises(ValueError, match=r"labels|weights|features|both"):
            Ranker.train(*arguments)


def test_infinite_and_missing_features_rank_as_they_were_trained():
    values = np.array([np.nan, -np.inf, 0, np.inf])
    for productive in ([1, 1, 0, 0], [0, 0, 0, 1], [1, 1, 0, 1]):
        trained = Ranker.train(values.repeat(200)[:, None], np.repeat(productive, 200))
        assert (trained.rank(values[:, None]) > 0.5).tolist() == productive


def warm():
    forest = Forest(3, window=20)
    forest.score_learn(TABLE)
    return forest


ROWS = {"time": [1, 2], "amount": [1, 2], "account": ["a", "b"]}
JUNK = [None, "No", {}, np.nan, [[1, 2], [3]], 1j]
STORED = Ranker(np.zeros((1, 2), "u1"), *np.zeros((2, 1, 2), "f4"), np.zeros(2, "f4"))
WIDE = [*map(str, range(300))]
ONE_ARGUMENT = {
    "rank": (STORED.rank, [[[{}, 1]], [[10**400, 1]], [[1]]]),
    "explain a ranking": (STORED.explain, [[[1, 2, 3]]]),
    "loads": (Ranker.loads, [b"", b"\x01", b"\x90", b"\x92\x01\x01", STORED.dumps()[:-1]]),
    "dimensions": (Forest, [0, 2.5, 257]),
    "trees": (lambda x: Forest(3, trees=x), [0, 2.5]),
    "depth": (lambda x: Forest(3, depth=x), [0, 2.5, 21]),
    "window": (lambda x: Forest(3, window=x), [0, 2.5, np.inf, 2**32]),
    "blend": (lambda x: Forest(3, blend=x), [0, 2]),
    "seed": (lambda x: Forest(3, seed=x), [0.5]),
    "score": (lambda x: warm().score(x), [[[0, 0, np.nan]], [[0, 0, {}]], [0, 0, 0]]),
    "score_learn_one": (lambda x: warm().score_learn_one(x), [[0, 0, 2], [0, 0]]),
    "explain a score": (lambda x: warm().explain(x, [0, 0, 0]), [[[0, 0, np.nan]], [[0, 0, 2]]]),
    "baseline": (lambda x: warm().explain(TABLE, x), [[0, 0, np.nan], [0, 0, -1], [0]]),
    "restore": (lambda x: warm().restore(x), [Forest(3, depth=2).state()]),
    "time": (lambda x: events(**ROWS | {"time": x}), [[1, np.nan], [1, 1.7e12], np.ones(2, "M8[s]")]),
    "amount": (lambda x: events(**ROWS | {"amount": x}), [[1], [1, np.inf], [1, None]]),
    "successes": (lambda x: calibration.clopper_pearson(x, [5, 5]), [-1, 6, [1, 2, 3]]),
    "alpha": (lambda x: calibration.clopper_pearson(1, 5, x), [0, 1, [0.1, 0.2]]),
    "effective_size": (calibration.effective_size, [[1, -1]]),
    "bins": (lambda x: calibration.reliability(P, Y, bins=x), [0, -1, 2.5, [[0, 1], [0, 1]], [0, np.inf, 1]]),
    "temperature": (TemperatureScaling, [0, -1, np.inf]),
    "scale": (TemperatureScaling(2), [[[0, 0]], np.ones((2, 0)), [2]]),
    "classes": (AdaptiveConformalSets, [1, 2.5]),
    "issued": (lambda x: AdaptiveConformalSets().update([0.5], [1], x), [[["No", "No"]], [[np.nan, 1]]]),
    "estimate": (CalibrationMonitor().estimate, [[0.1, 0.2], 2]),
    "method": (lambda x: calibration.calibrate(P, Y, shape="s", method=x), []),
    "under": (lambda x: calibration.calibrate(P, Y, shape="s").under(x), [5]),
}


@pytest.mark.parametrize("name", ONE_ARGUMENT)
def test_a_bad_argument_is_refused(name):
    call, own = ONE_ARGUMENT[name]
    for bad in (*JUNK, *own):
        with pytest.raises(ValueError, match=r"\w"):
            call(bad)


@pytest.mark.parametrize("inputs", [["0"], ["0", "0"], ["0", "x"]])
def test_a_ranker_refuses_columns_that_it_could_not_read(inputs):
    with pytest.raises(ValueError, match=r"inputs must|not in list"):
        STORED.over(inputs, WIDE)


def test_a_ranker_over_hundreds_of_columns_is_stored_whole():
    wide = STORED.over(["299", "0"], WIDE)
    assert Ranker.loads(wide.dumps()).dim.tolist() == [[299, 299]]


def test_a_forest_explains_nothing_before_it_scores_and_outlasts_an_unsound_state():
    assert np.isnan(Forest(3).explain(TABLE, [0, 0, 0])).all()
    forest = warm()
    with pytest.raises(ValueError, match="do not add up"):
        forest.restore(forest.state() | {"roots": forest.roots + 1})
    assert forest.score(TABLE).tolist() == warm().score(TABLE).tolist()


def test_events_need_a_column_for_each_identifier_and_read_gaps_alike():
    for bad in (
        {"account": "ab"},
        {"account": ["a"]},
        {"account": 5},
        {"merchant": [1, 2]},
        {"latest": [1, 2]},
    ):
        with pytest.raises(ValueError, match="account"):
            events(**ROWS | bad)
    with pytest.raises(ValueError, match="account"):
        events(time=[1], amount=[1])
    gaps = [7, None], np.array([7, np.nan]), pl.Series([7, None]), ["7", None]
    assert len({events(**ROWS, device=column).tobytes() for column in gaps}) == 1
