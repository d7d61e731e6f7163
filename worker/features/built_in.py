"""The features that every tenant has, in order.

The ranker sees them all. The forest sees four axes, each the largest of its features' coordinates, so a
field that a tenant never sends leaves no axis idle and blunts nothing.
"""

from math import nan
from typing import Any

import numpy as np

from worker.features.feature import CONDUCT, SETTING, SIZE, SIZE_FOR_ACCOUNT, Axis, Cite, Feature
from worker.numeric import Array, inner

LARGE = Cite("size", 2)
_LARGE_OR_SMALL = Cite("size", 2, 0.1)


# fmt: off
def judged(name: str, whose: str, fact: str) -> list[Feature]:
    """`whose` completes "transactions ...", as in "of this account"."""
    pattern = f"known bad {fact}"
    return [
        Feature(f"{name}productive", "judgments", 0, pattern,
                f"About {{}} recent transactions {whose} were confirmed as suspicious.",
                f"There are no transactions {whose}.", cite=Cite(pattern)),
        Feature(f"{name}productive_share", "percent", 0, pattern,
                f"{{}}% of the judged transactions {whose} were confirmed as suspicious.",
                f"No transaction {whose} has been judged lately.",
                cite=Cite(pattern, 0.1, sentence=f"{{}}% of the judged transactions {whose} were confirmed "
                          "as suspicious, where {usual}% is typical.")),
    ]


def _run(party: str) -> list[Feature]:
    pattern, never = f"compromised {party}", f"No transaction of this {party} has been confirmed."
    fact = Cite(f"known bad {party}")
    return [
        Feature(f"{party}_run", "judgments", 0, pattern,
                f"This {party}'s last {{}} judged transactions were confirmed as suspicious.",
                f"No {party} was given.", cite=fact._replace(above=2)),
        Feature(f"{party}_run_age", "days", nan, pattern,
                f"This {party}'s latest run of confirmed transactions began {{}} days ago.", never,
                cite=fact),
        Feature(f"{party}_run_surprise", "percent", nan, pattern,
                f"A confirmed transaction of this {party} had been given a {{}}% chance.", never, cite=fact),
        Feature(f"{party}_since_productive", "days", nan, pattern,
                f"This {party}'s last confirmed transaction was {{}} days ago.", never,
                cite=fact._replace(below=30, unless=f"{party}_productive_share")),
        Feature(f"{party}_since_unproductive", "days", nan, pattern,
                f"This {party}'s last cleared transaction was {{}} days ago.",
                f"No transaction of this {party} has been cleared.", cite=fact),
    ]


def novelty(name: str, key: str, axis: Axis | None = None) -> Feature:
    return Feature(name, "ratio", 0, "takeover",
                   f"The {key}'s novelty to this account is {{}}, where 1 is the first time.",
                   f"No {key} was given.", axis,
                   Cite(f"new {key}", 0.95, sentence=f"This account has not used this {key} before.",
                        unless="account_novelty", sign=axis is not None))


def accounts(name: str, key: str, axis: Axis | None = None) -> Feature:
    sentence = f"About {{}} accounts have lately begun to use this {key}"
    return Feature(name, "accounts", 1, f"shared {key}", f"{sentence}.", f"No {key} was given.", axis,
                   Cite(f"shared {key}", 2.5, sentence=f"{sentence}, where {{usual}} is typical.",
                        sign=axis is not None))


def traffic(name: str, key: str) -> Feature:
    sentence = f"This {key} has {{}}% of recent transactions"
    return Feature(name, "percent", nan, f"rare {key}", f"{sentence}.", f"No {key} was given.",
                   cite=Cite(f"known bad {key}", below=5,
                             sentence=f"{sentence}, where {{usual}}% is typical.",
                             unless=name.removesuffix("traffic") + "productive_share"))


def amount_over(name: str, key: str) -> Feature:
    return Feature(name, "ratio", 1, "unusual size", f"The amount is {{}} times this {key}'s usual amount.",
                   f"No {key} was given.", cite=_LARGE_OR_SMALL._replace(unless="amount_over_account"))


_NO_COUNTERPARTY = "No counterparty was given."

