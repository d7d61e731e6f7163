"""How true the probabilities are on the public data sets, and how often bounds and sets hold in simulation.

python -m bench.calibration [all] [selected] [simulated] [--data DIR] [--seeds N] [--no-ranker]
"""

import tempfile
from pathlib import Path

import click
import numpy as np

from bench.known_truth import WORLDS, World, bounds_by_decade, conformal_coverage
from worker.calibration import brier_score
from worker.engine.outputs import Outputs
from worker.numeric import Array
from worker.replay.backtest import Backtest
from worker.replay.files import replay
from worker.replay.output import Folder
from worker.settings import Duration, EngineSettings
from worker.settings.input import InputSettings
from worker.tables import Dataset, read
from worker.wire.batch import PRODUCTIVE

PARTS = ("all", "selected", "simulated")
DATA_SETS = ("handbook", "banksim")
DRIFTS = {"weak": World(1.0, rate=0.03), "strong": World(2.0), "part hidden": World(3.0, hidden=0.5)}


class FitsOnly(Folder):
    """A backtest's decisions would fill a gigabyte."""

    def write(self, outputs: Outputs) -> None:
        super().write(Outputs(fits=outputs.fits))


def backtest(dataset: Dataset, judge: str, seed: int, ranker: bool) -> tuple[Array, Array]:
    """Results and labels from day 60 on, with labels 7 days late."""
    settings = EngineSettings.from_dict({"forest": {"seed": seed}, "ranker": {"enabled": ranker}})
    plan = Backtest(judge, Duration.parse("7d"), Duration.parse("60d"))
    with tempfile.TemporaryDirectory() as path, FitsOnly(Path(path)) as folder:
        results = replay(dataset, settings, folder, backtest=plan).results
    measured = plan.measured(dataset)
    return results[measured], dataset.labels[measured] == PRODUCTIVE


def describe(results: Array, fraud: Array) -> float:
    """Print one backtest's line, and give its predicted over actual frauds."""
    known = ~np.isnan(results["probability"])
    p, y, below = results["probability"][known].astype(np.float64), fraud[known], results["alert"][known] == 0
    print(
        f"predicted/actual {p.sum() / y.sum():.3f}, below the line {p[below].sum() / y[below].sum():.3f}; "
        f"Brier {brier_score(p, y):.5f}, base rate's {y.var():.5f}; "
        f"probability on {known.mean():.1%} of rows, {known[fraud].mean():.1%} of frauds",
        flush=True,
    )
    return p.sum() / y.sum()


def judge_all(name: str, dataset: Dataset, ranker: bool) -> None:
    results, fraud = backtest(dataset, "all", 0, ranker)
    print(f"{name}, all judged: ", end="")
    describe(results, fraud)
    p = results["probability"].astype(np.float64)
    for decade in range(-9, 0):
        own = np.floor(np.log10(p)) == decade
        predicted, actual = p[own].sum(), fraud[own].sum()
        if max(predicted, actual) >= 100:
            print(f"  from 1e{decade}: {predicted:.0f} / {actual} = {predicted / max(actual, 1):.3f}")


def judge_selected(name: str, dataset: Dataset, ranker: bool, seeds: int) -> None:
    ratios = np.zeros(seeds)
    for seed in range(seeds):
        print(f"{name}, selected, seed {seed}: ", end="")
        ratios[seed] = describe(*backtest(dataset, "selected", seed, ranker))
    inside = np.count_nonzero((ratios >= 0.75) & (ratios <= 1.33))
    print(f"  mean {ratios.mean():.3f}; {inside} of {seeds} within 0.75-1.33")


def simulated() -> None:
    for judge, rows in (("selected", 400_000), ("all", 150_000)):
        for name, world in WORLDS.items():
            print(f"{name} ranking, {judge} judged")
            for decade, coverage, excess in bounds_by_decade(world, judge, rows, seeds=200):
                print(f"  bounds from 1e{decade}: cover {coverage:.1%}, {excess:.1f} times the width needed")
            counts = conformal_coverage([world] * 60 + [DRIFTS[name]] * 60, judge, rows // 5, seed=0)
            for when, span in (("steady", counts[10:60]), ("after a drift", counts[60:])):
                others, others_held, frauds, frauds_held, both = span.sum(axis=0)
                print(
                    f"  sets, {when}: cover {frauds_held / frauds:.1%} of {frauds:.0f} productive and "
                    f"{others_held / others:.1%} of unproductive; {both / (frauds + others):.0%} hold both"
                )


@click.command(help=__doc__)
@click.argument("parts", nargs=-1, type=click.Choice(PARTS))
@click.option("--data", type=click.Path(path_type=Path), default="../shared/data")
@click.option("--only", type=click.Choice(DATA_SETS), help="One data set.")
@click.option("--seeds", default=10)
@click.option("--ranker/--no-ranker", default=True)
def main(parts: tuple[str, ...], data: Path, only: str | None, seeds: int, ranker: bool) -> None:
    parts = parts or PARTS
    for name in () if parts == ("simulated",) else (only,) if only else DATA_SETS:
        dataset = read([data / f"{name}.parquet"], InputSettings(), labels="fraud")
        if "all" in parts:
            judge_all(name, dataset, ranker)
        if "selected" in parts:
            judge_selected(name, dataset, ranker, seeds)
    if "simulated" in parts:
        simulated()


if __name__ == "__main__":
    main()
