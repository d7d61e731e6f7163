import numpy as np
import pytest

from worker.features import VERDICT, Features, events

START, HOUR = 1_700_000_000, 3600


def paid(features, *payments, start=START, verdicts=(), currency=None):
    """The features, by name, of (payer, payee, amount) payments an hour apart."""
    payer, payee, amount = zip(*payments, strict=True)
    made = events(
        time=start + HOUR * np.arange(len(amount)),
        amount=amount,
        account=payer,
        counterparty=payee,
        currency=currency or [None] * len(amount),
    )
    values = features.observe(made, np.array(list(verdicts), VERDICT))
    return dict(zip(features.columns, values.T.tolist(), strict=True))


@pytest.fixture
def features():
    settled = Features(transfers=True)
    for currency, amount in (None, 100), ("JPY", 15_000):
        usual = [(f"p{n}", "shop", amount) for n in range(200)]
        paid(settled, *usual, start=START - 200 * HOUR, currency=[currency] * 200)
    return settled


def test_a_chain_counts_its_hops_and_a_cycle_its_accounts(features):
    found = paid(features, ("a", "b", 900), ("b", "c", 880), ("c", "d", 850), ("d", "a", 820), ("a", "e", 20))
    assert (found["hops"], found["cycle"]) == ([0, 1, 2, 3, 0], [0, 0, 0, 4, 0])
    assert found["amount_over_receipt"][1] == found["amount_over_latest"][1] == pytest.approx(880 / 900)
    assert found["account_since_inflow"][1] == 1
    assert np.isnan(found["account_since_inflow"][0])


def test_a_small_receipt_or_a_change_of_currency_does_not_hide_a_chain(features):
    payments = ("a", "b", 900), ("x", "b", 5), ("b", "c", 125_000)
    found = paid(features, *payments, currency=[None, None, "JPY"])
    assert (found["hops"][2], found["amount_over_latest"][2] > 100) == (1, True)


def test_both_sides_have_their_flows_and_peers(features):
    found = paid(features, ("a", "hub", 100), ("b", "hub", 100), ("b", "hub", 100), ("hub", "a", 100))
    assert found["counterparty_inflow_month"][2] == pytest.approx(2, 0.01)
    assert found["account_inflow_month"][3] == pytest.approx(3, 0.01)
    assert found["account_payers_month"][3] == pytest.approx(2, 0.01)
    assert (
        found["counterparty_outflow_count"][3]
        == found["counterparty_payees_month"][3]
        == pytest.approx(1, 0.01)
    )


def test_payments_back_and_triangles_count_whatever_their_amounts(features):
    found = paid(
        features,
        ("z", "b", 1),
        ("a", "b", 10),
        ("a", "b", 10),
        ("b", "a", 500),
        ("b", "c", 3),
        ("c", "a", 70),
    )
    assert found["paid_back"] == pytest.approx([0, 0, 0, 2, 0, 0], abs=0.01)
    assert found["triangles"] == pytest.approx([0, 0, 0, 0, 0, 1], abs=0.01)


def test_a_judgment_of_a_party_follows_it_into_its_other_role(features):
    first = events(time=[START], amount=1, account=["a"], counterparty=["b"])[0]
    paid(features, ("a", "b", 100))
    verdict = np.zeros((), VERDICT)
    verdict["parties"][:2] = first["account"], first["counterparty"]
    verdict["time"], verdict["productive"] = first["time"], 1
    found = paid(features, ("b", "a", 100), start=START + HOUR, verdicts=[verdict])
    assert found["account_received_productive_share"] == found["counterparty_sent_productive_share"] == [100]
    assert found["account_productive"] == found["counterparty_productive"] == [0]


def test_refunds_and_payments_to_oneself_or_to_nobody_bring_no_money_in(features):
    found = paid(features, ("a", "b", -500), ("b", "b", 500), ("b", None, 500), ("b", "c", 500))
    assert found["account_inflow_month"] == found["hops"] == [0, 0, 0, 0]
    assert np.isnan(found["counterparty_inflow_month"][2])


def test_a_hub_keeps_one_record_however_many_pay_it():
    features = Features(transfers=True)
    found = paid(features, *((n, "hub", 10) for n in range(5000)), ("hub", 4999, 10))
    assert len(features.entities["ledgers"]) == 5001
    assert found["paid_back"][-1] == pytest.approx(1, 0.01)
