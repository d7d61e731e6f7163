import polars as pl
import pytest
from sklearn.metrics import average_precision_score, roc_auc_score

from worker.simulator import simulate

EXTRAS = ("channel", "country", "email", "ip", "signed_up", "distance", "noise")


@pytest.fixture(scope="module")
def stream():
    return simulate(transactions=100_000, tenants=1, fraud_share=0.02, transfers=True, extras=True)


@pytest.mark.parametrize("transfers", [False, True])
def test_extras_repeat_and_change_no_other_column(transfers):
    plain, wide, again = (
        simulate(3, transactions=3000, transfers=transfers, extras=e) for e in (False, True, True)
    )
    assert wide.drop(EXTRAS).equals(plain)
    assert wide.equals(again)
    assert wide.select(EXTRAS).null_count().sum_horizontal().item() == 0


def test_an_account_signs_up_once_and_before_it_pays(stream):
    assert stream.schema["signed_up"] == stream.schema["time"]
    assert (stream["signed_up"] <= stream["time"]).all()
    assert stream.select("account", "signed_up").n_unique() == stream["account"].n_unique()


def test_households_and_rings_share_emails_and_most_accounts_do_not(stream):
    emails = stream.group_by("email").agg(pl.col("account").n_unique(), ring=pl.col("fraud").all())
    shared = emails.filter(pl.col("account") > 1)
    assert 10 < shared["ring"].sum() < len(shared) - 50
    assert len(shared) < 0.1 * len(emails)
    assert stream["ip"].n_unique() > 10 * len(emails)


def test_takeovers_are_often_far_from_home_and_travellers_outnumber_them(stream):
    far = stream.filter(pl.col("distance") > 5 * pl.col("distance").median().over("account"))
    assert len(far.filter(pattern="takeover")) > 0.3 * len(stream.filter(pattern="takeover"))
    assert far["fraud"].mean() < 0.1


def test_no_column_gives_the_label_away(stream):
    for name in ("channel", "country"):
        assert stream.group_by(name).agg(pl.col("fraud").mean())["fraud"].max() < 0.1
    age = (stream["time"] - stream["signed_up"]).dt.total_seconds()
    for values in (-age, stream["distance"], stream["email"].rank(), stream["ip"].rank()):
        assert average_precision_score(stream["fraud"], values) < 0.15
    assert roc_auc_score(stream["fraud"], stream["noise"]) == pytest.approx(0.5, abs=0.03)
