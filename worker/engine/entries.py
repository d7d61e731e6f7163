"""The log's entries: everything that can change a decision, and how it is stored."""

from collections.abc import Container, Iterable, Iterator
from itertools import groupby
from typing import Any, Literal

import msgspec
import numpy as np
from msgspec import Struct

from worker.engine.state import migrations
from worker.errors import OddsmithError
from worker.numeric.records import conformed, describe, dtype_of
from worker.settings.engine import Coverage
from worker.wire.batch import JUDGMENT, TRANSACTION, Batch, Origin
from worker.wire.json_column import JsonColumn

LOG_FORMAT = 2
ENGINE_VERSION = 2
"""Raised with any change that alters a decision or the state."""
DISORDER = 16_384
UNTRAINED = 0


class LogError(OddsmithError):
    pass


class NewerLog(LogError):
    """A newer release wrote it."""


class Genesis(Struct, tag=True, frozen=True):
    """Each log partition's first entry. The first one committed holds for life."""

    secret: bytes
    routing: str
    partitions: int
    settings: dict[str, Any]
    engine: int = ENGINE_VERSION

    def __repr__(self) -> str:
        return f"Genesis(routing={self.routing!r}, partitions={self.partitions}, engine={self.engine})"


class Transactions(Struct, frozen=True):
    batch: Batch
    at: int
    """When intake took them. It caps the tenants' clocks."""
    history: Coverage | None = None
    """For past transactions, which ask for no reviews: how far their judgments cover them."""
    disorder: int = DISORDER
    """By how many records intake may have put a backlog out of order."""


class Judgments(Struct, frozen=True):
    batch: Batch
    at: int


class Tick(Struct, tag=True, frozen=True):
    """A timer fired. All that an input topic held at the time of its watermark is earlier in the log."""

    timer: Literal["roll", "refit"]
    at: int
    transactions_watermark: int | None = None
    judgments_watermark: int | None = None
    tenants: list[str] | None = None
    """If given, only these get it: one tenant's history must not hurry another's timers."""


class Refit(Struct, tag=True, frozen=True):
    """A finished refit, on the evidence as it stood after log offset `evidence`."""

    tenant: str
    shape: str
    evidence: int
    fit: bytes
    """The fit message, as JSON."""
    state: bytes
    """What this refit hands to the next."""
    ranker: bytes | None
    inputs: tuple[str, ...]
    """The names of the features that the ranker reads."""
    judged: int
    """How much evidence the tenant had gathered, so that the next refit waits for more."""
    contested: int
    """The time of the newest decision in the evidence when a ranker was last trained."""
    unseen: int
    """The ranker was trained only on decisions before this time. A baseline is UNTRAINED."""


class Configure(Struct, tag=True, frozen=True):
    settings: dict[str, Any]


class Forget(Struct, tag=True, frozen=True):
    """Erase one account, or with none named the whole tenant."""

    tenant: str
    account: str | None = None


class Upgrade(Struct, tag=True, frozen=True):
    """Entries from log offset `since` on are applied by this engine version."""

    engine: int
    since: int


class Skip(Struct, tag=True, frozen=True):
    """An operator has said that the earlier entry at this offset is not to be applied."""

    offset: int


class Skipped(Struct, frozen=True):
    """What is applied in such an entry's place. It is never stored."""

    batch: Batch | None


Entry = Genesis | Transactions | Judgments | Tick | Refit | Configure | Forget | Upgrade | Skip | Skipped


def merged(log: Iterable[tuple[int, Entry]]) -> Iterator[tuple[int, Entry]]:
    """The same log with runs of live transactions as one entry, which is quicker when tenants are many.

    Entries that their own time of intake caps stay as they are.
    """

    def plain(logged: tuple[int, Entry]) -> int:
        entry = logged[1]
        if not isinstance(entry, Transactions) or entry.history:
            return 0
        return entry.disorder if (entry.batch.rows["time"] <= entry.at).all() else 0

    for disorder, group in groupby(log, plain):
        if disorder:
            offsets, run = zip(*group, strict=True)
            batch = Batch.concat([each.batch for each in run])
            yield offsets[-1], Transactions(batch, max(each.at for each in run), None, disorder)
        else:
            yield from group


class _Packed(Struct, tag="Batch"):
    judgments: bool
    at: int
    history: Coverage | None
    tenants: list[str]
    origins: list[Origin]
    layout: bytes
    rows: bytes
    texts: dict[str, bytes]
    disorder: int = DISORDER


_decode = msgspec.msgpack.Decoder(
    Genesis | _Packed | Tick | Refit | Configure | Forget | Upgrade | Skip
).decode


def encode(entry: Entry) -> bytes:
    """The format's version in one byte, then MessagePack."""
    stored: Struct = entry
    if isinstance(entry, Transactions | Judgments):
        batch = entry.batch
        texts = {name: lines.data for name, lines in batch.texts.items()}
        judgments, history = isinstance(entry, Judgments), getattr(entry, "history", None)
        rows = describe(batch.rows.dtype), batch.rows.tobytes()
        stored = _Packed(judgments, entry.at, history, batch.tenants, batch.origins, *rows, texts)
        stored.disorder = getattr(entry, "disorder", DISORDER)
    return bytes([LOG_FORMAT]) + msgspec.msgpack.encode(stored)


def decode(data: bytes) -> Entry:
    if data and not 1 <= data[0] <= LOG_FORMAT:
        raise NewerLog(
            f"a log entry has format {data[0]} and this release reads {LOG_FORMAT}; upgrade oddsmith"
        )
    try:
        body: bytes | memoryview = memoryview(data)[1:]
        if data and data[0] < LOG_FORMAT:
            body = msgspec.msgpack.encode(
                migrations.log_entry(data[0], msgspec.msgpack.decode(body, type=dict))
            )
        stored: Entry | _Packed = _decode(body)
    except msgspec.DecodeError as error:
        raise LogError(f"a log entry is damaged: {error}") from None
    if not isinstance(stored, _Packed):
        return stored
    rows = np.frombuffer(stored.rows, dtype_of(stored.layout))
    rows = conformed(rows, JUDGMENT if stored.judgments else TRANSACTION)
    texts = {name: JsonColumn.split(lines) for name, lines in stored.texts.items()}
    if any(len(lines) != len(rows) for lines in texts.values()):
        raise LogError("a log entry is damaged: its columns differ in length")
    batch = Batch(stored.tenants, stored.origins, rows, texts)
    if stored.judgments:
        return Judgments(batch, stored.at)
    return Transactions(batch, stored.at, stored.history, stored.disorder)


def read(offset: int, data: bytes, skips: Container[int]) -> Entry:
    """What to apply at this offset."""
    if offset not in skips:
        return decode(data)
    try:
        return Skipped(getattr(decode(data), "batch", None))
    except (LogError, ValueError):
        return Skipped(None)
