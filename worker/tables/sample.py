"""Some rows of the columns that no field of the contract takes, as text, for `check` to advise on."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec
import numpy as np
import polars as pl

from worker.numeric import Array
from worker.wire.batch import Batch
from worker.wire.faults import NESTING

_ROWS = 50_000
_COLUMNS = 500
"""Objects that are keyed by data have a new name on every row."""


class Sample(NamedTuple):
    cells: pl.DataFrame
    """A member of the `signals` object is a column named like `signals.risk`."""
    fields: Mapping[str, str]
    """The column of the label, and of each signal or carried field that has one."""

    @classmethod
    def of(cls, cells: pl.DataFrame, found: Mapping[str, str]) -> "Sample":
        """`found` is the column of each field."""
        if (whole := found.get("signals")) is not None:
            if whole in cells:
                members = of_objects([{whole: _loaded(text)} for text in cells[whole]])
                cells = cells.with_columns(members.get_columns())
            inside = [name for name in cells.columns if name.startswith(f"{whole}.")]
            renamed = {name: "signals" + name.removeprefix(whole) for name in inside}
            cells = cells.rename({old: new for old, new in renamed.items() if new not in cells})
        fields = {name: column for name, column in found.items() if "." in name or name == "label"}
        taken = set(found.values()) - set(fields.values())
        # polars takes a name like ^a$ for a pattern, and so cannot work on that column.
        taken |= {name for name in cells.columns if name.startswith("^") and name.endswith("$")}
        return cls(pl.DataFrame([column for column in cells if column.name not in taken]), fields)

    @classmethod
    def of_signals(cls, batch: Batch) -> "Sample":
        objects = batch.texts["signals"].take(rows(len(batch))).values() if "signals" in batch.texts else []
        return cls(of_objects([{"signals": each} for each in objects if each]), {})

    @classmethod
    def concat(cls, samples: Sequence["Sample"]) -> "Sample":
        """Where files spell a field's column differently, the first spelling stands for all."""
        fields = {name: column for sample in reversed(samples) for name, column in sample.fields.items()}
        frames = [
            cells.rename(
                {at: fields[name] for name, at in own.items() if fields[name] not in cells}, strict=False
            )
            for cells, own in samples
        ]
        return cls(of_frame(pl.concat(frames, how="diagonal")), fields)


def rows(count: int) -> Array:
    """Drawn at random, since every nth row may keep step with a pattern in the file."""
    return np.sort(np.random.default_rng(0).choice(count, min(count, _ROWS), replace=False))


def of_frame(frame: pl.DataFrame) -> pl.DataFrame:
    """Without the columns that hold no single value."""
    some = frame[rows(len(frame))].with_columns(pl.selectors.float().fill_nan(None))
    plain = pl.selectors.all() - pl.selectors.nested() - pl.selectors.binary() - pl.selectors.object()
    return some.with_columns(pl.selectors.duration().to_physical()).select(plain).cast(pl.String)


def of_objects(objects: Sequence[Any]) -> pl.DataFrame:
    """A column for each path that leads to a single value."""
    columns: dict[str, list[str | None]] = {}
    for row, each in enumerate(objects):
        for name, text in _leaves(each, ()):
            if name not in columns and len(columns) < _COLUMNS:
                columns[name] = [None] * len(objects)
            if name in columns:
                columns[name][row] = text
    return pl.DataFrame(columns, dict.fromkeys(columns, pl.String))


def _leaves(value: Any, at: tuple[str, ...]) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for key, inner in value.items() if len(at) < NESTING else ():
            yield from _leaves(inner, (*at, key))
    elif at and isinstance(value, str | int | float) and value != "":
        yield ".".join(at), str(value)


def _loaded(text: str | None) -> Any:
    with suppress(msgspec.DecodeError, RecursionError):
        return msgspec.json.decode(text or "null")
