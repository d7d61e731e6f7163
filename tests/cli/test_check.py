import re

from click.testing import CliRunner

from worker.cli import main

LEDGER = "time,card,amount,device,risk\n1,a,5,d,1\n2,b,7,,2\n3,c,9,,3\n4,d,9,,\n5,[bold]\x1b[2J,lots,,\n"


def check(tmp_path, content, *arguments):
    (tmp_path / "file.csv").write_text(content)
    environment = {"COLUMNS": "200", "ODDSMITH_INPUT_EPOCH_UNIT": "s"}
    return CliRunner().invoke(main, ["check", str(tmp_path / "file.csv"), *arguments], env=environment)


def test_shows_fill_rates_rows_and_rejections(tmp_path):
    signals = "--map", "signals.risk=risk", "--set", "features.signals=risk"
    result = check(tmp_path, LEDGER, "--map", "account=card", *signals)
    assert result.exit_code == 0
    for expected in (
        "4 transactions read, 1 rejected",
        r"account +card +100.0%",
        r"device +device +25.0%",
        r"currency +\(no column\) +0.0% +--map currency",
        r"signals.risk +risk +75.0%",
        '"account":"a","amount":5.0',
        "1 +bad_value +amount is not a number",
        "file.csv, row 6",
    ):
        assert re.search(expected, result.output), expected


def test_users_text_is_neither_markup_nor_a_terminal_command(tmp_path):
    assert r"[bold]\x1b[2J" in check(tmp_path, LEDGER, "--map", "account=card").output


def test_a_missing_column_names_the_flag(tmp_path):
    result = check(tmp_path, LEDGER)
    assert result.exit_code == 1
    assert "--map account=COLUMN" in result.output


def test_fails_when_no_row_can_be_read(tmp_path):
    result = check(tmp_path, "time,account,amount\n1,,1\n")
    assert result.exit_code == 1
    assert "account is missing" in result.output


def test_judgments(tmp_path):
    result = check(tmp_path, "id,time,productive\na,1,yes\nb,2,\n", "--judgments")
    assert re.search("productive +productive +50.0%", result.output)


def test_a_judgments_transaction_time_has_its_fill_rate(tmp_path):
    rows = "id,time,productive,transaction_time\na,2026-03-09,yes,2026-03-01\nb,2026-03-09,yes,\n"
    assert re.search(r"transaction_time +50.0%", check(tmp_path, rows, "--judgments").output)
