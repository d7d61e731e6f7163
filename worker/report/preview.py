"""For the terminal: how input was read, so that a wrong mapping shows before it costs anything."""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any

import msgspec
import numpy as np
from rich import box
from rich.console import Group
from rich.table import Table
from rich.text import Text

from worker.settings import Settings
from worker.wire.batch import JUDGMENT, UNKNOWABLE, Batch
from worker.wire.contract import places
from worker.wire.declared import kinds_of
from worker.wire.joined import fields_of
from worker.wire.outgoing import Rejected

_PARTS_SAMPLED = 10_000
_REASONS_SHOWN = 20
_STAND_INS = {"tenant": "(always 'default')", "id": "(made from the row)"}


def preview(
    batch: Batch,
    rejected: Sequence[Rejected],
    settings: Settings,
    rows: int = 5,
    absent: Collection[str] = (),
) -> Group:
    """The totals, each field's fill rate, the first `rows` rows as messages, and rejections by reason.

    `absent` names the fields that are known to have no column.
    """
    judgments = batch.rows.dtype == JUDGMENT
    kind = "judgments" if judgments else "transactions"
    parts: list[Text | Table] = [Text(f"{len(batch):,} {kind} read, {len(rejected):,} rejected", "bold")]
    if len(batch):
        first, last = batch.rows["time"].min(), batch.rows["time"].max()
        tenants = ", ".join(map(repr, sorted(batch.tenants)[:5]))
        more = f" and {len(batch.tenants) - 5:,} more" if len(batch.tenants) > 5 else ""
        parts.append(Text(f"Times: {_moment(first)} to {_moment(last)}\nTenants: {tenants}{more}"))
        if not judgments:
            least, middle, most = np.quantile(batch.rows["amount"], [0, 0.5, 1])
            parts.append(Text(f"Amounts: {least:,.2f} to {most:,.2f}, median {middle:,.2f}"))
        parts.append(_fields(batch, settings, judgments, absent))
        for message in batch.take(np.arange(min(rows, len(batch)))).messages().values():
            filled = {name: value for name, value in message.items() if value is not None or judgments}
            parts.append(plain(msgspec.json.encode(filled, order="sorted").decode()))
    if rejected:
        parts.append(_rejections(rejected))
    return Group(*parts)


def fill_rates(batch: Batch, names: Sequence[str]) -> dict[str, float]:
    """The share of rows with a value. A part of an object, such as `signals.risk`, is sampled."""
    sample = np.arange(0, len(batch), len(batch) // _PARTS_SAMPLED + 1)
    objects: dict[str, list[Any]] = {
        name: batch.texts[name].take(sample).values() for name in ("signals", "carry") if name in batch.texts
    }
    rates = {}
    for name in names:
        whole, _, part = name.partition(".")
        if part:
            filled = [
                value is not None and value.get(part) is not None for value in objects.get(whole, [None])
            ]
            rates[name] = float(np.mean(filled))
        elif name in batch.texts:
            rates[name] = float(np.mean(batch.texts[name].filled))
        elif name == "transaction_time":
            rates[name] = float(np.mean(batch.rows["made_at"] > 0))
        elif name == "productive":
            rates[name] = float(np.mean(batch.rows["label"] != UNKNOWABLE))
        else:
            rates[name] = float(name in ("tenant", "time", "amount", "debit", "credit", "weight", "source"))
    return rates


def _fields(batch: Batch, settings: Settings, judgments: bool, absent: Collection[str]) -> Table:
    parts = places(settings.input, judgments, kinds_of(settings))
    where = {name: " + ".join(parts[part] for part in own) for name, own in fields_of(parts).items()}
    table = Table("Field", "Read from", "Filled", "If you have it", box=box.SIMPLE_HEAD)
    table.columns[2].justify = "right"
    for name, rate in fill_rates(batch, list(where)).items():
        if name not in ("signals", "carry") or (rate and name not in absent):
            hint = "" if rate or name.startswith("carry.") else f"--map {name}=..."
            share = f"{min(max(rate, 0.001), 0.999) if 0 < rate < 1 else rate:.1%}"
            place = where[name]
            if name in absent:
                place = _STAND_INS.get(name, "(in signals)" if rate and "." in name else "(no column)")
            table.add_row(plain(name), plain(place), share, plain(hint))
    return table


def _rejections(rejected: Sequence[Rejected]) -> Table:
    counts = Counter((refusal.reason, refusal.field) for refusal in rejected)
    firsts = {(refusal.reason, refusal.field): refusal for refusal in reversed(rejected)}
    table = Table("Rejected", "Reason", "The first of them", box=box.SIMPLE_HEAD)
    table.columns[2].overflow = "fold"
    for key, count in counts.most_common(_REASONS_SHOWN):
        first = firsts[key]
        place = "row" if first.partition is None else f"partition {first.partition}, offset"
        lines = first.message, f"{first.source}, {place} {first.offset}", (first.input or "")[:200]
        table.add_row(f"{count:,}", first.reason, Text("\n").join(map(plain, lines)))
    return table


def _moment(time: int) -> str:
    return f"{np.datetime64(int(time), 'us').astype('M8[s]')}Z"


def plain(text: str) -> Text:
    """Users' text, with no markup and no control characters for a terminal to obey."""
    return Text("".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text))
