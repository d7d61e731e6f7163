"""Copy the log and the outputs to a recording, while workers go on running."""

from collections import defaultdict
from pathlib import Path

from worker.engine import snapshot
from worker.engine.entries import Genesis
from worker.kafka.client.cluster import Cluster, Partition, connect
from worker.kafka.client.reader import PartitionReader, Records
from worker.kafka.client.topology import Topology
from worker.kafka.state.recovery import first_entry
from worker.kafka.state.topic import Stored
from worker.kafka.state.widths import stored_widths
from worker.recording.index import KINDS, Kind, Log, Output
from worker.recording.recorder import Recorder, recording_to
from worker.settings import Settings


async def record(settings: Settings, path: Path) -> Recorder:
    """It only reads, and joins no group."""
    async with connect(settings.kafka) as cluster:
        topology = await Topology.read(cluster, settings.topics, (*KINDS, "log", "state"))
        genesis, logs = await _genesis(cluster, topology), topology.partitions("log")
        if genesis.partitions != len(logs):
            raise topology.grown()
        with recording_to(path, genesis) as recorder:
            # The order makes the cut. All that the applied entries published is below the outputs'
            # watermarks, and every entry behind an output below those is below the log's.
            applied = await cluster.committed(settings.topics.group, logs)
            stops = await cluster.high_watermarks(topology.partitions(*KINDS))
            stops |= await cluster.high_watermarks(logs)

            async def reader(source: Partition, part: Log | Output) -> PartitionReader:
                start = (await cluster.starts([source]))[source]
                return PartitionReader(
                    cluster, source, recorder.resume(str(source), part, start, stops[source])
                )

            for source, log in zip(logs, recorder.index.logs, strict=True):
                async for records in (await reader(source, log)).until(stops[source]):
                    values = [value or b"" for value in records.values]
                    recorder.add_entries(source.partition, records.offsets.tolist(), values)
                log.applied = max(log.applied, applied.get(source, 0))
                await _keep_checkpoints(cluster, topology.partition("state", source.partition), recorder)
            widths = topology.counts | await stored_widths(cluster, topology)
            for kind in KINDS:
                for source in topology.partitions(kind):
                    # Verify tells from the count of partitions which of them can have lost a message.
                    if source.partition >= widths[kind] and not stops[source]:
                        continue
                    output = recorder.output(kind, source.partition)
                    async for records in (await reader(source, output)).until(stops[source]):
                        _add(recorder, topology, kind, source.partition, records)
        return recorder


async def _genesis(cluster: Cluster, topology: Topology) -> Genesis:
    logs = topology.partitions("log")
    starts = await cluster.starts(logs)
    if all(starts.values()):
        for state in topology.partitions("state"):
            stored = await Stored.read(cluster, state)
            if stored.latest:
                return snapshot.origin(stored.manifests[stored.latest], stored.chunks)[0]
    return (await first_entry(cluster, min(logs, key=starts.__getitem__)))[1]


async def _keep_checkpoints(cluster: Cluster, state: Partition, recorder: Recorder) -> None:
    if recorder.lacking(state.partition):
        stored = await Stored.read(cluster, state)
        manifests = {(key.start, key.engine): value for key, value in stored.manifests.items()}
        recorder.add_checkpoints(state.partition, manifests, stored.chunks)


def _add(recorder: Recorder, topology: Topology, kind: Kind, partition: int, records: Records) -> None:
    keys = list({record.key for record in records.items})
    tenants = [(key or b"").decode(errors="replace") for key in keys]
    numbers = dict(zip(keys, topology.route("log", tenants).tolist(), strict=True))
    shares = defaultdict(list)
    for record in records.items:
        shares[numbers[record.key]].append(record.value)
    for number, values in shares.items():
        recorder.add_messages(kind, partition, number, values)
