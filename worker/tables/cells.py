"""A table whose columns are named for their fields, as a draft."""

import uuid

import msgspec
import numpy as np
import polars as pl

from worker.numeric import Array
from worker.settings.input import InputSettings
from worker.tables import amounts, dates
from worker.tables.choices import chosen
from worker.tables.columns import TableError
from worker.tables.text import lines_of
from worker.wire.declared import Kinds, gather, rfc3339
from worker.wire.faults import Fault, Faults
from worker.wire.joined import TIMES, fields_of, join
from worker.wire.json_column import Column, JsonColumn, objects
from worker.wire.times import BAD_TIME, EARLY_NUMBER
from worker.wire.usage import not_of_kind
from worker.wire.validation import OBJECTS, Coded, Draft

_ROUNDED_BY_A_SPREADSHEET = r"^\d([.,]\d+)?E\+\d+$"
_LABELS = ("productive", "label", "flagged")
_LARGEST_EXACT = 2**53
_decode_object = msgspec.json.Decoder(dict[str, object] | None).decode


def draft_of(
    frame: pl.DataFrame, settings: InputSettings, kinds: Kinds, point_is_usual: bool = True
) -> Draft:
    """`point_is_usual` says that 1.234 is not a thousand and more unless another cell shows it."""
    draft = Draft(len(frame))
    parts: dict[str, dict[str, Column]] = {}
    frame = frame.with_columns(_text_of_binary(column) for column in frame if column.dtype == pl.Binary)
    sides = [side for side in ("debit", "credit") if side in frame]

    def number(name: str, values: Array, unread: Array) -> None:
        draft.faults.add(unread, Fault("bad_value", name, f"{name} is not a number"))
        draft.numbers[name] = values

    for name, held_in in fields_of(frame.columns).items():
        column = frame[name] if held_in == [name] else _joined(name, frame[held_in], settings, draft.faults)
        whole, _, part = name.partition(".")
        if part:
            lines = (
                _signal(column, kinds, settings, point_is_usual, draft.faults)
                if whole == "signals"
                else JsonColumn.of(column.to_list())
            )
            parts.setdefault(whole, {})[part] = (lines, np.arange(len(frame)))
        elif name in OBJECTS:
            draft.texts[name] = _objects(column, draft.faults)
        elif column.dtype.is_nested() or (column.dtype == pl.Boolean and name not in _LABELS):
            raise TableError(f"the column for {name} holds {column.dtype} values; map another")
        elif name in TIMES:
            draft.numbers[name] = dates.read(column, settings)
        elif name in ("amount", "weight"):
            number(name, *amounts.read(column, settings, point_is_usual))
        elif name in sides:
            pass
        elif name in _LABELS:
            draft.coded[name] = _coded(column.cast(pl.String).replace("NaN", None))
        elif name in ("tenant", "currency", "source"):
            draft.coded[name] = _coded(_identifiers(column, draft.faults))
        elif column.null_count() < len(column) or name == "id":
            draft.texts[name] = lines_of(_identifiers(column, draft.faults))
    if sides:
        for side in zip(sides, *amounts.read_sides(frame[sides], settings, point_is_usual), strict=True):
            number(*side)
        frame = frame.with_columns(amount=pl.coalesce(pl.col(sides).cast(pl.String)))
    if kinds and "signals" in draft.texts:
        own = {part: lines.values() for part, (lines, _) in parts.pop("signals", {}).items()}
        draft.texts["signals"] = gather(draft.texts["signals"].values(), own, kinds, settings)
    draft.texts |= {name: objects(columns) for name, columns in parts.items()}
    if "currency" not in frame and frame.schema.get("amount") == pl.String:
        # $5 and €5 must not share an aggregate.
        signs = _coded(amounts.currency_signs(frame["amount"]))
        named = tuple(filter(None, signs.values))
        if chosen("amount", "currency sign", named if len(named) < 2 else "several") == "several":
            draft.coded["currency"] = signs
    return draft


def _joined(name: str, parts: pl.DataFrame, settings: InputSettings, faults: Faults) -> pl.Series:
    if nested := [kind for kind in parts.dtypes if kind.is_nested()]:
        raise TableError(f"a column for {name} holds {nested[0]} values; map another")
    # A date's zone would come between it and the clock.
    parts = parts.with_columns(
        pl.selectors.datetime().dt.replace_time_zone(None), pl.selectors.time().dt.to_string()
    )
    texts = [_keys(part.alias(name), faults) for part in parts]
    if name in TIMES and settings.time_format:
        spaced = pl.concat_str([pl.lit(text) for text in texts], separator=" ")
        return pl.select(spaced.alias(name)).to_series()
    if name in TIMES and len(texts) in (2, 4):
        texts[-1] = dates.with_colons(texts[-1])
    return pl.Series(name, join(name, [text.to_list() for text in texts]), pl.String)


