"""docs/operating.md, followed from top to bottom."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import polars as pl

from tests.kafka.commands.test_bootstrap import history, statuses
from tests.kafka.deployment import PATIENCE
from tests.kafka.traffic import transactions

PAGE = (Path(__file__).parents[2] / "docs/operating.md").read_text()


def test_the_pages_examples_run(bare, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    bare.settings |= {"ranker.enabled": "false"}
    pl.DataFrame(transactions(0, 200, ["acme"])).write_csv("today.csv")
    pl.DataFrame(history(tenants=["bolt"])).write_csv("history.csv")
    for language, block in re.findall(r"```(\w+)\n(.*?)```", PAGE, re.DOTALL):
        text = block.replace("localhost:9092", bare.address)
        if language == "sh":
            for _, *arguments in map(shlex.split, text.splitlines()):
                bare.start() if arguments[0] == "run" else bare.command(*arguments)
        elif language == "python":
            assert "read_committed" in text
            script = text.replace('"decisions"', repr(bare.topics.name("decisions")))
            printed = subprocess.check_output([sys.executable, "-c", script], text=True, timeout=PATIENCE)
            assert printed == "t0 None warming\n"
    assert {name: each["reason"] for name, each in statuses(bare).items()} == {"bolt": None}
