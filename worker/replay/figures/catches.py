"""What a choice of rows to review catches: frauds, money and accounts."""

from typing import Any

import numpy as np

from worker.numeric import Array
from worker.replay.figures.measured import Rows, ratio
from worker.replay.figures.resampling import Estimate, estimate_ratio
from worker.settings.duration import SECOND

_CURRENCIES_ESTIMATED = 10


class Frauds:
    """The productive ones among some rows in time order."""

    def __init__(self, rows: Rows) -> None:
        self._rows, self._own = rows, rows.take(np.flatnonzero(rows.productive))
        self._accounts, first, self._account = np.unique(
            self._own.account, return_index=True, return_inverse=True
        )
        self._began = self._own.time[first]
        names, self._currency, counts = np.unique(
            self._own.currency.astype(str), return_inverse=True, return_counts=True
        )
        self._currencies = {str(names[code]): code for code in np.argsort(-counts, kind="stable")}
        """The commonest first."""

    def caught(self, chosen: Array) -> dict[str, Any]:
        """`chosen` says of each row whether it is reviewed."""
        hit, count = chosen[self._rows.productive], int(np.count_nonzero(chosen))
        caught, missed = (np.bincount(self._currency, self._own.money * part) for part in (hit, ~hit))
        return {
            "rows": count,
            "share": ratio(count, len(chosen)),
            "recall": ratio(hit.sum(), len(hit)),
            "precision": ratio(hit.sum(), count),
            "money": {
                name: {"caught": float(caught[code]), "missed": float(missed[code])}
                for name, code in self._currencies.items()
            },
        }

    def accounts(self, chosen: Array) -> dict[str, Any]:
        """An account is caught by the first of its frauds that is chosen."""
        accounts, waits = self._first_catches(chosen)
        median, slow = np.quantile(waits / SECOND, (0.5, 0.9)).tolist() if len(waits) else (None, None)
        return {
            "caught": len(accounts),
            "missed": len(self._accounts) - len(accounts),
            "at_once": int((waits == 0).sum()),
            "median_seconds": median,
            "p90_seconds": slow,
        }

    def estimates(self, chosen: Array) -> dict[str, Estimate]:
        own, hit, each = self._own, chosen[self._rows.productive], np.arange(len(self._accounts))
        right, reached = self._rows.productive[chosen], np.isin(each, self._first_catches(chosen)[0])
        estimates = {
            "recall": estimate_ratio(own.account, hit, own.productive),
            "precision": estimate_ratio(self._rows.account[chosen], right, np.ones(len(right))),
            "accounts": estimate_ratio(self._accounts, reached, np.ones(len(each))),
        }
        for name, code in list(self._currencies.items())[:_CURRENCIES_ESTIMATED]:
            money = own.money * (self._currency == code)
            estimates[f"money:{name}"] = estimate_ratio(own.account, money * hit, money)
        return estimates

    def _first_catches(self, chosen: Array) -> tuple[Array, Array]:
        """The accounts that are caught, and how long after each one's first fraud."""
        hit = chosen[self._rows.productive]
        accounts, first = np.unique(self._account[hit], return_index=True)
        return accounts, self._own.time[hit][first] - self._began[accounts]


def highest(values: Array, count: int, among: Array) -> Array:
    """Chooses `count` of the rows that `among` marks. NaN ranks last."""
    chosen, rows = np.zeros(len(values), bool), np.flatnonzero(among)
    if count := min(count, len(rows)):
        chosen[rows[np.argpartition(-values[rows], count - 1)[:count]]] = True
    return chosen
