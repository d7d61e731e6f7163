"""For the terminal: what else the input could give, and what in it would spoil a backtest."""

import shlex
from collections.abc import Collection, Iterator

import polars as pl
from rich import box
from rich.console import Group
from rich.table import Table
from rich.text import Text

from worker.report.preview import plain
from worker.settings import Settings
from worker.tables import guesses
from worker.tables.columns import spelling
from worker.tables.leaks import gives_away
from worker.tables.sample import Sample
from worker.wire.batch import Batch
from worker.wire.declared import kinds_of
from worker.wire.json_column import JsonColumn
from worker.wire.usage import SETTING

_OVERLAP = 0.05
"""The share of payments to an account at which transfers are suggested."""
_EXAMPLE = 24
_NAME = 64


def advice(batch: Batch, sample: Sample, settings: Settings, absent: Collection[str]) -> Group:
    """The unused columns with the setting for each, any that give the label away, and transfers."""
    cells, kinds = sample.cells, kinds_of(settings)
    signals = {at for name, at in sample.fields.items() if name.removeprefix("signals.") in kinds}
    declared = signals | {f"signals.{name}" for name in kinds}
    likely = [column.name for column in cells if guesses.is_label(column, settings.input)]
    label = sample.fields.get("label") or next(iter(likely), None)

    leaks = {}
    if label is not None and label in cells:
        productive = guesses.productive(cells[label], settings.input)
        suspects = [column for column in cells if column.name != label or label in declared]
        leaks = {column.name: how for column in suspects if (how := gives_away(column, productive))}

    table = Table("Unused column", "Such as", "To use it", box=box.SIMPLE_HEAD)
    for each in table.columns:
        each.overflow = "fold"
    for column in cells.drop([*declared, sample.fields.get("label", "")], strict=False):
        if column.name == label:
            use = f"--labels {shlex.quote(column.name)}"
        else:
            use = "(it gives the label away)" if column.name in leaks else _setting(column, settings, absent)
        example = column.drop_nulls()[0][:_EXAMPLE] if column.count() else ""
        table.add_row(plain(column.name), plain(example), plain(use))

    parts: list[Table | Text] = [table] if table.row_count else []
    for name, how in leaks.items():
        step = "Take it out of the settings" if name in declared else "Do not declare it"
        warning = (
            f"{name!r} gives the label {label!r} away: {how}. {step}, unless it is known at the payment."
        )
        parts.append(Text.assemble(("Warning: ", "bold"), plain(warning)))
    return Group(*parts, *_transfers(batch, settings))


def _setting(column: pl.Series, settings: Settings, absent: Collection[str]) -> str:
    """The options that would use a column, keeping what is already declared."""
    if not column.count():
        return "(it is empty)"
    if field := guesses.field_for(column.name, absent):
        return f"--map {shlex.quote(f'{field}={column.name}')}"
    member = column.name.startswith("signals.") and "signals" not in absent
    name, options = column.name.removeprefix("signals.") if member else spelling(column.name), ""
    if "." in name or "," in name or len(name) > _NAME:
        name = spelling(name.replace(".", " ").replace(",", " "))[:_NAME]
        options = f" --map {shlex.quote(f'signals.{name}={column.name}')}"
    setting = SETTING[guesses.kind_of(column)]
    names = ",".join([*getattr(settings.features, setting.removeprefix("features.")), name])
    return f"--set {shlex.quote(f'{setting}={names}')}{options}"


def _transfers(batch: Batch, settings: Settings) -> Iterator[Text]:
    if "counterparty" not in batch.texts:
        return
    parties = {name: _identifiers(batch.texts[name]) for name in ("account", "counterparty")}
    rows = pl.DataFrame({"tenant": batch.rows["tenant"].copy(), **parties})
    lacking = [code for code, name in enumerate(batch.tenants) if not settings.of(name).features.transfers]
    rows = rows.filter(pl.col("tenant").is_in(lacking))
    paid = rows.filter(pl.col("counterparty") != pl.col("account"))
    inside = paid.join(rows, left_on=["tenant", "counterparty"], right_on=["tenant", "account"], how="semi")
    if len(inside) and len(inside) >= _OVERLAP * len(rows):
        yield Text(
            f"In {len(inside) / len(rows):.0%} of the transactions, the counterparty is also an account. If "
            "one identifier means one party on both sides, follow the money: --set features.transfers=true"
        )


def _identifiers(lines: JsonColumn) -> pl.Series:
    """Without quotes, 7 and "7" are the same."""
    written = pl.Series(lines.data.decode().split("\n")[:-1])
    return written.replace("null", None).str.strip_chars('"')
