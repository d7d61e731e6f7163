"""Every release's recordings open."""

import json

import pytest

from tests.recording.staged import oddsmith


def decisions(path):
    return list(map(json.loads, path.read_text().splitlines()))


@pytest.mark.parametrize(("name", "rows"), [("whole", 9000), ("late", 2000)])
def test_a_replay_scores_every_row_again_and_says_so(frozen, tmp_path, name, rows):
    said = oddsmith("replay", frozen.folder / name, "--out", tmp_path / "out")
    assert "Scored again" in said
    assert "these are the published" not in said
    again, published = (
        decisions(path)
        for path in (tmp_path / "out/decisions.jsonl", frozen.folder / name / "decisions/0-0.jsonl")
    )
    assert [(each["id"], each["sequence"]) for each in again] == [
        (d["id"], d["sequence"]) for d in published[-rows:]
    ]
    assert all(each["probability"] for each in again[-2000:])


@pytest.mark.parametrize("name", ["whole", "late"])
def test_explain_shows_what_was_published_beside_todays_account(frozen, name):
    published = decisions(frozen.folder / name / "decisions/0-0.jsonl")[-1]
    asked = ("explain", frozen.folder / name, published["tenant"], published["id"])
    explained = json.loads(oddsmith(*asked, "--json"))
    assert (explained["as_published"], explained["older_engine"]) == (published, 1)
    assert explained["features"]["signals.risk"]["value"] == frozen.rows[frozen.sent - 1]["signals"]["risk"]
    assert "Scored again" in oddsmith(*asked)


def test_verify_lists_what_it_cannot_recompute(frozen):
    assert "offsets 0 to 137: needs engine version 1" in oddsmith("verify", frozen.folder / "whole", code=1)
