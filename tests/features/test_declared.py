import numpy as np
import pytest

from worker.features import Features, events, key_hashes
from worker.features.keys import MEASURES

START, DAY = 1_700_000_000, 86_400


def observed(features, accounts, gap=60, identifiers=None, **declared):
    made = events(
        time=START + gap * np.arange(len(accounts)), amount=10, account=accounts, **identifiers or {}
    )
    return dict(zip(features.columns, features.observe(made, **declared).T, strict=True))


def test_a_key_gets_what_a_device_and_a_category_get():
    random = np.random.default_rng(0)
    accounts, values = random.integers(30, size=(2, 500)).tolist()
    same = {"device": values, "category": values}
    found = observed(Features(keys=["k"]), accounts, identifiers=same, keys=key_hashes(500, k=values))
    twins = "device_novelty device_accounts category_traffic amount_over_category device_productive".split()  # noqa: SIM905
    for measure, twin in zip(MEASURES, twins, strict=False):
        assert found[f"keys.k.{measure}"].tolist() == found[twin].tolist()


def test_a_value_that_many_share_stands_out_only_where_values_are_seldom_shared():
    accounts = [*range(100)] * 3 + [*range(100, 110)]
    keys = key_hashes(310, email=[*accounts[:300], *["ring"] * 10], channel=["web"] * 310)
    found = observed(Features(keys=["email", "channel"]), accounts, keys=keys)
    assert found["keys.email.sharing"][-1] > 8
    assert found["keys.channel.sharing"][-1] < 1.5


def test_a_signal_is_compared_with_its_own_accounts_usual():
    sent = np.array([[10, 500, 10, 500, 500, 500, -4, -4, -1]], float).T
    found = observed(Features(["km"]), list("abababccc"), signals=sent)
    assert found["signals.km.over_account"][4:6] == pytest.approx([50, 1])
    assert np.isnan(found["signals.km.over_account"][[0, 1, 2, 3, 8]]).all()
    assert found["signals.km.above_account"][[4, 8]] == pytest.approx([490, 3])


def test_a_long_tail_is_learned_so_that_it_does_not_fill_an_axis():
    features, sent = Features(["n"]), np.random.default_rng(0).lognormal(0, 1.5, (30_000, 1))
    found = observed(features, [1] * len(sent), signals=sent)
    assert np.mean(found["signals.n.deviation"][10_000:] > 4) > 0.008
    assert np.mean(found["signals.n.extremity"][10_000:] > 1.25) < 0.001


def test_a_time_gives_its_age():
    opened = np.array([[START - 100 * DAY]] * 50 + [[np.nan], [START - DAY]])
    found = observed(Features(times=["opened"]), [1] * 52, gap=0, times=opened)
    assert found["times.opened.age"][-3:] == pytest.approx([100, np.nan, 1], nan_ok=True)
    assert found["times.opened.recency"][-1] == pytest.approx(100)


def test_a_rare_hour_is_known_after_some_days():
    days = [START // DAY * DAY + day * DAY + 43_200 + n for day in range(5) for n in range(240)]
    features = Features()
    values = features.observe(events(time=[*days, days[-1] + 36_000], amount=1, account=[1] * 1201))
    rarity = values[:, features.columns.index("hour_rarity")]
    assert np.isnan(rarity[:720]).all()
    assert rarity[-2] < 0.05
    assert rarity[-1] > 40


def test_declared_columns_of_the_wrong_shape_are_refused():
    with pytest.raises(ValueError, match=r"keys must have the shape \(2, 1\)"):
        observed(Features(keys=["k"]), [1, 2], keys=np.ones((1, 1)))
