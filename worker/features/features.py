"""One tenant's features: transactions in, a matrix out."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import xxhash

from worker.features import norms, stream
from worker.features.aggregates import VERDICT
from worker.features.axes import axis_table, shared_axes
from worker.features.built_in import built_in_of
from worker.features.entities import Entities
from worker.features.layout import Declaration, shared_layout
from worker.features.signals import add_baseline, compare_with_habit, weigh_deviation
from worker.features.structuring import Limits, count_near_limit, shares_of_limit
from worker.numeric import Array, inner
from worker.numeric.hashing import combine
from worker.settings.duration import DAY

_NO_VERDICTS, _NO_KEYS = np.zeros(0, VERDICT), np.zeros((0, 0), np.uint64)
_NO_MOMENTS = np.zeros((0, norms.MOMENTS))
_SURPRISE = 2.0
_LARGEST = 1e18


class Features:
    """Turns EVENT records into the inventory's features, learning each as it goes. NaN is a missing value.

    Aggregates take weeks of event time to settle; until then they lean on the mean of all accounts.

    >>> from worker.features import events
    >>> features = Features()
    >>> values = features.observe(events(time=[1e9, 1e9 + 60], account=["a", "a"], amount=[10, 50]))
    >>> features.inventory[1].name, float(values[1, 1])
    ('amount_over_account', 5.0)
    >>> features.coordinates(values).shape
    (2, 4)
    """

    def __init__(
        self,
        signals: Sequence[str] = (),
        *,
        keys: Sequence[str] = (),
        times: Sequence[str] = (),
        transfers: bool = False,
    ) -> None:
        self.entities = Entities()
        self._hours, self._moments = np.zeros(norms.HOURS), _NO_MOMENTS
        self._compared: Sequence[str] = ()
        self.declare(Declaration(tuple(signals), tuple(keys), tuple(times), (), transfers), [Limits()])

    def declare(self, declaration: Declaration, limits: Sequence[Limits]) -> None:
        """Change the declaration and reporting limits. All that is known of what stays is kept.

        Each of `limits` after the first adds a column at the end.
        """
        self.layout = layout = shared_layout(declaration, tuple(each.revision for each in limits))
        self.declaration, self.inventory, self.columns = declaration, layout.features, layout.columns
        if layout.compared != self._compared:
            known = dict(zip(self._compared, self._moments, strict=True))
            moments = [known.get(name, np.zeros(norms.MOMENTS)) for name in layout.compared]
            self._moments = np.array(moments).reshape(-1, norms.MOMENTS)
        self._compared, self._limits = layout.compared, limits

    def observe(
        self,
        events: Array,
        verdicts: Array = _NO_VERDICTS,
        signals: Array | None = None,
        *,
        keys: Array | None = None,
        times: Array | None = None,
    ) -> Array:
        """The (events, inventory) features.

        The last three have a row for each event and a column for each declared name: numbers (the signals
        and then the baselines), hashes and epoch seconds.
        """
        layout, own, count = self.layout, self.declaration, len(events)
        keys = _checked(keys, "keys", count, len(own.keys), np.uint64) if own.keys else _NO_KEYS
        values = np.empty((count, len(layout.columns)), np.float32)
        values.fill(np.nan)
        tables = self.entities.writable(count, len(own.keys), len(self._limits))
        ledgers = self.entities.with_room("ledgers", 2 * count * own.transfers)
        stream.observe(
            events, verdicts, keys, layout.keys, tables, self._hours, *ledgers, own.transfers, values
        )
        for limits, column in zip(self._limits, layout.limits, strict=True):
            count_near_limit(events, *limits, *tables[4:], values, column)
        if signals is not None:
            self._add_numbers(
                events, _checked(signals, "signals", count, len(own.signals + own.baselines)), values
            )
        if times is not None:
            ages = (events["time"][:, None] - _checked(times, "times", count, len(own.times)) * 1e6) / DAY
            values[:, [layout.at[f"times.{name}.age"] for name in own.times]] = ages.clip(-_LARGEST, _LARGEST)
        if layout.compared:
            norms.compare(values, layout.comparisons, self._moments)
        for name, moments in zip(own.signals, self._moments, strict=False):
            weigh_deviation(values, layout.at[f"signals.{name}"], moments)
        return values

    def shares_of_limit(self, events: Array) -> Array:
        """Each amount as a percentage of its reporting limit; NaN unless it is under it."""
        return shares_of_limit(events, *self._limits[0][:3])

    def coordinates(self, values: Array) -> Array:
        """The forest's (rows, AXES) points."""
        return shared_axes(axis_table(self.inventory, self.columns), self.columns).coordinates(values)

    def agree(self, first: Limits, second: Limits) -> bool:
        """Whether two sets of limits are the same for every currency that is in use."""
        flows = self.entities["flows"].used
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
        _follow(values, found)
        return found

    def state(self) -> dict[str, Any]:
        tables = {name: table.used for name, table in sorted(self.entities.items()) if len(table)}
        return {"compared": self._compared, "moments": self._moments, "hours": self._hours, "tables": tables}

    def restore(self, state: dict[str, Any]) -> None:
        """Take on a state. `declare` must follow."""
        self._compared, self._moments = tuple(state["compared"]), state["moments"]
        self._hours = state.get("hours", self._hours)
        for name, rows in state["tables"].items():
            self.entities[name].restore(rows)

    def _add_numbers(self, events: Array, numbers: Array, values: Array) -> None:
        at, own = self.layout.at, self.declaration
        for name, column in zip(own.signals, numbers.T, strict=False):
            first, signal = at[f"signals.{name}"], np.uint64(xxhash.xxh3_64_intdigest(name.encode()))
            values[:, first] = column.clip(-_LARGEST, _LARGEST)
            if len(events):
                compare_with_habit(
                    events, signal, *self.entities.with_room("habits", len(events)), values, first
                )
        for name, column in zip(own.baselines, numbers.T[len(own.signals) :], strict=True):
            add_baseline(column.clip(-_LARGEST, _LARGEST), values, at[f"baseline.{name}.value"])


def _checked(given: Array | None, name: str, rows: int, columns: int, dtype: type = np.float64) -> Array:
    array: Array = np.zeros((rows, columns), dtype) if given is None else np.ascontiguousarray(given, dtype)
    if array.shape != (rows, columns):
        raise ValueError(f"{name} must have the shape ({rows}, {columns}), not {array.shape}")
    return array


@inner
def _follow(values: Array, leads: Array) -> None:
    for i in range(len(values)):
        row = built_in_of(values, i)
        leads[i] = (row.account_run > 0 and row.account_run_surprise < _SURPRISE) or (
            row.counterparty_run > 0 and row.counterparty_run_surprise < _SURPRISE
        )
