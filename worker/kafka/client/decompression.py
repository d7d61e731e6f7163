"""Kafka's four codecs, decoded into a fixed space: a few kilobytes can expand to gigabytes."""

import threading

import cramjam
import numpy as np

from worker.kafka.errors import Unreadable
from worker.numeric import Array

MOST_BYTES = 64 << 20
"""That one batch may expand to."""

_TOO_LARGE = f"it expands to over {MOST_BYTES:,} bytes"
_XERIAL_MAGIC, _XERIAL_HEADER = b"\x82SNAPPY\0", 16
"""Java frames snappy as a header, then blocks that each follow their size. Others send one bare block."""


class _Space(threading.local):
    def __init__(self) -> None:
        self.out = np.empty(MOST_BYTES, np.uint8)  # a page takes memory only once it is written


_space = _Space()


def decompress(codec: str, data: memoryview) -> bytes:
    out = _space.out
    try:
        size = _snappy(data, out) if codec == "snappy" else getattr(cramjam, codec).decompress_into(data, out)
    except cramjam.DecompressionError as error:
        full = "failed to write whole buffer" in str(error)
        raise Unreadable(_TOO_LARGE if full else f"it is not valid {codec}") from None
    return out[:size].tobytes()


def _snappy(data: memoryview, out: Array) -> int:
    if data[: len(_XERIAL_MAGIC)] != _XERIAL_MAGIC:
        return _snappy_block(data, out)
    at, size = _XERIAL_HEADER, 0
    while at < len(data):
        start = at + 4
        at = start + int.from_bytes(data[at:start])
        size += _snappy_block(data[start:at], out[size:])
    return size


def _snappy_block(block: memoryview, out: Array) -> int:
    if cramjam.snappy.decompress_raw_len(block) > len(out):
        raise Unreadable(_TOO_LARGE)
    return cramjam.snappy.decompress_raw_into(block, out.data)
