"""banksim and its judgments as a backlog on eight partitions, read by two workers with a restart midway.

python -m bench.backlog [--data DIR]
"""

import tempfile
from contextlib import closing
from pathlib import Path

import click
import numpy as np
import polars as pl

from bench.calibration import FitsOnly
from bench.kafka import encoded, published
from tests.kafka.broker import JavaBroker, running
from tests.kafka.deployment import Deployment, until
from tests.kafka.traffic import logged
from worker.ranker import average_precision
from worker.replay.files import replay
from worker.settings import EngineSettings
from worker.settings.input import InputSettings
from worker.tables import read


def produce(site: Deployment, frame: pl.DataFrame) -> None:
    """Keyed by account, each day's transactions and then the judgments of the week before."""
    verdicts = frame.select("tenant", "id", pl.col("time") + pl.duration(days=7), productive="fraud")
    for (day,), rows in frame.group_by("time", maintain_order=True):
        for key, value in zip(rows["account"], encoded(rows), strict=True):
            site.producer.produce(site.topics.name("transactions"), value, key)
        site.produce("judgments", encoded(verdicts.filter(time=day)))


def decide(site: Deployment, rows: int) -> pl.DataFrame:
    partitions = site.partitions("decisions")
    for goal in (rows // 2, rows):
        workers = [site.start(), site.start()]
        until(lambda goal=goal: published(site, partitions) >= goal)
        if goal == rows:
            site.drain()
        for worker in workers:
            worker.stop()
    lines = b"\n".join(record.value() for record in site.records("decisions"))
    return pl.read_ndjson(lines, infer_schema_length=None)


@click.command(help=__doc__)
@click.option("--data", type=click.Path(path_type=Path), default="../shared/data")
def main(data: Path) -> None:
    frame = pl.read_parquet(path := data / "banksim.parquet").with_columns(tenant=pl.lit("default"))
    with tempfile.TemporaryDirectory() as name, running(JavaBroker(tuned=True)) as broker:
        with closing(Deployment(broker.address, Path(name), {"calibration.every": "1s"})) as site:
            site.create("transactions", 8)
            site.command("topics")
            produce(site, frame)
            decisions = decide(site, len(frame))
            fits, rejected = {(fit["fit"], fit["shape"]) for fit in site.read("fits")}, site.read("rejected")
            secret = next(iter(logged(site).values()))[0][1].secret
        with FitsOnly(Path(name, "ordered")) as folder:
            ordered = replay(read([path], InputSettings()), EngineSettings(), folder, secret=secret).results

    assert sorted(decisions["id"]) == sorted(frame["id"])
    assert set(decisions.drop_nulls("fit").select("fit", "shape").unique().iter_rows()) <= fits
    print(f"{len(decisions):,} decisions, one a transaction; {len(rejected)} rejected; each fit is published")
    print("reasons:", dict(decisions["reason"].value_counts(sort=True).iter_rows()))
    scored = frame.join(decisions.select("id", "score"), on="id", maintain_order="left")
    late = (frame["time"] >= frame["time"][0] + np.timedelta64(60, "D").item()).to_numpy()
    fraud = frame["fraud"].to_numpy()[late]
    ours, best = (average_precision(s[late], fraud) for s in (scored["score"].to_numpy(), ordered["score"]))
    print(f"average precision of score from day 60: {ours:.3f}; in order, {best:.3f}")


if __name__ == "__main__":
    main()
