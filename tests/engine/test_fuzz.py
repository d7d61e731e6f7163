"""From any bytes, through the log and the engine, to published messages."""

import json

import msgspec
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.engine.harness import NOW, PARSER, Harness, stream
from worker.engine import snapshot
from worker.engine.entries import Judgments, Transactions
from worker.wire.batch import Origin
from worker.wire.outgoing import Decision, Rejected, Review

EDGES = [0, -1, 2**63, 2**64, -(2**63) - 1, 10**255, 10**308, 10**309, 10**2000, 5e-324, 1e15, -1e15, 1e308]
NUMBERS = st.sampled_from(EDGES) | st.integers() | st.floats()
TEXTS = st.text(max_size=8) | st.sampled_from(["", "null", "\u2028\x85\r", "\ud800", '"\\' * 60, "é" * 128])
VALUES = st.recursive(
    NUMBERS | TEXTS | st.booleans() | st.none(),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(TEXTS, inner, max_size=2),
    max_leaves=4,
)
TIMES = st.sampled_from([0, 1, 7_258_118_399, "1970-01-01", "2199-12-31T23:59:60Z", 1_700_003_000])
ODD = {
    **dict.fromkeys(("id", "account", "counterparty", "device", "category", "currency"), NUMBERS | TEXTS),
    "tenant": TEXTS,
    "time": TIMES | NUMBERS,
    "amount": NUMBERS,
    "weight": st.sampled_from([1e-6, 1e6]) | NUMBERS,
    "productive": VALUES,
    "signals": st.fixed_dictionaries({"risk": VALUES}),
    "carry": st.dictionaries(TEXTS, VALUES, max_size=2),
}
CHANGES = st.lists(st.one_of([st.tuples(st.just(name), each) for name, each in ODD.items()]), max_size=3)
DAMAGE = st.none() | st.none() | st.tuples(st.integers(0, 120), st.binary(max_size=3))


def written(number, changes, damage):
    row = stream(1, first=100 + number)[0] | {"productive": number % 2 == 0} | dict(changes)
    data = json.dumps(row).encode()
    return data[: damage[0]] + damage[1] + data[damage[0] + 1 :] if damage else data


@settings(max_examples=150)
@given(st.lists(st.tuples(CHANGES, DAMAGE), min_size=1, max_size=12))
def test_every_input_ends_in_one_valid_message_and_the_state_still_restores(rows):
    harness = Harness("review.share=1", "features.signals=risk", "labels.coverage=all")
    harness.live(stream(100))
    sent, origin = [written(at, *row) for at, row in enumerate(rows)] * 2, Origin("input", 0)
    batch, refused = PARSER.transactions(sent, range(len(sent)), origin)
    harness.apply(Transactions(batch, NOW))
    assert len(harness.decisions) - 100 + len(harness.rejected) + len(refused) == len(sent)
    harness.apply(Judgments(PARSER.judgments(sent, range(len(sent)), origin)[0], NOW))
    for _ in range(2):
        harness.tick(watermark=2 * NOW)
    harness.send(stream(20, first=200))
    for kind, message in (("decisions", Decision), ("reviews", Review), ("rejected", Rejected)):
        msgspec.json.Decoder(message).decode_lines(harness.raw[kind])
    taking = snapshot.Snapshot(harness.engine, frozenset())
    chunks = dict(taking.chunks())
    assert snapshot.restore(taking.manifest(), chunks).status() == harness.engine.status()


def test_long_integers_keep_their_digits_in_a_review_and_a_rejection():
    harness, carry = Harness("review.share=1"), {"long": 10**308 * 9 + 1}
    harness.send(stream(60))
    sent = [json.dumps(stream(1, first=60)[0] | {"account": 2**64 + 1, "carry": carry}).encode()] * 2
    harness.apply(Transactions(PARSER.transactions(sent, [0, 1], Origin("input", 0))[0], NOW))
    review = json.loads(harness.raw["reviews"].splitlines()[-1])
    assert (review["account"], review["carry"]) == (str(2**64 + 1), carry)
    assert json.loads(harness.rejected[0]["input"])["carry"] == carry
