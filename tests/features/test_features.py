import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from worker.features import VERDICT, Features, events, inventory

START, DAY = 1.7e9, 86_400


def settled(signals=()):
    """Fifty accounts that each pay 100 to their own shop from their own device, daily for ninety days."""
    features, who = Features(signals), list(range(50)) * 90
    time = START - DAY * np.linspace(90, 0, len(who))
    features.observe(events(time=time, amount=100, account=who, counterparty=who, device=who))
    return features


def last(features, gap=60, rows=1, verdicts=None, **columns):
    columns = {
        "amount": 100,
        "account": [0] * rows,
        "counterparty": [0] * rows,
        "device": [0] * rows,
    } | columns
    made = events(time=START + gap * np.arange(1, rows + 1), **columns)
    values = features.observe(made) if verdicts is None else features.observe(made, verdicts)
    return dict(zip([feature.name for feature in features.inventory], values[-1].tolist(), strict=True))


@pytest.mark.parametrize(
    ("name", "least", "pattern"),
    [
        ("amount_over_account", 19, {"amount": 2000}),
        ("amount_over_tenant", 19, {"amount": -2000}),
        ("day_count", 8, {"rows": 24, "gap": 900}),
        ("day_volume", 8, {"rows": 24, "gap": 900}),
        ("burst", 7, {"rows": 10, "gap": 20}),
        ("near_limit", 3.5, {"rows": 4, "gap": 3600, "amount": 9500}),
        ("counterparty_novelty", 1, {"counterparty": [7]}),
        ("device_novelty", 1, {"device": [7]}),
        ("device_accounts", 9.9, {"rows": 10, "account": range(10), "device": ["one"] * 10}),
        ("fan_in", 9, {"rows": 10, "account": range(10), "counterparty": ["mule"] * 10}),
        ("account_novelty", 1, {"account": ["new"]}),
    ],
)
def test_each_pattern_raises_its_feature(name, least, pattern):
    assert last(settled(), **pattern)[name] >= least > 2 * last(settled(), gap=DAY)[name]


def test_an_amount_at_the_limit_is_not_structuring():
    assert last(settled(), rows=4, amount=10_000)["near_limit"] == 0


def test_currencies_keep_their_own_baselines():
    features = settled()
    assert last(features, rows=5, amount=15_000, currency=["JPY"] * 5)[
        "amount_over_account"
    ] == pytest.approx(1)
    assert last(features, gap=600)["amount_over_account"] == pytest.approx(1)


def test_one_huge_amount_leaves_other_accounts_baselines_nearly_alone():
    features = settled()
    last(features, amount=1e14, account=[1])
    assert last(features)["amount_over_tenant"] > 0.9


def test_a_field_that_is_never_sent_is_missing_and_leaves_every_axis_in_use():
    random, features = np.random.default_rng(0), Features()
    time = START + np.sort(random.uniform(0, 30 * DAY, 3000))
    values = features.observe(
        events(time=time, amount=random.lognormal(3, 1, 3000), account=random.integers(50, size=3000))
    )
    for column, feature in enumerate(features.inventory):
        assert np.isnan(values[:, column]).all() or not feature.name.startswith(("counterparty", "device"))
    assert features.coordinates(values).std(axis=0).min() > 0


def test_a_revised_judgment_takes_back_what_it_added():
    features, verdict = settled(), np.zeros(1, VERDICT)
    verdict["parties"][:, 0] = events(time=[0], amount=0, account=[0])["account"]
    verdict["time"], verdict["productive"] = (START - 3 * DAY) * 1e6, 1
    assert last(features, verdicts=verdict)["account_run"] == 1
    verdict["productive"], verdict["unproductive"] = -1, 1
    after = last(features, gap=DAY, verdicts=verdict)
    assert (after["account_run"], after["account_productive"]) == pytest.approx((0, 0), abs=1e-6)


def test_a_signal_joins_the_inventory_and_may_be_missing():
    features, sent = (
        Features(["risk"]),
        np.array([*np.random.default_rng(0).normal(5, 1, 200), np.nan, 25])[:, None],
    )
    values = features.observe(events(time=START + np.arange(202), amount=1, account=range(202)), signals=sent)
    own = values[:, [features.columns.index(name) for name in ("signals.risk", "signals.risk.deviation")]]
    assert np.isnan(own[-2]).all()
    assert own[-1] == pytest.approx([25, 20], rel=0.15)
    assert features.coordinates(values)[-1].max() == 1


def test_the_inventory_names_each_feature_once_and_can_say_it():
    features = inventory(["a{0}"], keys=["b{"], times=["c}"], transfers=True)
    assert len({feature.name for feature in features}) == len(features)
    assert all(
        "42" in feature.sentence.format(42) and feature.unit and feature.pattern for feature in features
    )
    assert all(feature.cite.unless in ("", *(each.name for each in features)) for feature in features)
    assert all((feature.cite.sentence or "{}").format(42, usual=1) for feature in features)


@given(
    st.lists(st.tuples(st.floats(0, 4e9), st.floats(-1e15, 1e15), st.integers(0, 2)), min_size=1, max_size=40)
)
def test_any_times_and_amounts_give_finite_features_and_points_in_the_unit_cube(rows):
    (time, amount, who), features = zip(*rows, strict=True), Features()
    values = features.observe(
        events(time=time, amount=amount, account=who, counterparty=who, device=who, category=who)
    )
    points = features.coordinates(values)
    assert not np.isinf(values).any()
    assert ((points >= 0) & (points <= 1)).all()
