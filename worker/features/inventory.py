"""Every feature, in order: its name, unit, neutral value and the pattern that it looks for.

The ranker sees them all. The forest sees four axes, each the largest of its features' coordinates, so a
field that a tenant never sends leaves no axis idle and blunts nothing.
"""

from collections.abc import Sequence
from math import nan
from typing import NamedTuple

import numpy as np

AXES = 4
SIZE, SIZE_FOR_ACCOUNT, SETTING, CONDUCT = range(AXES)


class Axis(NamedTuple):
    """A feature's coordinate on one of the forest's axes.

    It rises with the value's logarithm, from 0 at `start` to `reach` at `full`. Unusually small is no risk.
    """

    number: int
    start: float = 1
    full: float = 32
    reach: float = 1


class Feature(NamedTuple):
    name: str
    unit: str
    neutral: float
    """The value of an unremarkable transaction; NaN where there is no such value."""
    pattern: str
    sentence: str
    """What a reviewer is told, with `{}` for the value."""
    absent: str = ""
    """What a reviewer is told when there is no value."""
    axis: Axis | None = None


# fmt: off
def _judged(party: str) -> list[Feature]:
    pattern = f"known bad {party}"
    return [
        Feature(f"{party}_productive", "judgments", 0, pattern,
                f"About {{}} recent transactions of this {party} were confirmed as suspicious.",
                f"No {party} was given."),
        Feature(f"{party}_productive_share", "percent", 0, pattern,
                f"{{}}% of this {party}'s judged transactions were confirmed as suspicious.",
                f"No transaction of this {party} has been judged lately."),
    ]


def _run(party: str) -> list[Feature]:
    pattern, never = f"compromised {party}", f"No transaction of this {party} has been confirmed."
    return [
        Feature(f"{party}_run", "judgments", 0, pattern,
                f"This {party}'s last {{}} judged transactions were confirmed as suspicious.",
                f"No {party} was given."),
        Feature(f"{party}_run_age", "days", nan, pattern,
                f"This {party}'s latest run of confirmed transactions began {{}} days ago.", never),
        Feature(f"{party}_run_surprise", "percent", nan, pattern,
                f"A confirmed transaction of this {party} had been given a {{}}% chance.", never),
        Feature(f"{party}_since_productive", "days", nan, pattern,
                f"This {party}'s last confirmed transaction was {{}} days ago.", never),
        Feature(f"{party}_since_unproductive", "days", nan, pattern,
                f"This {party}'s last cleared transaction was {{}} days ago.",
                f"No transaction of this {party} has been cleared."),
    ]


_NO_COUNTERPARTY, _NO_DEVICE = "No counterparty was given.", "No device was given."
_NO_CATEGORY = "No category was given."

BUILT_IN = (
    Feature("amount_over_tenant", "ratio", 1, "unusual size",
            "The amount is {} times the average across all accounts.", axis=Axis(SIZE)),
    Feature("amount_over_account", "ratio", 1, "unusual size",
            "The amount is {} times this account's average.", axis=Axis(SIZE_FOR_ACCOUNT)),
    Feature("day_mean_over_account", "ratio", 1, "takeover",
            "Over the last day, this account's amounts are {} times its average."),
    Feature("week_mean_over_account", "ratio", 1, "takeover",
            "Over the last week, this account's amounts are {} times its average.", axis=Axis(SETTING)),
    Feature("day_mean_over_tenant", "ratio", 1, "unusual size",
            "Over the last day, this account's amounts are {} times the average across all accounts."),
    Feature("day_volume", "ratio", 1, "velocity",
            "In a day, this account has moved {} times its usual sum."),
    Feature("day_count", "ratio", 1, "velocity",
            "In a day, this account has made {} times its usual number of transactions.",
            axis=Axis(CONDUCT, 3, 24)),
    Feature("burst", "ratio", 1, "bursts, card testing",
            "In about ten minutes, this account has made {} times its usual number of transactions.",
            axis=Axis(CONDUCT, 2, 10)),
    Feature("near_limit", "transactions", 0, "structuring",
            "Within a week, this account has had about {} amounts just under the reporting limit.",
            axis=Axis(CONDUCT, 1, 4)),
    Feature("counterparty_novelty", "ratio", 0, "unfamiliar counterparty",
            "The counterparty's novelty to this account is {}, where 1 is the first time.",
            _NO_COUNTERPARTY, Axis(CONDUCT, 0.5, 1, 0.05)),
    Feature("account_novelty", "ratio", 0, "new account",
            "This account's novelty is {}, where 1 is its first transaction.",
            axis=Axis(CONDUCT, 0.25, 1, 0.1)),
    Feature("device_novelty", "ratio", 0, "takeover",
            "The device's novelty to this account is {}, where 1 is the first time.",
            _NO_DEVICE, Axis(CONDUCT, 0.25, 1, 0.15)),
    Feature("device_accounts", "accounts", 1, "shared device",
            "About {} accounts have lately begun to use this device.", _NO_DEVICE, Axis(CONDUCT, 2, 12)),
    Feature("fan_in", "ratio", 1, "fan-in to a mule",
            "In a day, this counterparty has had {} times its usual number of new payers.",
            _NO_COUNTERPARTY, Axis(CONDUCT, 2, 10)),
    Feature("amount", "money", nan, "unusual size", "The amount is {}."),
    Feature("amount_over_counterparty", "ratio", 1, "unusual size",
            "The amount is {} times this counterparty's average.", _NO_COUNTERPARTY),
    Feature("amount_over_category", "ratio", 1, "unusual size",
            "The amount is {} times this category's average.", _NO_CATEGORY),
    Feature("account_mean", "ratio", 1, "unusual size",
            "This account's usual amount is {} times the average across all accounts."),
    Feature("counterparty_mean", "ratio", 1, "costly counterparty",
            "This counterparty's usual amount is {} times the average across all counterparties.",
            _NO_COUNTERPARTY, Axis(SETTING)),
    Feature("counterparty_traffic", "percent", nan, "rare counterparty",
            "This counterparty has {}% of recent transactions.", _NO_COUNTERPARTY),
    Feature("category_traffic", "percent", nan, "rare category",
            "This category has {}% of recent transactions.", _NO_CATEGORY),
    Feature("account_rate", "a day", nan, "dormant account",
            "This account usually makes about {} transactions a day."),
    Feature("account_gap", "hours", nan, "bursts",
            "This account's previous transaction was {} hours earlier.",
            "This is the account's first transaction."),
    Feature("hour", "hour", nan, "time of day", "It was made {} hours after midnight UTC."),
    *_judged("account"), *_run("account"),
    *_judged("counterparty"), *_run("counterparty"),
    *_judged("device"), *_judged("category"),
)
# fmt: on

ROW = np.dtype([(feature.name, "f4") for feature in BUILT_IN])
"""The built-in features of one transaction, by name."""


def inventory(signals: Sequence[str] = ()) -> tuple[Feature, ...]:
    """The built-in features, then each signal, then how unusual each signal is."""
    sent, deviations = [], []
    for name in signals:
        # The name is the user's text, and must not be read as a format.
        opening = f"The signal {name.replace('{', '{{').replace('}', '}}')} is {{}}"
        key, pattern, absent = f"signals.{name}", "the tenant's own", f"No {name} was given."
        sent.append(Feature(key, "as sent", nan, pattern, f"{opening}.", absent))
        sentence = f"{opening} standard deviations from its average."
        deviations.append(
            Feature(f"{key}.deviation", "ratio", 0, pattern, sentence, absent, Axis(CONDUCT, 2, 16))
        )
    return (*BUILT_IN, *sent, *deviations)
