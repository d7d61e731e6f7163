import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from worker.settings import load
from worker.wire.batch import Origin
from worker.wire.incoming import Parser
from worker.wire.usage import never_usable

ROW = {"tenant": "acme", "id": "t", "time": 1, "account": "a", "amount": 2}
DECLARED = ("features.keys=k", "features.signals=n", "features.times=t")


def parse(rows, *assignments):
    settings = load(assignments=assignments, environ={})
    values = [json.dumps(ROW | row).encode() for row in rows]
    batch, rejected = Parser(settings.input, settings).transactions(values, range(len(rows)), Origin("in", 0))
    assert rejected == []
    return batch, settings


def signals(rows, *assignments):
    return parse(rows, *assignments)[0].texts["signals"].values()


def test_a_top_level_field_stands_in_where_the_object_lacks_the_name():
    rows = [{"k": 7.0, "n": 1}, {"k": "top", "signals": {"k": "own", "other": 1}}, {}, {"k": {"a": 1}}]
    assert signals(rows, *DECLARED) == [{"k": 7, "n": 1}, {"k": "own", "other": 1}, None, None]


@pytest.mark.parametrize("place", ["meta.score", "signals.score"])
def test_a_mapped_path_does_not_hide_the_other_names(place):
    row = {"meta": {"score": 3}, "signals": {"score": 3, "k": "x", "n": 9}, "t": "2026-03-01"}
    [found] = signals([row], *DECLARED, f"input.fields.signals.n={place}")
    assert (found["n"], found["k"], found["t"]) == (3, "x", "2026-03-01")


@pytest.mark.parametrize("name", ["payer", "signals", 'a"b', "a.b"])
def test_a_name_may_be_like_another_field_or_awkward(name):
    row = {"payer": {"card": "c"}, "signals": {name: "x"}}
    rows = [row, row | {"signals": {}}]
    assert signals(rows, f"features.keys={name}", "input.fields.account=payer.card") == [{name: "x"}, {}]


def test_epochs_follow_the_unit():
    assert signals([{"t": 86_400_000}], *DECLARED, "input.epoch_unit=ms") == [{"t": "1970-01-02T00:00:00Z"}]


def test_a_name_is_a_problem_only_if_no_message_has_it_usable():
    rows = [{"n": "high", "t": "soon"}, {"n": "low", "t": 1e9}]
    text, absent = never_usable(*parse(rows, *DECLARED))
    assert "'high'" in text
    assert "features.keys=n" in text
    assert "--map signals.k=PATH" in absent


anything = st.recursive(
    st.none()
    | st.booleans()
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.integers()
    | st.text(max_size=4),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from("knt"), inner),
    max_leaves=3,
)
named = st.dictionaries(st.sampled_from("knt"), anything)


@given(
    st.lists(
        st.builds(lambda top, own: top | {"signals": own}, named, st.none() | named), min_size=1, max_size=4
    )
)
def test_no_value_costs_a_message_or_depends_on_its_neighbours(rows):
    assert signals(rows, *DECLARED) == [signals([row], *DECLARED)[0] for row in rows]
