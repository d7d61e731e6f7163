"""Chooses the forest's axes for declared columns, and shows each set under a choice made without it.

python -m bench.axes [--data DIR] [--seeds N]

A candidate is judged by its mean gain in the score's average precision from day 60. It is out if columns
that say nothing then cost any of the choosing sets 5%.
"""

from pathlib import Path

import click
import numpy as np
import polars as pl

from bench.sets import DECLARED, frame_of, from_day_60, settings_of
from worker.features import Features, events, key_hashes
from worker.features.axes import Axes, axis_table
from worker.features.feature import AXES, CONDUCT, SETTING, Axis
from worker.forest import Forest
from worker.ranker import average_precision

ROWS = 900_000
_PASSING, _CHAINS = {"pass_through": Axis(AXES)}, {"hops": Axis(CONDUCT, 1, 4), "cycle": Axis(CONDUCT, 2, 4)}
_FAINT = {"deviation": Axis(CONDUCT, 2, 16, 0.2), "extremity": Axis(CONDUCT, 2, 5)}
CANDIDATES = {
    "transfers": {
        "pass-through": _PASSING,
        "chains": _CHAINS,
        "both, on conduct": _CHAINS | {"pass_through": Axis(CONDUCT)},
        "both": _PASSING | _CHAINS,
    },
    "signals": {
        "faint deviation, and extremity": _FAINT,
        "full deviation": {"deviation": Axis(CONDUCT, 2, 16)},
        **{f"coincidence from {n}": _FAINT | {"coincidence": Axis(SETTING, n, 6 * n)} for n in (12, 16, 20)},
    },
    "keys and times": {
        f"reach {reach}": {
            "relative_novelty": Axis(CONDUCT, 3, 12, reach / 2),
            "sharing": Axis(CONDUCT, 3, 18, reach),
            "recency": Axis(CONDUCT, 30, 3000, reach),
        }
        for reach in (0.15, 0.3, 1)
    },
}


class Observed:
    """A set's features. `noise` also declares transfers, and keys, a signal and a time that are random."""

    def __init__(self, name: str, frame: pl.DataFrame, noise: bool) -> None:
        own, random, rows = settings_of(name).features, np.random.default_rng(0), len(frame)
        keys, signals = (
            {name: frame[name].to_numpy() for name in names} for names in (own.keys, own.signals)
        )
        time = frame["time"].dt.epoch("s").to_numpy()
        times = {name: frame[name].dt.epoch("s").to_numpy() for name in own.times}
        if noise:
            keys |= {"few": random.zipf(1.5, rows) % 200, "unique": np.arange(rows)}
            signals |= {"skewed": random.lognormal(0, 1, rows)}
            times |= {"any": time - random.uniform(0, 3e7, rows)}
        features = Features(
            list(signals), keys=list(keys), times=list(times), transfers=own.transfers or noise
        )
        named = set(frame.columns) & {"account", "counterparty", "device", "category", "currency"}
        self.values = features.observe(
            events(time=time, amount=frame["amount"], **{name: frame[name] for name in named}),
            signals=np.column_stack(list(signals.values())) if signals else None,
            keys=key_hashes(rows, **keys) if keys else None,
            times=np.column_stack(list(times.values())) if times else None,
        )
        self.features, self.late, self.fraud = (
            features,
            from_day_60(frame).to_numpy(),
            frame["fraud"].to_numpy(),
        )
        self._known = {}

    def precision(self, replaced: set[str], axes: dict[str, Axis], seeds: int) -> float:
        """With the features whose names end in `replaced` put on `axes`, or on none."""
        features = [
            each._replace(axis=axes.get(end)) if (end := each.name.rpartition(".")[2]) in replaced else each
            for each in self.features.inventory
        ]
        if (table := axis_table(features, self.features.columns)) not in self._known:
            points = Axes(table, self.features.columns).coordinates(self.values)
            runs = (Forest(points.shape[1], seed=seed, surge=4).score_learn(points) for seed in range(seeds))
            self._known[table] = np.mean(
                [average_precision(run[self.late], self.fraud[self.late]) for run in runs]
            )
        return self._known[table]


@click.command(help=__doc__)
@click.option("--data", type=click.Path(path_type=Path), default="../shared/data")
@click.option("--seeds", default=3)
def main(data: Path, seeds: int) -> None:
    figures = {
        group: {name: {} for name in ("none", *candidates)} for group, candidates in CANDIDATES.items()
    }
    for name in DECLARED:
        frame = frame_of(name, data).head(ROWS)
        both = Observed(name, frame, False), Observed(name, frame, True)
        for group, candidates in CANDIDATES.items():
            replaced = {end for axes in candidates.values() for end in axes}
            for candidate, axes in ({"none": {}} | candidates).items():
                figures[group][candidate][name] = [each.precision(replaced, axes, seeds) for each in both]
        shipped, noisy = (each.precision(set(), {}, seeds) for each in both)
        print(
            f"{name}: {shipped:.3f} as shipped, and {noisy / shipped - 1:+.1%} with useless columns",
            flush=True,
        )

    for group, table in figures.items():
        print(group)
        for candidate, sets in table.items():
            print(
                f"  {candidate}: " + ", ".join(f"{clean:.3f} ({noisy:.3f})" for clean, noisy in sets.values())
            )
        for left_out in (None, *DECLARED):
            best = choice(table, [name for name in DECLARED if name != left_out])
            result = f", which gives it {table[best][left_out][0]:.3f}" if left_out else ""
            print(f"  without {left_out or 'none'}, the choice is {best!r}{result}")


def choice(table: dict, names: list[str]) -> str:
    def worth(candidate: str) -> tuple[bool, float]:
        sets = table[candidate]
        gain = np.mean([np.log(sets[name][0] / table["none"][name][0]) for name in names])
        return all(sets[name][1] >= 0.95 * sets[name][0] for name in names), gain

    return max(table, key=worth)


if __name__ == "__main__":
    main()
