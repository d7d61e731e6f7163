"""bfloat16: the top half of a float32, good to three digits. Remembered features are kept so."""

import numpy as np

from worker.numeric import Array, inner

NAN = np.uint16(0x7FC0)


@inner
def pack(value: float) -> np.uint16:
    return np.uint16((np.float32(value).view(np.uint32) + np.uint32(0x8000)) >> np.uint32(16))


@inner
def value(packed: np.uint16) -> float:
    return float(np.uint32(np.uint32(packed) << np.uint32(16)).view(np.float32))


def unpack(packed: Array) -> Array:
    return np.left_shift(packed, 16, dtype=np.uint32).view(np.float32)


def packed(values: Array) -> Array:
    return ((values.astype(np.float32).view(np.uint32) + 0x8000) >> 16).astype(np.uint16)
