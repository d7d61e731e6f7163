"""Kafka's record batches (format 2), read and written as columns.

aiokafka makes several Python objects for each record, which cost more than scoring it.
"""

import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from aiokafka import codec
from aiokafka.record.util import calc_crc32c

from worker.kafka.client.decompression import decompress
from worker.kafka.errors import Interrupted, Unreadable
from worker.numeric import Array, inner
from worker.numeric.machine import move

SPAN = np.dtype(
    [(name, "i8") for name in ("key", "key_size", "value", "value_size", "offset", "timestamp", "end")]
)
"""A record in some bytes: its key's and value's starts and sizes, -1 for null, and its headers' `end`."""

CODECS = ("none", "gzip", "snappy", "lz4", "zstd")

MOST_RECORDS = 1_000_000
"""In one batch."""

_HEADER = struct.Struct(">qiibIhiqqqhii")
_PREFIX = struct.Struct(">qiib")
"""As much of a header as every format shares."""
_UNCOUNTED, _UNCHECKED = 12, 21
"""How many of a batch's first bytes its length and its checksum leave out."""
_CODEC, _BROKER_TIME, _TRANSACTIONAL, _CONTROL = 0x07, 0x08, 0x10, 0x20
_LEAST_FRAMING, _MOST_FRAMING = 7, 24


class Header(NamedTuple):
    offset: int
    length: int
    leader_epoch: int
    format: int
    checksum: int
    attributes: int
    last_delta: int
    first_time: int
    last_time: int
    producer: int
    epoch: int
    sequence: int
    records: int

    @property
    def end(self) -> int:
        return self.offset + self.last_delta + 1

    @property
    def began(self) -> int:
        return self.last_time if self.attributes & _BROKER_TIME else self.first_time

    @property
    def transactional(self) -> bool:
        return bool(self.attributes & _TRANSACTIONAL)

    @property
    def control(self) -> bool:
        return bool(self.attributes & _CONTROL)


def batches(fetched: bytes | bytearray) -> Iterator[tuple[Header, memoryview]]:
    """Each whole batch's header and bytes. A fetch may end in part of one."""
    view = memoryview(fetched)
    while len(view) >= _PREFIX.size:
        offset, length, _, version = _PREFIX.unpack_from(view)
        size = _UNCOUNTED + length
        if len(view) < size:
            return
        if size < (_HEADER.size if version == 2 else _PREFIX.size):
            raise Interrupted(f"the batch at offset {offset} is shorter than its header")
        if version == 2:
            yield Header._make(_HEADER.unpack_from(view)), view[:size]
        else:  # an older format tells only its last offset
            yield Header(offset, length, -1, version, 0, 0, 0, -1, -1, -1, -1, -1, 1), view[:size]
        view = view[size:]


def check(header: Header, batch: memoryview) -> None:
    """A broker checks what it is sent, so this damage came later, and another fetch may be free of it."""
    if header.format == 2 and calc_crc32c(batch[_UNCHECKED:]) != header.checksum:
        raise Interrupted(f"the batch at offset {header.offset} failed its checksum")


def body(header: Header, batch: memoryview) -> bytes | memoryview:
    """A batch's records, checked and decompressed."""
    check(header, batch)
    if header.format != 2:
        raise Unreadable(f"it has format {header.format}, from before Kafka 0.11")
    if not 0 <= header.records <= MOST_RECORDS:
        raise Unreadable(f"it claims {header.records:,} records, where {MOST_RECORDS:,} is the most")
    if not header.records:
        return b""
    number = header.attributes & _CODEC
    if number >= len(CODECS):
        raise Unreadable(f"its codec, number {number}, is unknown")
    records = decompress(CODECS[number], batch[_HEADER.size :]) if number else batch[_HEADER.size :]
    if len(records) < header.records * _LEAST_FRAMING:
        raise Unreadable(f"it claims {header.records:,} records in {len(records):,} bytes")
    return records


def unpack(bodies: Sequence[tuple[Header, bytes | memoryview]]) -> tuple[bytes, Array]:
    """The bodies end to end, and a SPAN in them for each record."""
    data = b"".join([records for _, records in bodies])
    rows = [
        (h.records, len(records), h.offset, h.began, not h.attributes & _BROKER_TIME) for h, records in bodies
    ]
    spans = np.empty(sum(row[0] for row in rows), SPAN)
    if rows and not _unpack(np.frombuffer(data, np.uint8), np.array(rows, np.int64), spans):
        raise Unreadable("its records are malformed")
    return data, spans


@dataclass(slots=True)
class Packed:
    """A transactional batch, with the methods that aiokafka's `send_batch` calls on its own builder."""

    records: bytes | memoryview
    count: int
    stamp: int
    compression: str
    _producer: tuple[int, int, int] = (-1, -1, 0)

    def record_count(self) -> int:
        return self.count

    def closed(self) -> bool:
        return True

    def close(self) -> None:
        """It was whole from the start."""

    def _set_producer_state(self, producer: int, epoch: int, sequence: int) -> None:
        self._producer = producer, epoch, sequence

    def _build(self) -> bytearray:
        name = self.compression
        records = self.records if name == "none" else getattr(codec, f"{name}_encode")(bytes(self.records))
        length, attributes = _HEADER.size - _UNCOUNTED + len(records), CODECS.index(name) | _TRANSACTIONAL
        times = self.stamp, self.stamp
        header = Header(0, length, -1, 2, 0, attributes, self.count - 1, *times, *self._producer, self.count)
        batch = bytearray().join((_HEADER.pack(*header), records))
        _HEADER.pack_into(batch, 0, *header._replace(checksum=calc_crc32c(memoryview(batch)[_UNCHECKED:])))
        return batch


