"""Two runs side by side."""

from typing import Any, NamedTuple

import numpy as np
import polars as pl

from worker.report.contents import TENANTS_DRAWN
from worker.report.folder import ReplayFolder, ReportError, reading
from worker.report.scorecard import Cell, Line, lines
from worker.report.transactions import MEASURED_FRAUD, largest
from worker.settings import EngineSettings
from worker.settings.section import flatten

_SHOWN = 15
_IDENTITY = "tenant", "id", "time"


class Only(NamedTuple):
    """The frauds that one run caught and the other did not."""

    frauds: int
    money: list[tuple[str | None, float]]
    largest: list[dict[str, Any]]


class Comparison(NamedTuple):
    runs: tuple[ReplayFolder, ReplayFolder]
    caveat: str | None
    """Why the runs cannot be compared in full."""
    settings: dict[str, tuple[Any, Any]]
    figures: dict[str | None, dict[str, Line]]
    """Of all rows under None, and of some tenants. The sides are `a` and `b`, and a lead is `b`'s."""
    only: tuple[Only, Only] | None


def compare(a: ReplayFolder, b: ReplayFolder, chosen: list[str]) -> Comparison:
    shared = [name for name in (a.backtest() or {}).get("tenants", {}) if b.backtest(name)]
    if unknown := [name for name in chosen if name not in shared]:
        raise ReportError(f"{a.folder} and {b.folder} do not both have figures for tenant {unknown[0]!r}")
    tenants = chosen or (shared[:TENANTS_DRAWN] if len(shared) > 1 else [])
    caveat, only, draws = _obstacle(a, b), None, []
    if caveat is None:
        frauds = _table(a, "outcomes").filter(MEASURED_FRAUD), _table(b, "outcomes").filter(MEASURED_FRAUD)
        only = _only(*frauds), _only(*frauds[::-1])
        if _same(a, b, "period", "rows"):
            draws = [_draws(a), _draws(b)]
        else:
            caveat = (
                "The runs measure different periods, so their figures are not paired. "
                "Give both the same --measure-from and --label-delay."
            )
    figures = {name: _figures(a, b, name, draws) for name in (None, *tenants)}
    return Comparison((a, b), caveat, _differing(a, b), figures, only)


def _obstacle(a: ReplayFolder, b: ReplayFolder) -> str | None:
    for run in a, b:
        if not (backtest := run.backtest()):
            return f"{run.name} has no labels, so what it caught is unknown. Replay it with --labels COLUMN."
        if "data" not in backtest:
            return f"{run.name} is from an older release, so the runs cannot be paired. Replay it again."
    if not _same(a, b, "data"):
        return (
            "The runs are of different transactions or labels, so a difference may be the data's doing. "
            "Replay the same files with the same --labels."
        )
    return None


def _same(a: ReplayFolder, b: ReplayFolder, *keys: str) -> bool:
    first, second = a.backtest() or {}, b.backtest() or {}
    return all(first[key] == second[key] for key in keys)


def _table(run: ReplayFolder, name: str) -> pl.DataFrame:
    with reading(run.folder):
        if (table := run.table(name)) is None:
            raise FileNotFoundError(f"it has no {name}.parquet")
        return table


def _draws(run: ReplayFolder) -> dict[tuple[str | None, str], list[float]]:
    return {(tenant, figure): draws for tenant, figure, draws in _table(run, "resamples").iter_rows()}


def _differing(a: ReplayFolder, b: ReplayFolder) -> dict[str, tuple[Any, Any]]:
    def of(run: ReplayFolder) -> dict[str, Any]:
        backtest = run.backtest() or {}
        options = {
            f"--{key.replace('_', '-')}": backtest.get(key)
            for key in ("judge", "label_delay", "measure_from")
        }
        # Read again, so that a key which an older release lacked has its default.
        return flatten(EngineSettings.from_dict(run.summary.settings).to_dict()) | options

    first, second = of(a), of(b)
    pairs = {key: (first.get(key), second.get(key)) for key in first | second}
    return {key: pair for key, pair in pairs.items() if pair[0] != pair[1]}


def _figures(
    a: ReplayFolder,
    b: ReplayFolder,
    tenant: str | None,
    draws: list[dict[tuple[str | None, str], list[float]]],
) -> dict[str, Line]:
    cards = [lines(own) if (own := run.backtest(tenant)) else {} for run in (a, b)]
    figures = {}
    for key, line in (cards[0] | cards[1]).items():
        first, second = (card[key].sides["alerts"] if key in card else Cell(None) for card in cards)
        lead = None
        if draws and all((tenant, key) in own for own in draws):
            # Every backtest weights an account alike in its nth resample, so the draws are pairs.
            differences = np.subtract(draws[1][tenant, key], draws[0][tenant, key])
            lead = np.quantile(differences, (0.025, 0.975)).tolist()
        figures[key] = line._replace(sides={"a": first._replace(lead=lead), "b": second})
    return figures


def _only(ours: pl.DataFrame, theirs: pl.DataFrame) -> Only:
    missed = theirs.filter(alert=False).select(*_IDENTITY, their_probability="probability")
    frauds = ours.filter("alert").join(missed, _IDENTITY, maintain_order="left")
    money = frauds.group_by("currency").agg(pl.col("amount").abs().sum()).sort("currency")
    return Only(len(frauds), money.rows(), largest(frauds, _SHOWN))
