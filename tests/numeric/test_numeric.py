import itertools
import math
import os
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from worker.numeric import portable
from worker.numeric.hashing import siphash
from worker.numeric.table import Table, compact, find, upsert
from worker.numeric.trees import shapley


@given(st.floats(-700, 700))
def test_exp_agrees_with_the_systems(x):
    assert portable.exp(x) == pytest.approx(math.exp(x), rel=1e-12)


@given(st.floats(1e-300, 1e300))
def test_log_agrees_with_the_systems(x):
    assert portable.log(x) == pytest.approx(math.log(x), abs=1e-12)


def test_siphash_agrees_with_pythons_own():
    texts = [bytes(range(1, size + 1)) for size in range(1, 26)]
    script = f"print([hash(text) % 2**64 for text in {texts}])"
    printed = subprocess.check_output(
        [sys.executable, "-c", script], env=os.environ | {"PYTHONHASHSEED": "0"}
    )
    key = np.zeros(2, np.uint64)
    assert (
        str([siphash(np.frombuffer(t, np.uint8), 0, len(t), key) for t in texts]) == printed.decode().strip()
    )


@given(
    st.lists(st.builds(lambda top, low: top << 32 | low, st.integers(0, 40), st.integers(0, 3)), max_size=200)
)
def test_a_table_numbers_keys_in_arrival_order_even_when_their_slots_collide(keys):
    table, rows = Table(np.dtype([("key", "u8")])), {}
    for key in keys:
        table.reserve(1)
        assert upsert(table.rows, table.index, np.uint64(key)) == rows.setdefault(key, len(rows))
    table.keep(table.used["key"] % 2 == 0)
    even = [key for key in rows if key % 2 == 0]
    for key in rows:
        assert find(table.rows, table.index, np.uint64(key)) == (even.index(key) if key in even else -1)


@given(st.integers(0, 1000))
def test_shapley_values_agree_with_trying_every_order(seed):
    random = np.random.default_rng(seed)
    dim, (split, values) = random.integers(0, 4, (3, 32)).astype("u1"), random.random((2, 3, 32), "f4")
    point, baseline = random.random((2, 4))

    def total(x):
        nodes = np.ones(3, int)
        for _ in range(5):
            nodes = 2 * nodes + (x[dim[range(3), nodes]] >= split[range(3), nodes])
        return values[range(3), nodes - 32].sum(dtype=float)

    expected = np.zeros(4)
    for order in itertools.permutations(range(4)):
        x = baseline.copy()
        for d in order:
            before, x[d] = total(x), point[d]
            expected[d] += (total(x) - before) / 24
    assert shapley(point[None], baseline, dim, split, values)[0] == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("release", [False, True])
def test_compacting_keeps_the_chosen_rows_and_touches_nothing_around_them(release):
    whole = np.arange(1, 60_001).reshape(-1, 3)
    before, mask = whole.copy(), np.random.default_rng(0).random(10_000) < 0.3
    compact(rows := whole[5001:15_001], mask, release)
    assert (rows[: mask.sum()] == before[5001:15_001][mask]).all()
    assert not rows[mask.sum() :].any()
    assert (np.delete(whole == before, np.s_[5001:15_001], axis=0)).all()
