"""Compiles or loads the kernels before the worker joins its group, so that no partition waits for that."""

import orjson

from worker.engine import snapshot
from worker.engine.core import Engine
from worker.engine.entries import Entry, Genesis, Judgments, Tick, Transactions, decode, encode
from worker.kafka.layout import ROUTING
from worker.settings import EngineSettings
from worker.settings.duration import DAY, SECOND
from worker.settings.input import InputSettings
from worker.wire.batch import Origin
from worker.wire.incoming import Parser

_ROWS = 256
_START = 1_700_000_000


def warm() -> None:
    """Put made-up messages through a small engine of its own."""
    small = EngineSettings.from_dict({"forest": {"window": 32}, "review": {"share": 0.2, "sample": 0.2}})
    engine = Engine(Genesis(bytes(32), ROUTING, 1, small.to_dict()))
    parser, origin, at = Parser(InputSettings()), Origin("warm-up", 0), _START * SECOND + DAY
    messages = [
        orjson.dumps(
            {"tenant": "ab"[n % 2], "id": n, "time": _START + n, "account": n % 7, "amount": n * n % 101}
            | {"counterparty": n % 5, "device": n % 3, "currency": "EUR", "productive": n % 3 == 0}
        )
        for n in range(_ROWS)
    ]
    entries: list[Entry] = [
        Transactions(parser.transactions(messages, range(_ROWS), origin)[0], at),
        Judgments(parser.judgments(messages, range(_ROWS), origin)[0], at),
        Tick("roll", at, at, at),
        Tick("refit", at, at, at),
    ]
    for offset, entry in enumerate(entries, 1):
        engine.apply(offset, decode(encode(entry)))
    taken = snapshot.Snapshot(engine, frozenset())
    chunks = dict(taken.chunks())
    snapshot.restore(taken.manifest(), chunks)
