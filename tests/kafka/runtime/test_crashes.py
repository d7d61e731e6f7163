import random
import signal
import time

from tests.kafka.deployment import until
from tests.kafka.traffic import assert_unharmed, flowing, transactions

WRITER = "worker.kafka.client.writer:Writer."
OFTEN = {"snapshot.every": "300ms", "calibration.every": "500ms", "labels.coverage": "all"}


def die(site, *trap, **faults):
    name, when, call, *writer = trap
    worker = site.start(OFTEN, signals=[[name, when, call, "SIGKILL", *writer]], **faults)
    assert worker.exit_code() == -signal.SIGKILL


def test_a_kill_at_each_step_of_a_commit_loses_and_repeats_nothing(bare):
    bare.command("topics", settings=OFTEN)
    with flowing(bare) as sent:
        for step in ("_begin", "_send", "_send_offsets", "_end"):
            for source in (".transactions-", "-log-"):
                die(bare, WRITER + step, "after", 3, source)
        bare.start(OFTEN).wait_for("partition taken", 6)
    assert_unharmed(bare, sent)
    assert len(bare.records("decisions", "read_uncommitted")) > len(sent)


def test_a_kill_in_a_snapshot_a_restore_or_at_random_loses_and_repeats_nothing(bare):
    bare.command("topics", settings=OFTEN)
    thin = {"set": {"worker.kafka.state.snapshots:_SLICE_BYTES": 1}}
    with flowing(bare) as sent:
        until(lambda: len(sent) > 400)
        die(bare, "worker.kafka.state.snapshots:Snapshots.write", "before", 5, **thin)
        keys = [record.key() for record in bare.records("state")]
        assert all(key.startswith((b"1/chunk/", b"1/bookmark", b"1/width/")) for key in keys)
        die(bare, "worker.kafka.state.snapshots:Snapshots._seal", "after", 4, **thin)
        die(bare, "worker.engine.snapshot:restore", "after", 2)  # the first is the warm-up's
        die(bare, "worker.kafka.state.recovery:rows_of", "after", 1)
        worker = bare.start(OFTEN)
        worker.wait_for("snapshot written")
        time.sleep(random.Random(4).random())
        worker.kill()
        bare.start(OFTEN).wait_for("partition taken", 6)
    assert_unharmed(bare, sent)


def test_a_rejected_batch_commits_nothing_and_a_stuck_worker_exits(site):
    worker = site.start({"kafka.stall_timeout": "5s"})
    worker.wait_for("partition taken", 6)
    site.alter("decisions", {"max.message.bytes": 200})
    sent = transactions(0, 500)
    site.produce("transactions", sent)
    assert "no progress in 5s" in worker.failure()
    assert "MessageSizeTooLarge" in worker.events("partition interrupted")[0]["cause"]
    assert site.read("decisions") == []
    assert "max.message.bytes=200" in site.command("topics", code=1)

    site.alter("decisions", {"max.message.bytes": 1_048_588})
    site.start()
    assert_unharmed(site, sent)