BUILT_IN = (
    Feature("amount_over_tenant", "ratio", 1, "unusual size",
            "The amount is {} times the average across all accounts.", axis=Axis(SIZE), cite=_LARGE_OR_SMALL),
    Feature("amount_over_account", "ratio", 1, "unusual size",
            "The amount is {} times this account's usual amount.", axis=Axis(SIZE_FOR_ACCOUNT),
            cite=_LARGE_OR_SMALL),
    Feature("day_mean_over_account", "ratio", 1, "takeover",
            "Over the last day, this account's amounts are {} times its usual amount.", cite=LARGE),
    Feature("week_mean_over_account", "ratio", 1, "takeover",
            "Over the last week, this account's amounts are {} times its usual amount.", axis=Axis(SETTING),
            cite=LARGE),
    Feature("day_mean_over_tenant", "ratio", 1, "unusual size",
            "Over the last day, this account's amounts are {} times the average across all accounts.",
            cite=LARGE._replace(unless="amount_over_tenant")),
    Feature("day_volume", "ratio", 1, "velocity",
            "In a day, this account has moved {} times the sum expected of it.",
            cite=LARGE._replace(above=3, unless="amount_over_account")),
    Feature("day_count", "ratio", 1, "velocity",
            "In a day, this account has made {} times the transactions expected of it.",
            axis=Axis(CONDUCT, 3, 24), cite=Cite("pace", 2.5, unless="burst")),
    Feature("burst", "ratio", 1, "bursts, card testing",
            "In about ten minutes, this account has made {} times the transactions expected of it.",
            axis=Axis(CONDUCT, 2, 10), cite=Cite("pace", 1.75, sign=True)),
    Feature("near_limit", "transactions", 0, "structuring",
            "Within a week, this account has had about {} amounts just under the reporting limit.",
            axis=Axis(CONDUCT, 1, 4),
            cite=Cite("limit", 0.5, sentence="The amount is just under the reporting limit. This account's "
                      "count of such amounts in a week is about {}.", sign=True)),
    novelty("counterparty_novelty", "counterparty")._replace(
        pattern="unfamiliar counterparty", axis=Axis(CONDUCT, 0.5, 1, 0.05)),
    Feature("account_novelty", "ratio", 0, "new account",
            "This account's novelty is {}, where 1 is its first transaction.",
            axis=Axis(CONDUCT, 0.25, 1, 0.1),
            cite=Cite("new account", 0.95, sentence="This account has no recent past to compare with.")),
    novelty("device_novelty", "device", Axis(CONDUCT, 0.25, 1, 0.15)),
    accounts("device_accounts", "device", Axis(CONDUCT, 2, 12)),
    Feature("fan_in", "ratio", 1, "fan-in to a mule",
            "In a day, this counterparty has had {} times the new payers expected of it.",
            _NO_COUNTERPARTY, Axis(CONDUCT, 2, 10), Cite("fan-in", 1.75, sign=True)),
    Feature("amount", "money", nan, "unusual size", "The amount is {}.", cite=Cite("size")),
    amount_over("amount_over_counterparty", "counterparty"),
    amount_over("amount_over_category", "category"),
    Feature("account_mean", "ratio", 1, "unusual size",
            "This account's usual amount is {} times the average across all accounts.",
            cite=LARGE._replace(unless="amount_over_tenant")),
    Feature("counterparty_mean", "ratio", 1, "costly counterparty",
            "This counterparty's usual amount is {} times the average across all counterparties.",
            _NO_COUNTERPARTY, Axis(SETTING), LARGE._replace(unless="amount_over_tenant")),
    traffic("counterparty_traffic", "counterparty"),
    traffic("category_traffic", "category"),
    Feature("account_rate", "a day", nan, "dormant account",
            "This account usually makes about {} transactions a day.", cite=Cite("pace")),
    Feature("account_gap", "hours", nan, "bursts",
            "This account's previous transaction was {} hours earlier.",
            "This is the account's first transaction.", cite=Cite("pace")),
    Feature("hour", "hour", nan, "time of day", "It was made {} hours after midnight UTC.",
            cite=Cite("hour")),
    *judged("account_", "of this account", "account"), *_run("account"),
    *judged("counterparty_", "with this counterparty", "counterparty"), *_run("counterparty"),
    *judged("device_", "with this device", "device"), *judged("category_", "in this category", "category"),
    Feature("hour_rarity", "ratio", 1, "time of day",
            "The average hour of the day has {} times as many transactions as this one.",
            "The usual hours are not known yet.", cite=Cite("hour", 2)),
)
# fmt: on

ROW = np.dtype([(feature.name, "f4") for feature in BUILT_IN])
"""The built-in features of one transaction, by name."""
_WIDTH = len(BUILT_IN)


@inner
def built_in_of(values: Array, row: int) -> Any:
    """A row of a matrix of features, as a ROW."""
    return values[row][:_WIDTH].view(ROW)[0]
