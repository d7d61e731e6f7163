"""Two workers under a seeded run of faults, then the proof that nothing was lost, repeated or changed.

python -m bench.soak [--transactions 2000000] [--tenants 50] [--faults 50] [--seed 0]
                     [--brokers 1] [--kafka 4.2.0] [--quota BYTES_A_SECOND]
"""

import random
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import closing
from pathlib import Path

import click
import polars as pl
from confluent_kafka import Producer

from bench.kafka import encoded, produce
from tests.kafka.broker import VERSION, JavaCluster, running
from tests.kafka.deployment import Deployment, Worker, until
from tests.kafka.quotas import set_quotas
from worker.simulator import simulate

SETTINGS = {
    "topics.partitions": 6,  # so that a third worker gets some
    "kafka.session_timeout": "3s",
    "kafka.transaction_timeout": "20s",
    "snapshot.every": "3s",
    "calibration.every": "10s",
    "labels.coverage": "all",
    "labels.maturity": "2d",
}
WRITER, SNAPSHOTS = "worker.kafka.client.writer:Writer.", "worker.kafka.state.snapshots:Snapshots."
STEPS = [
    *(
        (WRITER + step, "after", 2, source)
        for step in ("_begin", "_send", "_send_offsets", "_end")
        for source in (".transactions-", "-log-")
    ),
    (SNAPSHOTS + "write", "after", 2),
    (SNAPSHOTS + "_seal", "after", 1),
    ("worker.engine.snapshot:restore", "after", 2),  # the first is the warm-up's
]


