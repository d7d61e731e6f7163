"""What a change of shape costs: in probabilities, through Kafka, and in time and memory for a large tenant.

python -m bench.reshape [--data DIR]
"""

import time
import tracemalloc
from pathlib import Path

import click
import numpy as np
import polars as pl

from bench.kafka import deployed, encoded, produce
from tests.kafka.broker import JavaBroker, running
from tests.recording.staged import oddsmith
from worker import Scorer
from worker.engine.entries import Configure
from worker.ranker import average_precision
from worker.refit.evidence import freeze
from worker.refit.run import refit
from worker.settings.load import changed
from worker.simulator import simulate

SETTINGS = {"labels.coverage": "all", "labels.maturity": "8d", "calibration.every": "200ms"}
CHANGE = {"forest.trees": 40}


def reports(frame: pl.DataFrame) -> pl.DataFrame:
    return frame.filter("fraud").select(
        "tenant", "id", pl.col("time") + pl.duration(days=7), productive="fraud"
    )


def through_kafka(address: str, frame: pl.DataFrame, change: dict) -> str:
    """A day at a time, with frauds reported a week late. The change comes halfway."""
    days = [day for _, day in frame.group_by(pl.col("time").dt.date(), maintain_order=True)]
    with deployed(address, SETTINGS | {"topics.partitions": 1}) as site:
        site.start()
        for number, day in enumerate(days):
            if change and number == len(days) // 2:
                site.command("apply", settings=change)
            produce(site, day, judged=False)
            site.produce("judgments", encoded(reports(day)))
            site.drain()
            time.sleep(0.5)
        later = pl.concat(days[len(days) // 2 :])
        decisions = site.wait_for("decisions", len(frame))[-len(later) :]
        site.command("record", "--out", site.folder / "recording")
        verified = oddsmith("verify", site.folder / "recording").splitlines()[0]
    probability = np.array([each["probability"] for each in decisions], float)
    shapes = len({each["shape"] for each in decisions})
    return (
        f"{np.mean(probability > 0):.1%} of later rows have a probability, under {shapes} shapes; average "
        f"precision {average_precision(probability, later['fraud'].to_numpy()):.3f}. {verified}"
    )


def large_tenant() -> None:
    frame = simulate(transactions=4_500_000, tenants=1, days=100)
    scorer = Scorer(SETTINGS | {"memory.megabytes": 2048, "calibration.every": "10d"})
    scorer.judge(reports(frame))
    for part in frame.iter_slices(250_000):
        scorer.score(part)
    engine = scorer._driver.engine
    (tenant,) = engine.tenants.values()
    print(f"A tenant of {tenant.nbytes / 2**20:,.0f} MB, with {len(tenant.decisions):,} decisions")
    scorer.configure({"forest.trees": 26})  # compiles what a change needs
    for trees, traced in ((40, False), (41, True)):
        if traced:
            tracemalloc.start()
        marks = [time.perf_counter()]
        settings = changed(scorer.settings, {"forest.trees": trees}).engine()
        engine.apply(engine.offset + 1, Configure(settings.to_dict()))
        evidence = freeze(tenant, engine.offset)
        marks.append(time.perf_counter())
        entry = refit(evidence)
        marks.append(time.perf_counter())
        engine.apply(engine.offset + 1, entry)
        marks.append(time.perf_counter())
        assert (tenant.model.shape.trees, bool(tenant.fits.fit)) == (trees, True)
        if traced:
            print(f"  extra memory, LightGBM apart: {tracemalloc.get_traced_memory()[1] / 2**20:.0f} MB")
        else:
            copying, fitting, growing = np.diff(marks)
            print(f"  copying {copying:.2f} s, the refit {fitting:.2f} s, taking over {growing:.2f} s")


@click.command(help=__doc__)
@click.option("--data", type=click.Path(path_type=Path), default="../shared/data")
def main(data: Path) -> None:
    large_tenant()
    frame = pl.read_parquet(data / "banksim.parquet").with_columns(tenant=pl.lit("banksim"))
    with running(JavaBroker(tuned=True)) as broker:
        for name, change in (("unchanged", {}), ("forest.trees=40 halfway", CHANGE)):
            print(f"banksim, {name}: {through_kafka(broker.address, frame, change)}", flush=True)


if __name__ == "__main__":
    main()
