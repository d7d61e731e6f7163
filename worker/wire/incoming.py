"""Messages in: from the bytes on a topic to a batch, and a named rejection for each bad one."""

import logging
from collections.abc import Sequence

import numpy as np

from worker.numeric import Array
from worker.settings import EngineSettings
from worker.settings.input import InputSettings
from worker.wire.batch import Batch, Origin
from worker.wire.contract import places
from worker.wire.declared import Kinds, kinds_of
from worker.wire.envelope import HEADERS, KEY, TIMESTAMP
from worker.wire.json_column import JsonColumn
from worker.wire.json_decoder import JsonDecoder, Path, path_of
from worker.wire.outgoing import Rejected
from worker.wire.times import in_1970s
from worker.wire.validation import Draft

Values = Sequence[bytes | None]
Offsets = Sequence[int] | Array
Parsed = tuple[Batch, list[Rejected]]

_log = logging.getLogger(__name__)

_MARK = b'{"oddsmith":1,'
"""How a message begins that is in the contract's own form, whatever the reader's mapping."""


class Parser:
    """Reads messages through a mapping. No message can make it raise.

    A signal that `declared` names is also read from a top-level field of that name.

    >>> sent = [b'{"tenant":"a","id":1,"time":0,"account":"x","amount":2}', b'{"tenant":"a","id":2}']
    >>> batch, rejected = Parser(InputSettings()).transactions(sent, [0, 1], Origin("transactions", 0))
    >>> batch.texts["id"].values(), rejected[0].message
    (['1'], 'account is missing or empty')
    """

    def __init__(self, settings: InputSettings, declared: EngineSettings | None = None) -> None:
        kinds = kinds_of(declared)
        self._transactions = _KindParser(settings, kinds, judgments=False)
        self._judgments = _KindParser(settings, kinds, judgments=True)

    def transactions(self, values: Values, offsets: Offsets, origin: Origin) -> Parsed:
        return self._transactions.read(values, offsets, origin)

    def judgments(self, values: Values, offsets: Offsets, origin: Origin) -> Parsed:
        return self._judgments.read(values, offsets, origin)

    def enveloped(self, judgments: bool) -> list[Path]:
        """The mapped paths that lead to a record's key, headers or timestamp."""
        return (self._judgments if judgments else self._transactions).enveloped

    @staticmethod
    def encode(batch: Batch) -> JsonColumn:
        """Messages that any parser reads back as these rows. Only its constant tenant applies."""
        messages = batch.messages()
        marked = (b"\n" + messages.data).replace(b"\n{", b"\n" + _MARK)[1:]
        return JsonColumn(marked, messages.bounds + (len(_MARK) - 1) * np.arange(len(batch) + 1))


class _KindParser:
    """Reads one kind of message."""

    def __init__(self, settings: InputSettings, kinds: Kinds, judgments: bool) -> None:
        self._settings = settings
        where = places(settings, judgments, kinds)
        paths = {name: path_of(place) for name, place in where.items()}
        self._decoder = JsonDecoder(paths, settings, kinds)
        self.enveloped = [path for path in paths.values() if path[0] in (KEY, HEADERS, TIMESTAMP)]
        self._mapped: dict[str | None, str] = {name: at for name, at in where.items() if at != name}
        self._doubts_epochs = settings.epoch_unit == "auto"
        plain = InputSettings(tenant=settings.tenant)
        self._marked = None if settings == plain else _KindParser(plain, kinds, judgments)

    def read(self, values: Values, offsets: Offsets, origin: Origin) -> Parsed:
        if self._marked is None or _MARK not in b"".join(filter(None, values)):
            return self._read(values, offsets, origin)
        marked = np.array([value is not None and value.startswith(_MARK) for value in values])
        batches, rejected = [], []
        for reader, rows in (self._marked, np.flatnonzero(marked)), (self, np.flatnonzero(~marked)):
            # Rows go by their index here, so that the two kinds can be put back in order.
            batch, refused = reader._read([values[row] for row in rows.tolist()], rows, origin)
            batches.append(batch)
            rejected += refused
        batch = Batch.concat(batches)
        batch = batch.take(np.argsort(batch.rows["offset"]))
        batch.rows["offset"] = np.asarray(offsets)[batch.rows["offset"]]
        rejected.sort(key=lambda rejection: rejection.offset)
        for rejection in rejected:
            rejection.offset = int(offsets[rejection.offset])
        return batch, rejected

    def _read(self, values: Values, offsets: Offsets, origin: Origin) -> Parsed:
        draft = self._decoder.read(values)
        if self._doubts_epochs:
            self._warn_of_1970s(draft, origin)
        batch = draft.check(self._settings, offsets, origin)
        rejected = draft.faults.rejected(origin, offsets, lambda rows: [values[row] for row in rows])
        for rejection in rejected:
            if rejection.field in self._mapped:
                rejection.message += f" (read from {self._mapped[rejection.field]})"
        return batch, rejected

    def _warn_of_1970s(self, draft: Draft, origin: Origin) -> None:
        """Once. The contract allows any epoch, and a producer's test data may well count from 0."""
        for row in np.flatnonzero(in_1970s(draft.numbers["time"]))[:1]:
            if "-" not in str(number := draft.written_times["time"][row]):
                self._doubts_epochs = False
                _log.warning(
                    "%s: the time %s is read as a date in the 1970s. If it counts from another day or in "
                    "another unit, set input.epoch_origin and input.epoch_unit; if not, set the latter",
                    origin.source,
                    number,
                )
