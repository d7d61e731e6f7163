"""Version 7 of Kafka's OffsetFetch request, which aiokafka lacks. It is the first with `require_stable`."""

from typing import Any

from aiokafka.protocol.api import Request, RequestStruct, Response
from aiokafka.protocol.types import (
    Boolean,
    CompactArray,
    CompactString,
    Int16,
    Int32,
    Int64,
    Schema,
    TaggedFields,
)

_TEXT, _TAGS = CompactString("utf-8"), ("tags", TaggedFields)
_OFFSETS = CompactArray(
    ("partition", Int32),
    ("offset", Int64),
    ("leader_epoch", Int32),
    ("metadata", _TEXT),
    ("error_code", Int16),
    _TAGS,
)


class _Answer(Response):  # type: ignore[misc]
    API_KEY, API_VERSION = 9, 7
    SCHEMA = Schema(
        ("throttle_time_ms", Int32),
        ("topics", CompactArray(("name", _TEXT), ("partitions", _OFFSETS), _TAGS)),
        ("error_code", Int16),
        _TAGS,
    )


class _Question(RequestStruct):  # type: ignore[misc]
    API_KEY, API_VERSION, FLEXIBLE_VERSION, RESPONSE_TYPE = 9, 7, True, _Answer
    SCHEMA = Schema(
        ("group", _TEXT),
        ("topics", CompactArray(("name", _TEXT), ("partitions", CompactArray(Int32)), _TAGS)),
        ("require_stable", Boolean),
        _TAGS,
    )


class OffsetFetchRequest(Request[_Question]):  # type: ignore[misc]
    API_KEY = 9

    def __init__(self, group: str, topics: list[tuple[str, list[int]]], stable: bool) -> None:
        self._fields: tuple[Any, ...] = group, [(*topic, {}) for topic in topics], stable, {}

    def build(self, request_struct_class: type[_Question]) -> _Question:
        return request_struct_class(*self._fields)
