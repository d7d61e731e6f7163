"""A replay's outputs as Parquet or CSV, each decision beside its transaction."""

import glob
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import msgspec
import numpy as np
import polars as pl

from worker.engine.outputs import Scored
from worker.numeric import Array
from worker.tables import outputs
from worker.wire.batch import IDENTIFIERS, PRODUCTIVE, UNJUDGED, Batch

Format = Literal["parquet", "csv"]
TABLES = ("decisions", "reviews", "rejected")

_MOST_COLUMNS = 256
"""A message's objects may have any names, and each name is a column."""
_SPELLINGS: dict[type[pl.DataType], str] = {
    pl.Boolean: "^(true|false)$",
    # With a leading zero or more digits than a spreadsheet keeps, it is a code and not a number.
    pl.Int64: r"^-?(0|[1-9][0-9]{0,14})$",
    pl.Float64: r"^-?(0|[1-9][0-9]{0,14})(\.[0-9]+)?(e[+-][0-9]{1,2})?$",
}


class Tabulator:
    """Notes transactions on disk as they are decided, and at the end streams them beside the messages."""

    def __init__(self, scratch: Path, form: Format, labels: Array | None) -> None:
        self._scratch, self._form, self._labels, self._seen = scratch, form, labels, 0
        labelled = labels is not None
        self._beside = {
            "decisions": _Beside(scratch / "decisions", ("account", "currency"), ("carry",), labelled),
            "reviews": _Beside(scratch / "reviews", IDENTIFIERS[1:], ("signals", "carry"), labelled),
        }

    def note(self, scored: Scored) -> None:
        """Batches must come in the order of the labels."""
        for kind, own in ("decisions", scored.accepted), ("reviews", scored.accepted[scored.requested]):
            if len(own):
                labels = None if self._labels is None else self._labels[self._seen + own]
                self._beside[kind].add(scored.batch.take(own), labels)
        self._seen += len(scored.batch)

    def write(self, folder: Path) -> list[Path]:
        """From the folder's finished JSON Lines. No table appears there until it is whole."""
        for kind in TABLES:
            lines, draft = folder / f"{kind}.jsonl", self._scratch / f"{kind}.{self._form}"
            if kind in self._beside:
                decisions = outputs.with_times(_scan(lines, outputs.DECISION))
                table = pl.concat([decisions, self._beside[kind].scan()], how="horizontal")
            else:
                table = _scan(lines, outputs.REJECTED)
            if self._form == "parquet":
                table.sink_parquet(draft)
            else:
                # The byte order mark is how Excel knows UTF-8.
                outputs.for_spreadsheet(table).sink_csv(draft, include_bom=True, datetime_format="%FT%T%.fZ")
        return [(self._scratch / (name := f"{kind}.{self._form}")).replace(folder / name) for kind in TABLES]


class _Beside:
    """The columns that go beside one kind of message. Their types are known only after the last row."""

    def __init__(self, path: Path, fields: Sequence[str], objects: Sequence[str], labelled: bool) -> None:
        self._path, self._fields, self._objects = path, fields, objects
        self._schema: dict[str, Any] = {"account": pl.String, "amount": pl.Float64}
        self._schema |= dict.fromkeys(fields, pl.String) | ({"label": pl.Boolean} if labelled else {})
        self._kinds: dict[str, list[type[pl.DataType]]] = {}
        """For each part of an object, the types that all its values so far could have."""
        path.touch()

    def add(self, batch: Batch, labels: Array | None) -> None:
        columns = [pl.Series("amount", batch.rows["amount"].copy())]
        columns += [_texts(name, batch.texts[name].values()) for name in self._fields if name in batch.texts]
        if labels is not None:
            columns.append(
                pl.Series("label", labels == PRODUCTIVE).scatter(np.flatnonzero(labels == UNJUDGED), None)
            )
        for whole in (name for name in self._objects if name in batch.texts):
            values = [each or {} for each in batch.texts[whole].values()]
            for part in dict.fromkeys(part for each in values for part in each):
                # With the prefix, no name can be that of another column, or begin a formula.
                if (name := f"{whole}.{part}") in self._kinds or len(self._kinds) < _MOST_COLUMNS:
                    columns.append(column := _texts(name, [each.get(part) for each in values]))
                    kinds = self._kinds.get(name, _SPELLINGS)
                    self._kinds[name] = [
                        kind for kind in kinds if column.str.contains(_SPELLINGS[kind]).all()
                    ]
        with self._path.open("ab") as file:
            pl.DataFrame(columns).write_ndjson(file)

    def scan(self) -> pl.LazyFrame:
        return _scan(self._path, self._schema | dict.fromkeys(self._kinds, pl.String)).with_columns(
            pl.col(name) == "true" if kinds[0] == pl.Boolean else pl.col(name).cast(kinds[0])
            for name, kinds in self._kinds.items()
            if 0 < len(kinds) < len(_SPELLINGS)  # only an empty column could have every type
        )


def _texts(name: str, values: list[Any]) -> pl.Series:
    """Strings as they are, and other values as JSON."""
    texts = [each if isinstance(each, str | None) else msgspec.json.encode(each).decode() for each in values]
    return pl.Series(name, texts, pl.String)


def _scan(path: Path, schema: dict[str, Any]) -> pl.LazyFrame:
    if not path.stat().st_size:
        return pl.LazyFrame(schema=schema)
    return pl.scan_ndjson(glob.escape(str(path.resolve())), schema=schema)
