import json

import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from worker.settings import SettingsError, load
from worker.wire.batch import Batch, Origin
from worker.wire.faults import IDENTIFIER_BYTES, MESSAGE_BYTES, NESTING
from worker.wire.incoming import Parser

ORIGIN = Origin("topic", 3)
TIME = "2026-03-01T09:30:00Z"
TRANSACTION = {"tenant": "acme", "id": "t1", "time": TIME, "account": "a1", "amount": 12.5}
JUDGMENT = {"tenant": "acme", "id": "t1", "time": TIME, "productive": True}
ABSENT = object()


def message(base=TRANSACTION, **changes):
    return json.dumps({key: value for key, value in (base | changes).items() if value is not ABSENT}).encode()


def parser(*assignments):
    return Parser(load(assignments=[f"input.{text}" for text in assignments], environ={}).input)


def parse(values, *assignments, kind="transactions"):
    return getattr(parser(*assignments), kind)(values, range(100, 100 + len(values)), ORIGIN)


def rows(batch):
    return [
        {key: value for key, value in row.items() if value is not None} for row in batch.messages().values()
    ]


def read(value, *assignments, kind="transactions"):
    batch, rejected = parse([value], *assignments, kind=kind)
    assert rejected == []
    return rows(batch)[0]


def nested(depth):
    return json.loads("[" * depth + "]" * depth)


def test_every_field_arrives_and_unknown_ones_are_ignored():
    full = TRANSACTION | {"counterparty": 'c"\né', "device": 7, "category": "x", "signals": {"risk": 0.5}}
    assert read(message(full, currency="eur", other=[{"a": 1}])) == full | {"currency": "EUR"}


def test_integer_tenants_and_ids_become_their_digits():
    batch, _ = parse([message(tenant=7, id=-1), message(tenant="7"), message(id=10**30)])
    assert batch.tenants == ["7", "acme"]
    assert batch.texts["id"].values() == ["-1", "t1", str(10**30)]


def test_an_empty_optional_identifier_is_absent():
    batch, _ = parse([message(device="", currency=""), message(device='a"', currency="usd")])
    assert batch.texts["device"].values() == [None, 'a"']
    assert batch.texts["currency"].values() == [None, "USD"]


def test_two_spellings_of_one_identifier_give_the_same_bytes():
    batch, _ = parse([message(account="é"), message(account="X").replace(b"X", "é".encode())])
    assert batch.texts["account"].data == '"é"\n"é"\n'.encode()


@pytest.mark.parametrize("amount", [0, -3.25, 1e15])
def test_zero_refunds_and_the_largest_amount_are_valid(amount):
    assert read(message(amount=amount))["amount"] == amount


@pytest.mark.parametrize("scale", [1, 10**3, 10**6, 10**9])
def test_an_epochs_unit_follows_from_its_size(scale):
    assert read(message(time=1772357400 * scale))["time"] == TIME


def test_a_set_epoch_unit_overrides_the_size():
    assert read(message(time=5000), "epoch_unit=ms")["time"] == "1970-01-01T00:00:05Z"


def test_input_at_each_limit_is_accepted():
    at_limit = message(
        id="x" * IDENTIFIER_BYTES, deep=nested(NESTING - 1), wide=[[]] * 99, text='\\"[' * 99, pad=""
    )
    padded = at_limit[:-2] + b"x" * (MESSAGE_BYTES - len(at_limit)) + b'"}'
    assert len(read(padded)["id"]) == IDENTIFIER_BYTES