class Slices(NamedTuple):
    """Records to write: SPANs into `keys` and `values`."""

    keys: bytes
    values: bytes
    spans: Array

    @classmethod
    def of(cls, key: bytes | None, value: bytes | None) -> "Slices":
        key_size, value_size = (-1 if each is None else len(each) for each in (key, value))
        return cls(key or b"", value or b"", np.array([(0, key_size, 0, value_size, 0, 0, 0)], SPAN))


def pack(runs: Sequence[Slices], limit: int, stamp: int, compression: str) -> Iterator[Packed]:
    """The records in order, in batches of at most `limit` bytes. A larger record goes alone."""
    sizes = [run.spans["key_size"] + run.spans["value_size"] + _MOST_FRAMING for run in runs]
    room = max(min(limit, sum(int(own.sum()) for own in sizes)), *(int(own.max()) for own in sizes))
    out, at, count = np.empty(room, np.uint8), 0, 0
    for keys, values, spans in runs:
        sources = np.frombuffer(keys, np.uint8), np.frombuffer(values, np.uint8)
        while len(spans):
            taken, at = _pack(*sources, spans, count, out, at, min(limit, room))
            spans, count = spans[taken:], count + taken
            if len(spans):
                yield Packed(out[:at].data, count, stamp, compression)
                out, at, count = np.empty(room, np.uint8), 0, 0
    yield Packed(out[:at].data, count, stamp, compression)


@inner
def _read(data: Array, at: int, stop: int) -> tuple[int, int]:
    """A zigzag varint, and where it ends: past `stop` if it is cut short."""
    value = 0
    for shift in range(0, 64, 7):
        if at >= stop:
            break
        value |= int(np.int64(data[at] & 0x7F)) << shift
        at += 1
        if data[at - 1] < 0x80:
            return (value >> 1) ^ -(value & 1), at
    return 0, stop + 1


@inner
def _unpack(data: Array, bodies: Array, spans: Array) -> bool:
    """A row of `bodies`: a batch's count, size, first offset, first time, and whether records have times."""
    row = stop = 0
    for batch in bodies:
        at, stop = stop, stop + batch[1]
        for span in spans[row : row + batch[0]]:
            size, at = _read(data, at, stop)
            end = at + size
            if not at <= end <= stop:
                return False
            time, at = _read(data, at + 1, end)
            offset, at = _read(data, at, end)
            span.offset, span.timestamp = batch[2] + offset, batch[3] + time * batch[4]
            span.key_size, span.key = _read(data, at, end)
            span.value_size, span.value = _read(data, span.key + min(max(span.key_size, 0), size), end)
            if span.value_size > end - span.value or span.value > end:
                return False
            at = span.end = end
        row += batch[0]
    return True


@inner
def find_header(data: Array, spans: Array, name: Array, found: Array) -> None:
    """Set the start and size in each row of `found`, all -1, of the record's last header of this name."""
    for row, span in enumerate(spans):
        count, at = _read(data, span.value + max(span.value_size, 0), span.end)
        for _ in range(count):
            length, start = _read(data, at, span.end)
            if not 0 <= length <= span.end - start:
                break
            size, at = _read(data, start + length, span.end)
            if size > span.end - at or at > span.end:
                break
            same = length == len(name)
            for byte in range(length * same):
                same &= data[start + byte] == name[byte]
            if same:
                found[row, 0], found[row, 1] = at, size
            at += max(size, 0)


@inner
def _width(value: int) -> int:
    zigzag = (value << 1) ^ (value >> 63)
    return 1 + (zigzag >= 1 << 7) + (zigzag >= 1 << 14) + (zigzag >= 1 << 21) + (zigzag >= 1 << 28)


@inner
def _write(out: Array, at: int, value: int) -> int:
    zigzag = (value << 1) ^ (value >> 63)
    while zigzag >= 0x80:
        out[at] = zigzag & 0x7F | 0x80
        zigzag, at = zigzag >> 7, at + 1
    out[at] = zigzag
    return at + 1


@inner
def _field(out: Array, at: int, source: Array, start: int, size: int) -> int:
    at = _write(out, at, size)
    move(out, at, source, start, max(size, 0))
    return at + max(size, 0)


@inner
def _pack(
    keys: Array, values: Array, spans: Any, count: int, out: Array, at: int, limit: int
) -> tuple[int, int]:
    """Add records to a batch of `count` that fills `out[:at]`. Gives how many fitted, and its new size."""
    for i, span in enumerate(spans):
        size = 3 + _width(count + i) + _width(span.key_size) + _width(span.value_size)
        size += max(span.key_size, 0) + max(span.value_size, 0)
        if at and at + _width(size) + size > limit:
            return i, at
        at = _write(out, at, size)
        at = _write(out, _write(out, at, 0), 0)  # no attributes, and the batch's own time
        at = _field(out, _write(out, at, count + i), keys, span.key, span.key_size)
        at = _write(out, _field(out, at, values, span.value, span.value_size), 0)  # no headers
    return len(spans), at
