import json
from pathlib import Path

import polars as pl
import pytest
from click.testing import CliRunner
from jsonschema import Draft202012Validator

from worker import tables
from worker.cli import main
from worker.settings.input import InputSettings
from worker.simulator import simulate
from worker.wire import schemas
from worker.wire.incoming import Parser

FOLDER = Path(__file__).parents[2] / "schemas"


def schema(name):
    return json.loads((FOLDER / f"{name}.json").read_text())


@pytest.fixture(scope="module")
def messages(tmp_path_factory):
    """Real messages of every kind, from a replay of rows with integer accounts, signals and bad amounts."""
    folder = tmp_path_factory.mktemp("replay")
    stream = simulate(transactions=4000, tenants=1, days=20, fraud_share=0.03).with_columns(
        pl.col("account").str.slice(1).cast(int),
        amount=pl.when(pl.col("id") != "t7").then("amount"),
        signals=pl.struct(risk=0.5),
    )
    stream.write_ndjson(sent := folder / "sent.jsonl")
    stream.select("tenant", "id", "time", productive="fraud").write_csv(judged := folder / "judged.csv")
    options = "--labels fraud --label-delay 1d --judge all --set forest.window=200 --set input.carry=pattern"
    result = CliRunner().invoke(main, ["replay", str(sent), "--out", str(folder), *options.split()])
    assert result.exit_code == 0, result.output
    files = {"decision": "decisions", "review": "reviews", "fit": "fits", "rejected": "rejected"}
    found = {
        name: list(map(json.loads, (folder / f"{file}.jsonl").read_bytes().splitlines()))
        for name, file in files.items()
    }
    found["transaction"] = Parser.encode(tables.read([sent], InputSettings()).batch).values()
    found["judgment"] = Parser.encode(tables.read([judged], InputSettings(), judgments=True).batch).values()
    return found


def test_the_schemas_are_current():
    stored = {path.name: path.read_bytes() for path in FOLDER.iterdir()}
    assert stored == schemas.files(), "run: python -m worker.wire.schemas schemas"


@pytest.mark.parametrize("name", ["transaction", "judgment", "decision", "review", "fit", "rejected"])
def test_real_messages_meet_their_schema(messages, name):
    Draft202012Validator.check_schema(schema(name))
    validator = Draft202012Validator(schema(name))
    assert messages[name]
    for message in messages[name][:: len(messages[name]) // 150 + 1]:
        validator.validate(message)
        assert message.keys() - {"oddsmith"} <= schema(name)["properties"].keys()
    assert not validator.is_valid(messages[name][0] | {"tenant": []})


def test_the_replay_has_both_sides_of_what_may_be_null(messages):
    assert {decision["probability"] is None for decision in messages["decision"]} == {True, False}
    assert {fit["fit"] is None for fit in messages["fit"]} == {True, False}
