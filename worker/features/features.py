"""One tenant's features: transactions in, a matrix out."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from worker.features import aggregates
from worker.features.axes import axis_table, shared_axes
from worker.features.inventory import BUILT_IN, ROW, Feature, inventory
from worker.features.structuring import NEAR_LIMIT, Limits, count_near_limit
from worker.numeric import Array, inner, kernel
from worker.numeric.hashing import combine
from worker.numeric.table import Table

_NO_VERDICTS = np.zeros(0, aggregates.VERDICT)
_SIGNAL_MEMORY = 10_000
_SIGNAL_WARM_UP = 30
_MOMENTS = 3 + _SIGNAL_WARM_UP
_SURPRISE = 2.0
_HOUR = 3_600_000_000
_NEAR_LIMIT = [feature.name for feature in BUILT_IN].index(NEAR_LIMIT)


class Features:
    """Turns EVENT records into the inventory's features, learning each as it goes. NaN is a missing value.

    Baselines take weeks of event time to settle; until then they lean on the mean of all accounts.

    >>> from worker.features import events
    >>> features = Features()
    >>> values = features.observe(events(time=[1e9, 1e9 + 60], account=["a", "a"], amount=[10, 50]))
    >>> features.inventory[1].name, float(values[1, 1])
    ('amount_over_account', 5.0)
    >>> features.coordinates(values).shape
    (2, 4)
    """

    def __init__(self, signals: Sequence[str] = ()) -> None:
        self.parties = Table(aggregates.PARTY)
        self.flows = Table(aggregates.FLOW)
        self.links = Table(aggregates.LINK)
        self.signals: tuple[str, ...] = ()
        self._moments = np.zeros((0, _MOMENTS))
        self.declare(signals, [Limits()])

    def declare(self, signals: Sequence[str], limits: Sequence[Limits]) -> None:
        """Change the signals and reporting limits. All that is known of what stays is kept.

        Each of `limits` after the first adds a column at the end.
        """
        known = dict(zip(self.signals, self._moments, strict=True))
        moments = [known.get(name, np.zeros(_MOMENTS)) for name in signals]
        self._moments = np.array(moments).reshape(-1, _MOMENTS)
        self.signals, self._limits = tuple(signals), limits
        self.inventory, self.columns = layout(self.signals, tuple(each.revision for each in limits))
        self._limit_columns = [_NEAR_LIMIT, *range(len(self.columns) - len(limits) + 1, len(self.columns))]

    def observe(self, events: Array, verdicts: Array = _NO_VERDICTS, signals: Array | None = None) -> Array:
        """The (events, inventory) features. `signals` is (events, declared signals)."""
        parties, flows, links = self.parties, self.flows, self.links
        parties.reserve(4 * len(events))
        flows.reserve(4 * len(events))
        links.reserve((2 + len(self._limits)) * len(events))
        values = np.empty((len(events), len(BUILT_IN)), np.float32)
        rows = np.ndarray(len(events), ROW, values)
        values.fill(np.nan)
        aggregates.observe(
            events,
            verdicts,
            parties.rows,
            parties.index,
            flows.rows,
            flows.index,
            links.rows,
            links.index,
            rows,
        )
        if len(self.columns) > len(BUILT_IN):
            values = np.hstack([values, self._own_columns(len(events), signals)])
        for limits, column in zip(self._limits, self._limit_columns, strict=True):
            count_near_limit(events, *limits, links.rows, links.index, values, column)
        return values

    def coordinates(self, values: Array) -> Array:
        """The forest's (rows, AXES) points."""
        return shared_axes(axis_table(self.inventory, self.columns), self.columns).coordinates(values)

    def agree(self, first: Limits, second: Limits) -> bool:
        """Whether two sets of limits are the same for every currency that is in use."""
        flows = self.flows.used
        unnamed = set(flows["key"][flows["owner"] == 0].tolist())
        for currency in {*first.currencies, *second.currencies}:
            if (key := combine(np.uint64(0), currency)) in unnamed and first.of(currency) != second.of(
                currency
            ):
                return False
            unnamed.discard(key)
        return first.usual == second.usual or not unnamed

    def leads(self, values: Array) -> Array:
        """Which rows share a party with a confirmed transaction that had seemed harmless."""
        found = np.empty(len(values), bool)
        _follow(np.ndarray(len(values), ROW, values, strides=values.strides[0]), found)
        return found

    @property
    def nbytes(self) -> int:
        return sum(len(table) * table.row_bytes for table in self._tables.values())

    def expire(self, before: int) -> None:
        """Drop entities last seen before this time."""
        for table in self._tables.values():
            recent = table.used["last"] >= before
            if not recent.all():
                table.keep(recent)

    def shrink(self, nbytes: int, now: int) -> None:
        """Drop the longest idle entities until the rest fit."""
        tables = self._tables.values()
        parties, flows, links = (np.maximum(now - table.used["last"], 0) + _HOUR for table in tables)
        suspect = self.parties.used["productive"] > 0.1
        # Idleness counts for most where least is lost.
        idle = np.concatenate([np.where(suspect, parties // 16, parties), 2 * flows, 64 * links])
        costs = np.repeat([table.row_bytes for table in tables], [len(table) for table in tables])
        newest_first = np.argsort(idle, kind="stable")
        fits = np.zeros(len(idle), bool)
        fits[newest_first] = np.cumsum(costs[newest_first]) <= nbytes
        for table, mask in zip(tables, np.split(fits, np.cumsum([len(t) for t in tables])), strict=False):
            table.keep(mask)

    def forget(self, account: np.uint64) -> None:
        self.parties.keep(self.parties.used["key"] != account)
        for table in (self.flows, self.links):
            table.keep(table.used["owner"] != account)

    def state(self) -> dict[str, Any]:
        tables = {name: table.used for name, table in self._tables.items()}
        return {"signals": self.signals, "moments": self._moments} | tables

    def restore(self, state: dict[str, Any]) -> None:
        self.signals, self._moments = state["signals"], state["moments"]
        self.declare(self.signals, self._limits)
        for name in self._tables.keys() & state.keys():
            self._tables[name].restore(state[name])

    def _own_columns(self, rows: int, signals: Array | None) -> Array:
        """The signals and their deviations, and room for the columns after them."""
        count = len(self.signals)
        columns = np.full((rows, len(self.columns) - len(BUILT_IN)), np.nan, np.float32)
        if signals is not None:
            columns[:, :count] = np.clip(signals, -1e18, 1e18)
            _deviate(columns, self._moments)
        return columns

    @property
    def _tables(self) -> dict[str, Table]:
        return {"parties": self.parties, "flows": self.flows, "links": self.links}


@cache
def layout(
    signals: tuple[str, ...], revisions: tuple[int, ...]
) -> tuple[tuple[Feature, ...], tuple[str, ...]]:
    """The features, and the names of their columns: `feature@revision` for one that was revised."""
    features = (*inventory(signals), *[BUILT_IN[_NEAR_LIMIT]] * (len(revisions) - 1))
    own = iter(f"{NEAR_LIMIT}@{revision}" if revision else NEAR_LIMIT for revision in revisions)
    return features, tuple(next(own) if feature.name == NEAR_LIMIT else feature.name for feature in features)


def feature_of(column: str) -> str:
    return NEAR_LIMIT if column.startswith(NEAR_LIMIT + "@") else column


@inner
def _follow(rows: Array, leads: Array) -> None:
    for i, row in enumerate(rows):
        leads[i] = (row.account_run > 0 and row.account_run_surprise < _SURPRISE) or (
            row.counterparty_run > 0 and row.counterparty_run_surprise < _SURPRISE
        )


@kernel
def _deviate(signals: Array, moments: Array) -> None:
    """After the signals' columns, put each value's distance from its signal's running mean.

    A row of `moments` is a signal's count, mean and variance, and then its first values.
    """
    first = moments[:, 3:]
    for row in range(len(signals)):
        for signal, moment in enumerate(moments):
            step = signals[row, signal] - moment[1]
            if np.isnan(step):
                continue
            if moment[0] < _SIGNAL_WARM_UP:
                first[signal, int(moment[0])] = signals[row, signal]
                moment[0] += 1
                if moment[0] == _SIGNAL_WARM_UP:
                    moment[1], moment[2] = _trimmed(first[signal])
                continue
            # One wild value must not hide all later ones.
            spread = np.sqrt(moment[2]) if moment[2] > 0 else max(abs(moment[1]), 1.0)
            if moment[2] > 0:
                signals[row, len(moments) + signal] = min(abs(step) / spread, 1e9)
            step = min(max(step, -10 * spread), 10 * spread)
            moment[0] = min(moment[0] + 1, _SIGNAL_MEMORY)
            moment[1] += step / moment[0]
            moment[2] = (1 - 1 / moment[0]) * (moment[2] + step * step / moment[0])


@kernel
def _trimmed(values: Array) -> tuple[float, float]:
    """The mean and variance, with the two values at each end drawn in to the third."""
    ordered = np.sort(values)
    drawn = np.minimum(np.maximum(ordered, ordered[2]), ordered[-3])
    return float(drawn.mean()), float(drawn.var())
