"""This release takes over each earlier one's topics, on a real broker."""

import json

import numpy as np
import pytest
from confluent_kafka import ConsumerGroupTopicPartitions, TopicPartition

from tests.kafka.deployment import until
from tests.kafka.state.test_snapshots import stored
from tests.kafka.traffic import logged
from tests.recording.staged import oddsmith
from worker.engine import entries, snapshot
from worker.engine.entries import ENGINE_VERSION, Tick, Upgrade
from worker.settings.worker import ROLES

FILLER = entries.encode(Tick("roll", 0, tenants=[]))
"""It does nothing, and takes the place of a transaction's marker."""


def thaw(site, frozen, stop, snapshots):
    """Topics and offsets as the release left them."""
    reach = frozen.stops[stop]
    configs = {"log": {"max.message.bytes": 9_000_000}, "state": {"cleanup.policy": "compact"}}
    for role in ROLES:
        site.create(role, 1, configs.get(role))
    log = dict(frozen.log[: reach["log"]])
    site.produce("log", [log.get(offset, FILLER) for offset in range(max(*log, reach["committed"]) + 1)])
    for key, value in frozen.state[: reach["state"] * snapshots]:
        site.producer.produce(site.topics.name("state"), value, key)
    for role in ("decisions", "reviews", "fits"):
        lines = (frozen.folder / "whole" / role / "0-0.jsonl").read_bytes().splitlines()
        for line in lines:
            site.producer.produce(site.topics.name(role), line, json.loads(line)["tenant"])
    assert site.producer.flush() == 0
    positions = {"transactions": 0, "judgments": 0, "log": reach["committed"]}
    offsets = [TopicPartition(site.topics.name(role), 0, offset) for role, offset in positions.items()]
    asked = [ConsumerGroupTopicPartitions(site.topics.group, offsets)]

    def committed():  # a new broker learns of the topics a moment late
        answer = site.admin.alter_consumer_group_offsets(asked)[site.topics.group].result()
        return not any(each.error for each in answer.topic_partitions)

    until(committed)


@pytest.mark.parametrize(("stop", "snapshots"), [("clean", True), ("killed", True), ("killed", False)])
def test_it_goes_on_however_the_older_release_stopped(bare, frozen, tmp_path, stop, snapshots):
    site, sent, later = bare, frozen.rows[: frozen.sent], frozen.rows[frozen.sent :][:500]
    thaw(site, frozen, stop, snapshots)
    assert "start one of this release" in site.command("apply", "--set=review.share=0.5", code=1)
    worker = site.start()
    worker.wait_for("engine upgraded")
    until(
        lambda: not any(json.loads(line)["reason"] for line in site.command("status", "--json").splitlines())
    )
    site.produce("transactions", [sent[-1], *later])
    decisions = site.wait_for("decisions", len(sent) + len(later))
    assert [each["id"] for each in decisions] == [row["id"] for row in sent + later]
    assert all(each["probability"] for each in decisions[len(sent) :])
    for tenant in {row["tenant"] for row in sent}:
        sequences = [each["sequence"] for each in decisions if each["tenant"] == tenant]
        assert sequences == list(range(len(sequences)))
    assert [each["reason"] for each in site.read("rejected")] == ["duplicate"]
    worker.kill()

    (upgrade,) = (entry for _, entry in logged(site)[0] if isinstance(entry, Upgrade))
    state = stored(site)
    assert state.latest == (upgrade.since, ENGINE_VERSION, True)
    engine = snapshot.restore(state.manifests[state.latest], state.chunks)
    rows = engine.tenants["sim-wallet"].decisions.rows[-1000:]
    published = [each for each in decisions[: len(sent)] if each["tenant"] == "sim-wallet"][-1000:]
    by_key = {int(engine.hasher.of("id", each["id"])): each for each in published}
    for row in rows[np.isin(rows["key"], list(by_key))]:
        then = by_key[int(row["key"])]
        assert (row["alert"] > 0, row["sampled"]) == (then["alert"], then["sampled"])
        assert not then["sampled"] or row["propensity"] == pytest.approx(then["propensity"])

    site.command("record", "--out", tmp_path / "recording")
    said = oddsmith("verify", tmp_path / "recording")
    assert "Verified 500 decisions" in said
    assert "needs engine version 1" in said
    oddsmith("replay", tmp_path / "recording", "--out", tmp_path / "out")
    assert len((tmp_path / "out/decisions.jsonl").read_text().splitlines()) == len(decisions)
