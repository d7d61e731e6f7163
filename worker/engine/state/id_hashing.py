"""A batch's identifiers as keyed hashes, which are all that the state keeps of them."""

import numpy as np

from worker.numeric import Array, inner
from worker.numeric.hashing import combine, derive, siphash
from worker.wire.batch import IDENTIFIERS, Batch
from worker.wire.json_column import JsonColumn
from worker.wire.signals import locate

IDENTIFIED = np.dtype([(name, "u8") for name in (*IDENTIFIERS, "signals")])
"""0 where a field is absent."""

_QUOTE, _NULL, _MINUS, _POINT, _ZERO, _LOWER = b'"n-.0 '
_TRUE, _FALSE = np.frombuffer(b"true", np.uint8), np.frombuffer(b"false", np.uint8)


class IdHasher:
    def __init__(self, secret: bytes) -> None:
        # A key for each field, so that an account and a device with one name stay two things.
        self._keys = {
            name: np.frombuffer(derive(secret, "hash", name), "<u8") for name in (*IDENTIFIERS, "signals")
        }
        self._secret = secret
        self._own_keys: dict[tuple[str, ...], Array] = {}

    def of_batch(self, batch: Batch) -> Array:
        hashes = np.zeros(len(batch), IDENTIFIED)
        for name, key in self._keys.items():
            if lines := batch.texts.get(name):
                _hash_lines(lines.array, lines.bounds, key, hashes[name])
        if "flagged" in batch.texts:
            hashes["signals"] ^= batch.flagged  # so that sending it again with a flag is no silent duplicate
        return hashes

    def of_column(self, name: str, lines: JsonColumn) -> Array:
        """The hashes that these values would have in the field `name`."""
        hashes = np.zeros(max(len(lines), 2), IDENTIFIED)[name]  # strided as in a batch, so one kernel serves
        _hash_lines(lines.array, lines.bounds, self._keys[name], hashes)
        return hashes[: len(lines)]

    def of_keys(self, batch: Batch, rows: Array, names: tuple[str, ...]) -> Array:
        """(rows, names): the hashes of these rows' values of the declared keys."""
        hashes = np.zeros((len(rows), len(names)), np.uint64)
        if names and "signals" in batch.texts:
            sent = batch.texts["signals"]
            _hash_keys(sent.array, locate(sent, rows, names), self._keys_of(names), hashes)
        return hashes

    def _keys_of(self, names: tuple[str, ...]) -> Array:
        if names not in self._own_keys:
            derived = b"".join(derive(self._secret, "hash", "signals", name) for name in names)
            self._own_keys[names] = np.frombuffer(derived, "<u8").reshape(len(names), -1)
        return self._own_keys[names]

    def of(self, name: str, value: str) -> np.uint64:
        return np.uint64(self.of_column(name, JsonColumn.of([value]))[0])


@inner
def _hash_lines(data: Array, bounds: Array, key: Array, hashes: Array) -> None:
    for row in range(len(bounds) - 1):
        start, stop = bounds[row], bounds[row + 1] - 1
        if data[start] != _NULL:
            quoted = data[start] == _QUOTE  # 7 and "7" are one identifier
            hashes[row] = siphash(data, start + quoted, stop - quoted, key)


@inner
def _hash_keys(data: Array, spans: Array, keys: Array, hashes: Array) -> None:
    for row in range(len(hashes)):
        for place, key in enumerate(keys):
            start, size = spans[row, place, 0], spans[row, place, 1]
            if size:
                quoted = data[start] == _QUOTE
                hashes[row, place] = _hash_value(data, start + quoted, start + size - quoted, key)


@inner
def _hash_value(data: Array, start: int, stop: int, key: Array) -> np.uint64:
    """Files and programs spell one value in several ways: 7.0 is 7, and TRUE is true."""
    for word in _TRUE, _FALSE:
        same = stop - start == len(word)
        for at in range(len(word) * same):
            same &= data[start + at] | _LOWER == word[at]
        if same:
            return siphash(word, 0, len(word), key)
    point = end = start + (data[start] == _MINUS)
    while point < stop and _ZERO <= data[point] <= _ZERO + 9:
        point = end = point + 1
    if start < point < stop - 1 and data[point] == _POINT:
        end += 1
        while end < stop and data[end] == _ZERO:
            end += 1
    return siphash(data, start, point if end == stop else stop, key)


@inner
def body(row: np.void, hashes: np.void) -> np.uint32:
    """A checksum of all that a transaction says besides its id."""
    total = combine(np.uint64(row["time"]), np.float64(row["amount"] + 0.0).view(np.uint64))
    for name in (hashes["account"], hashes["currency"], hashes["counterparty"], hashes["device"]):
        total = combine(total, name)
    return np.uint32(combine(combine(total, hashes["category"]), hashes["signals"]))
