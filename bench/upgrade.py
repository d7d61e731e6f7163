"""A deployment of an earlier release, on a real broker, is stopped and then continued by this one.

python -m bench.upgrade [--release cd5e80f]

The release is taken from git, and runs on the installed libraries.
"""

import io
import subprocess
import sys
import tarfile
import tempfile
import time
from contextlib import closing
from pathlib import Path

import click
import polars as pl

from bench.kafka import judgments, produce
from tests.kafka.broker import JavaBroker, running
from tests.kafka.deployment import Deployment, until
from worker.simulator import simulate

PAST, STEP, PROBE = 200_000, 20_000, 100


def older(site: Deployment, source: Path, *arguments: str) -> subprocess.Popen:
    command = [sys.executable, "-c", "from worker.cli import main; main()", *arguments, *site.arguments()]
    return subprocess.Popen(command, cwd=source, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def take_over(site: Deployment, source: Path, frame: pl.DataFrame, kill: bool) -> str:
    assert older(site, source, "topics").wait() == 0
    with older(site, source, "run", "--set=web.port=0", "--set=calibration.every=1s") as worker:
        try:
            for part in frame.head(PAST).iter_slices(STEP):
                produce(site, part, judged=False)
                site.drain()
                asked = [review["id"] for review in site.read("reviews")]
                site.produce("judgments", judgments(part.filter(pl.col("id").is_in(asked))))
                time.sleep(2)
            until(lambda: any(fit["fit"] and fit["ranker"] for fit in site.read("fits")))
            site.drain()
        finally:
            worker.kill() if kill else worker.terminate()
    until(lambda: site.members() == 0)

    began, sent = time.monotonic(), PAST
    site.start()
    produce(site, frame[PAST - 1 : PAST], judged=False)
    latest = []
    while not (latest and latest[-1]["probability"]):
        sent += produce(site, frame.slice(sent, PROBE), judged=False)
        site.drain()
        seconds, latest = time.monotonic() - began, site.wait_for("decisions", sent)
    assert sorted(each["id"] for each in latest) == sorted(frame["id"][:sent])
    assert [each["reason"] for each in site.read("rejected")] == ["duplicate"]
    lacking = sum(each["probability"] is None for each in latest[PAST:])
    return (
        f"{sent:,} decisions, one each; a probability {seconds:.1f} s after the start, and {lacking} without"
    )


@click.command(help=__doc__)
@click.option("--release", default="cd5e80f")
def main(release: str) -> None:
    frame = simulate(transactions=PAST + STEP, tenants=1, fraud_share=0.01)
    with tempfile.TemporaryDirectory() as name, running(JavaBroker(tuned=True)) as broker:
        archive = subprocess.check_output(
            ["git", "archive", release, "worker"], cwd=Path(__file__).parents[1]
        )
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(name, filter="data")
        for how, kill in (("SIGTERM", False), ("kill -9, with no snapshot", True)):
            with closing(Deployment(broker.address, Path(name), {})) as site:
                print(f"After {how}: {take_over(site, Path(name), frame, kill)}", flush=True)


if __name__ == "__main__":
    main()
