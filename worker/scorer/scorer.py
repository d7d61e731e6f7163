"""oddsmith in your own process: transactions and judgments in, decisions out."""

import os
import tempfile
from collections.abc import Iterable, Mapping
from datetime import datetime
from pathlib import Path
from typing import Any, Self, overload

import msgspec
import numpy as np
import orjson
import polars as pl

from worker import tables
from worker.engine import snapshot
from worker.engine.entries import Configure, Forget, Judgments
from worker.engine.outputs import Outputs
from worker.errors import OddsmithError
from worker.scorer.driver import Driver, new_engine
from worker.settings.load import Settings, changed
from worker.tables.outputs import decisions_frame
from worker.wire.batch import Batch, Origin
from worker.wire.incoming import Parser
from worker.wire.outgoing import Messages
from worker.wire.usage import require_declared

FORMAT = 1
"""Of a saved scorer."""

Message = dict[str, Any]
Rows = Mapping[str, Any] | Iterable[Mapping[str, Any]] | pl.DataFrame


class RejectedError(OddsmithError):
    """Some rows were refused. The others were taken, and `decisions` is what the call would have given."""

    def __init__(self, rejected: list[Message], decisions: Any = None) -> None:
        first, more = rejected[0], len(rejected) - 1
        others = f"; {more:,} more rows were rejected too" if more else ""
        super().__init__(
            f"row {first['offset']} was rejected as {first['reason']}: {first['message']}{others}"
        )
        self.rejected, self.decisions = rejected, decisions


class _Saved(msgspec.Struct):
    input: dict[str, Any]
    timers: dict[str, list[int]]
    manifest: bytes
    chunks: dict[str, bytes]


