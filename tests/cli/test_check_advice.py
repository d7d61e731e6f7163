import re

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner

from worker.cli import main

COUNT = 600
RANDOM = np.random.default_rng(1)
FRAUD = np.arange(COUNT) >= COUNT - 30
TABLE = pl.DataFrame(
    {
        "time": 1_772_357_400 + np.arange(COUNT),
        "account": [f"a{row % 40}" for row in range(COUNT)],
        "amount": 1.0,
        "merchant_id": [f"m{row % 7}" for row in range(COUNT)],
        "row": np.arange(COUNT),
        "email": [f"{row // 2}@example.com" for row in range(COUNT)],
        "Card Type": np.where(FRAUD | (RANDOM.random(COUNT) < 0.2), "credit", "debit"),
        "distance": RANDOM.normal(2 * FRAUD),
        "opened": "14 March 2025",
        "fraud": FRAUD,
    }
)
LEAKS = {
    "filled for some fraud": pl.when(pl.col("fraud") & (pl.col("row") % 2 == 0)).then(pl.lit("ring")),
    "a category": pl.when("fraud").then(pl.lit("closed")).otherwise("Card Type"),
    "a default for the rest": pl.when("fraud").then(pl.format("case {}", "row")).otherwise(pl.lit("-")),
    "a threshold": pl.col("distance") / 100 - pl.col("fraud"),
}


@pytest.fixture
def run(tmp_path):
    def running(table, *arguments, suffix="csv", command="check"):
        path = tmp_path / f"file.{suffix}"
        getattr(table, f"write_{suffix}")(path)
        return CliRunner().invoke(main, [command, str(path), *arguments], env={"COLUMNS": "200"})

    return running


@pytest.mark.parametrize("suffix", ["csv", "parquet", "ndjson"])
def test_each_unused_column_has_its_setting_and_none_is_taken_for_a_leak(run, suffix):
    output = run(TABLE, "--set", "features.keys=email", suffix=suffix).output
    for expected in (
        "merchant_id .* --map counterparty=merchant_id",
        "Card Type .* --set features.keys=email,card_type",
        "distance .* --set features.signals=distance",
        "opened .* --set features.times=opened",
        "fraud .* --labels fraud",
    ):
        assert re.search(expected, output), expected
    assert not re.search("Warning|transfers|email,email", output)


@pytest.mark.parametrize("suffix", ["csv", "parquet", "ndjson"])
def test_unused_names_in_signals_are_listed(run, suffix):
    signals = pl.struct(risk=0.5, ip=pl.lit("10.0.0.1"))
    table = TABLE.with_columns(signals=signals.struct.json_encode() if suffix == "csv" else signals)
    output = run(table, "--set", "features.signals=risk", suffix=suffix).output
    assert re.search(r"signals.ip +10.0.0.1 +--set features.keys=ip", output)
    assert re.search(r"signals.risk +\(in signals\) +100.0%", output)
    assert "risk,risk" not in output


@pytest.mark.parametrize("leak", LEAKS)
def test_a_column_that_gives_the_label_away_is_warned_of(run, leak):
    table = TABLE.with_columns(note=LEAKS[leak])
    assert re.search("'note' gives the label 'fraud' away.*Do not declare", run(table).output)
    result = run(table.rename({"fraud": "bad"}), "--labels", "bad", "--set", "features.keys=note")
    assert re.search("'note' gives the label 'bad' away.*Take it out", result.output)
    assert (result.exit_code, result.output.count("Warning")) == (0, 1)


def test_the_label_itself_is_warned_of_if_declared(run):
    assert "'fraud' gives" in run(TABLE, "--labels", "fraud", "--set", "features.signals=fraud").output


def test_transfers_are_suggested_until_they_are_set(run):
    table = TABLE.with_columns(counterparty=pl.col("account").shift())
    assert "--set features.transfers=true" in run(table).output
    assert "transfers" not in run(table, "--set", "features.transfers=true").output
    assert "transfers" not in run(TABLE, "--map", "counterparty=merchant_id").output


def test_users_names_and_cells_stay_text(run):
    output = run(TABLE.with_columns(pl.lit("[red]\x1b[2J").alias("[bold]\x07"))).output
    assert r"[red]\x1b[2J" in output
    assert r"[bold]\x07" in output


@pytest.mark.parametrize("command", ["check", "replay"])
def test_a_mapped_signal_that_nothing_declares_says_what_to_add(run, tmp_path, command):
    out = ["--out", str(tmp_path / "out")] * (command == "replay")
    result = run(TABLE, "--map", "signals.far=distance", *out, command=command)
    assert result.exit_code == 1
    assert "add 'far' to features.signals" in result.output


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_column_may_be_named_like_a_pattern_or_a_path(run, suffix):
    odd = [pl.Series(name, ["x"] * COUNT) for name in ("*", "^a.*$", "signals.ip")]
    output = run(TABLE.hstack(odd), suffix=suffix).output
    assert "--set features.keys=signals_ip --map signals.signals_ip=signals.ip" in output
