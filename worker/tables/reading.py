"""Several files as one stream, in time order."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import msgspec
import numpy as np
import polars as pl

from worker.settings import EngineSettings
from worker.settings.input import InputSettings
from worker.tables import labels as labelling
from worker.tables.choices import Choices, agreeing_with
from worker.tables.columns import TableError, Wanted
from worker.tables.dataset import Dataset
from worker.tables.files import Opener, frame_table, open_file, open_part
from worker.tables.ids import with_ids
from worker.tables.parts import partition_of, parts_in
from worker.tables.pieces import Piece, Table
from worker.tables.sample import Sample
from worker.tables.spool import Spool
from worker.wire.batch import JUDGMENT, TRANSACTION, Batch, Origin
from worker.wire.faults import Fault
from worker.wire.joined import field_of, fields_of
from worker.wire.json_column import JsonColumn
from worker.wire.times import BAD_TIME, EARLY_NUMBER, NO_TIME
from worker.wire.usage import Usage
from worker.wire.validation import Coded

DEFAULT_TENANT = "default"

_TRUE_WORDS = ("true", "t", "yes", "y", "1", "1.0")
_FALSE_WORDS = ("false", "f", "no", "n", "0", "0.0")
_UNREADABLE = (TableError, pl.exceptions.PolarsError)
_BAD_LABEL_TIME = Fault("bad_value", "label_time", "the label's time cannot be read")


def read(
    paths: Iterable[Path],
    settings: InputSettings,
    declared: EngineSettings | None = None,
    *,
    judgments: bool = False,
    labels: str | None = None,
    label_time: str | None = None,
    sample: bool = False,
    spool: Spool | None = None,
) -> Dataset:
    """Read files or folders of transactions, or of judgments, into time order, whatever that of `paths`.

    The signals that `declared` names are read from the columns of those names. `labels` and `label_time` name
    further columns, for a backtest. A bad row is among `rejected`. A file that is unreadable or ambiguous
    raises TableError, and so does a declared signal that no file has in a usable form. Transactions with no
    labels can go to a `spool`, and so take no memory.
    """
    wanted = Wanted.of(settings, declared, judgments, label=labels, label_time=label_time)
    reading = _Reading(wanted, settings, declared, sample, spool)
    for path in sorted(
        {Path(path).resolve(): Path(path) for path in paths}.values(), key=lambda p: (p.name, p)
    ):
        if path.is_dir():
            for part in parts_in(path):
                reading.add(str(part), open_part(part, partition_of(part, path)))
        else:
            reading.add(str(path), open_file(path))
    dataset = reading.dataset()
    reading.require_usable()
    return dataset.in_time_order()


def of_frame(
    frame: pl.DataFrame,
    settings: InputSettings,
    declared: EngineSettings | None = None,
    *,
    judgments: bool = False,
) -> Dataset:
    """A data frame, read as a Parquet file of it would be. Its rows keep their order."""
    reading = _Reading(wanted := Wanted.of(settings, declared, judgments), settings, declared)
    reading.add("frame", nullcontext(partial(frame_table, frame.lazy())))
    dataset = reading.dataset()
    # A frame may be a few rows of a stream, whose objects need not have every name.
    if "signals" in dataset.absent or "signals" not in wanted.places:
        reading.require_usable()
    return dataset


@dataclass
class _Reading:
    """Gathers the checked rows of one source after another."""

    wanted: Wanted
    settings: InputSettings
    declared: EngineSettings | None
    sampled: bool = False
    spool: Spool | None = None

    def __post_init__(self) -> None:
        self.settings = with_usual_words(self.settings)
        self._empty = Batch([], [], np.zeros(0, JUDGMENT if self.wanted.judgments else TRANSACTION), {})
        self._usage = Usage(None if self.wanted.judgments else self.declared)
        self._parts: list[Dataset] = []
        self._samples: list[Sample] = []
        self._sources: set[str] = set()
        self._columns: list[str] = []
        self._found: set[str] = set()

    def add(self, source: str, opening: AbstractContextManager[Opener]) -> None:
        """In pieces if each reads as the whole would, and otherwise whole."""
        if source in self._sources:
            return
        self._sources.add(source)
        try:
            with opening as opener:
                try:
                    self._add(opener(self.wanted, self.settings, self.sampled), Origin(source))
                except _UNREADABLE:
                    self._add(opener(self.wanted, self.settings, True), Origin(source))
        except _UNREADABLE as error:
            likely = error.likely if isinstance(error, TableError) else None
            raise TableError(f"{source}: {str(error).splitlines()[0]}", likely) from None

    def dataset(self) -> Dataset:
        wanted, parts = self.wanted, self._parts
        # Exports gain and lose columns, so a mapped optional field need only be in one of the files.
        mapped = [name for name, at in wanted.places.items() if at != name and not wanted.is_carried(name)]
        known = {*self._found, *wanted.unmapped}
        if parts and (absent := [name for name in mapped if field_of(name) not in known]):
            raise wanted.absence(absent, self._columns)
        labels = np.concatenate([np.zeros(0, np.uint8), *(p.labels for p in parts if p.labels is not None)])
        times = np.concatenate(
            [np.zeros(0, int), *(p.label_times for p in parts if p.label_times is not None)]
        )
        return Dataset(
            with_ids(Batch.concat([part.batch for part in parts] or [self._empty])),
            [rejection for part in parts for rejection in part.rejected],
            labelling.with_blanks_settled(labels) if "label" in wanted.places else None,
            times if "label_time" in wanted.places or (times != NO_TIME).any() else None,
            frozenset(fields_of(wanted.places).keys() - self._found),
            Sample.concat(self._samples) if self._samples else None,
            sum(part.filtered for part in parts),
            self.spool,
        )

    def require_usable(self) -> None:
        absent = fields_of(self.wanted.places).keys() - self._found
        if lacking := [field for name in self._usage.absent if (field := f"signals.{name}") in absent]:
            raise self.wanted.absence(lacking, self._columns)
        if self._usage.unreadable:
            raise TableError(self._usage.unreadable[0])

    def _add(self, table: Table, origin: Origin) -> None:
        parts: list[Dataset] = []
        of_labels = Choices()

        def batches() -> Iterator[Batch]:
            for piece in table.pieces:
                with agreeing_with(of_labels):
                    part = _checked(piece, fields_of(table.found), origin, self.settings)
                self._usage.note(part.batch)
                bare = Dataset(self._empty, part.rejected, filtered=part.filtered)
                parts.append(part if self.spool is None else bare)
                yield part.batch

        (list if self.spool is None else self.spool.extend)(batches())
        if self.sampled:
            self._samples.append(Sample.of(table.some_rows(), table.found))
        self._parts += parts
        self._columns += table.columns
        self._found.update(table.found, fields_of(table.found))


def with_usual_words(settings: InputSettings) -> InputSettings:
    """A table has no booleans, so some words for them are understood unless the settings say otherwise."""
    own = set(map(str.casefold, settings.true_words + settings.false_words))
    return msgspec.structs.replace(
        settings,
        true_words=(*settings.true_words, *(word for word in _TRUE_WORDS if word not in own)),
        false_words=(*settings.false_words, *(word for word in _FALSE_WORDS if word not in own)),
    )


def _checked(piece: Piece, found: Collection[str], origin: Origin, settings: InputSettings) -> Dataset:
    draft = piece.draft
    if "tenant" not in found:
        named = draft.coded.get("tenant") or Coded.constant(None, draft.count)
        draft.coded["tenant"] = named.map(lambda name: DEFAULT_TENANT if name is None else name)
    if "id" not in found:
        draft.texts["id"] = JsonColumn.split(b'"?"\n' * draft.count)
    label_times = draft.numbers.get("label_time", np.full(draft.count, NO_TIME))
    draft.faults.add((label_times == BAD_TIME) | (label_times == EARLY_NUMBER), _BAD_LABEL_TIME)
    batch = draft.check(settings, piece.numbers, origin)
    kept = draft.faults.kept(draft.count)
    label = draft.coded.get("label") or Coded.constant(None, draft.count)
    label, label_times = Coded(label.values, label.codes[kept]), label_times[kept]
    labels, dated = labelling.read(label, piece.numbers[kept], batch.rows["time"], settings)
    rejected = draft.faults.rejected(origin, piece.numbers, piece.inputs)
    label_times = np.where(label_times == NO_TIME, dated, label_times)
    if "id" not in found:
        del batch.texts["id"]
    return Dataset(batch, rejected, labels, label_times, filtered=draft.faults.filtered)
