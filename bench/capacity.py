"""A day's capacity on each data set, and the default queue, with reviews a day late and reports after a week.

python -m bench.capacity [SET]... [--data DIR] [--per-day N] [--judge selected|both|all]
"""

import tempfile
from pathlib import Path

import click
import numpy as np

from bench.calibration import FitsOnly
from bench.sets import PUBLIC, frame_of, from_day_60, settings_of
from worker.replay.backtest import Backtest
from worker.replay.files import replay
from worker.settings import Duration
from worker.tables import read


@click.command(help=__doc__)
@click.argument("names", nargs=-1, type=click.Choice(PUBLIC))
@click.option("--data", type=click.Path(path_type=Path), default="../shared/data")
@click.option("--per-day", default=20)
@click.option("--judge", default="both")
def main(names: tuple[str, ...], data: Path, per_day: int, judge: str) -> None:
    for name in names or PUBLIC:
        frame, settings = frame_of(name, data), settings_of(name)
        dataset = read([data / f"{name}.parquet"], settings.input, settings, labels="fraud")
        late, day = from_day_60(frame).to_numpy(), frame["time"].dt.epoch("d").to_numpy()
        fraud, amount = frame["fraud"].to_numpy() & late, frame["amount"].to_numpy()
        capacity = f"review.per_day={per_day}"
        for more in (), (capacity,), (capacity, "review.order=loss"):
            with tempfile.TemporaryDirectory() as path, FitsOnly(Path(path)) as folder:
                backtest = Backtest(judge, Duration.parse("7d"))
                results = replay(dataset, settings_of(name, *more), folder, backtest=backtest).results
            alert, p = results["alert"], results["probability"]
            used, given = np.bincount(day - day[0], alert | results["sampled"]), late & ~np.isnan(p)
            money = amount[fraud & alert].sum() / amount[fraud].sum()
            print(
                f"{name} {' '.join(more) or 'defaults'}: {used.mean():.1f} a day, {used.max():.0f} at most; "
                f"caught {alert[fraud].mean():.1%} of frauds and {money:.1%} of their money; "
                f"{(~alert & (p >= 0.5)).sum():,} certain with no alert; predicted over actual "
                f"{p[given].sum() / max(fraud[given].sum(), 1):.2f} on {given.sum() / late.sum():.0%}",
                flush=True,
            )


if __name__ == "__main__":
    main()
