import json
import re
from pathlib import Path
from typing import get_args

import msgspec

from worker.settings import load
from worker.settings.input import InputSettings
from worker.wire import faults
from worker.wire.batch import Origin
from worker.wire.incoming import Parser
from worker.wire.outgoing import REASONS, Rejected, Review

DOCS = Path(__file__).parents[2] / "docs"
MESSAGES, INPUT, FILES = ((DOCS / name).read_text() for name in ("messages.md", "input.md", "files.md"))
ORIGIN = Origin("transactions", 0)


def examples(page, language):
    return [text.encode() for text in re.findall(f"```{language}\n(.*?)```", page, re.DOTALL)]


def test_the_example_messages_are_read_as_shown():
    transaction, judgment, rejected = examples(MESSAGES, "json")
    parser, rejection = Parser(InputSettings()), msgspec.json.decode(rejected, type=Rejected)
    assert parser.transactions([transaction, rejection.input.encode()], [40, 41], ORIGIN)[1] == [rejection]
    assert parser.judgments([judgment], [0], ORIGIN)[1] == []


def test_the_example_mapping_gives_the_message_shown(tmp_path):
    (tmp_path / "settings.toml").write_bytes(examples(INPUT, "toml")[0])
    theirs, ours = examples(INPUT, "json")
    batch, _ = Parser(load(tmp_path / "settings.toml", environ={}).input).transactions([theirs], [0], ORIGIN)
    assert batch.messages().values() == [json.loads(ours)]


def test_every_field_reason_limit_and_setting_is_described():
    names = [*Review.__struct_fields__, *REASONS[1:], *get_args(faults.Reason)]
    assert [name for name in names if f"`{name}`" not in MESSAGES] == []
    limits = faults.MESSAGE_BYTES, faults.NESTING, faults.IDENTIFIER_BYTES, faults.OBJECT_BYTES
    assert [limit for limit in limits if f" {limit:,}" not in MESSAGES] == []
    assert [name for name in InputSettings.__struct_fields__ if f"`{name}" not in INPUT + FILES] == []
