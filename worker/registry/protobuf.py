"""Protobuf records as JSON, under the field names of their .proto files."""

import base64
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from importlib import resources
from operator import attrgetter
from pathlib import Path
from typing import Any

import grpc_tools  # type: ignore[import-untyped]
import msgspec
import numpy as np
from google.protobuf import descriptor_pool, json_format, message_factory
from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.descriptor_pb2 import FileDescriptorSet
from google.protobuf.message import DecodeError
from google.type import money_pb2

from worker.registry.schema import BadSchema, Decode, Source, corrupt
from worker.wire.faults import Fault

_ROOT = "oddsmith-schema.proto"
_FILE_NAME = re.compile(r"(\w[\w.-]*/)*\w[\w.-]*")
_EPOCH = datetime.fromtimestamp(0, UTC)
_encode = msgspec.json.Encoder(decimal_format="number").encode

Convert = Callable[[Any], Any]

_SCALARS: dict[str, Convert] = {
    "google.protobuf.Timestamp": lambda own: _EPOCH + timedelta(0, own.seconds, own.nanos // 1000),
    "google.type.Date": lambda own: date(own.year, own.month, own.day),
    "google.type.Decimal": lambda own: float(own.value),
    "confluent.type.Decimal": lambda own: Decimal(int.from_bytes(own.value, signed=True)).scaleb(-own.scale),
    "google.type.Money": lambda own: {
        "currency_code": own.currency_code,
        "amount": (own.units * 10**9 + own.nanos) / 10**9,
    },
    **{f"google.protobuf.{name}": json_format.MessageToDict for name in ("Struct", "Value", "ListValue")},
}


def decoder(sources: Sequence[Source]) -> Decode:
    """The last source is the schema, and the others are what it imports."""
    pool = descriptor_pool.DescriptorPool()
    try:
        for file in _compiled([*sources[:-1], Source(_ROOT, sources[-1].text)]).file:
            pool.Add(file)
    except (DecodeError, TypeError, OSError, subprocess.TimeoutExpired) as error:
        raise BadSchema(f"it is not Protobuf: {error}") from None
    known: dict[Any, Convert] = {}
    types = {
        frame: (message_factory.GetMessageClass(message).FromString, _converter(message, known))
        for frame, message in _indexed(pool.FindFileByName(_ROOT).message_types_by_name.values(), ())
    }
    if first := types.get(b"\2\0"):
        types[b"\0"] = first  # the short way to name the first message

    def decode(record: bytes) -> bytes | Fault:
        at = 1 if record[:1] == b"\0" else _end_of_indexes(record)
        if not (own := types.get(record[:at])):
            return corrupt("Protobuf", "it names no message of the schema")
        try:
            return _encode(own[1](own[0](record[at:])))
        except (DecodeError, ValueError, ArithmeticError, json_format.Error) as error:
            return corrupt("Protobuf", error)

    return lambda records: list(map(decode, records))


def _compiled(sources: Sequence[Source]) -> Any:
    """By protoc. A registry holds a schema as it was sent: as text, or as a descriptor in base64."""
    given = FileDescriptorSet()
    with tempfile.TemporaryDirectory() as scratch:
        (folder := Path(scratch, "text")).mkdir()
        for name, text in sources:
            if not _FILE_NAME.fullmatch(name):
                raise BadSchema(f"it imports {name!r}, which is no plain file name")
            if re.fullmatch(r"[A-Za-z0-9+/=\s]+", text):
                file = given.file.add()
                file.ParseFromString(base64.b64decode(text + "=="))
                file.name = name
            else:
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                (folder / name).write_text(text, "utf-8")
        Path(scratch, "given").write_bytes(given.SerializeToString())
        # Serializers do not register these, as every Protobuf library has them.
        usual = resources.files(__package__) / "imports", resources.files(grpc_tools) / "_proto"
        paths = ("text", *usual, f"google/type={Path(money_pb2.__file__).parent}")
        protoc = [sys.executable, "-Pm", "grpc_tools.protoc", *(f"-I{path}" for path in paths)]
        options = ["--descriptor_set_in=given", "--include_imports", "-oall", _ROOT]
        ran = subprocess.run([*protoc, *options], cwd=scratch, capture_output=True, timeout=60)
        if ran.returncode:
            raise BadSchema(ran.stderr.decode(errors="replace").strip())
        return FileDescriptorSet.FromString(Path(scratch, "all").read_bytes())


def _indexed(messages: Any, above: tuple[int, ...]) -> Iterator[tuple[bytes, Any]]:
    """Each message type, with the bytes that name it: a count and its indexes, in zigzag varints."""
    for index, message in enumerate(messages):
        path = (*above, index)
        yield b"".join(_varint(2 * each) for each in (len(path), *path)), message
        yield from _indexed(message.nested_types, path)


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)


def _end_of_indexes(record: bytes) -> int:
    at, left = 1, record[0] // 2 if record else 0
    while left and at < len(record):
        at, left = at + 1, left - (record[at] < 128)
    return at


def _converter(message: Any, known: dict[Any, Convert]) -> Convert:
    """To plain values. A field that can be unset is then null, and any other has its default."""
    if message.full_name in _SCALARS:
        return _SCALARS[message.full_name]
    if message.file.name == "google/protobuf/wrappers.proto":
        own = _value(message.fields[0], known) or (lambda value: value)
        return lambda wrapper: own(wrapper.value)
    if message in known:
        return known[message]
    names = [field.name for field in message.fields]
    read, special = attrgetter(*names, "DESCRIPTOR", "DESCRIPTOR"), list[tuple[str, bool, Convert | None]]()

    def convert(given: Any) -> dict[str, Any]:
        found = dict(zip(names, read(given), strict=False))
        for name, optional, own in special:
            if optional and not given.HasField(name):
                found[name] = None
            elif own:
                found[name] = own(found[name])
        return found

    known[message] = convert  # before its fields, as it may contain itself
    for field in message.fields:
        if (inner := _field(field, known)) or field.has_presence:
            special.append((field.name, field.has_presence, inner))
    return convert


def _field(field: Any, known: dict[Any, Convert]) -> Convert | None:
    if not field.is_repeated:
        return _value(field, known)
    if field.message_type and field.message_type.GetOptions().map_entry:
        own = _value(field.message_type.fields[1], known) or (lambda value: value)
        return lambda given: {str(key): own(given[key]) for key in sorted(given)}
    each = _value(field, known)
    return (lambda given: list(map(each, given))) if each else list


def _value(field: Any, known: dict[Any, Convert]) -> Convert | None:
    if field.message_type:
        return _converter(field.message_type, known)
    if field.enum_type:
        symbols = {value.number: value.name for value in field.enum_type.values}
        return lambda number: symbols.get(number, number)
    # A single-precision number goes by its shortest digits, so that 0.1 stays 0.1.
    return (lambda value: float(str(np.float32(value)))) if field.type == FieldDescriptor.TYPE_FLOAT else None
