"""The simulator's rows as Avro and as Protobuf, framed for a schema registry."""

import io
import json
from decimal import Decimal

import fastavro
from confluent_kafka.schema_registry import Schema, SchemaRegistryClient
from google.protobuf import descriptor_pool, message_factory

from worker.registry import protobuf
from worker.registry.schema import Source

_REQUIRED, _OPTIONAL = ("tenant", "id", "account"), ("currency", "counterparty", "device", "category")
_TYPES = dict.fromkeys(_REQUIRED, "string") | {name: ["null", "string"] for name in _OPTIONAL}
_TYPES["time"] = {"type": "long", "logicalType": "timestamp-millis"}
_TYPES["amount"] = {"type": "bytes", "logicalType": "decimal", "precision": 14, "scale": 2}
AVRO = {"type": "record", "name": "Payment", "fields": [{"name": k, "type": v} for k, v in _TYPES.items()]}
_FIELDS = [f"string {name}" for name in _REQUIRED + _OPTIONAL] + [
    "google.protobuf.Timestamp time",
    "double amount",
]
PROTO = 'syntax = "proto3"; import "google/protobuf/timestamp.proto"; message Payment {{ {} }}'.format(
    " ".join(f"{field} = {number};" for number, field in enumerate(_FIELDS, 1))
)


def encoder(form: str, url: str):
    """From a frame to its messages."""
    text = json.dumps(AVRO) if form == "AVRO" else PROTO
    frame = b"\0" + SchemaRegistryClient({"url": url}).register_schema(form, Schema(text, form)).to_bytes(4)
    schema, pool = fastavro.parse_schema(AVRO), descriptor_pool.DescriptorPool()
    for file in protobuf._compiled([Source(protobuf._ROOT, PROTO)]).file:
        pool.Add(file)
    payment = message_factory.GetMessageClass(pool.FindMessageTypeByName("Payment"))

    def encode(row: dict) -> bytes:
        if form == "PROTOBUF":
            return frame + b"\0" + payment(**row).SerializeToString()
        fastavro.schemaless_writer(
            out := io.BytesIO(), schema, row | {"amount": Decimal(f"{row['amount']:.2f}")}
        )
        return frame + out.getvalue()

    return lambda rows: list(map(encode, rows.select(*_TYPES).iter_rows(named=True)))
