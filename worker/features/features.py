"""One tenant's features: transactions in, a matrix out."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from worker.features import aggregates
from worker.features.inventory import AXES, BUILT_IN, ROW, Feature, inventory
from worker.numeric import Array, inner
from worker.numeric.portable import log
from worker.numeric.table import Table

_NO_VERDICTS = np.zeros(0, aggregates.VERDICT)
_SIGNAL_MEMORY = 10_000
_SIGNAL_WARM_UP = 30
_SURPRISE = 2.0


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
        self.declare(signals)

    def declare(self, signals: Sequence[str]) -> None:
        """Change the signals. What is known of accounts and other parties stays."""
        self.inventory, self._axes = _layout(tuple(signals))
        self._moments = np.zeros((len(signals), 3))

    def observe(self, events: Array, verdicts: Array = _NO_VERDICTS, signals: Array | None = None) -> Array:
        """The (events, inventory) features. `signals` is (events, declared signals)."""
        parties, flows, links = self.parties, self.flows, self.links
        parties.reserve(4 * len(events))
        flows.reserve(4 * len(events))
        links.reserve(2 * len(events))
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
        if not len(self._moments):
            return values
        sent = np.full((len(events), len(self._moments)), np.nan, np.float32)
        if signals is not None:
            sent[:] = np.clip(signals, -1e18, 1e18)
        deviations = np.full_like(sent, np.nan)
        _deviate(sent, self._moments, deviations)
        return np.hstack([values, sent, deviations])

    def coordinates(self, values: Array) -> Array:
        """The forest's (rows, AXES) points."""
        points = np.zeros((len(values), AXES))
        _project(values, self._axes, points)
        return points

    def leads(self, values: Array) -> Array:
        """Which rows share a party with a confirmed transaction that had seemed harmless."""
        found = np.empty(len(values), bool)
        _follow(np.ndarray(len(values), ROW, values, strides=values.strides[0]), found)
        return found

    def attribute(self, values: Array, credit: Array) -> Array:
        """Credit given to the forest's axes, passed on to the features whose coordinates those were."""
        passed = np.zeros(values.shape)
        _attribute(values, self._axes, credit, passed)
        return passed

    @property
    def nbytes(self) -> int:
        return sum(len(table) * table.row_bytes for table in self._tables.values())

    def expire(self, before: int) -> None:
        """Drop entities last seen before this time."""
        for table in self._tables.values():
            recent = table.used["last"] >= before
            if not recent.all():
                table.keep(recent)

    def shrink(self, nbytes: int) -> None:
        """Drop the longest idle entities until the rest fit."""
        tables = self._tables.values()
        last = np.concatenate([table.used["last"] for table in tables])
        costs = np.repeat([table.row_bytes for table in tables], [len(table) for table in tables])
        newest_first = np.argsort(-last, kind="stable")
        fits = np.zeros(len(last), bool)
        fits[newest_first] = np.cumsum(costs[newest_first]) <= nbytes
        for table, mask in zip(tables, np.split(fits, np.cumsum([len(t) for t in tables])), strict=False):
            table.keep(mask)

    def forget(self, account: np.uint64) -> None:
        self.parties.keep(self.parties.used["key"] != account)
        for table in (self.flows, self.links):
            table.keep(table.used["owner"] != account)

    def state(self) -> dict[str, Any]:
        return {"moments": self._moments} | {name: table.used for name, table in self._tables.items()}

    def restore(self, state: dict[str, Any]) -> None:
        self._moments = state["moments"]
        for name in self._tables.keys() & state.keys():
            self._tables[name].restore(state[name])

    @property
    def _tables(self) -> dict[str, Table]:
        return {"parties": self.parties, "flows": self.flows, "links": self.links}


@cache
def _layout(signals: tuple[str, ...]) -> tuple[tuple[Feature, ...], Array]:
    """The inventory, and the column, axis, start, slope and reach of each feature that the forest sees."""
    features = inventory(signals)
    axes = [
        (column, axis.number, axis.start, axis.reach / log(axis.full / axis.start), axis.reach)
        for column, feature in enumerate(features)
        if (axis := feature.axis)
    ]
    return features, np.array(axes)


@inner
def _coordinate(values: Array, axis: Array) -> float:
    value = values[int(axis[0])]
    return float(min(log(value / axis[2]) * axis[3], axis[4])) if value > axis[2] else 0.0


@inner
def _project(values: Array, axes: Array, points: Array) -> None:
    for row in range(len(values)):
        for axis in axes:
            points[row, int(axis[1])] = max(points[row, int(axis[1])], _coordinate(values[row], axis))


@inner
def _attribute(values: Array, axes: Array, credit: Array, passed: Array) -> None:
    for row in range(len(values)):
        for number in range(AXES):
            highest, column = -1.0, 0
            for axis in axes:
                if axis[1] == number and _coordinate(values[row], axis) > highest:
                    highest, column = _coordinate(values[row], axis), int(axis[0])
            passed[row, column] = credit[row, number]


@inner
def _follow(rows: Array, leads: Array) -> None:
    for i, row in enumerate(rows):
        leads[i] = (row.account_run > 0 and row.account_run_surprise < _SURPRISE) or (
            row.counterparty_run > 0 and row.counterparty_run_surprise < _SURPRISE
        )


@inner
def _deviate(signals: Array, moments: Array, deviations: Array) -> None:
    """Each value's distance from its signal's running mean. A row of `moments` is count, mean, variance."""
    for row in range(len(signals)):
        for signal, moment in enumerate(moments):
            step = signals[row, signal] - moment[1]
            if np.isnan(step):
                continue
            if moment[0] >= _SIGNAL_WARM_UP and moment[2] > 0:
                spread = np.sqrt(moment[2])
                deviations[row, signal] = min(abs(step) / spread, 1e9)
                step = min(
                    max(step, -10 * spread), 10 * spread
                )  # one wild value must not hide all later ones
            moment[0] = min(moment[0] + 1, _SIGNAL_MEMORY)
            moment[1] += step / moment[0]
            moment[2] = (1 - 1 / moment[0]) * (moment[2] + step * step / moment[0])
