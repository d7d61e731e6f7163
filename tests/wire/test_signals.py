import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from worker.wire import signals
from worker.wire.json_column import JsonColumn

TEXT = st.text('a"\\,:{}[]é\n', max_size=3)
SCALARS = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | TEXT
VALUES = st.recursive(SCALARS, lambda inside: st.lists(inside) | st.dictionaries(TEXT, inside), max_leaves=5)


@given(st.lists(st.none() | st.dictionaries(TEXT, VALUES)), st.lists(TEXT, min_size=1, unique=True))
def test_members_are_what_a_decoder_would_find(objects, names):
    found = signals.members(JsonColumn.of(objects), np.arange(len(objects)), tuple(names)).values()
    expected = [(each or {}).get(name) for each in objects for name in names]
    assert found == [None if each == "" or isinstance(each, list | dict) else each for each in expected]


def test_what_is_no_number_or_no_time_is_missing():
    values = JsonColumn.of([2, True, "3", None, "1970-01-02"])
    np.testing.assert_equal(signals.numbers(values), [2, 1, np.nan, np.nan, np.nan])
    np.testing.assert_equal(signals.moments(values)[[0, 2, 3, 4]], [2e6, np.nan, np.nan, 86_400e6])
