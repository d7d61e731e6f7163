"""Avro records as JSON: a batch at a time by pyruhvro where it knows the types, and otherwise by fastavro."""

import io
from collections.abc import Callable, Sequence
from itertools import count
from typing import Any

import fastavro
import msgspec
import polars as pl
import pyruhvro

from worker.registry.schema import BadSchema, Decode, Source, corrupt
from worker.wire.faults import NESTING, Fault

_MOST_FIELDS = 10_000
_PLAIN = ("null", "boolean", "int", "long", "float", "double", "string")
_UNITS = {"timestamp-millis": 1000, "timestamp-micros": 1}
_YEARS_1_TO_9999 = -62_135_596_800_000_000, 253_402_300_799_000_000
_SEAL, _SEALED = b"\x10\x01oddsmth", "\x01oddsmth"
"""A string added after each record. pyruhvro reads it back only if the record ended where it should."""
_encode = msgspec.json.Encoder(decimal_format="number").encode

Convert = Callable[[pl.Expr], pl.Expr] | None


def decoder(sources: Sequence[Source]) -> Decode:
    """The last source is the schema, and the others are what it refers to."""
    named: dict[str, Any] = {}
    try:
        *_, schema = (fastavro.parse_schema(msgspec.json.decode(each.text), named) for each in sources)
    except Exception as error:  # fastavro raises whatever a bad schema runs into
        raise BadSchema(f"it is not Avro: {error!r}") from None
    return _Decoder(schema, named)


class _Decoder:
    def __init__(self, schema: Any, named: dict[str, Any]) -> None:
        self._schema, plan = schema, _Plan(named)
        plain, self._convert = plan.simplified(schema, 0)
        self._sealed = ""
        if plan.in_bulk and isinstance(plain, dict) and plain["type"] == "record":
            fields = [{"name": "value", "type": plain}, {"name": "seal", "type": "string"}]
            self._sealed = msgspec.json.encode(
                {"type": "record", "name": "sealed", "fields": fields}
            ).decode()

    def __call__(self, records: Sequence[bytes]) -> Sequence[bytes | Fault]:
        if (lines := self._in_bulk(records)) is not None:
            return lines
        found = list(map(self._one, records))
        # The two libraries write some numbers differently, and no record may depend on its neighbours.
        good = [row for row, each in enumerate(found) if not isinstance(each, Fault)]
        for row, line in zip(good, self._in_bulk([records[row] for row in good]) or (), strict=False):
            found[row] = line
        return found

    def _in_bulk(self, records: Sequence[bytes]) -> list[bytes] | None:
        """None if any record is corrupt, or the schema is beyond pyruhvro."""
        if not (self._sealed and records):
            return None
        written, value = io.BytesIO(), pl.col("value")
        try:
            frame = pl.DataFrame(pyruhvro.deserialize_array([each + _SEAL for each in records], self._sealed))
            frame.select(self._convert(value) if self._convert else value).unnest("value").write_ndjson(
                written
            )
        except (KeyboardInterrupt, SystemExit):
            raise
        except BaseException:  # a panic in Rust is no Exception
            return None
        return written.getvalue().split(b"\n")[:-1] if (frame["seal"] == _SEALED).all() else None

    def _one(self, record: bytes) -> bytes | Fault:
        stream = io.BytesIO(record)
        try:
            line = _encode(fastavro.schemaless_reader(stream, self._schema))
        except Exception as error:  # as it does for a bad record
            return corrupt("Avro", error)
        return corrupt("Avro", "bytes are left over") if stream.read(1) else line


class _Plan:
    """Checks a schema, and rewrites it in the types that pyruhvro reads, with how to convert them after."""

    def __init__(self, named: dict[str, Any]) -> None:
        self._named, self._numbers = named, count()
        self.in_bulk = True

    def simplified(self, schema: Any, depth: int) -> tuple[Any, Convert]:
        number = next(self._numbers)
        if depth > NESTING or number > _MOST_FIELDS:
            raise BadSchema(
                f"it contains itself, is over {NESTING} deep, or has over {_MOST_FIELDS:,} fields"
            )
        if isinstance(schema, list):
            branches = [self.simplified(each, depth) for each in schema]
            self.in_bulk &= len(schema) == 2 and "null" in schema
            return [plain for plain, _ in branches], next(filter(None, (own for _, own in branches)), None)
        schema = self._named.get(schema, {"type": schema}) if isinstance(schema, str) else schema
        match schema["type"], schema.get("logicalType"):
            case ("record" | "error", _):
                return self._record(schema, f"n{number}", depth + 1)
            case ("array" | "map" as kind, _):
                inner = "items" if kind == "array" else "values"
                plain, convert = self.simplified(schema[inner], depth + 1)
                if kind == "array" and _is_empty(plain):
                    raise BadSchema("it has an array of items that take no bytes, which could be endless")
                self.in_bulk &= convert is None and plain != "null"
                return {"type": kind, inner: plain}, None
            case ("enum", _):
                return {"type": "enum", "name": f"n{number}", "symbols": schema["symbols"]}, None
            case ("bytes", "decimal") if schema.get("precision", 0) <= 38:
                return "string", lambda column: _decimal(column.cast(pl.Binary), schema.get("scale", 0))
            case ("bytes", None):
                return "string", lambda column: column.cast(pl.Binary).bin.encode("base64")
            case ("long", logical) if logical in _UNITS:
                return "long", lambda column: _moment(column, _UNITS[logical])
            case (kind, None) | ("string" as kind, "uuid") if kind in _PLAIN:
                return kind, None
        self.in_bulk = False
        return "null" if schema.get("size") == 0 else "long", None

    def _record(self, schema: Any, name: str, depth: int) -> tuple[Any, Convert]:
        fields = {field["name"]: self.simplified(field["type"], depth) for field in schema["fields"]}
        self.in_bulk &= bool(fields) and all(plain != "null" for plain, _ in fields.values())
        self.in_bulk &= len(fields) == len(schema["fields"]) and all(map(str.isidentifier, fields))
        converted = {name: own for name, (_, own) in fields.items() if own}

        def convert(column: pl.Expr) -> pl.Expr:
            return column.struct.with_fields(
                own(pl.field(name)).alias(name) for name, own in converted.items()
            )

        listed = [{"name": name, "type": plain} for name, (plain, _) in fields.items()]
        return {"type": "record", "name": name, "fields": listed}, convert if converted else None


def _is_empty(plain: Any) -> bool:
    if isinstance(plain, dict) and plain["type"] == "record":
        return all(_is_empty(field["type"]) for field in plain["fields"])
    return bool(plain == "null")


def _decimal(data: pl.Expr, scale: int) -> pl.Expr:
    """From big-endian two's complement. A whole number stays one, as it may be an identifier."""
    digits = data.bin.encode("hex")
    padded = (
        pl.when(digits >= "8").then(digits.str.pad_start(32, "f")).otherwise(digits.str.pad_start(32, "0"))
    )
    whole = padded.str.decode("hex").bin.reinterpret(dtype=pl.Int128, endianness="big")
    # By its digits, as polars would divide by multiplying, and miss the nearest float.
    return (whole.cast(pl.String) + f"e-{scale}").cast(pl.Float64) if scale else whole


def _moment(ticks: pl.Expr, microseconds: int) -> pl.Expr:
    known = ticks.is_between(_YEARS_1_TO_9999[0] // microseconds, _YEARS_1_TO_9999[1] // microseconds)
    return (pl.when(known).then(ticks) * microseconds).cast(pl.Datetime("us", "UTC"))
