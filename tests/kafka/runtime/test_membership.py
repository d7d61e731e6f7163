import signal

from tests.kafka.deployment import until
from tests.kafka.traffic import assert_unharmed, flowing


def owned(worker):
    assignments = worker.events("partitions assigned")
    return assignments[-1]["partitions"] if assignments else []


def shared(*workers):
    return all(map(owned, workers)) and sum(len(owned(worker)) for worker in workers) == 6


def progress(site):
    """Wait for more decisions than there are now."""
    site.wait_for("decisions", len(site.records("decisions")) + 200)


def test_workers_join_freeze_and_leave_under_load_and_their_settings_reset_nothing(site):
    with flowing(site) as sent:
        first = site.start({"snapshot.every": "1s"})
        progress(site)

        # It freezes with a step sent but not committed, and wakes to commit it after losing the partition.
        trap = ["worker.kafka.client.writer:Writer._send_offsets", "after", 20, "SIGSTOP", "-log-"]
        second = site.start({"forest.trees": 7}, signals=[trap])
        second.wait_for("partition taken", 3)
        until(lambda: len(owned(second)) == 3 and len(first.events("partition taken")) >= 9)
        progress(site)
        second.process.send_signal(signal.SIGCONT)
        second.wait_for("partition interrupted")
        until(lambda: shared(first, second))
        progress(site)

        second.stop()
        until(lambda: len(owned(first)) == 6)
        progress(site)
    decisions = assert_unharmed(site, sent)

    assert len({(decision["tenant"], decision["shape"]) for decision in decisions}) == 5
    warning = second.events("engine settings differ from the log's, which hold")[0]
    assert warning["settings"] == {"forest.trees": {"worker": 7, "log": 25}}
    assert not first.events("engine settings differ from the log's, which hold")


def test_a_worker_rides_out_a_killed_broker_and_the_renewal_of_its_producers(broker, site):
    with flowing(site) as sent:
        worker = site.start(set={"worker.kafka.client.writer:RENEW_AFTER": 300})
        site.wait_for("decisions", 1500)
        assert not worker.events("partition interrupted")
        broker.kill()
        broker.start()
        progress(site)
    assert_unharmed(site, sent)
    worker.stop()
