"""A schema as the registry gives it, and what a format makes of one."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from worker.wire.faults import Fault


class Source(NamedTuple):
    name: str
    """What others refer to it by."""
    text: str


Decode = Callable[[Sequence[bytes]], Sequence[bytes | Fault]]
"""From records of one schema, without their five bytes of framing, to JSON. No record can make it raise."""


class BadSchema(Exception):
    """Records of this schema cannot be read."""


def corrupt(kind: str, cause: object) -> Fault:
    return Fault(
        "bad_record", None, f"the record is not {kind} of its schema: {str(cause)[:200] or 'it is cut short'}"
    )
