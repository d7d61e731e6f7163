"""How long one frozen broker of three holds up a worker and the commands. Each broker has a turn.

python -m bench.frozen_broker [--kafka 4.2.0]
"""

import json
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import click

from bench.soak import oddsmith
from tests.kafka.broker import VERSION, JavaCluster, running
from tests.kafka.deployment import Deployment, until
from tests.kafka.traffic import assert_unharmed, flowing

FROZEN_SECONDS = 20
"""At least. A broker stays frozen until the worker and the commands have got past it."""
SETTINGS = {"topics.partitions": 3, "forest.window": 100}
IMPATIENT = {
    "socket.timeout.ms": 2000,
    "request.timeout.ms": 2000,
    "topic.metadata.refresh.interval.ms": 1000,
}
"""So that the time measured is not that of the input's producer."""


def longest_wait(site: Deployment, since: float) -> float:
    """Seconds from a transaction being handed to its producer to its decision being written."""

    def times(role: str) -> dict[str, float]:
        return {
            json.loads(record.value())["id"]: record.timestamp()[1] / 1000 for record in site.records(role)
        }

    sent = times("transactions")
    decided = until(lambda: (found := times("decisions")).keys() >= sent.keys() and found)
    return max(decided[name] - at for name, at in sent.items() if at > since)


def timed(*arguments: object) -> float:
    began = time.monotonic()
    assert oddsmith(*arguments).returncode == 0
    return time.monotonic() - began


def replicas(site: Deployment) -> list[list[int]]:
    """Those in sync, for each partition."""
    topics = site.admin.list_topics(timeout=60).topics
    own = [topic for name, topic in topics.items() if name.startswith(site.topics.prefix)]
    return [partition.isrs for topic in own for partition in topic.partitions.values()]


@click.command()
@click.option("--kafka", default=VERSION, help="The brokers' version.")
def main(kafka: str) -> None:
    folder, waits = Path(tempfile.mkdtemp(prefix="oddsmith-frozen-")), []
    print(f"The worker's log stays in {folder}", flush=True)
    with (
        running(JavaCluster(3, kafka)) as cluster,
        closing(Deployment(cluster.address, folder, SETTINGS)) as site,
        ThreadPoolExecutor() as pool,
    ):
        site.client |= IMPATIENT
        site.command("topics")
        worker = site.start()
        with flowing(site) as sent:
            worker.wait_for("partition taken", 9)
            for node, broker in enumerate(cluster.brokers, 1):
                site.wait_for("decisions", len(sent) + 500)
                new = Deployment(cluster.address, folder, SETTINGS)
                began = time.time()
                with broker.frozen():
                    commands = [
                        pool.submit(timed, "status", *site.arguments()),
                        pool.submit(timed, "topics", *new.arguments()),
                    ]
                    time.sleep(FROZEN_SECONDS)
                    seconds = [longest_wait(site, began - 1), *(each.result() for each in commands)]
                print(
                    "Broker {}: worker {:.1f}s, status {:.1f}s, topics {:.1f}s".format(node, *seconds),
                    flush=True,
                )
                waits += seconds
                # The new topics, too, have a replica on the broker that was frozen.
                until(lambda new=new: all(len(nodes) == 3 for nodes in replicas(site) + replicas(new)))
        assert_unharmed(site, sent)
    print(f"Nothing was lost or repeated. The longest wait was {max(waits):.1f}s.")


if __name__ == "__main__":
    main()
