"""The features that a tenant gets for what it declares: transfers, keys, signals, times and a baseline."""

from math import inf, nan

import numpy as np

from worker.features import built_in
from worker.features.feature import CONDUCT, SETTING, Axis, Cite, Feature

_OWN = "the tenant's own"
_WAYS = ("inflow", "received"), ("outflow", "sent")


def _quoted(name: str) -> str:
    """The name is the user's text, and must not be read as a format."""
    return name.replace("{", "{{").replace("}", "}}")


def _side(party: str) -> list[Feature]:
    """In the order in which `transfers` writes them."""
    features, this = [], f"this {party} has"

    def add(name: str, unit: str, sentence: str, fact: str, above: float) -> None:
        cite = Cite(f"{party} {fact}", above, sentence=f"{sentence}, where {{usual}} is typical.")
        absent = f"No {party} was given."
        features.append(Feature(f"{party}_{name}", unit, nan, "flows", f"{sentence}.", absent, cite=cite))

    for way, verb in _WAYS:
        for span in ("day", "week", "month"):
            add(
                f"{way}_{span}",
                "amounts",
                f"In a {span}, {this} {verb} {{}} times the average amount",
                way,
                5,
            )
        add(f"{way}_count", "transactions", f"In a month, {this} {verb} about {{}} payments", way, 5)
    for peers in ("payers", "payees"):
        for span in ("day", "month"):
            add(f"{peers}_{span}", "accounts", f"In a {span}, {this} had about {{}} new {peers}", peers, 3)
    for way, verb in _WAYS:
        sentence, never = (
            f"This {party} last {verb} money {{}} hours earlier.",
            f"The {party} has {verb} nothing.",
        )
        features.append(
            Feature(
                f"{party}_since_{way}", "hours", nan, "flows", sentence, never, cite=Cite(f"{party} {way}")
            )
        )
    return features


SIDES = (*_side("account"), *_side("counterparty"))

_NO_INFLOW, _NO_COUNTERPARTY = "This account has received nothing.", "No counterparty was given."
_PASSING = Cite("passing on")

# fmt: off
TRANSFERS = (
    Feature("pass_through", "amounts", 0, "pass-through",
            "The amount, and what this account received in the last day, are both at least {} times the "
            "average amount.", cite=_PASSING._replace(above=2, unless="hops", sign=True)),
    Feature("amount_over_inflow", "ratio", nan, "pass-through",
            "The amount is {} times what this account received in a week.", _NO_INFLOW, cite=_PASSING),
    Feature("amount_over_receipt", "ratio", nan, "pass-through",
            "The amount is {} times this account's largest recent receipt.", _NO_INFLOW, cite=_PASSING),
    Feature("amount_over_latest", "ratio", nan, "pass-through",
            "The amount is {} times this account's latest receipt.", _NO_INFLOW, cite=_PASSING),
    Feature("receipt_age", "hours", nan, "pass-through",
            "This account's largest recent receipt came {} hours earlier.", _NO_INFLOW, cite=_PASSING),
    Feature("hops", "accounts", 0, "pass-through",
            "The number of accounts in a row that have passed this money on, with this one, is {}.",
            axis=Axis(CONDUCT, 1, 4),
            cite=_PASSING._replace(above=1, sign=True, sentence="This account is passing on most of a "
                                   "payment that it has just received. It is number {} in such a chain.")),
    Feature("cycle", "accounts", 0, "cycle",
            "The money returns to where it began, after a cycle of {} accounts.", _NO_COUNTERPARTY,
            axis=Axis(CONDUCT, 2, 4), cite=Cite("cycle", 2, sign=True)),
    Feature("paid_back", "transactions", 0, "cycle",
            "This counterparty has lately made about {} payments to this account.", _NO_COUNTERPARTY,
            cite=Cite("cycle", 0.5, unless="cycle")),
    Feature("triangles", "accounts", 0, "cycle",
            "This counterparty has lately paid about {} of this account's latest payers.", _NO_COUNTERPARTY,
            cite=Cite("cycle", 0.5, unless="cycle")),
    *built_in.judged("account_received_", "that this account received", "account"),
    *built_in.judged("counterparty_sent_", "that this counterparty sent", "counterparty"),
)
# fmt: on

TRANSFER_ROW = np.dtype([(feature.name, "f4") for feature in TRANSFERS])


