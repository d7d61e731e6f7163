"""Judgments that wait for their time or their transaction: a binary heap, soonest due first."""

from typing import Any

import numpy as np

from worker.engine.entries import Judgments
from worker.features import PARTY_FIELDS
from worker.numeric import Array, inner

ID_SHOWN = 69
_KEYS_CARRIED = 4

WAITING = np.dtype(
    [
        ("due", "<i8"),  # when to try it: its own time, or later while its transaction is missing
        ("serial", "<i8"),
        ("key", "<u8"),
        ("time", "<i8"),
        ("arrived", "<i8"),
        ("offset", "<i8"),
        ("made_at", "<i8"),  # its transaction's time, if it says
        ("parties", "<u4", len(PARTY_FIELDS) + _KEYS_CARRIED),  # the top halves of the hashes that it carries
        ("weight", "<f4"),
        ("origin", "<u4"),
        ("label", "u1"),
        ("outcome", "?"),
        ("early", "?"),  # it came before its transaction
        ("carries", "?"),
        ("id", "u1", ID_SHOWN),  # the start of the id's JSON, to name it if it is rejected
    ]
)


def waiting_records(entry: Judgments, hashes: Array) -> Array:
    """A batch of judgments as WAITING records. No judgment is believed to be later than its arrival."""
    rows, ids = entry.batch.rows, entry.batch.texts["id"]
    records = np.zeros(len(rows), WAITING)
    for name in ("offset", "origin", "weight", "label", "outcome", "made_at"):
        records[name] = rows[name]
    records["key"], records["time"], records["arrived"] = (
        hashes["id"],
        np.minimum(rows["time"], entry.at),
        entry.at,
    )
    for slot, name in enumerate(PARTY_FIELDS):
        if name in entry.batch.texts:
            records["parties"][:, slot] = hashes[name] >> 32
            records["carries"] |= hashes[name] > 0
    _copy_ids(ids.array, ids.bounds, records)
    return records


def carry_keys(records: Array, picks: Array, keys: Array) -> None:
    """Give each of `records[picks]` the first few of its row of `keys` that are there."""
    given = np.take_along_axis(keys, np.argsort(keys == 0, axis=1, kind="stable")[:, :_KEYS_CARRIED], axis=1)
    records["parties"][picks, len(PARTY_FIELDS) : len(PARTY_FIELDS) + given.shape[1]] = given >> 32
    records["carries"][picks] |= given.any(axis=1)


@inner
def _copy_ids(data: Array, bounds: Array, records: Array) -> None:
    for row, record in enumerate(records):
        for byte in range(min(bounds[row + 1] - bounds[row] - 1, ID_SHOWN)):
            record.id[byte] = data[bounds[row] + byte]


@inner
def _sooner(first: Any, second: Any) -> bool:
    return bool(first.due < second.due or (first.due == second.due and first.serial < second.serial))


@inner
def sink(heap: Array, size: int) -> None:
    """Put `heap[size]` where it belongs in the first `size` records, whose root is free."""
    hole = 0
    while 2 * hole + 1 < size:
        child = 2 * hole + 1
        child += child + 1 < size and _sooner(heap[child + 1], heap[child])
        if not _sooner(heap[child], heap[size]):
            break
        heap[hole] = heap[child]
        hole = child
    heap[hole] = heap[size]


@inner
def push(heap: Array, counts: Array, judgment: Any) -> None:
    hole = counts[0]
    counts[0] += 1
    while hole and _sooner(judgment, heap[(hole - 1) // 2]):
        heap[hole] = heap[(hole - 1) // 2]
        hole = (hole - 1) // 2
    heap[hole] = judgment
