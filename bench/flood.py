"""An honest tenant beside a flood of one-row tenants and stray judgments, also through a restart."""

import sys
from pathlib import Path

from bench.kafka import deployed, encoded
from tests.kafka.broker import JavaBroker, running
from tests.kafka.deployment import Deployment, Worker, until
from worker.simulator import simulate

TENANTS, HONEST = 60_000, 100_000


def peak_megabytes(worker: Worker) -> int:
    status = Path(f"/proc/{worker.process.pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) // 1024


def flood(site: Deployment, strays: range) -> None:
    stray = b'{"tenant":"n%d","id":"x%d","time":1700000000,"productive":true}'
    for start in strays[::50_000]:
        site.produce("judgments", [stray % (at % TENANTS, at) for at in range(start, start + 50_000)])


def main(strays: int = 12_000_000) -> None:
    honest = encoded(simulate(transactions=HONEST, tenants=1))
    row = b'{"tenant":"n%d","id":1,"time":1700000000,"account":1,"amount":1}'
    with running(JavaBroker(tuned=True)) as broker, deployed(broker.address, {"labels.wait": "30s"}) as site:
        worker = site.start()
        site.produce("transactions", honest[:1000])
        site.drain()
        site.produce("transactions", [row % number for number in range(TENANTS)])
        for half, rows in enumerate((honest[1000 : HONEST // 2], honest[HONEST // 2 :])):
            flood(site, range(half * strays // 2, (half + 1) * strays // 2))
            site.produce("transactions", rows)
            until(lambda: site.lag("transactions", "judgments") == 0, 1800)
            site.drain()
            print(f"Peak of worker {half + 1}: {peak_megabytes(worker):,} MB", flush=True)
            if not half:
                worker.stop()
                worker = site.start()
        ids = [each["id"] for each in site.read("decisions") if not each["tenant"].startswith("n")]
        print(f"The honest tenant has {len(ids):,} decisions on {len(set(ids)):,} of {HONEST:,} transactions")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