BAD_TRANSACTIONS = [
    (None, "tombstone", None),
    (b"", "not_json", None),
    (b"\x00\x00\x00\x00\x01avro", "not_json", None),
    (message()[:-1], "not_json", None),
    (message() + message(), "not_json", None),
    (b"[1]", "not_object", None),
    (b"null", "not_object", None),
    (message(pad="x" * MESSAGE_BYTES), "too_large", None),
    (message(deep=nested(NESTING)), "too_deep", None),
    (b'{"a":' + b"[" * 100_000, "too_deep", None),
    (message().replace(b"a1", b"\xff\xfe"), "not_utf8", None),
    (message(account="\ud800"), "not_utf8", None),
    (message(account="\udc00"), "not_utf8", None),
    (message(amount=float("nan")), "not_finite", "amount"),
    (message(amount=float("-inf")), "not_finite", "amount"),
    (message().replace(b"12.5", b"1e999"), "out_of_range", "amount"),
    (message(amount=10**400), "out_of_range", "amount"),
    (message(amount=-2e15), "out_of_range", "amount"),
    (message(amount=True), "wrong_type", "amount"),
    (message(amount="12.5"), "wrong_type", "amount"),
    (message(amount=None), "missing", "amount"),
    (message(tenant=""), "missing", "tenant"),
    (message(tenant=["a"]), "wrong_type", "tenant"),
    (message(tenant="x" * 257), "too_long", "tenant"),
    (message(id=""), "missing", "id"),
    (message(id=1.5), "wrong_type", "id"),
    (message(id=10**256), "too_long", "id"),
    (message(account=False), "wrong_type", "account"),
    (message(device="é" * 129), "too_long", "device"),
    (message(currency="x" * 257), "too_long", "currency"),
    (message(time="yesterday"), "bad_value", "time"),
    (message(time="1772357400"), "bad_value", "time"),
    (message(time=True), "wrong_type", "time"),
    (message(time=-1), "out_of_range", "time"),
    (message(time=1e300), "out_of_range", "time"),
    (message(time="2200-01-01T00:00:00Z"), "out_of_range", "time"),
    (message(signals={"a": 10**400}), "out_of_range", "signals"),
    (message(signals=[1]), "wrong_type", "signals"),
    (message(signals={"a": "x" * 5000}), "too_long", "signals"),
    *[(message(**{name: ABSENT}), "missing", name) for name in TRANSACTION],
]
BAD_JUDGMENTS = [
    (message(JUDGMENT, productive="yes"), "bad_value", "productive"),
    (message(JUDGMENT, productive=1), "bad_value", "productive"),
    (message(JUDGMENT, productive=[]), "wrong_type", "productive"),
    (message(JUDGMENT, weight=0), "out_of_range", "weight"),
    (message(JUDGMENT, weight=1e300), "out_of_range", "weight"),
    (message(JUDGMENT, weight=True), "wrong_type", "weight"),
    (message(JUDGMENT, source="rumour"), "bad_value", "source"),
    *[(message(JUDGMENT, **{name: ABSENT}), "missing", name) for name in JUDGMENT],
]


