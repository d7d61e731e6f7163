"""Topics as companies have them: written by Confluent's serializers, behind a real registry."""

import base64
import json
import os
import re
import ssl
import tomllib
from contextlib import closing
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path

import pytest
from confluent_kafka.schema_registry import Schema, SchemaReference, SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import descriptor_pool, message_factory

from tests.engine.harness import stream
from tests.kafka.broker import NoBroker
from tests.kafka.client.test_security import certificate
from tests.kafka.deployment import Deployment, until
from tests.kafka.registry import Gate, running_registry
from tests.registry.test_avro import decimal, record
from worker.registry import protobuf
from worker.registry.schema import Source
from worker.settings.section import flatten

TIME = {"type": "long", "logicalType": "timestamp-millis"}
PAYER = record("Payer", card="string")
FIELDS = {"tenant": "string", "id": "string", "time": TIME, "payer": "Payer", "amount": decimal()}
PROTO = [
    Source("payer.proto", 'syntax = "proto3"; message Payer { string card = 1; }'),
    Source(
        protobuf._ROOT,
        """syntax = "proto3"; import "payer.proto"; import "google/protobuf/timestamp.proto";
        message Unused {}
        message Payment { string tenant = 1; string id = 2; google.protobuf.Timestamp time = 3;
          Payer payer = 4; double amount = 5; optional string counterparty = 6; }""",
    ),
]


def recipe(title):
    page = (Path(__file__).parents[2] / "docs/input.md").read_text()
    found = flatten(tomllib.loads(re.search(f"### {title}\n.*?```toml\n(.*?)```", page, re.DOTALL)[1]))
    return {key: ",".join(value) if isinstance(value, list) else value for key, value in found.items()}


@pytest.fixture(scope="module")
def registry():
    try:
        with running_registry() as url:
            yield url
    except NoBroker as error:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(str(error))


@pytest.fixture
def gate(registry):
    with Gate(registry) as opened:
        yield opened


def payments(count, first=0):
    """A later version of the schema adds the counterparty."""
    return [
        {
            "tenant": "acme",
            "id": row["id"],
            "time": datetime.fromtimestamp(row["time"], UTC),
            "amount": row["amount"],
        }
        | {"payer": {"card": row["account"]}, "counterparty": row["counterparty"] if n >= 100 else None}
        for n, row in enumerate(stream(count, first=first))
    ]


def context(site, part=MessageField.VALUE):
    return SerializationContext(site.topics.name("transactions"), part)


def as_avro(url, site, rows):
    client = SchemaRegistryClient({"url": url})
    payer = client.register_schema_full_response("Payer", Schema(json.dumps(PAYER), "AVRO"))
    old, new = (
        AvroSerializer(
            client,
            Schema(
                json.dumps(record("Payment", **fields)),
                "AVRO",
                [SchemaReference("Payer", "Payer", payer.version or 1)],
            ),
        )
        for fields in (FIELDS, FIELDS | {"counterparty": ["null", "string"]})
    )
    return [
        (new if row["counterparty"] else old)(row | {"amount": Decimal(str(row["amount"]))}, context(site))
        for row in rows
    ]


def as_protobuf(url, site, rows):
    pool = descriptor_pool.DescriptorPool()
    for file in protobuf._compiled(PROTO).file:
        pool.Add(file)
    kind = message_factory.GetMessageClass(pool.FindMessageTypeByName("Payment"))
    serialize = ProtobufSerializer(kind, SchemaRegistryClient({"url": url}), {"skip.known.types": True})
    return [serialize(kind(**row), context(site)) for row in rows]


def as_json_schema(url, site, rows):
    serialize = JSONSerializer(
        '{"$schema": "http://json-schema.org/draft-07/schema#", "title": "Payment"}',
        SchemaRegistryClient({"url": url}),
    )
    return [serialize(row | {"time": row["time"].isoformat()}, context(site)) for row in rows]


def as_json(url, site, rows):
    return [json.dumps(row, default=datetime.isoformat).encode() for row in rows]


def send(site, values, **more):
    for value in values:
        site.producer.produce(site.topics.name("transactions"), value, partition=0, **more)
    site.producer.flush()


