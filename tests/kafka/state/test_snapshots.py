import asyncio

from tests.kafka.deployment import until
from tests.kafka.traffic import assert_once, assert_unharmed, flowing, logged, transactions
from worker.engine import snapshot
from worker.engine.entries import ENGINE_VERSION
from worker.kafka.client.cluster import Partition, connect
from worker.kafka.state.topic import Stored, chunk_key
from worker.settings.worker import KafkaSettings

COMPACT_AT_ONCE = {"segment.ms": 100, "delete.retention.ms": 100, "min.cleanable.dirty.ratio": 0}


def stored(site):
    async def read():
        async with connect(KafkaSettings(broker=site.address)) as cluster:
            return await Stored.read(cluster, Partition(site.topics.name("state"), 0))

    return asyncio.run(read())


def put(site, key, value):
    site.producer.produce(site.topics.name("state"), value, key, partition=0)
    assert site.producer.flush() == 0


def test_a_compacted_state_topic_restores_and_keeps_a_checkpoint_for_replay(bare):
    bare.settings |= {"topics.partitions": 1, "snapshot.every": "200ms"}
    bare.command("topics")
    bare.alter("state", COMPACT_AT_ONCE)
    with flowing(bare) as sent:
        # An aborted transaction is what leaves an empty control batch behind.
        bare.start(
            signals=[["worker.kafka.client.writer:Writer._send", "after", 12, "SIGKILL", "-log-"]]
        ).exit_code()
        worker = bare.start()
        worker.wait_for("snapshot written", 12)
        until(lambda: sum(record.key().startswith(b"1/snapshot/") for record in bare.records("state")) < 12)
        worker.stop()
        assert not any(event["checkpoint"] for event in worker.events("snapshot written")[1:])
    state = stored(bare)
    checkpoint, latest = sorted(state.manifests)
    assert (checkpoint.checkpoint, latest.checkpoint) == (True, False)
    needed = [snapshot.names(manifest, state.chunks) for manifest in state.manifests.values()]
    assert set(state.chunks) == set.union(*needed)

    bare.start()
    assert_unharmed(bare, sent)
    engine = snapshot.restore(state.manifests[checkpoint], state.chunks)
    settled, replayed = snapshot.describe(state.manifests[checkpoint]).settled, []
    for offset, entry in logged(bare)[0]:
        if (
            offset >= checkpoint.start
            and (made := engine.apply(offset, entry).decisions)
            and offset > settled
        ):
            replayed += made.lines.data.splitlines()
    assert replayed
    assert replayed == [record.value() for record in bare.records("decisions")][-len(replayed) :]


def test_a_damaged_snapshot_is_refused_by_name_and_a_tombstone_rebuilds_from_the_log(bare):
    bare.settings |= {"topics.partitions": 1}
    bare.command("topics")
    sent = transactions(0, 800)
    bare.produce("transactions", sent)
    worker = bare.start()
    assert_once(bare, sent)
    worker.stop()
    state = stored(bare)
    name, chunk = max(state.chunks.items(), key=lambda item: len(item[1]))

    put(bare, b"2/chunk/x", b"from a later release")
    assert "unknown_version" in bare.command("apply", code=1)
    put(bare, b"2/chunk/x", None)
    engine = snapshot.restore(state.manifests[state.latest], state.chunks)
    engine.tenants["acme"].model.forest.roots += 1
    unsound = snapshot.Snapshot(engine, frozenset())
    for new_name, new_chunk in unsound.chunks():
        put(bare, chunk_key(new_name), new_chunk)
    put(bare, state.latest.encoded, unsound.manifest())
    assert "(unsound)" in bare.command("apply", code=1)
    put(bare, state.latest.encoded, b"\x63" + state.manifests[state.latest][1:])
    assert "(unknown_version)" in bare.command("apply", code=1)
    put(bare, state.latest.encoded, state.manifests[state.latest])
    put(bare, chunk_key(name), None)
    assert "(damaged)" in bare.command("apply", code=1)
    put(bare, chunk_key(name), chunk[:-1] + bytes([chunk[-1] ^ 1]))
    failure = bare.start().failure()
    assert "(damaged)" in failure
    assert state.latest.encoded.decode() in failure

    put(bare, state.latest.encoded, None)
    worker = bare.start()
    assert_unharmed(bare, sent)
    worker.wait_for("partition taken", 3)
    worker.stop()
    assert "already" in bare.command("apply")

    bare.delete("log")
    assert "snapshots of an earlier log" in bare.command("topics", code=1)


def test_an_older_engine_refuses_a_partition_that_was_upgraded(bare):
    bare.settings |= {"topics.partitions": 1}
    bare.command("topics")
    newer = bare.start(set={"worker.engine.entries:ENGINE_VERSION": ENGINE_VERSION + 1})
    newer.wait_for("engine upgraded")
    newer.kill()
    assert "upgrade oddsmith" in bare.command("apply", code=1)