@pytest.mark.parametrize(
    ("kind", "value", "reason", "field"),
    [("transactions", *case) for case in BAD_TRANSACTIONS] + [("judgments", *case) for case in BAD_JUDGMENTS],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_message_is_refused_by_name_and_its_neighbours_are_kept(kind, value, reason, field):
    good = message(TRANSACTION | JUDGMENT)
    batch, [rejection] = parse([good, value, good], kind=kind)
    assert (rejection.reason, rejection.field, rejection.partition, rejection.offset) == (
        reason,
        field,
        3,
        101,
    )
    assert (field or "message") in rejection.message
    assert batch.rows["offset"].tolist() == [100, 102]
    assert rows(batch) == rows(parse([good, good], kind=kind)[0])
    assert msgspec.json.decode(msgspec.json.encode(rejection), type=type(rejection)) == rejection
    assert [alone.reason for alone in parse([value], kind=kind)[1]] == [reason]


def test_a_refusal_names_the_tenant_where_it_can_be_read():
    batch, rejected = parse([message(amount="x"), message(time=""), b"{", message(tenant="x" * 300)])
    assert [rejection.tenant for rejection in rejected] == ["acme", "acme", None, None]
    assert batch.tenants == []


@pytest.mark.parametrize("kind", ["transactions", "judgments"])
def test_no_messages_give_an_empty_batch(kind):
    batch, rejected = parse([], "minor_units=true", kind=kind)
    assert (len(batch), rejected) == (0, [])


def test_a_null_judgment_is_an_answer_and_defaults_are_filled_in():
    batch, _ = parse(
        [message(JUDGMENT, productive=None), message(JUDGMENT, weight=2, source="outcome")], kind="judgments"
    )
    found = [(row["productive"], row["weight"], row["source"]) for row in batch.messages().values()]
    assert found == [(None, 1, "review"), (True, 2, "outcome")]


MAPPING = (
    "tenant=acme",
    "fields.id=txn.ref",
    "fields.time=txn.at",
    "fields.account=payer.card.id",
    "fields.amount=txn.cents",
    "fields.device=meta.device\\.id",
    "fields.signals.risk=meta.risk",
    "minor_units=true",
    "carry=payer.name,txn.ref",
)
THEIRS = {"txn": {"ref": "t1", "at": TIME, "cents": 1250}, "payer": {"card": {"id": "a1"}, "name": "N"}}


def test_a_mapping_reads_nested_paths_minor_units_and_carried_fields():
    found = read(message(THEIRS, tenant="other", meta={"device.id": "d", "risk": 3}), *MAPPING)
    carry = {"payer.name": "N", "txn.ref": "t1"}
    assert found == TRANSACTION | {"device": "d", "signals": {"risk": 3}, "carry": carry}


def test_a_null_object_on_a_path_leaves_its_field_absent():
    assert "device" not in read(message(THEIRS, meta=None), *MAPPING)
    _, rejected = parse([message(THEIRS, payer={"card": None}), message(THEIRS, payer={"card": 5})], *MAPPING)
    assert [(rejection.reason, rejection.field) for rejection in rejected] == [
        ("missing", "account"),
        ("wrong_type", "account"),
    ]


def test_a_refusal_says_where_a_mapped_field_was_looked_for():
    _, [rejection] = parse([message(JUDGMENT)], *MAPPING, kind="judgments")
    assert rejection.message == "id is missing or empty (read from txn.ref)"


@pytest.mark.parametrize(
    ("currency", "amount"), [("jpy", 1250), ("KWD", 1.25), ("USD", 12.5), ("BTC", 1.25e-5)]
)
def test_minor_units_follow_the_currency(currency, amount):
    assert (
        read(message(amount=1250, currency=currency), "minor_units=true", "decimals.btc=8")["amount"]
        == amount
    )


def test_numbers_in_quotes_are_read_when_asked_for():
    assert read(message(amount="12.50", time="1772357400"), "quoted_numbers=true") == TRANSACTION
    assert (
        len(parse([message(amount="nan"), message(time="x"), message(amount=True)], "quoted_numbers=true")[1])
        == 3
    )


def test_judgments_take_their_own_words_and_their_own_id():
    mapping = "fields.id=ref", "fields.judgment_id=payment", "true_words=fraud,1", "false_words=fine"
    sent = [message(JUDGMENT, payment="p", productive=word) for word in ("FRAUD", 1, "fine", False)]
    batch, _ = parse(sent, *mapping, kind="judgments")
    assert [(row["id"], row["productive"]) for row in rows(batch)] == [("p", True)] * 2 + [("p", False)] * 2


@pytest.mark.parametrize(
    "mapping", ["fields.account=amount", "fields.device=account.device", 'fields.id=a"b']
)
def test_a_mapping_that_no_message_could_meet_stops_the_start(mapping):
    with pytest.raises(SettingsError, match="cannot"):
        parser(mapping)


def test_sent_rows_keep_their_place_among_mapped_messages():
    sent = Parser.encode(parse([message(id="sent")])[0]).data
    batch, rejected = parse([message(THEIRS), sent, None, sent[:30], message(THEIRS)], *MAPPING)
    assert [(row["id"], row["amount"]) for row in rows(batch)] == [("t1", 12.5), ("sent", 12.5), ("t1", 12.5)]
    assert batch.rows["offset"].tolist() == [100, 101, 104]
    assert [rejection.offset for rejection in rejected] == [102, 103]


identifiers = st.text(min_size=1, max_size=8) | st.integers()
transactions = st.fixed_dictionaries(
    {
        "tenant": st.just("acme"),
        "id": identifiers,
        "time": st.integers(10**15, 2 * 10**15),
        "account": identifiers,
        "amount": st.floats(-1e15, 1e15),
    },
    optional={
        "device": identifiers,
        "currency": st.sampled_from(["usd", 840]),
        "carry": st.just({"a": "\n{"}),
    },
).map(message)
anything = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.text(st.characters(), max_size=5),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=2), inner, max_size=2),
    max_leaves=3,
)
FIELDS = [*TRANSACTION, *THEIRS, "productive", "weight", "source", "currency", "signals", "meta"]
altered = st.dictionaries(st.sampled_from(FIELDS), anything, max_size=2).map(
    lambda changes: message(TRANSACTION | JUDGMENT | THEIRS | changes)
)
spliced = st.builds(
    lambda value, at, junk: value[:at] + junk + value[at:],
    altered,
    st.integers(0, 150),
    st.binary(max_size=2),
)


@given(st.lists(transactions, max_size=6), st.sampled_from([(), MAPPING]))
def test_what_is_sent_reads_back_the_same_under_any_mapping(values, mapping):
    batch, rejected = parse(values)
    sent = Parser.encode(batch)
    again, refused = parse(
        [sent.data[start : stop - 1] for start, stop in zip(sent.bounds, sent.bounds[1:], strict=False)],
        *mapping,
    )
    assert rejected == refused == []
    assert rows(again) == rows(batch)
    assert np.array_equal(again.rows, batch.rows)


@given(
    st.lists(st.none() | st.binary(max_size=8) | transactions | altered | spliced, min_size=1, max_size=8),
    st.sampled_from([(), MAPPING, ("quoted_numbers=true",)]),
    st.sampled_from(["transactions", "judgments"]),
)
def test_each_message_has_one_fate_whatever_its_neighbours(values, mapping, kind):
    reader = getattr(parser(*mapping), kind)
    batch, rejected = reader(values, range(len(values)), ORIGIN)
    alone = [reader([value], [offset], ORIGIN) for offset, value in enumerate(values)]
    assert sorted([*batch.rows["offset"], *(rejection.offset for rejection in rejected)]) == list(
        range(len(values))
    )
    assert rejected == [rejection for _, refused in alone for rejection in refused]
    assert rows(batch) == rows(Batch.concat([part for part, _ in alone]))
