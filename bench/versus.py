"""Average precision from day 60, with labels 7 days late, beside a team's own LightGBM on all columns.

python -m bench.versus [SET]... [--data DIR] [--seeds N] [--no-peer] [--set KEY=VALUE]...

Under `selected`, LightGBM learns from the rows that oddsmith sent to review.
"""

import tempfile
from pathlib import Path

import click
import numpy as np

from bench.calibration import FitsOnly
from bench.peers import lightgbm_model
from bench.sets import DECLARED, frame_of, from_day_60, settings_of
from worker.ranker import average_precision
from worker.replay.backtest import Backtest
from worker.replay.files import replay
from worker.settings import Duration
from worker.tables import read


def compare(name: str, data: Path, seeds: int, peer: bool, more: tuple[str, ...], scratch: Path) -> None:
    frame, settings = frame_of(name, data), settings_of(name, *more)
    frame.write_parquet(scratch / "set.parquet")
    dataset = read([scratch / "set.parquet"], settings.input, settings, labels="fraud")
    late, fraud = from_day_60(frame).to_numpy(), frame["fraud"].to_numpy()

    def show(title: str, rankings: list[np.ndarray], rival: str, theirs: np.ndarray | None) -> None:
        ours = [average_precision(np.nan_to_num(each[late]), fraud[late]) for each in rankings]
        beside = "" if theirs is None else f"; {rival} {average_precision(theirs[late], fraud[late]):.3f}"
        print(
            f"{name}, {title}: {np.mean(ours):.3f} ({min(ours):.3f} to {max(ours):.3f}){beside}", flush=True
        )

    for judge in ("all", "selected"):
        runs = []
        for seed in range(seeds):
            with FitsOnly(scratch / "out") as folder:
                seeded = settings_of(name, f"forest.seed={seed}", *more)
                runs.append(
                    replay(dataset, seeded, folder, backtest=Backtest(judge, Duration.parse("7d"))).results
                )
        asked = None if judge == "all" else (runs[0]["alert"] > 0) | runs[0]["sampled"]
        theirs = lightgbm_model.scores(frame, settings.features.transfers, asked) if peer else None
        show(judge, [run["probability"] for run in runs], "LightGBM", theirs)
    show("score", [run["score"] for run in runs], "sorting by amount", frame["amount"].to_numpy())


@click.command(help=__doc__)
@click.argument("names", nargs=-1, type=click.Choice(list(DECLARED)))
@click.option("--data", type=click.Path(path_type=Path), default="../shared/data")
@click.option("--seeds", default=3)
@click.option("--peer/--no-peer", default=True)
@click.option("--set", "more", multiple=True)
def main(names: tuple[str, ...], data: Path, seeds: int, peer: bool, more: tuple[str, ...]) -> None:
    for name in names or DECLARED:
        with tempfile.TemporaryDirectory() as scratch:
            compare(name, data, seeds, peer, more, Path(scratch))


if __name__ == "__main__":
    main()
