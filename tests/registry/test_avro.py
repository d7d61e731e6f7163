import io
import json
import uuid
from datetime import UTC, date, datetime
from decimal import Decimal

import fastavro
import pytest
from hypothesis import given
from hypothesis import strategies as st

from worker.registry.avro import decoder
from worker.registry.schema import BadSchema, Source
from worker.wire.faults import Fault

NOW = datetime(2026, 3, 1, 9, 30, 0, 250_000, UTC)


def decimal(kind="bytes", scale=2, **more):
    return {"type": kind, "logicalType": "decimal", "precision": 24, "scale": scale, **more}


def record(name="R", **fields):
    return {"type": "record", "name": name, "fields": [{"name": k, "type": v} for k, v in fields.items()]}


def encoded(schema, value):
    fastavro.schemaless_writer(stream := io.BytesIO(), schema, value)
    return stream.getvalue()


def decode(schema, *records):
    return decoder([Source("", json.dumps(schema))])(records)


TYPES = [
    (["null", "string"], "é\n", "é\n"),
    (["long", "null"], None, None),
    (["null", "string", "long"], 5, 5),
    (decimal(), Decimal("-1.28"), -1.28),
    (["null", decimal()], Decimal("123456789012.34"), 123456789012.34),
    (decimal(scale=0), Decimal(10**22 + 1), 10**22 + 1),
    (decimal("fixed", name="F", size=12), Decimal("1.28"), 1.28),
    ({"type": "enum", "name": "E", "symbols": ["A", "B"]}, "B", "B"),
    ({"type": "map", "values": ["null", "double"]}, {"k": 1.5}, {"k": 1.5}),
    ({"type": "array", "items": decimal()}, [Decimal("0.5")], [0.5]),
    ({"type": "string", "logicalType": "uuid"}, uuid.UUID(int=1), str(uuid.UUID(int=1))),
    ({"type": "int", "logicalType": "date"}, date(2026, 3, 1), "2026-03-01"),
    ("bytes", b"\xff", "/w=="),
    (["null", record("I", x=decimal(), y="int")], {"x": Decimal("2.5"), "y": 1}, {"x": 2.5, "y": 1}),
    (["null", record("I", x=decimal(), y="int")], None, None),
]


@pytest.mark.parametrize("beside", ["int", ["int", "string"]], ids=["in bulk", "one by one"])
@pytest.mark.parametrize(("kind", "sent", "read"), TYPES)
def test_each_type_comes_out_as_plain_json(kind, sent, read, beside):
    schema = record(a=kind, z=beside)
    (line,) = decode(schema, encoded(schema, {"a": sent, "z": 1}))
    assert json.loads(line) == {"a": read, "z": 1}


def test_a_decimal_is_the_float_that_its_digits_are():
    schema, cents = record(a=decimal()), range(-3000, 3000)
    lines = decode(schema, *(encoded(schema, {"a": Decimal(each).scaleb(-2)}) for each in cents))
    assert [json.loads(line)["a"] for line in lines] == [each / 100 for each in cents]


@pytest.mark.parametrize("unit", ["timestamp-millis", "timestamp-micros"])
def test_a_timestamp_is_rfc_3339(unit):
    schema = record(a={"type": "long", "logicalType": unit})
    (line,) = decode(schema, encoded(schema, {"a": NOW}))
    assert datetime.fromisoformat(json.loads(line)["a"]) == NOW


PAYMENT = record(
    id=["null", "string"],
    amount=decimal(),
    share="float",
    time={"type": "long", "logicalType": "timestamp-millis"},
    kind={"type": "enum", "name": "E", "symbols": ["A"]},
    live="boolean",
    tags={"type": "map", "values": {"type": "array", "items": "int"}},
)
GOOD = encoded(
    PAYMENT,
    {
        "id": "t",
        "amount": Decimal(2),
        "share": 0.1,
        "time": NOW,
        "kind": "A",
        "live": True,
        "tags": {"k": [1]},
    },
)
DECODE = decoder([Source("", json.dumps(PAYMENT))])


@given(st.integers(0, len(GOOD)), st.integers(0, 3), st.binary(max_size=12))
def test_no_damage_to_a_record_raises_or_reaches_its_neighbours(at, cut, junk):
    first, _, last = DECODE([GOOD, GOOD[:at] + junk + GOOD[at + cut :], GOOD])
    assert [first] == [last] == DECODE([GOOD])


@pytest.mark.parametrize("bad", [b"", GOOD[:-1], GOOD + b"\0", GOOD[:-6] + b"\xfe" * 9 + b"\1"])
def test_a_corrupt_record_gives_a_fault(bad):
    (fault,) = DECODE([bad])
    assert isinstance(fault, Fault)
    assert fault.reason == "bad_record"


@pytest.mark.parametrize(
    "schema",
    [
        record(a=["null", "R"]),
        record(a={"type": "array", "items": record("I", x="null")}),
        record(a="what"),
        5,
    ],
)
def test_a_schema_that_is_wrong_or_could_take_for_ever_is_refused(schema):
    with pytest.raises(BadSchema):
        decode(schema)
