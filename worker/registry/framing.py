"""Confluent's wire format: a zero, a schema's id in four bytes, and then the record."""

from collections.abc import Sequence

import msgspec
import numpy as np

from worker.numeric import Array
from worker.registry.schema import Decode
from worker.wire.faults import MESSAGE_BYTES, TOO_LARGE, Fault, Faults

Schemas = dict[int, Decode | Fault]

_FRAME = 5


def schema_ids(data: bytes, starts: Array, sizes: Array) -> Array:
    """For each span of `data`, its schema's id, or -1 if it is not framed. No JSON begins with 0."""
    ids, long = np.full(len(starts), -1), np.flatnonzero(sizes >= _FRAME)
    frames = np.frombuffer(data, np.uint8)[starts[long, None] + np.arange(_FRAME)]
    ids[long] = np.where(frames[:, 0], -1, frames[:, 1:] @ 256 ** np.arange(3, -1, -1))
    return ids


def as_json(
    values: Sequence[bytes | None], ids: Array, schemas: Schemas, faults: Faults, bare: bool = False
) -> list[bytes | None]:
    """The values, with JSON in place of the framed ones. With `bare`, a string loses its quotes."""
    found, order = list(values), np.argsort(ids, kind="stable")
    for group in np.split(order, np.flatnonzero(np.diff(ids[order])) + 1):
        if not len(group) or ids[group[0]] < 0:
            continue
        rows, schema = group.tolist(), schemas[int(ids[group[0]])]
        if isinstance(schema, Fault):
            faults.by_row |= dict.fromkeys(rows, schema)
            continue
        records = [(values[row] or b"")[_FRAME:] for row in rows]
        if max(map(len, records)) > MESSAGE_BYTES:
            faults.by_row |= {
                row: TOO_LARGE for row, own in zip(rows, records, strict=True) if len(own) > MESSAGE_BYTES
            }
            records = [own if len(own) <= MESSAGE_BYTES else b"" for own in records]
        for row, decoded in zip(rows, schema(records), strict=True):
            if isinstance(decoded, Fault):
                faults.by_row.setdefault(row, decoded)
            else:
                found[row] = _bare(decoded) if bare else decoded
    return found


def _bare(value: bytes) -> bytes | None:
    try:
        text = msgspec.json.decode(value, type=str | None)
    except msgspec.DecodeError:
        return value
    return None if text is None else text.encode()
