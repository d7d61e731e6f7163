"""Record arrays that are stored with their layout, so that a later layout can still read them."""

from functools import lru_cache

import msgspec
import numpy as np
from numpy.lib.format import descr_to_dtype, dtype_to_descr

from worker.numeric import Array


@lru_cache(256)
def describe(dtype: np.dtype[np.generic]) -> bytes:
    return msgspec.msgpack.encode(dtype_to_descr(dtype))


@lru_cache(256)
def dtype_of(description: bytes) -> np.dtype[np.generic]:
    return descr_to_dtype(msgspec.msgpack.decode(description))


def conformed(stored: Array, dtype: np.dtype[np.generic]) -> Array:
    """The same records in another layout. Fields go by name, and one that was not stored is zero.

    >>> old = np.array([(1, 2)], [("gone", "u1"), ("kept", "u1")])
    >>> conformed(old, np.dtype([("new", "f4"), ("kept", "i8")])).tolist()
    [(0.0, 2)]
    """
    if stored.dtype == dtype or not dtype.names:
        return stored
    records = np.zeros(stored.shape, dtype)
    for name in set(dtype.names).intersection(stored.dtype.names or ()):
        records[name] = stored[name]
    return records
