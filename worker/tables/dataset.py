"""Several files as one stream, in time order."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import msgspec
import numpy as np
import polars as pl
import xxhash

from worker.numeric import Array
from worker.settings import EngineSettings
from worker.settings.input import InputSettings
from worker.tables import labels as labelling
from worker.tables.columns import TableError, Wanted
from worker.tables.files import Piece, Table, frame_table, open_part, open_table
from worker.tables.parts import partition_of, parts_in
from worker.tables.sample import Sample
from worker.tables.text import lines_of
from worker.wire.batch import IDENTIFIERS, JUDGMENT, TRANSACTION, Batch, Origin
from worker.wire.declared import unusable
from worker.wire.faults import Fault
from worker.wire.joined import field_of, fields_of
from worker.wire.json_column import Column, JsonColumn, objects
from worker.wire.outgoing import Rejected
from worker.wire.times import BAD_TIME, EARLY_NUMBER, NO_TIME
from worker.wire.validation import Coded

DEFAULT_TENANT = "default"

_TRUE_WORDS = ("true", "t", "yes", "y", "1", "1.0")
_FALSE_WORDS = ("false", "f", "no", "n", "0", "0.0")
_Opener = Callable[[Wanted, InputSettings], Table]
_BAD_LABEL_TIME = Fault("bad_value", "label_time", "the label's time cannot be read")


@dataclass(frozen=True)
class Dataset:
    batch: Batch
    """The good rows."""
    rejected: list[Rejected]
    labels: Array | None = None
    """A label code a row, UNJUDGED where it is not known."""
    label_times: Array | None = None
    """Microseconds a row, NO_TIME where the cell is empty."""
    absent: frozenset[str] = frozenset()
    """The fields that no file has a column for."""
    sample: Sample | None = None
    """If it was asked for."""
    filtered: int = 0
    """Rows that a filter passed over."""

    def in_time_order(self) -> "Dataset":
        """Rows of one time keep their order."""
        time = self.batch.rows["time"]
        if (time[1:] >= time[:-1]).all():
            return self
        order = np.argsort(time, kind="stable")
        labels, times = (None if each is None else each[order] for each in (self.labels, self.label_times))
        return replace(self, batch=self.batch.take(order), labels=labels, label_times=times)


@dataclass(frozen=True)
class _Part:
    """The checked rows of a piece of a file."""

    batch: Batch
    rejected: list[Rejected]
    labels: Array
    label_times: Array
    has_ids: bool
    filtered: int


def read(
    paths: Iterable[Path],
    settings: InputSettings,
    declared: EngineSettings | None = None,
    *,
    judgments: bool = False,
    labels: str | None = None,
    label_time: str | None = None,
    sample: bool = False,
) -> Dataset:
    """Read files or folders of transactions, or of judgments, into time order, whatever that of `paths`.

    The signals that `declared` names are read from the columns of those names. `labels` and `label_time` name
    further columns, for a backtest. A bad row is among `rejected`. A file that is unreadable or ambiguous
    raises TableError, and so does a declared signal that no file has in a usable form.
    """
    wanted = Wanted.of(settings, declared, judgments, label=labels, label_time=label_time)
    unique = {Path(path).resolve(): Path(path) for path in paths}.values()
    sources: dict[str, _Opener] = {}
    for path in sorted(unique, key=lambda p: (p.name, p)):
        if path.is_dir():
            sources |= {
                str(part): partial(open_part, part, partition_of(part, path)) for part in parts_in(path)
            }
        else:
            sources[str(path)] = partial(open_table, path)
    dataset, columns = _read(sources, wanted, settings, sample)
    _require_usable(dataset, declared, wanted, columns)
    return dataset.in_time_order()


def of_frame(
    frame: pl.DataFrame,
    settings: InputSettings,
    declared: EngineSettings | None = None,
    *,
    judgments: bool = False,
) -> Dataset:
    """A data frame, read as a Parquet file of it would be. Its rows keep their order."""
    wanted = Wanted.of(settings, declared, judgments)
    dataset, columns = _read({"frame": partial(frame_table, frame.lazy())}, wanted, settings)
    # A frame may be a few rows of a stream, whose objects need not have every name.
    if "signals" not in dataset.absent and "signals" in wanted.places:
        return dataset
    _require_usable(dataset, declared, wanted, columns)
    return dataset


def _require_usable(
    dataset: Dataset, declared: EngineSettings | None, wanted: Wanted, columns: list[str]
) -> None:
    if declared is None or wanted.judgments:
        return
    empty, unreadable = unusable(dataset.batch, declared)
    if absent := [f"signals.{name}" for name in empty if f"signals.{name}" in dataset.absent]:
        raise wanted.absence(absent, columns)
    if unreadable:
        raise TableError(unreadable[0])


def _read(
    sources: Mapping[str, _Opener],
    wanted: Wanted,
    settings: InputSettings,
    sampled: bool = False,
) -> tuple[Dataset, list[str]]:
    """The rows as they come, and the columns of all the sources."""
    settings = with_usual_words(settings)
    parts: list[_Part] = []
    columns: list[str] = []
    found: set[str] = set()
    samples: list[Sample] = []
    for source, opened in sources.items():
        try:
            table = opened(wanted, settings)
            parts += [
                _checked(piece, fields_of(table.found), Origin(source), settings) for piece in table.pieces
            ]
            if sampled:
                samples.append(Sample.of(table.some_rows(), table.found))
        except (TableError, pl.exceptions.PolarsError) as error:
            likely = error.likely if isinstance(error, TableError) else None
            raise TableError(f"{source}: {str(error).splitlines()[0]}", likely) from None
        columns += table.columns
        found.update(table.found, fields_of(table.found))
    # Exports gain and lose columns, so a mapped optional field need only be in one of the files.
    mapped = [name for name, at in wanted.places.items() if at != name and not wanted.is_carried(name)]
    if parts and (absent := [name for name in mapped if field_of(name) not in (*found, *wanted.unmapped)]):
        raise wanted.absence(absent, columns)

    empty = Batch([], [], np.zeros(0, JUDGMENT if wanted.judgments else TRANSACTION), {})
    batch = Batch.concat([part.batch for part in parts] or [empty])
    if not all(part.has_ids for part in parts):
        given = np.repeat([part.has_ids for part in parts], [len(part.batch) for part in parts])
        batch = replace(batch, texts=batch.texts | {"id": _ids(batch, given)})
    labels = np.concatenate([np.zeros(0, np.uint8), *(part.labels for part in parts)])
    label_times = np.concatenate([np.zeros(0, np.int64), *(part.label_times for part in parts)])
    dataset = Dataset(
        batch,
        [rejection for part in parts for rejection in part.rejected],
        labelling.with_blanks_settled(labels) if "label" in wanted.places else None,
        label_times if "label_time" in wanted.places or (label_times != NO_TIME).any() else None,
        frozenset(fields_of(wanted.places).keys() - found),
        Sample.concat(samples) if samples else None,
        sum(part.filtered for part in parts),
    )
    return dataset, columns


def with_usual_words(settings: InputSettings) -> InputSettings:
    """A table has no booleans, so some words for them are understood unless the settings say otherwise."""
    own = set(map(str.casefold, settings.true_words + settings.false_words))
    return msgspec.structs.replace(
        settings,
        true_words=(*settings.true_words, *(word for word in _TRUE_WORDS if word not in own)),
        false_words=(*settings.false_words, *(word for word in _FALSE_WORDS if word not in own)),
    )


def _checked(piece: Piece, found: Collection[str], origin: Origin, settings: InputSettings) -> _Part:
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
    return _Part(
        batch, rejected, labels, label_times, "id" in found, draft.count - len(batch) - len(rejected)
    )


def _ids(batch: Batch, given: Array) -> JsonColumn:
    """For rows that came without one: a digest of the row, and its count among rows just like it.

    So an id does not depend on a file's name, format or order, and a file sent twice makes duplicates.
    """
    each = np.arange(len(batch))
    columns: dict[str, Column] = {
        name: (JsonColumn.of_array(batch.rows[name]), each) for name in ("time", "amount")
    }
    for name in IDENTIFIERS[1:]:
        columns[name] = (
            (batch.texts[name], each) if name in batch.texts else (JsonColumn.of([None]), 0 * each)
        )
    # Without quotes, 7 and "7" are the same identifier.
    bodies = objects(columns).data.replace(b'"', b"").splitlines()
    rows = pl.DataFrame(
        {"digest": list(map(xxhash.xxh3_64_hexdigest, bodies)), "tenant": batch.rows["tenant"].copy()},
        schema_overrides={"digest": pl.String},
    )
    made = rows.select(pl.format("{}-{}", "digest", pl.col("digest").cum_count().over("tenant", "digest")))
    both = JsonColumn.split(batch.texts["id"].data + lines_of(made.to_series()).data)
    return both.take(np.where(given, each, len(batch) + each))
