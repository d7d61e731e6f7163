"""Fixed-size records in arrival order, found by a 64-bit hash."""

import ctypes
import mmap
from math import prod

import numpy as np
from numpy import uint64 as u64

from worker.numeric import Array, inner
from worker.numeric.machine import move, prefetch
from worker.numeric.records import conformed

_ROW_BITS = u64(0xFFFFFFFF)
_LOAD = 0.7
WORTH_RELEASING = 0.8
_LARGE, _LEAP = 32 << 20, 1 << 30
_madvise = ctypes.CDLL(None).madvise
_madvise.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int


class Table:
    """Records that have a `key`. Kernels take `rows` and `index`, after `reserve`.

    A slot of `index` holds a key's top half beside its row plus one. The cell after the slots counts rows.
    """

    __slots__ = ("_peak", "_room", "index", "rows")
    rows: Array
    index: Array
    _room: int
    _peak: int

    def __init__(self, dtype: np.dtype[np.void]) -> None:
        self.index = np.zeros(0, np.uint64)
        self.fill(np.zeros(0, dtype))

    def __len__(self) -> int:
        return int(self.index.item(-1))

    @property
    def used(self) -> Array:
        return self.rows[: len(self)]

    @property
    def row_bytes(self) -> int:
        """What a row costs at worst, with its part of the index."""
        return self.rows.itemsize + int(2 * self.index.itemsize / _LOAD)

    def fill(self, rows: Array) -> None:
        """Hold just these rows."""
        self.rows, self._peak = rows, 0
        self._reindex(len(rows), len(rows))

    def restore(self, stored: Array) -> None:
        self.fill(conformed(stored, self.rows.dtype))

    def keep(self, mask: Array) -> bool:
        """Says whether so few are left, of the most that it has held, that it released the memory."""
        count, peak = int(np.count_nonzero(mask)), max(self._peak, len(self))
        release = count < WORTH_RELEASING * peak
        compact(self.rows, mask, release)
        self._peak = 0 if release else peak
        self._reindex(count, count)
        return release

    def reserve(self, more: int) -> None:
        if more <= self._room:  # a cautious count, that spares most calls any look at the arrays
            self._room -= more
            return
        count = len(self)
        if count + more > len(self.rows):
            self.rows = grown(self.rows, count, count + more)
        if count + more > _LOAD * (len(self.index) - 1):
            self._reindex(count, count + more)
        self._room = min(len(self.rows), int(_LOAD * (len(self.index) - 1))) - count - more

    def _reindex(self, count: int, room: int) -> None:
        self._room, size = 0, (1 << int(room / _LOAD + 1).bit_length()) + 1
        if size == len(self.index):
            self.index.fill(0)  # fresh memory costs ten times as much
        else:
            self.index = np.zeros(size, np.uint64)
        if count:
            _enter(self.rows, self.index, count)


def grown(rows: Array, used: int, needed: int) -> Array:
    """A larger copy. Its spare end costs no memory until it is written.

    A large array leaps to a gigabyte, as copying it again would hold up every tenant.
    """
    size = max(needed, 2 * used)
    if size * (width := rows.itemsize * prod(rows.shape[1:])) >= _LARGE:
        size = max(size, _LEAP // width)
    larger = np.zeros((size, *rows.shape[1:]), rows.dtype)
    larger[:used].view(np.uint8)[:] = rows[:used].view(np.uint8)  # records copy slowly, field by field
    return larger


def compact(rows: Array, mask: Array, release: bool) -> None:
    """Move the kept rows to the front and zero the rest. With `release`, the system gets that memory back."""
    data, size = rows.reshape(-1).view(np.uint8), rows[:1].nbytes
    _compact(data, size, mask)
    spare = data[(kept := int(np.count_nonzero(mask))) * size :]
    spare[: (len(mask) - kept) * size] = 0
    start = -spare.ctypes.data % mmap.PAGESIZE
    if release and (pages := (len(spare) - start) // mmap.PAGESIZE) > 0:
        _madvise(spare.ctypes.data + start, pages * mmap.PAGESIZE, mmap.MADV_DONTNEED)


@inner
def _compact(data: Array, size: int, mask: Array) -> None:
    kept = start = 0
    for row in range(len(mask) + 1):
        if row == len(mask) or not mask[row]:
            move(data, kept * size, data, start * size, (row - start) * size)
            kept, start = kept + row - start, row + 1


@inner
def prefetch_slot(index: Array, key: u64) -> None:
    """Hint, well ahead, that this key will be looked up. Waiting for memory is most of a lookup."""
    prefetch(index, (u64(key) >> u64(32)) & u64(len(index) - 2))


@inner
def prefetch_row(rows: Array, index: Array, key: u64) -> None:
    """The second hint, for when the first has had time to work."""
    row = np.int64(index[(u64(key) >> u64(32)) & u64(len(index) - 2)] & _ROW_BITS)
    prefetch(rows, row - 1)
    prefetch(rows, row)  # a record may straddle two cache lines


@inner
def _slot(rows: Array, index: Array, key: u64) -> u64:
    """Where the key is, or else where it would go."""
    mask, top = u64(len(index) - 2), u64(key) >> u64(32)
    slot = top & mask
    while index[slot]:
        if index[slot] >> u64(32) == top and rows[(index[slot] & _ROW_BITS) - u64(1)].key == key:
            break
        slot = (slot + u64(1)) & mask
    return slot


@inner
def find(rows: Array, index: Array, key: u64) -> int:
    """The key's row, or -1."""
    return int(np.int64(index[_slot(rows, index, key)] & _ROW_BITS)) - 1


@inner
def find_by_top(rows: Array, index: Array, key: u64) -> int:
    """The same, but a key whose lower half is zero finds the first row with its top half."""
    if u64(key) & _ROW_BITS:
        return find(rows, index, key)
    mask, top = u64(len(index) - 2), u64(key) >> u64(32)
    slot = top & mask
    while index[slot] and index[slot] >> u64(32) != top:
        slot = (slot + u64(1)) & mask
    return int(np.int64(index[slot] & _ROW_BITS)) - 1


@inner
def upsert(rows: Array, index: Array, key: u64) -> int:
    """The key's row, which is new and otherwise zero if there was none."""
    slot = _slot(rows, index, key)
    if not index[slot]:
        rows[index[-1]].key = key
        index[-1] += u64(1)
        index[slot] = (u64(key) & ~_ROW_BITS) | index[-1]
    return int(np.int64(index[slot] & _ROW_BITS)) - 1


@inner
def _enter(rows: Array, index: Array, count: int) -> None:
    for row in range(count):
        prefetch_slot(index, rows[min(row + 16, count - 1)].key)
        index[_slot(rows, index, rows[row].key)] = (rows[row].key & ~_ROW_BITS) | u64(row + 1)
    index[-1] = count
