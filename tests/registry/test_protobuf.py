import json

import pytest
from google.protobuf import descriptor_pool, json_format, message_factory
from hypothesis import given
from hypothesis import strategies as st

from worker.registry import protobuf
from worker.registry.schema import BadSchema, Source

SOURCES = [
    Source("a/party.proto", 'syntax = "proto3"; message Party { string name = 1; Party parent = 2; }'),
    Source(
        "",
        """syntax = "proto3";
        import "a/party.proto"; import "confluent/meta.proto"; import "confluent/type/decimal.proto";
        import "google/protobuf/timestamp.proto"; import "google/protobuf/wrappers.proto";
        import "google/type/money.proto";
        message Other { message Inner { bool productive = 1; } }
        message Payment {
          enum Kind { CARD = 0; WIRE = 1; }
          int64 id = 1; double amount = 2; optional float risk = 3; Kind kind = 4; Party payer = 5;
          google.protobuf.Timestamp time = 6; google.protobuf.StringValue device = 7;
          confluent.type.Decimal fee = 8 [(confluent.field_meta) = {doc: "x"}];
          google.type.Money money = 9; map<string, double> signals = 10; repeated Kind earlier = 11;
        }""",
    ),
]
DECODE = protobuf.decoder(SOURCES)


def payment(**fields):
    pool = descriptor_pool.DescriptorPool()
    for file in protobuf._compiled([SOURCES[0], Source(protobuf._ROOT, SOURCES[1].text)]).file:
        pool.Add(file)
    message = message_factory.GetMessageClass(pool.FindMessageTypeByName("Payment"))()
    return b"\2\2" + json_format.ParseDict(fields, message).SerializeToString()


SENT = {
    "id": 2**60,
    "risk": 0.1,
    "kind": "WIRE",
    "payer": {"name": "a", "parent": None},
    "time": "2026-03-01T09:30:00.250000Z",
    "device": "d",
    "signals": {"k": 1.5},
    "earlier": ["CARD"],
}
GOOD = payment(
    **SENT, fee={"value": "/w==", "scale": 2}, money={"currency_code": "EUR", "units": 1, "nanos": 10**8}
)


def test_each_type_comes_out_as_plain_json():
    money = {"currency_code": "EUR", "amount": 1.1}
    assert json.loads(DECODE([GOOD])[0]) == SENT | {"amount": 0, "fee": -0.01, "money": money}


def test_an_unset_field_is_null_if_it_can_be_told_from_its_default():
    read = json.loads(DECODE([b"\2\2"])[0])
    assert (read["risk"], read["time"], read["device"], read["amount"], read["kind"]) == (
        None,
        None,
        None,
        0,
        "CARD",
    )


def test_the_indexes_choose_the_message():
    first, inner, none = DECODE([b"\0", b"\4\0\0", b"\2\4"])
    assert (first, inner, none.reason) == (b"{}", b'{"productive":false}', "bad_record")


@given(st.integers(0, len(GOOD)), st.integers(0, 3), st.binary(max_size=12))
def test_no_damage_to_a_record_raises(at, cut, junk):
    (found,) = DECODE([GOOD[:at] + junk + GOOD[at + cut :]])
    assert json.loads(found) is not None if isinstance(found, bytes) else found.reason == "bad_record"


@pytest.mark.parametrize(
    "sources", [[Source("", "message {")], [Source("", "AAAA")], [Source("../x", "{"), SOURCES[1]]]
)
def test_a_bad_schema_is_refused(sources):
    with pytest.raises(BadSchema):
        protobuf.decoder(sources)
