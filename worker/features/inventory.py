"""Every feature, in order: its name, unit, neutral value and the pattern that it looks for.

The ranker sees them all. The forest sees a few axes, each the largest of its features' coordinates, so a
field that a tenant never sends leaves no axis idle and blunts nothing.
"""

from collections.abc import Sequence
from math import nan
from typing import NamedTuple

import numpy as np


class Axis(NamedTuple):
    """A feature's coordinate on the forest's axis `index`.

    It rises with the logarithm of the value, from 0 at `start` to `reach` at `full`. Unusually small is no risk.
    """

    index: int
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


def _judged(party: str) -> list[Feature]:
    pattern, none = f"known bad {party}", f"No transaction of this {party} has been"
    return [
        Feature(f"{party}_productive", "judgments", 0, pattern,
                f"About {{}} recent transactions of this {party} were confirmed as suspicious.", f"No {party} was given."),
        Feature(f"{party}_productive_share", "percent", 0, pattern,
                f"{{}}% of this {party}'s judged transactions were confirmed as suspicious.", f"{none} judged."),
    ]  # fmt: skip


def _run(party: str) -> list[Feature]:
    pattern, none = f"compromised {party}", f"No transaction of this {party} has been"
    return [
        Feature(f"{party}_run", "judgments", 0, pattern,
                f"This {party}'s last {{}} judged transactions were confirmed as suspicious.", f"No {party} was given."),
        Feature(f"{party}_run_age", "days", nan, pattern,
                f"This {party}'s latest run of confirmed transactions began {{}} days ago.", f"{none} confirmed."),
        Feature(f"{party}_run_score", "score", nan, pattern,
                f"The most ordinary of this {party}'s latest confirmed transactions scored {{}}.", f"{none} confirmed."),
        Feature(f"{party}_since_productive", "days", nan, pattern,
                f"This {party}'s last confirmed transaction was {{}} days ago.", f"{none} confirmed."),
        Feature(f"{party}_since_unproductive", "days", nan, pattern,
                f"This {party}'s last cleared transaction was {{}} days ago.", f"{none} cleared."),
    ]  # fmt: skip


_NO_COUNTERPARTY, _NO_DEVICE, _NO_CATEGORY = (
    f"No {f} was given." for f in ("counterparty", "device", "category")
)

BUILT_IN = (
    Feature("amount_over_tenant", "ratio", 1, "unusual size",
            "The amount is {} times the average across all accounts.", axis=Axis(0)),
    Feature("amount_over_account", "ratio", 1, "unusual size",
            "The amount is {} times this account's average.", axis=Axis(1)),
    Feature("day_mean_over_account", "ratio", 1, "takeover",
            "Over the last day, this account's amounts are {} times its average.", axis=Axis(2)),
    Feature("week_mean_over_account", "ratio", 1, "takeover",
            "Over the last week, this account's amounts are {} times its average.", axis=Axis(2)),
    Feature("day_mean_over_tenant", "ratio", 1, "unusual size",
            "Over the last day, this account's amounts are {} times the average across all accounts.", axis=Axis(3)),
    Feature("day_volume", "ratio", 1, "velocity",
            "This account has moved {} times its usual sum for a day.", axis=Axis(4)),
    Feature("day_count", "ratio", 1, "velocity",
            "This account has made {} times its usual number of transactions for a day.", axis=Axis(4)),
    Feature("burst", "ratio", 1, "bursts, card testing",
            "This account has made {} times its usual number of transactions for ten minutes.", axis=Axis(5, 3)),
    Feature("near_limit", "transactions", 0, "structuring",
            "This account has had about {} amounts just under the reporting limit within a week.", axis=Axis(5, 1, 4)),
    Feature("counterparty_novelty", "ratio", 0, "unfamiliar counterparty",
            "This counterparty is unfamiliar to the account: {}, where 1 is the first time.", _NO_COUNTERPARTY,
            Axis(5, 0.5, 1, 0.05)),
    Feature("account_novelty", "ratio", 0, "new account",
            "This account has little history: {}, where 1 is its first transaction.", axis=Axis(5, 0.25, 1, 0.1)),
    Feature("device_novelty", "ratio", 0, "takeover",
            "This device is unfamiliar to the account: {}, where 1 is the first time.", _NO_DEVICE,
            Axis(5, 0.25, 1, 0.2)),
    Feature("device_accounts", "accounts", 1, "shared device",
            "About {} accounts have lately begun to use this device.", _NO_DEVICE, Axis(5, 2, 16)),
    Feature("fan_in", "ratio", 1, "fan-in to a mule",
            "This counterparty has {} times its usual number of new payers for a day.", _NO_COUNTERPARTY,
            Axis(5, 3)),
    Feature("amount", "money", nan, "unusual size", "The amount is {}."),
    Feature("amount_over_counterparty", "ratio", 1, "unusual size",
            "The amount is {} times this counterparty's average.", _NO_COUNTERPARTY),
    Feature("amount_over_category", "ratio", 1, "unusual size",
            "The amount is {} times this category's average.", _NO_CATEGORY),
    Feature("account_mean", "ratio", 1, "unusual size",
            "This account's average amount is {} times that across all accounts."),
    Feature("counterparty_mean", "ratio", 1, "unusual size",
            "This counterparty's average amount is {} times that across all counterparties.", _NO_COUNTERPARTY),
    Feature("counterparty_traffic", "percent", nan, "rare counterparty",
            "This counterparty has {}% of recent transactions.", _NO_COUNTERPARTY),
    Feature("category_traffic", "percent", nan, "rare category",
            "This category has {}% of recent transactions.", _NO_CATEGORY),
    Feature("account_rate", "a day", nan, "dormant account", "This account makes about {} transactions a day."),
    Feature("account_gap", "hours", nan, "bursts",
            "This account's previous transaction was {} hours earlier.", "This is the account's first transaction."),
    Feature("hour", "hour", nan, "time of day", "It was made {} hours after midnight UTC."),
    *_judged("account"), *_run("account"),
    *_judged("counterparty"), *_run("counterparty"),
    *_judged("device"), *_judged("category"),
)  # fmt: skip

AXES = 1 + max(feature.axis.index for feature in BUILT_IN if feature.axis)

ROW = np.dtype([(feature.name, "f4") for feature in BUILT_IN])
"""The built-in features of one transaction, by name."""


def inventory(signals: Sequence[str] = ()) -> tuple[Feature, ...]:
    """The built-in features, then each signal, then how unusual each signal is."""
    # A signal's name is the user's text, and must not be read as a format.
    named = [(name, name.replace("{", "{{").replace("}", "}}"), f"No {name} was given.") for name in signals]
    return (
        *BUILT_IN,
        *(Feature(f"signals.{name}", "as sent", nan, "the tenant's own", f"The signal {text} is {{}}.", absent)
          for name, text, absent in named),
        *(Feature(f"signals.{name}.deviation", "standard deviations", 0, "the tenant's own",
                  f"The signal {text} is {{}} standard deviations from its average.", absent, Axis(AXES - 1, 2))
          for name, text, absent in named),
    )  # fmt: skip
