"""A batch's identifiers as keyed hashes, which are all that the state keeps of them."""

import numpy as np

from worker.numeric import Array, inner
from worker.numeric.hashing import combine, derive, siphash
from worker.wire.batch import IDENTIFIERS, Batch
from worker.wire.json_column import JsonColumn

IDENTIFIED = np.dtype([(name, "u8") for name in (*IDENTIFIERS, "signals")])
"""0 where a field is absent."""

_QUOTE, _NULL = ord('"'), ord("n")


class IdHasher:
    def __init__(self, secret: bytes) -> None:
        # A key for each field, so that an account and a device with one name stay two things.
        self._keys = {
            name: np.frombuffer(derive(secret, "hash", name), "<u8") for name in (*IDENTIFIERS, "signals")
        }

    def of_batch(self, batch: Batch) -> Array:
        hashes = np.zeros(len(batch), IDENTIFIED)
        for name, key in self._keys.items():
            if lines := batch.texts.get(name):
                _hash_lines(lines.array, lines.bounds, key, hashes[name])
        return hashes

    def of(self, name: str, value: str) -> np.uint64:
        lines, hashes = JsonColumn.of([value, value]), np.zeros(2, IDENTIFIED)
        _hash_lines(lines.array, lines.bounds, self._keys[name], hashes[name])
        return np.uint64(hashes[name][0])


@inner
def _hash_lines(data: Array, bounds: Array, key: Array, hashes: Array) -> None:
    for row in range(len(hashes)):
        start, stop = bounds[row], bounds[row + 1] - 1
        if data[start] != _NULL:
            quoted = data[start] == _QUOTE  # 7 and "7" are one identifier
            hashes[row] = siphash(data, start + quoted, stop - quoted, key)


@inner
def body(row: np.void, hashes: np.void) -> np.uint32:
    """A checksum of all that a transaction says besides its id."""
    total = combine(np.uint64(row["time"]), np.float64(row["amount"] + 0.0).view(np.uint64))
    for name in (hashes["account"], hashes["currency"], hashes["counterparty"], hashes["device"]):
        total = combine(total, name)
    return np.uint32(combine(combine(total, hashes["category"]), hashes["signals"]))