class Scorer:
    """The worker's engine with no broker. Its timers follow each tenant's event time, as in a replay.

    A call that reaches a refit waits for it. A scorer is for one thread at a time. After each call,
    `reviews`, `fits` and `rejected` hold the other messages that it made.

    >>> scorer = Scorer({"review.share": 0.02})
    >>> decision = scorer.score({"tenant": "acme", "id": 1, "time": "2026-03-01", "account": 7, "amount": 12})
    >>> decision["probability"], decision["reason"]
    (None, 'warming')
    """

    def __init__(self, settings: Settings | Mapping[str, Any] | None = None, *, secret: bytes | None = None):
        """Without a `secret` of up to 32 bytes, anyone can work out the forest and the sample."""
        self.settings = settings if isinstance(settings, Settings) else changed(Settings(), settings or {})
        self._parser = _parser(self.settings)
        self._driver = Driver(new_engine(self.settings, secret))
        self._outputs: list[Outputs] = []

    @overload
    def score(self, transactions: pl.DataFrame, *, strict: bool = True) -> pl.DataFrame: ...
    @overload
    def score(self, transactions: Message, *, strict: bool = True) -> Message | None: ...
    @overload
    def score(self, transactions: Iterable[Mapping[str, Any]], *, strict: bool = True) -> list[Message]: ...
    def score(self, transactions: Rows, *, strict: bool = True) -> Any:
        """Decide one dictionary, several, or a frame, in the order given. Decisions come in the same form.

        A refused row raises RejectedError once the others are scored or, unless `strict`, is left out.
        """
        batch, refused = self._read(transactions, judgments=False)
        outputs = list(self._driver.stream(batch))
        lines = b"".join([made.lines.data for each in outputs if (made := each.decisions)])
        decisions: Any
        if hasattr(transactions, "columns"):
            decisions = decisions_frame(lines)
        elif isinstance(transactions, Mapping):
            decisions = orjson.loads(lines) if lines else None
        else:
            decisions = list(map(orjson.loads, lines.splitlines()))
        self._outputs = [refused, *outputs]
        if strict and (own := _messages([refused, *(each for each in outputs if each.scored)], "rejected")):
            raise RejectedError(own, decisions)
        return decisions

    def judge(self, judgments: Rows, *, strict: bool = True) -> None:
        """Take judgments. Each counts once its tenant's transactions reach its time, or at `refit`."""
        batch, refused = self._read(judgments, judgments=True)
        arrived = int(batch.rows["time"].max(initial=0))
        self._outputs = [refused, *self._driver.apply(Judgments(batch, arrived))]
        if strict and self.rejected:
            raise RejectedError(self.rejected)

    def refit(self) -> list[Message]:
        """Learn from every judgment so far, without waiting for the timers. Gives the new fit messages."""
        self._outputs = self._driver.catch_up()
        return self.fits

    def configure(self, changes: Mapping[str, Any]) -> None:
        """Change some settings, as `oddsmith apply` does."""
        settings = changed(self.settings, changes)
        self.settings, self._parser = settings, _parser(settings)
        self._outputs = self._driver.apply(Configure(settings.engine().to_dict()))

    def forget(self, tenant: str, account: str | int | None = None) -> None:
        """Erase one account, or with none named the whole tenant."""
        self._outputs = self._driver.apply(Forget(tenant, None if account is None else str(account)))
        if account is None:
            self._driver.timers.tenants.pop(tenant, None)

    def status(self) -> dict[str, Message]:
        """Where each tenant stands, as `oddsmith status --json` gives it."""
        return {each.tenant: msgspec.to_builtins(each) for each in self._driver.engine.status()}

    def save(self, path: str | os.PathLike[str]) -> None:
        """Replace the file whole or not at all. It holds the secret, so only its owner may read it."""
        taking, path = snapshot.Snapshot(self._driver.engine, frozenset()), Path(path)
        chunks = dict(taking.chunks())
        saved = _Saved(self.settings.input.to_dict(), self._driver.timers.tenants, taking.manifest(), chunks)
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            (draft := Path(folder, "draft")).touch(0o600)
            with draft.open("wb") as file:
                file.writelines([bytes([FORMAT]), msgspec.msgpack.encode(saved)])
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """A scorer that goes on exactly as the saved one would have."""
        data = Path(path).read_bytes()
        try:
            if data[:1] != bytes([FORMAT]):
                raise msgspec.DecodeError(f"it does not begin with format {FORMAT}")
            saved = msgspec.msgpack.decode(memoryview(data)[1:], type=_Saved)
        except msgspec.DecodeError as error:
            raise OddsmithError(f"{path} is no scorer that this release can read: {error}") from None
        engine = snapshot.restore(saved.manifest, saved.chunks)
        scorer = cls(engine.settings.to_dict() | {"input": saved.input})
        scorer._driver = Driver(engine)
        scorer._driver.timers.tenants = saved.timers
        return scorer

    @property
    def reviews(self) -> list[Message]:
        return _messages(self._outputs, "reviews")

    @property
    def fits(self) -> list[Message]:
        return _messages(self._outputs, "fits")

    @property
    def rejected(self) -> list[Message]:
        return _messages(self._outputs, "rejected")

    def _read(self, rows: Rows, judgments: bool) -> tuple[Batch, Outputs]:
        if hasattr(rows, "columns"):
            read = tables.of_frame(
                pl.DataFrame(rows), self.settings.input, self.settings, judgments=judgments
            )
            batch, rejected = read.batch, read.rejected
        else:
            messages = list(map(_encode, [rows] if isinstance(rows, Mapping) else rows))
            parse = self._parser.judgments if judgments else self._parser.transactions
            origin = Origin("judgments" if judgments else "transactions")
            batch, rejected = parse(messages, range(1, len(messages) + 1), origin)
        return batch, Outputs(refused=Messages.of(rejected) if rejected else None)


def _parser(settings: Settings) -> Parser:
    require_declared(settings.input, settings)
    return Parser(settings.input, settings)


def _messages(outputs: list[Outputs], kind: str) -> list[Message]:
    return [message for each in outputs if (made := getattr(each, kind)) for message in made.lines.values()]


def _plain(value: Any) -> Any:
    """What data frames leave in their rows: numpy's scalars, pandas's times, and mappings of other kinds."""
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, datetime):
        return value.isoformat()
    if isinstance(value, np.generic):
        return str(value) if isinstance(value, np.datetime64) else value.item()
    raise TypeError(f"a message cannot hold a {type(value).__name__}")


_encode = msgspec.json.Encoder(enc_hook=_plain, decimal_format="number").encode
