"""Puts right what was asked of reviewers, after an engine has gone over an older one's transactions.

It may have chosen other alerts than were published. A fit must weigh each answer by the chance that its
request really had, and the reviews topic has that. A request that has expired there calibrates nothing.
"""

from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress

import msgspec
import numpy as np

from worker.kafka.client.cluster import Cluster
from worker.kafka.client.reader import PartitionReader
from worker.kafka.client.topology import Topology
from worker.kafka.state.recovery import Recovered

_SKEW_MS = 600_000
"""Between the clocks of the worker that logged a transaction and the one that published its review."""


class _Request(msgspec.Struct, gc=False):
    tenant: str
    id: str
    alert: bool
    propensity: float


_decode = msgspec.json.Decoder(_Request).decode


async def restore_requests(
    cluster: Cluster, topology: Topology, recovered: Recovered, beat: Callable[[], None]
) -> None:
    if recovered.rescored_from is None:
        return
    engine, sources, requests = recovered.engine, topology.partitions("reviews"), defaultdict(list)
    ends = await cluster.ends(sources)
    for source, start in (await cluster.offsets_at(sources, recovered.rescored_from - _SKEW_MS)).items():
        async for records in PartitionReader(cluster, source, start).until(ends[source]):
            for value in records.values:
                with suppress(msgspec.DecodeError):  # not one of ours
                    if (request := _decode(value or b"")).tenant in recovered.rescored:
                        requests[request.tenant].append(request)
            beat()
    for name in recovered.rescored.keys() & engine.tenants.keys():
        own = requests[name]
        engine.tenants[name].decisions.set_requests(
            np.concatenate(recovered.rescored[name]),
            np.array([engine.hasher.of("id", each.id) for each in own], np.uint64),
            np.array([each.alert for each in own], bool),
            np.array([each.propensity for each in own]),
        )