def of_key(name: str) -> list[Feature]:
    """Those of `keys.MEASURES`, and then two of them against the key's own average."""
    prefix, key, absent = f"keys.{name}.", _quoted(name), f"No {name} was given."
    new, shared = built_in.novelty(f"{prefix}novelty", key), built_in.accounts(f"{prefix}accounts", key)
    measures = [
        new._replace(cite=Cite(new.cite.fact)),
        shared._replace(cite=Cite(shared.cite.fact)),
        built_in.traffic(f"{prefix}traffic", key),
        built_in.amount_over(f"{prefix}amount_over", key),
        *built_in.judged(prefix, f"with this {key}", key),
        Feature(
            f"{prefix}relative_novelty",
            "ratio",
            1,
            "takeover",
            f"This {key} is {{}} times as new to this account as is usual.",
            axis=Axis(CONDUCT, 3, 12, 0.075),
            cite=Cite(
                new.cite.fact,
                3,
                sentence=f"This account has seldom or never used this {key}, which is unusual.",
                unless="account_novelty",
            ),
        ),
        Feature(
            f"{prefix}sharing",
            "ratio",
            1,
            shared.pattern,
            f"This {key} is shared by {{}} times the usual number of accounts.",
            axis=Axis(CONDUCT, 3, 18, 0.15),
            cite=Cite(shared.cite.fact, 2.5, sign=True),
        ),
    ]
    return [feature._replace(absent=absent) for feature in measures]


def of_signal(name: str) -> list[Feature]:
    """In the order of the columns in `signals`."""
    column, opening, absent = (
        f"signals.{name}",
        f"The signal {_quoted(name)} is {{}}",
        f"No {name} was given.",
    )
    unknown = f"No {name} was given, or this account has no usual one."
    return [
        Feature(
            column,
            "as sent",
            nan,
            _OWN,
            f"{opening}.",
            absent,
            cite=Cite(
                column,
                -inf,
                inf,
                f"{opening}, where {{usual}} is typical.",
                f"{column}.deviation",
                ordinary=f"{opening}. That is not rare, but it has often gone with confirmed transactions.",
            ),
        ),
        Feature(
            f"{column}.deviation",
            "ratio",
            0,
            _OWN,
            f"{opening} standard deviations from its average.",
            absent,
            Axis(CONDUCT, 2, 16, 0.2),
            Cite(column, 2),
        ),
        Feature(
            f"{column}.over_account",
            "ratio",
            1,
            _OWN,
            f"{opening} times this account's average.",
            unknown,
            cite=Cite(column, 2, 0.1),
        ),
        Feature(
            f"{column}.above_account",
            "as sent",
            0,
            _OWN,
            f"{opening} above this account's average.",
            unknown,
            cite=Cite(column),
        ),
        # A long tail is no sign of fraud, so only what is far out even for this signal reaches far.
        Feature(
            f"{column}.extremity",
            "ratio",
            0,
            _OWN,
            f"{opening} times as far from its average as all but one value in 1,000.",
            absent,
            Axis(CONDUCT, 2, 5),
            Cite(column),
        ),
        # Alone, neither a rare hour nor a high value is evidence without labels, as either may be harmless.
        Feature(
            f"{column}.coincidence",
            "ratio",
            1,
            _OWN,
            f"The hour's rarity, the amount and the height of {_quoted(name)} multiply to {{}}.",
            absent,
            Axis(SETTING, 20, 120),
            Cite("hour"),
        ),
    ]


def of_time(name: str) -> list[Feature]:
    """Its age, and the average age over that."""
    column, opening, absent = f"times.{name}", f"The time {_quoted(name)} is", f"No {name} was given."
    return [
        Feature(
            f"{column}.age",
            "days",
            nan,
            _OWN,
            f"{opening} {{}} days before the transaction.",
            absent,
            cite=Cite(
                column,
                below=inf,
                unless=f"{column}.recency",
                sentence=f"{opening} {{}} days before the transaction, where {{usual}} is typical.",
            ),
        ),
        Feature(
            f"{column}.recency",
            "ratio",
            1,
            _OWN,
            f"{opening} {{}} times as recent as it is on average.",
            absent,
            Axis(CONDUCT, 30, 3000, 0.15),
            Cite(column, 10),
        ),
    ]


def of_baseline(name: str) -> list[Feature]:
    """The value, and its log-odds, which tell apart the probabilities near 1 that rounding would merge."""
    column, opening, absent = f"baseline.{name}", f"Your model's {_quoted(name)}", f"No {name} was given."
    return [
        Feature(
            f"{column}.value",
            "as sent",
            nan,
            _OWN,
            f"{opening} is {{}}.",
            absent,
            cite=Cite(
                "baseline",
                -inf,
                sentence=f"{opening} is {{}}, where {{usual}} is typical.",
                ordinary=f"{opening} is {{}}, which is among its highest.",
            ),
        ),
        Feature(
            f"{column}.log_odds",
            "log-odds",
            nan,
            _OWN,
            f"{opening} has the log-odds {{}}.",
            absent,
            cite=Cite("baseline"),
        ),
    ]