def test_every_format_gives_the_same_transactions(broker, registry, tmp_path):
    """Each format is a tenant. A row resent in another is a duplicate, so the engine sees no difference."""
    with closing(Deployment(broker.address, tmp_path)) as site:
        site.settings |= recipe("A schema registry") | {"input.registry": registry, "review.share": 1}
        site.command("topics")
        for encode in as_json, as_avro, as_protobuf, as_json_schema:
            subject = (
                site if encode is as_json else Deployment(broker.address, tmp_path)
            )  # a subject has one format
            send(
                site, encode(registry, subject, [row | {"tenant": encode.__name__} for row in payments(300)])
            )
        assert "1,200 transactions read, 0 rejected" in site.command("check")
        site.start()
        reviews = {}
        for review in site.wait_for("reviews", 800):
            own = {
                name: review[name] for name in ("id", "time", "account", "amount", "counterparty", "sequence")
            }
            reviews.setdefault(review["tenant"], []).append(own)
        assert len(reviews) == 4
        assert all(own == reviews["as_json"] for own in reviews.values())
        send(site, as_avro(registry, site, [row | {"tenant": "as_json"} for row in payments(300)[-3:]]))
        assert [each["reason"] for each in site.wait_for("rejected", 3)] == ["duplicate"] * 3


def test_a_registry_that_is_down_rejects_nothing_and_a_flood_of_ids_spares_it(site, registry, gate):
    site.settings |= recipe("A schema registry") | {"input.registry": gate.url}
    good, gate.down = as_avro(registry, site, payments(200)), True
    send(site, good[:100])
    worker = site.start()
    assert "503" in worker.wait_for("waiting for the schema registry")["cause"]
    until(lambda: len(gate.asked) > 1)
    assert site.read("decisions") == site.read("rejected") == []
    gate.down = False
    site.wait_for("decisions", 100)

    gate.asked.clear()
    made_up = [b"\0" + (10_000 + 7919 * n * n % 2**32).to_bytes(5)[1:] + b"x" for n in range(3000)]
    send(site, [*made_up[:1500], *good[100:], good[0][:-2], *made_up[1500:]])
    assert len(site.wait_for("decisions", 200)) == 200
    reasons = [each["reason"] for each in site.wait_for("rejected", 3001)]
    assert (reasons.count("unknown_schema"), reasons.count("bad_record")) == (3000, 1)
    assert len(gate.asked) < 100


def test_a_registry_behind_tls_and_a_login(site, registry, tmp_path):
    public, both = certificate(tmp_path, "registry")
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(both)
    send(site, as_avro(registry, site, payments(5)))
    assert "set input.registry" in " ".join(site.command("check", code=1).split())
    with Gate(registry, tls, "Basic " + base64.b64encode(b"me:hush").decode()) as gate:
        site.settings |= recipe("A schema registry") | {"input.registry": gate.url, "registry.username": "me"}
        assert "certificate" in site.command("check", settings={"registry.password": "hush"}, code=1)
        site.settings["registry.ca_file"] = public
        refused = site.command("check", settings={"registry.password": "wrong-one"}, code=1)
        assert "registry.password" in refused
        assert "wrong-one" not in refused
        assert "5 transactions read" in site.command("check", settings={"registry.password": "hush"})


def test_debezium_events_with_fields_from_the_key_a_header_and_the_timestamp(site, registry):
    site.settings |= recipe("Debezium")
    row = {"id": 1, "created_at": 1_772_357_400_000_000, "card": "c", "amount": "12.50"}
    now = int(datetime.now(UTC).timestamp()) - 60
    events = [("r", row), ("c", row | {"id": 2}), ("u", row | {"amount": "9"}), ("d", None)]
    serialize = AvroSerializer(SchemaRegistryClient({"url": registry}), json.dumps(record("Key", id="long")))
    for number, (op, after) in enumerate(events):
        key = serialize({"id": 70 + number}, context(site, MessageField.KEY))
        headers = [("org", b"earlier"), ("other", None), ("org", b"bank")]
        send(
            site,
            [json.dumps({"op": op, "after": after}).encode()],
            key=key,
            headers=headers,
            timestamp=1000 * now,
        )
    send(site, [None])
    shown = site.command("check")
    assert "3 records passed over" in shown
    assert "2 transactions read, 0 rejected" in shown

    del site.settings["input.tenant"]
    places = {"id": "record:key.id", "tenant": "record:headers.org", "time": "record:timestamp"}
    site.start({f"input.fields.{name}": at for name, at in places.items()} | {"input.registry": registry})
    site.drain()
    found = [(each["tenant"], each["id"], each["time"]) for each in site.read("decisions")]
    assert found == [
        ("bank", number, f"{datetime.fromtimestamp(now, UTC):%FT%TZ}") for number in ("70", "71")
    ]
    assert site.read("rejected") == []
