import re

from tests.engine.harness import stream
from tests.recording.staged import oddsmith


def test_an_entry_that_crashes_the_engine_is_named_skipped_rejected_and_listed(site, tmp_path):
    rows, poison = stream(300), stream(2, tenant="poison")
    site.produce("transactions", rows[:200])
    worker = site.start(poison="poison")
    site.wait_for("decisions", 200)
    site.produce("transactions", poison)
    partition, offset = re.search(r"oddsmith skip (\d+) (\d+)", worker.failure()).groups()
    assert "begins the log" in site.command("skip", partition, 0, code=1)
    assert "no entry" in site.command("skip", partition, int(offset) + 1, code=1)
    assert "will be rejected" in site.command("skip", partition, offset)

    site.produce("transactions", rows[200:])
    worker = site.start(poison="poison")
    assert len(site.wait_for("decisions", 300)) == 300
    assert [(each["reason"], each["input"]) for each in site.wait_for("rejected", 2)] == [
        ("skipped", '{"id":"t0"}'),
        ("skipped", '{"id":"t1"}'),
    ]
    worker.stop()
    applied = site.records("log")[-1]
    assert "has been applied" in site.command("skip", applied.partition(), applied.offset(), code=1)
    site.command("record", "--out", tmp_path / "recording")
    assert f"offset {offset}: skipped by an operator" in oddsmith("verify", tmp_path / "recording")
