"""Counts each account's amounts just under the reporting limit."""

from typing import NamedTuple

import numpy as np

from worker.features.aggregates import advance, decays
from worker.numeric import Array, inner, kernel
from worker.numeric.hashing import combine
from worker.numeric.table import upsert

NEAR_LIMIT = "near_limit"
_NEAR = 0.9


class Limits(NamedTuple):
    usual: float = 10_000.0
    currencies: Array = np.zeros(0, np.uint64)
    amounts: Array = np.zeros(0)
    """The hashes of the currencies that have a limit of their own, and those limits."""
    revision: int = 0
    """Counts under other limits mean something else, so each revision keeps its own."""

    def of(self, currency: np.uint64) -> float:
        return float(_limit(currency, self.usual, self.currencies, self.amounts))


@inner
def _limit(currency: np.uint64, usual: float, currencies: Array, amounts: Array) -> float:
    for place, own in enumerate(currencies):
        if own == currency:
            return float(amounts[place])
    return usual


@inner
def count_near_limit(
    events: Array,
    usual: float,
    currencies: Array,
    amounts: Array,
    revision: int,
    links: Array,
    index: Array,
    values: Array,
    column: int,
) -> None:
    """Fill a column of `values` with the account's count over about a week, or 0 for any other amount."""
    for i, event in enumerate(events):
        limit = _limit(event.currency, usual, currencies, amounts)
        values[i, column] = 0
        if _NEAR * limit <= event.amount < limit:
            link = links[upsert(links, index, combine(event.account, np.uint64(revision)))]
            days, late = advance(link, event)
            link.owner, link.uses = event.account, link.uses * decays(days)[1] + decays(late)[1]
            values[i, column] = link.uses


@kernel
def shares_of_limit(events: Array, usual: float, currencies: Array, amounts: Array) -> Array:
    shares = np.array([event.amount / _limit(event.currency, usual, currencies, amounts) for event in events])
    return np.where(shares < 1, 100 * shares, np.nan)
