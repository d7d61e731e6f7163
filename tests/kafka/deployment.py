"""One set of topics with its workers, driven as a user would and observed with another Kafka client."""

import json
import signal
import subprocess
import sys
import time
import uuid
from functools import cached_property
from pathlib import Path

from click.testing import CliRunner
from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, KafkaException, Producer, TopicPartition
from confluent_kafka import ConsumerGroupTopicPartitions as GroupPartitions
from confluent_kafka.admin import (
    AdminClient,
    AlterConfigOpType,
    ConfigEntry,
    ConfigResource,
    NewTopic,
    OffsetSpec,
)

from tests.kafka.broker import free_port
from worker.cli import main
from worker.settings.worker import TopicSettings

PATIENCE = 150
"""Seconds. Only a failing test waits so long; a cold start compiles every kernel."""

QUICK = {
    "topics.partitions": 2,
    "kafka.session_timeout": "2s",
    "kafka.transaction_timeout": "20s",
    "forest.window": 100,
}

_READING = {
    "group.id": "reader",
    "enable.auto.commit": False,
    "enable.partition.eof": True,
    "fetch.wait.max.ms": 10,
    "fetch.error.backoff.ms": 10,
    "reconnect.backoff.max.ms": 200,
}


def until(condition, seconds=PATIENCE):
    """The condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)
    return value


class Worker:
    """An `oddsmith run` process. See launch.py for `faults`."""

    def __init__(self, arguments, faults, log):
        self.log, self.port = log, free_port()
        launch = [sys.executable, "-P", Path(__file__).with_name("launch.py"), json.dumps(faults)]
        with log.open("w") as output:
            command = [*launch, "run", "--set", f"web.port={self.port}", *arguments]
            self.process = subprocess.Popen(command, stdout=output, stderr=output, cwd=log.parent)

    def events(self, name=None):
        """Its log so far. Every line must be JSON."""
        events = [json.loads(line) for line in self.log.read_text().split("\n")[:-1]]
        return [event for event in events if name in (None, event["event"])]

    def wait_for(self, name, count=1):
        def seen():
            alive = self.process.poll() is None
            assert alive or len(self.events(name)) >= count, f"it exited before logging {name!r}"
            return self.events(name)[count - 1 :]

        return until(seen)[0]

    def exit_code(self):
        return self.process.wait(PATIENCE)

    def stop(self):
        self.process.send_signal(signal.SIGTERM)
        assert self.exit_code() == 0

    def kill(self):
        self.process.kill()
        self.process.wait()

    def failure(self):
        """Why it exited, which it must do with code 1 and no traceback."""
        assert self.exit_code() == 1
        (event,) = self.events("worker failed")
        assert "traceback" not in event
        return event["cause"]


class Deployment:
    def __init__(self, address, folder, settings=QUICK):
        self.address, self.folder = address, folder
        self.topics = TopicSettings(prefix=f"{uuid.uuid4().hex[:8]}.")
        self.settings = {"kafka.broker": address, "topics.prefix": self.topics.prefix, **settings}
        self.client = {"bootstrap.servers": address, "log_level": 0, "retry.backoff.ms": 10}
        self.admin = AdminClient(self.client)
        self.workers = []
        self._consumers = {}

    @cached_property
    def producer(self):
        return Producer(self.client | {"enable.idempotence": True, "reconnect.backoff.max.ms": 200})

    def close(self):
        for worker in self.workers:
            worker.kill()
        while self._consumers:
            self._consumers.popitem()[1].close()

    def arguments(self, settings=None):
        return [f"--set={key}={value}" for key, value in (self.settings | (settings or {})).items()]

    def command(self, *arguments, settings=None, code=0):
        """What a command prints."""
        arguments = [*map(str, arguments), *self.arguments(settings)]
        result = CliRunner().invoke(main, arguments, catch_exceptions=False)
        assert result.exit_code == code, result.output
        return result.output

    def start(self, settings=None, **faults):
        log = self.folder / f"{self.topics.prefix}worker-{len(self.workers)}.log"
        self.workers.append(Worker(self.arguments(settings), faults, log))
        return self.workers[-1]

    def produce(self, role, messages, key=lambda message: message["tenant"], config=None):
        """Dictionaries go as JSON under `key`; bytes and None go as they are, with no key."""
        producer = Producer(self.client | config) if config else self.producer
        for message in messages:
            if isinstance(message, dict):
                producer.produce(self.topics.name(role), json.dumps(message), key(message))
            else:
                producer.produce(self.topics.name(role), message)
        assert producer.flush(PATIENCE) == 0

    def partitions(self, *roles):
        known = self.admin.list_topics(timeout=PATIENCE).topics
        names = map(self.topics.name, roles)
        return [TopicPartition(name, number) for name in names for number in sorted(known[name].partitions)]

    def records(self, role, isolation="read_committed"):
        """All that a topic holds now, each partition in order."""
        if isolation not in self._consumers:
            self._consumers[isolation] = Consumer(self.client | _READING | {"isolation.level": isolation})
        consumer = self._consumers[isolation]
        unread = {each.partition for each in self.partitions(role)}
        consumer.assign(
            [TopicPartition(self.topics.name(role), number, OFFSET_BEGINNING) for number in unread]
        )
        records, deadline = [], time.monotonic() + PATIENCE
        while unread:
            assert time.monotonic() < deadline
            for record in consumer.consume(10_000, 0.02):
                if not record.error():
                    records.append(record)
                elif record.error().code() == KafkaError._PARTITION_EOF:
                    unread.discard(record.partition())
        consumer.unassign()
        return records

    def read(self, role):
        return [json.loads(record.value()) for record in self.records(role)]

    def wait_for(self, role, count):
        """A topic's messages, once it has at least so many."""
        return until(lambda: len(messages := self.read(role)) >= count and messages)

    def lag(self, *roles):
        """How many offsets of these topics the group has yet to commit."""
        partitions = self.partitions(*roles)
        (asked,) = self.admin.list_consumer_group_offsets(
            [GroupPartitions(self.topics.group, partitions)]
        ).values()
        committed = sum(max(0, each.offset) for each in asked.result().topic_partitions)
        ends = self.admin.list_offsets({each: OffsetSpec.latest() for each in partitions})
        return sum(end.result().offset for end in ends.values()) - committed

    def members(self):
        (group,) = self.admin.describe_consumer_groups([self.topics.group]).values()
        return len(group.result().members)

    def drain(self):
        """Wait until all input is in the log and all the log is applied."""

        def drained():
            try:
                return self.lag("transactions", "judgments") == 0 and self.lag("log") == 0
            except KafkaException:  # the broker is still starting
                return False

        until(drained)

    def create(self, role, partitions, config=None):
        name = self.topics.name(role)
        self.admin.create_topics([NewTopic(name, partitions, 1, config=config or {})])[name].result()
        until(lambda: self.exists(role))

    def exists(self, role):
        return self.topics.name(role) in self.admin.list_topics(timeout=PATIENCE).topics

    def delete(self, role):
        name = self.topics.name(role)
        self.admin.delete_topics([name])[name].result()
        until(lambda: not self.exists(role))
        self.__dict__.pop("producer", None)  # its sequence numbers went with the topic

    def alter(self, role, config):
        entries = [
            ConfigEntry(k, str(v), incremental_operation=AlterConfigOpType.SET) for k, v in config.items()
        ]
        resource = ConfigResource("topic", self.topics.name(role), incremental_configs=entries)
        self.admin.incremental_alter_configs([resource])[resource].result()

    def expire(self, role):
        """Drop every record that a topic holds, as retention would."""
        ends = [TopicPartition(each.topic, each.partition, -1) for each in self.partitions(role)]
        for deleted in self.admin.delete_records(ends).values():
            deleted.result()
