"""The demo: a backtest on the simulator's stream."""

from pathlib import Path

import numpy as np
from rich.console import Console

from worker import tables
from worker.numeric import Array
from worker.replay import files, terminal
from worker.replay.backtest import Backtest
from worker.replay.output import Folder
from worker.replay.run import Run, Source
from worker.settings import Duration, EngineSettings
from worker.settings.duration import DAY
from worker.simulator import PATTERNS, simulate

# Reviewers answer within a day, and victims complain after a week. The first weeks are for learning.
BACKTEST = Backtest("both", Duration(7 * DAY), measure_from=20 * DAY, review_delay=Duration(DAY))


def demo(out: Path, settings: EngineSettings, transactions: int) -> None:
    console = Console(highlight=False, soft_wrap=True)
    console.print(f"Scoring {transactions:,} simulated transactions. No real payment is behind them.")
    console.print("The first run also compiles the engine, which takes about half a minute.")
    stream = simulate(settings.forest.seed, transactions=transactions)
    out.mkdir(parents=True, exist_ok=True)
    stream.write_parquet(path := out / "simulated.parquet")
    run = Run(
        files=(Source.of(path, out),),
        simulated=True,
        settings=settings.engine(),
        labels="fraud",
        backtest=BACKTEST,
    )
    dataset = tables.read([path], run.input, settings, labels=run.labels)
    with Folder(out, run) as folder, terminal.progress(transactions) as progress:
        replayed = files.replay(dataset, settings, folder, backtest=BACKTEST, progress=progress)
    terminal.show(replayed.summary, out)

    measured = BACKTEST.measured(dataset)
    patterns = stream["pattern"].fill_null("").to_numpy()[measured]
    rows = [_recall(name, replayed.results["alert"][measured][patterns == name]) for name in PATTERNS]
    console.print("", terminal.table(("Simulated pattern", "frauds", "recall of alerts"), rows), "")


def _recall(pattern: str, alerts: Array) -> tuple[str, ...]:
    return pattern, f"{len(alerts):,}", f"{np.mean(alerts):.0%}" if len(alerts) else "unknown"