class Soak:
    """Each public method but `feed` is a fault. All of them strike with input on its way."""

    def __init__(self, cluster: JavaCluster, site: Deployment, frame: pl.DataFrame, faults: int, seed: int):
        self.cluster, self.site, self.frame, self.random = cluster, site, frame, random.Random(seed)
        self.slices = frame.iter_slices(-(-len(frame) // (faults + 1)))
        self.steps: list[tuple] = []
        self.workers = [self._started(), self._started()]

    def feed(self) -> None:
        if (part := next(self.slices, None)) is not None:
            produce(self.site, part)

    def kill_at_a_step(self) -> str:
        self.steps = self.steps or self.random.sample(STEPS, len(STEPS))
        name, when, call, *source = self.steps.pop()
        doomed = self.site.start(signals=[[name, when, call, "SIGKILL", *source]])
        until(lambda: doomed.process.poll() is not None or doomed.events("partitions assigned"))
        self.feed()
        # Its partitions may have run dry. Resent rows make it commit, and are rejected as duplicates.
        until(lambda: doomed.process.poll() is not None or self._resend())
        assert doomed.exit_code() == -signal.SIGKILL
        return f"{name.partition(':')[2]} {' '.join(source)}"

    def kill_at_random(self) -> None:
        self._underway()
        self._pick().kill()
        self.workers.append(self._started())

    def join_and_leave(self) -> None:
        self._underway()
        self.workers.append(self._started())
        self._pick().stop()

    def freeze(self) -> None:
        self._underway()
        frozen = self.random.choice(self.workers).process
        frozen.send_signal(signal.SIGSTOP)
        time.sleep(self.random.uniform(3.5, 5))
        frozen.send_signal(signal.SIGCONT)

    def kill_a_broker(self) -> None:
        self._underway()
        broker = self.random.choice(self.cluster.brokers)
        broker.kill()
        broker.start()
        self._in_sync()

    def freeze_a_broker(self) -> None:
        self._underway()
        with self.random.choice(self.cluster.brokers).frozen():
            time.sleep(self.random.uniform(5, 20))  # the others give it up after 9 s
        self._in_sync()

    def reject_batches(self) -> None:
        def refusals() -> int:
            return sum(worker.log.read_text().count("MessageSizeTooLarge") for worker in self.workers)

        before = refusals()
        self.site.alter("decisions", {"max.message.bytes": 200})
        self.feed()
        until(lambda: refusals() > before)
        self.site.alter("decisions", {"max.message.bytes": 1_048_588})

    def abort_input(self) -> None:
        producer = Producer(self.site.client | {"transactional.id": "soak-aborter"})
        producer.init_transactions()
        producer.begin_transaction()
        for value in encoded(self.frame.head(1000).with_columns(id=pl.format("aborted-{}", "id"))):
            producer.produce(self.site.topics.name("transactions"), value)
        producer.flush()
        self.feed()
        producer.abort_transaction()

    def compact_and_restore(self) -> None:
        eager = {"segment.ms": 500, "min.cleanable.dirty.ratio": 0.01, "min.compaction.lag.ms": 0}
        self.site.alter("state", eager)
        self.kill_at_random()

    def _underway(self) -> None:
        self.feed()
        time.sleep(self.random.random() / 4)

    def _in_sync(self) -> None:
        """With a second broker out, Kafka itself would refuse to write."""

        def whole() -> bool:
            topics = self.site.admin.list_topics(timeout=60).topics.values()
            return all(len(p.isrs) == len(p.replicas) for topic in topics for p in topic.partitions.values())

        until(whole)

    def _resend(self) -> None:
        produce(self.site, self.frame.head(200), judged=False)

    def _pick(self) -> Worker:
        return self.workers.pop(self.random.randrange(2))

    def _started(self) -> Worker:
        worker = self.site.start()
        worker.wait_for("partitions assigned")
        return worker


# A kill at a step has a turn for each of its many steps.
FAULTS = [
    *[Soak.kill_at_a_step] * 3,
    Soak.kill_at_random,
    Soak.join_and_leave,
    Soak.freeze,
    Soak.kill_a_broker,
    Soak.freeze_a_broker,
    Soak.reject_batches,
    Soak.abort_input,
    Soak.compact_and_restore,
]


def oddsmith(*arguments: object) -> subprocess.CompletedProcess[str]:
    command = [Path(sys.executable).with_name("oddsmith"), *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True)
    shown = result.stderr.splitlines()[-1] if result.returncode else result.stdout.rstrip()
    print(f"oddsmith {arguments[0]}: exit {result.returncode}\n{shown}", flush=True)
    return result


def check_once(recording: Path, frame: pl.DataFrame) -> None:
    schema = {"tenant": pl.String, "id": pl.String, "sequence": pl.Int64}
    decided = pl.scan_ndjson(recording / "decisions" / "*.jsonl", schema=schema).collect()
    lost = len(frame.join(decided, on=["tenant", "id"], how="anti"))
    unsent = len(decided.join(frame, on=["tenant", "id"], how="anti"))
    repeated = len(decided) - decided.n_unique(["tenant", "id"])
    broken = len(decided.filter(pl.col("sequence").diff().over("tenant") != 1))
    print(
        f"{len(frame):,} sent, {len(decided):,} decided: {lost} lost, {repeated} repeated, "
        f"{unsent} aborted or never sent, {broken} breaks in sequence"
    )
    assert lost == repeated == unsent == broken == 0


def alter_one(recording: Path, chance: random.Random) -> None:
    path = chance.choice(sorted((recording / "decisions").iterdir()))
    data = path.read_bytes()
    at = data.index(b'"alert":false', chance.randrange(len(data) // 2))
    path.write_bytes(data[:at] + data[at:].replace(b"false", b"true", 1))


@click.command()
@click.option("--transactions", default=2_000_000)
@click.option("--tenants", default=50)
@click.option("--faults", default=50)
@click.option("--seed", default=0)
@click.option("--brokers", default=1)
@click.option("--kafka", default=VERSION, help="The brokers' version.")
@click.option(
    "--quota", type=int, help="Bytes a second that the workers may read, and write, at each broker."
)
def main(
    transactions: int, tenants: int, faults: int, seed: int, brokers: int, kafka: str, quota: int | None
) -> None:
    frame, chance = simulate(seed, transactions=transactions, tenants=tenants), random.Random(seed)
    plan = [FAULTS[turn % len(FAULTS)] for turn in range(faults)]
    chance.shuffle(plan)
    folder = Path(tempfile.mkdtemp(prefix="oddsmith-soak-"))
    recording, began = folder / "recording", time.monotonic()
    print(f"The workers' logs and the recording stay in {folder}", flush=True)
    with (
        running(JavaCluster(brokers, kafka)) as cluster,
        closing(Deployment(cluster.address, folder, SETTINGS)) as site,
    ):
        site.command("topics")
        if quota:
            set_quotas(cluster.address, consumer_byte_rate=quota, producer_byte_rate=quota)
        soak = Soak(cluster, site, frame, faults, seed)
        soak.feed()
        for turn, fault in enumerate(plan, 1):
            detail = fault(soak) or ""
            print(f"{turn:3} {time.monotonic() - began:4.0f}s {fault.__name__} {detail}", flush=True)
            for worker in soak.workers:
                assert worker.process.poll() is None, f"a worker gave up: see {worker.log}"
            if turn == faults // 2:
                assert oddsmith("record", "--out", recording, *site.arguments()).returncode == 0
        site.drain()
        for worker in soak.workers:
            worker.stop()
        assert oddsmith("record", "--out", recording, *site.arguments()).returncode == 0
        events = Counter(event["event"] for worker in site.workers for event in worker.events())
    print(
        ", ".join(
            f"{events[name]} {name}"
            for name in (
                "partition taken",
                "partition interrupted",
                "snapshot written",
                "throttled by a Kafka quota",
            )
        )
    )
    check_once(recording, frame)
    assert oddsmith("verify", recording).returncode == 0
    alter_one(recording, chance)
    assert "altered decision" in oddsmith("verify", recording).stderr
    print("Passed.")


if __name__ == "__main__":
    main()