def _text_of_binary(column: pl.Series) -> pl.Series:
    """Each value as the text that it holds, or else as a UUID or in hexadecimal."""

    def text(value: bytes) -> str:
        decoded = value.decode(errors="surrogateescape")
        if decoded.isprintable():
            return decoded
        return str(uuid.UUID(bytes=value)) if len(value) == 16 else value.hex()

    return pl.Series(column.name, [text(value) if value else None for value in column], pl.String)


def _signal(
    column: pl.Series, kinds: Kinds, settings: InputSettings, point_is_usual: bool, faults: Faults
) -> JsonColumn:
    """A column of the kind that is declared. One that is only mapped holds numbers."""
    field, name = column.name, column.name.removeprefix("signals.")
    kind = kinds.get(name, "number")
    if kind is None:
        raise TableError(
            f"tenants declare {name!r} as different kinds, and a column is read one way; give each kind "
            "a name of its own, with --map signals.NAME=COLUMN"
        )
    if column.dtype.is_nested():
        raise TableError(f"the column for {field} holds {column.dtype} values; pass --map {field}=COLUMN")
    if kind == "key":
        return lines_of(_keys(column, faults))
    if kind == "time":
        moments = dates.read_other(column, settings)
        early = f"{field} is a number that would be in the 1970s; if it is meant, set input.epoch_unit"
        faults.add(moments == EARLY_NUMBER, Fault("bad_value", field, early))
        faults.add(moments == BAD_TIME, Fault("bad_value", field, f"{field} is not a time"))
        return rfc3339(moments)
    values, unread = amounts.read(_flags(column), settings, point_is_usual)
    if 2 * unread.sum() > column.count():
        raise TableError(not_of_kind(name, kind, column[int(unread.argmax())]))
    faults.add(unread, Fault("bad_value", field, f"{field} is not a number; text belongs in features.keys"))
    return JsonColumn.of_array(values)


def _keys(column: pl.Series, faults: Faults) -> pl.Series:
    """Unlike an account, a category may be a fraction."""
    if column.dtype.is_float():
        column = column.fill_nan(None)
        whole = column == column.round()
        text = _identifiers(column.set(~whole.fill_null(False), None), faults)
        return text.fill_null(column.cast(pl.String))
    return _identifiers(column, faults)


def _flags(column: pl.Series) -> pl.Series:
    """With true and false as the numbers that they are in a signal."""
    if column.dtype != pl.String:
        return column
    return column.str.replace("(?i)^true$", "1").str.replace("(?i)^false$", "0")


def _identifiers(column: pl.Series, faults: Faults) -> pl.Series:
    name = column.name
    if column.dtype.is_float():
        # Whole numbers become floats in a data frame that also has gaps.
        column = column.fill_nan(None)
        lossy = (column != column.round()) | (column.abs() > _LARGEST_EXACT)
        column = column.cast(pl.Int64, strict=False)
    elif column.dtype == pl.Decimal:
        return column.cast(pl.String).str.replace(r"\.0+$", "")
    else:
        lossy = column.cast(pl.String).str.contains(_ROUNDED_BY_A_SPREADSHEET)
    fault = Fault("bad_value", name, f"{name} is a rounded number; export the column as text")
    faults.add(lossy.fill_null(False).to_numpy(), fault)
    return column.cast(pl.String)


def _coded(column: pl.Series) -> Coded:
    values = column.drop_nulls().unique(maintain_order=True)
    codes = column.cast(pl.Enum(values)).to_physical().cast(pl.Int64).fill_null(len(values))
    return Coded(values.to_list() + [None] * column.has_nulls(), codes.to_numpy())


def _objects(column: pl.Series, faults: Faults) -> JsonColumn:
    """A column of structs, or of JSON objects as text."""
    if isinstance(column.dtype, pl.Struct):
        return JsonColumn.split("".join(column.struct.json_encode().fill_null("null") + "\n").encode())
    fault = Fault("wrong_type", column.name, f"{column.name} must be an object")
    values: list[object] = []
    for row, text in enumerate(column.cast(pl.String)):
        try:
            values.append(_decode_object(text or "null"))
        except (msgspec.DecodeError, RecursionError):
            faults.by_row.setdefault(row, fault)
            values.append(None)
    return JsonColumn.of(values)
