"""Where a new deployment starts on a topic with history."""

import json
from datetime import UTC, datetime

import pytest

from tests.kafka.traffic import START, assert_once, transactions


@pytest.fixture
def history(bare):
    """A hundred transactions, each stamped with its own time."""
    bare.create("transactions", 2, {"retention.ms": "-1"})
    sent = transactions(0, 100)
    for row in sent:
        name = bare.topics.name("transactions")
        bare.producer.produce(name, json.dumps(row), row["tenant"], timestamp=row["time"] * 1000)
    bare.producer.flush()
    return sent


def lose_offsets(site):
    site.admin.delete_consumer_groups([site.topics.group])[site.topics.group].result()
    assert "has started" in site.command("topics", "--from=earliest", code=1)
    assert "--resume" in site.command("topics", code=1)
    site.command("topics", "--resume")


def test_the_start_can_be_chosen_until_a_worker_runs(bare, history):
    assert "will read 100 of the 100 records" in bare.command("topics")
    assert "will read 0 of the 100" in bare.command("topics", "--from=latest")
    time = datetime.fromtimestamp(START + 70, UTC).replace(tzinfo=None).isoformat()
    assert "will read 90 of the 100" in bare.command("topics", f"--from={time}+00:01")
    assert "will read 30 of the 100" in bare.command("topics", f"--from={time}")
    worker = bare.start()
    assert_once(bare, history[70:])
    assert "has started" in bare.command("topics", "--from=earliest", code=1)
    worker.stop()
    lose_offsets(bare)
    assert bare.lag("transactions") == 0


def test_offsets_lost_before_any_worker_ran_do_not_bring_the_history_back(bare, history):
    bare.command("topics", "--from=latest")
    bare.produce("transactions", transactions(100, 107))
    lose_offsets(bare)
    assert bare.lag("transactions") == 7


def test_a_log_with_entries_has_started(site):
    assert "will read" not in site.command("topics", "--from=earliest")
    site.command("apply", settings={"review.share": 0.02})
    assert "has started" in site.command("topics", "--from=latest", code=1)


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["--from=yesterday"], "a time such as"),
        (["--from=2999-01-01"], "in the future"),
        (["--from=latest", "--resume"], "only one of"),
    ],
)
def test_a_bad_start_changes_nothing(bare, arguments, complaint):
    assert complaint in bare.command("topics", *arguments, code=2)
    assert not bare.exists("log")
