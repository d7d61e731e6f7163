"""Checked transactions or judgments, as columns."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from worker.numeric import Array
from worker.wire.json_column import Column, JsonColumn, objects

# `tenant` and `origin` index the batch's lists. `offset` is Kafka's, or a file's row number.
_COMMON = [("tenant", "<u4"), ("origin", "<u4"), ("offset", "<i8"), ("time", "<i8")]
TRANSACTION = np.dtype([*_COMMON, ("amount", "<f8")])
JUDGMENT = np.dtype([*_COMMON, ("weight", "<f4"), ("label", "u1"), ("outcome", "?"), ("made_at", "<i8")])
"""`made_at` is the transaction's time, or 0."""

UNJUDGED, UNPRODUCTIVE, PRODUCTIVE, UNKNOWABLE = range(4)

IDENTIFIERS = ("id", "account", "currency", "counterparty", "device", "category")


class Origin(NamedTuple):
    source: str
    """A topic or a file."""
    partition: int | None = None


@dataclass(frozen=True, slots=True)
class Batch:
    """Rows of any number of tenants, in arrival order.

    `rows` holds TRANSACTION or JUDGMENT records, and `texts` a JSON value a row for the other fields.
    Judgments have `id`, and transactions `id` and `account`. Either may have the other IDENTIFIERS and the
    objects `signals` and `carry`, and a transaction `flagged`, which is true or null.
    A column that is left out is null throughout. `id` is always a string and
    `currency` is in capitals; another identifier may be an integer, which means the same as its digits.
    """

    tenants: list[str]
    origins: list[Origin]
    rows: Array
    texts: dict[str, JsonColumn]

    @classmethod
    def concat(cls, batches: Sequence["Batch"]) -> "Batch":
        """One or more batches of one kind, end to end."""
        if len(batches) == 1:
            return batches[0]
        tenants: dict[str, int] = {}
        origins: dict[Origin, int] = {}
        # As bytes, since records copy slowly, field by field.
        rows = np.frombuffer(bytearray().join([each.rows.data for each in batches]), batches[0].rows.dtype)
        stop = 0
        for batch in batches:
            own, stop = rows[stop : stop + len(batch)], stop + len(batch)
            own["tenant"] = _codes(batch.tenants, tenants)[own["tenant"]]
            own["origin"] = _codes(batch.origins, origins)[own["origin"]]
        texts = {
            name: JsonColumn.concat([batch._text(name) for batch in batches])
            for name in dict.fromkeys(name for batch in batches for name in batch.texts)
        }
        return cls(list(tenants), list(origins), rows, texts)

    def _text(self, name: str) -> JsonColumn:
        return self.texts.get(name) or JsonColumn.split(b"null\n" * len(self))

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def flagged(self) -> Array:
        """Which rows the tenant's own rules send to review."""
        return self.texts["flagged"].filled if "flagged" in self.texts else np.zeros(len(self), bool)

    def take(self, rows: Array) -> "Batch":
        """These rows in this order, naming only their own tenants."""
        taken = self.rows.take(rows)
        present = np.bincount(taken["tenant"]) > 0
        used, taken["tenant"] = np.flatnonzero(present), (np.cumsum(present) - 1)[taken["tenant"]]
        if len(rows) and rows[0] >= 0 and (rows[1:] - rows[:-1] == 1).all():
            texts = {name: lines.between(rows[0], rows[-1] + 1) for name, lines in self.texts.items()}
        else:
            texts = {name: lines.take(rows) for name, lines in self.texts.items()}
        return Batch([self.tenants[code] for code in used.tolist()], self.origins, taken, texts)

    def time_order(self) -> Array:
        """The rows by time. Those of one time keep their order."""
        return np.argsort(self.rows["time"], kind="stable")

    def by_tenant(self) -> Iterator[tuple[str, Array]]:
        """Each tenant with the indices of its rows."""
        if len(self.tenants) == 1 and len(self):
            yield self.tenants[0], np.arange(len(self))
            return
        codes = self.rows["tenant"]
        # numpy sorts the narrowest integers by radix, in linear time.
        order = np.argsort(codes.astype(np.min_scalar_type(len(self.tenants))), kind="stable")
        stops = np.cumsum(np.bincount(codes, minlength=len(self.tenants))).tolist()
        for tenant, start, stop in zip(self.tenants, [0, *stops], stops, strict=False):
            if stop > start:
                yield tenant, order[start:stop]

    def messages(self) -> JsonColumn:
        """The rows as messages of the contract."""
        each = np.arange(len(self))
        columns: dict[str, Column] = {
            "tenant": (JsonColumn.of(self.tenants), self.rows["tenant"]),
            "time": (JsonColumn.of_array(self.rows["time"].astype("M8[us]")), each),
            **{name: (lines, each) for name, lines in self.texts.items()},
        }
        if self.rows.dtype == TRANSACTION:
            columns["amount"] = (JsonColumn.of_array(self.rows["amount"]), each)
        else:
            columns["productive"] = (JsonColumn.of([None, False, True, None]), self.rows["label"])
            columns["weight"] = (JsonColumn.of_array(self.rows["weight"]), each)
            columns["source"] = (JsonColumn.of(["review", "outcome"]), self.rows["outcome"].view(np.uint8))
            if (made_at := self.rows["made_at"]).any():
                times = JsonColumn.split(b"null\n" + JsonColumn.of_array(made_at.astype("M8[us]")).data)
                columns["transaction_time"] = (times, (each + 1) * (made_at > 0))
        return objects(columns)


def _codes(values: Sequence[Any], known: dict[Any, int]) -> Array:
    """Each value's code in `known`, which gains those that it lacks."""
    return np.array([known.setdefault(value, len(known)) for value in values], np.uint32)
