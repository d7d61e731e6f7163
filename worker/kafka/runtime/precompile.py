"""Compiles or loads the kernels before the worker joins its group, so that no partition waits for that."""

import numpy as np
import orjson

from worker.engine import snapshot
from worker.engine.entries import Configure, Entry, Judgments, Tick, Transactions, decode, encode
from worker.engine.state.stubs import Stubs, stubs_of
from worker.engine.state.thinning import thin
from worker.kafka.client import record_batches
from worker.ranker import Ranker
from worker.scorer.driver import Driver, new_engine
from worker.settings import EngineSettings
from worker.settings.duration import DAY, SECOND
from worker.settings.input import InputSettings
from worker.settings.section import merge
from worker.wire.batch import Origin
from worker.wire.incoming import Parser

_SETTINGS = {
    "forest": {"window": 32},
    "features": {"signals": ["n"], "keys": ["k"], "times": ["t"], "transfers": True},
    "review": {"share": 0.1, "sample": 0.1},
    "labels": {"coverage": "all"},
    "ranker": {"enabled": False, "baseline": "n"},  # training one would import LightGBM, which takes seconds
}
_ROWS = 1024
_START = 1_700_000_000


def precompile() -> None:
    """Put made-up messages through a small engine of its own."""
    settings = EngineSettings.from_dict(_SETTINGS)
    driver = Driver(engine := new_engine(settings))
    parser, origin, at = Parser(InputSettings()), Origin("warm-up", 0), _START * SECOND + DAY

    def apply(entry: Entry) -> None:
        for outputs in driver.apply(decode(encode(entry))):
            outputs.reviews  # noqa: B018  (messages are written when they are asked for)

    def feed(rows: range) -> None:
        messages = list(map(_message, rows))
        apply(Transactions(parser.transactions(messages, rows, origin)[0], at))
        apply(Judgments(parser.judgments(messages, rows, origin)[0], at))
        apply(Tick("roll", at, at, at))
        for _ in range(2):  # the second finds the tenant quiet, and joins its waiting judgments
            apply(Tick("refit", at, at, at))

    feed(range(_ROWS))
    feed(range(_ROWS, 2 * _ROWS))
    thin(engine.tenants["a"].decisions.rows.copy(), _ROWS, 0, True)
    Stubs().add(*stubs_of(engine.tenants["a"].decisions, np.arange(1)))
    engine.status()
    engine.tenants["a"].forget("0", engine.offset)
    apply(Configure(merge(settings.to_dict(), {"forest": {"trees": 3}})))
    # A ranker of one empty tree runs the same kernels as a trained one.
    flat = np.zeros((1, 2), np.float32)
    ranker = Ranker(flat.astype(np.uint16), flat, flat, flat[0])
    engine.tenants["a"].budget.redraw(None, ranker.rank(flat))
    ranker.explain(flat)
    (packed,) = record_batches.pack([record_batches.Slices.of(b"key", b"value")], 100, 0, "none")
    record_batches.unpack(
        [
            (header, record_batches.body(header, batch))
            for header, batch in record_batches.batches(packed._build())
        ]
    )
    taken = snapshot.Snapshot(engine, frozenset())
    chunks = dict(taken.chunks())
    snapshot.restore(taken.manifest(), chunks)


def _message(n: int) -> bytes:
    """It serves as a transaction and as its judgment."""
    amount = n * n % 101 + 500 * (n % 5 == 0)
    parties = {"account": n % 7, "counterparty": n % 11, "device": n % 3, "currency": "EUR"}
    parties["signals"] = {"n": amount, "k": n % 5, "t": _START}
    judged = {"productive": n % 10 == 0 or n % 37 == 0}
    return orjson.dumps({"tenant": "a", "id": n, "time": _START + n, "amount": amount} | parties | judged)
