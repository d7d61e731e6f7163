import json

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from worker.forest import Forest, masses
from worker.forest.geometry import Geometry


def crowd(rows, seed=0):
    return np.random.default_rng(seed).beta(2, 12, (rows, 3))


def every_node(leaves):
    heap = np.zeros(2 * len(leaves))
    masses.regions(leaves.astype(float), heap)
    return heap[1:]


@pytest.mark.parametrize("case", range(3))
def test_the_reference_masses_are_reproduced(shared, case):
    case = json.loads((shared / "vectors/tree.json").read_text())[case]
    options = {name: case[name] for name in ("depth", "window", "blend")}
    forest = Forest(case["dims"], trees=1, limit=case["limit_share"], **options)
    forest.geometry = Geometry(
        case["dims"], np.array([[0, *case["dim"]]], "u1"), np.array([[0, *case["split"]]], "f4")
    )
    for point, mass in zip(case["points"], case["mass"], strict=True):
        forest.score([point])
        before = forest.counts[0].copy()
        forest.score_learn_one(point)
        leaf = (forest.counts[0] - before).argmax()
        assert masses.stopped_masses(forest.reference, forest.limit)[0, leaf] == pytest.approx(mass, abs=1e-9)
    assert every_node(forest.reference[0]) == pytest.approx(case["ref"], abs=1e-9)
    assert every_node(forest.counts[0]).tolist() == case["cur"]


@pytest.mark.parametrize("name", ["shuttle", "http"])
def test_the_papers_streams_are_ranked_in_order(shared, name):
    table = pl.read_csv(shared / f"data/streams/{name}.csv.gz", infer_schema_length=None).to_numpy()
    points, label = table[:, :-1], table[:, -1]
    scores = Forest(points.shape[1]).score_learn((points - points.min(0)) / np.ptp(points, axis=0))
    scored = ~np.isnan(scores)
    assert scored.mean() > 0.98
    assert roc_auc_score(label[scored], scores[scored]) >= 0.98


@given(st.lists(st.integers(0, 300), max_size=8))
def test_batch_cuts_change_nothing(cuts):
    points, forest = crowd(300), Forest(3, window=40)
    parts = [forest.score_learn(part) for part in np.split(points, sorted(cuts))]
    np.testing.assert_array_equal(np.concatenate(parts), Forest(3, window=40).score_learn(points))


def test_scoring_changes_nothing():
    forest, twin = Forest(3, window=50), Forest(3, window=50)
    for point in crowd(160):
        seen = forest.score([point])[0]
        np.testing.assert_equal([seen, forest.score_learn_one(point)], [twin.score_learn_one(point)] * 2)


def test_the_seed_alone_decides_the_geometry():
    assert len({Forest(3, seed=seed).geometry.split.tobytes() for seed in (1, 1, 2)}) == 2


def test_each_split_halves_a_range_that_holds_the_unit_interval():
    split = Forest(1, trees=50, depth=3).geometry.split.astype(float)
    centre = split[:, 1]
    reach = 2 * np.maximum(centre, 1 - centre)
    assert sorted((centre * 50).astype(int)) == list(range(50))
    assert split[:, 2:] == pytest.approx(
        centre[:, None] + np.outer(reach, [-2, 2, -3, -1, 1, 3]) / 4, abs=1e-6
    )


@pytest.mark.parametrize("rows", [5, 500])
@pytest.mark.parametrize("bad", [np.nan, -1e-12, 1 + 1e-12, np.inf])
def test_a_value_outside_the_unit_cube_is_refused_and_nothing_is_learned(bad, rows):
    forest, points = Forest(3, window=50), crowd(rows)
    points[-1, 1] = bad
    with pytest.raises(ValueError, match=rf"row {rows - 1} .* within \[0, 1\]"):
        forest.score_learn(points)
    assert (forest.filled, forest.counts.sum(), forest.roots.sum()) == (0, 0, 0)


def test_the_wrong_number_of_dimensions_is_refused():
    with pytest.raises(ValueError, match=r"\(rows, 3\)"):
        Forest(3).score([[0.5, 0.5]])


def test_a_part_filled_window_counts_for_its_part_and_an_empty_one_for_nothing():
    forest = Forest(3, window=100, blend=0.5)
    forest.score_learn(crowd(125))
    before, counts = forest.reference.copy(), forest.counts.copy()
    for _ in range(2):
        forest.roll()
        assert forest.reference == pytest.approx(before + 0.5 / 4 * (4 * counts - before))


def test_a_burst_cannot_make_itself_normal_under_a_surge_limit():
    forest = Forest(3, surge=4)
    usual = np.nanquantile(forest.score_learn(crowd(50_000)), 0.995)
    assert forest.score_learn(np.full((3000, 3), 0.8)).min() > usual
    assert forest.score_learn(np.full((100_000, 3), 0.8))[-1] < usual  # but a lasting change is learned
    assert forest.sound()


@pytest.mark.parametrize(
    ("name", "change"), [("reference", 0.01), ("reference", np.nan), ("counts", 1), ("roots", -1.0)]
)
def test_bent_masses_are_refused_on_restore(name, change):
    forest, twin = Forest(3, window=50), Forest(3, window=50)
    forest.score_learn(crowd(170))
    twin.restore(forest.state())
    np.testing.assert_array_equal(twin.score(crowd(9, 1)), forest.score(crowd(9, 1)))
    forest.state()[name].flat[7] += change
    with pytest.raises(ValueError, match="root totals"):
        twin.restore(forest.state())


def test_an_explanation_adds_up_to_the_score_over_the_baselines():
    forest = Forest(3)
    forest.score_learn(crowd(2100))
    point, baseline = [0.1, 0.9, 0.15], [0.1, 0.1, 0.1]
    credit = forest.explain([point], baseline)[0]
    assert credit.sum() == pytest.approx(np.subtract(*forest.score([point, baseline])))
    assert (credit[0], credit.argmax()) == (0, 1)
