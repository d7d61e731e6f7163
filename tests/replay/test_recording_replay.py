import json

import pytest

from tests.engine.harness import judgment, stream
from tests.recording.staged import oddsmith, staged
from worker.recording.index import CHECKED


def read(folder, kind):
    return list(map(json.loads, (folder / f"{kind}.jsonl").read_bytes().splitlines()))


@pytest.mark.parametrize("same", [[], ["--set=forest.window=50"]])
def test_a_replay_gives_the_published_bytes_and_can_be_drawn(tmp_path, same):
    site, out = staged(), tmp_path / "out"
    said = oddsmith("replay", site.record(tmp_path / "recording"), "--out", out, *same)
    assert "No engine setting differs" in said
    for kind in CHECKED:
        assert (out / f"{kind}.jsonl").read_bytes() == site.raw[kind]
    if same:
        oddsmith("report", out, "--tenant=bolt")
        assert "bolt" in (out / "report.html").read_text()


def test_it_starts_from_a_checkpoint_and_stops_where_the_workers_had_got_to(tmp_path):
    site, out = staged(), tmp_path / "out"
    said = oddsmith("replay", site.record(tmp_path / "recording", start=3, applied=25), "--out", out)
    assert "offsets 0 to 2: expired" in said
    expected = site.lines("decisions", min(site.snapshots), 25)
    assert (out / "decisions.jsonl").read_bytes().splitlines() == expected != []


@pytest.mark.parametrize("start", [0, 3])
def test_a_what_if_outlasts_a_logged_change_of_settings_and_makes_its_own_fits(tmp_path, start):
    site, out = staged(), tmp_path / "out"
    recording = site.record(tmp_path / "recording", start=start)
    assert "forest.trees: 25 -> 7" in oddsmith("replay", recording, "--out", out, "--set=forest.trees=7")
    decisions, fits = read(out, "decisions"), {fit["fit"] for fit in read(out, "fits")}
    assert not {each["shape"] for each in decisions} & {each["shape"] for each in site.decisions}
    assert decisions[-1]["fit"] in fits - {None} - {fit["fit"] for fit in site.fits}
    settings = json.loads((out / "summary.json").read_text())["settings"]
    assert (settings["forest"]["trees"], settings["forest"]["window"]) == (7, 50)


@pytest.mark.parametrize("start", [0, 3])
def test_explain_shows_a_decision_with_all_behind_it_but_the_secret(tmp_path, start):
    site = staged()
    site.record(tmp_path, start=start)
    review = [each for each in site.reviews if each["alert"] and each["fit"]][-1]
    asked = ("explain", tmp_path, review["tenant"], review["id"])
    text, data = oddsmith(*asked), oddsmith(*asked, "--json")
    explained = json.loads(data)
    assert explained["published"]
    assert explained["decision"] in site.decisions
    assert explained["transaction"]["amount"] == review["amount"]
    assert explained["fit"]["fit"] == review["fit"]
    assert explained["settings"]["review"]["share"] == 0.01
    assert f"The amount is {review['amount']:,.2f}." in text
    assert review["causes"][0]["text"] in text
    assert "s" * 32 not in text + data
    assert "no decision on id 't1' of tenant 'cora'" in oddsmith("explain", tmp_path, "cora", "t1", code=1)


def test_explain_says_how_far_below_the_line_a_recorded_decision_was(tmp_path):
    site = staged()
    decision = [each for each in site.decisions if not each["alert"]][-1]
    asked = ("explain", site.record(tmp_path), decision["tenant"], decision["id"])
    standing, text = json.loads(oddsmith(*asked, "--json"))["standing"], oddsmith(*asked)
    assert all(each["text"] in text for each in (standing, *standing["held_down"]))


def envelope(topic, offset, payload, partition=0):
    payload = json.dumps(payload) if isinstance(payload, dict) else payload
    fields = {
        "topic": topic,
        "partition": partition,
        "offset": offset,
        "ts": 0,
        "key": None,
        "payload": payload,
    }
    return json.dumps(fields, ensure_ascii=False).encode(errors="surrogateescape") + b"\n"


def test_a_dump_replays_as_the_same_messages_in_files_do(tmp_path):
    rows = stream(1500)
    judged = list(map(judgment, rows))
    for name, messages in ("rows", rows), ("judged", judged):
        (tmp_path / f"{name}.jsonl").write_text("".join(json.dumps(each) + "\n" for each in messages))
    lines = [envelope("transactions", n, row, n % 3) for n, row in enumerate(rows)]
    lines += [envelope("judgments", n, row) for n, row in enumerate(judged)]
    (tmp_path / "dump.json").write_bytes(b"".join(lines[::-1] + lines[:10]))
    own = ("--set=forest.window=50", "--set=labels.coverage=all", "--set=labels.maturity=1h")
    files = (tmp_path / "rows.jsonl", "--judgments", tmp_path / "judged.jsonl")
    oddsmith("replay", *files, "--out", tmp_path / "a", *own)
    oddsmith("replay", tmp_path / "dump.json", "--out", tmp_path / "b", *own)
    for kind in (*CHECKED, "rejected"):
        assert read(tmp_path / "a", kind) == read(tmp_path / "b", kind)
    assert read(tmp_path / "b", "decisions")[-1]["probability"]


def test_a_dumps_bad_messages_and_unknown_topics_are_named(tmp_path):
    payloads = [stream(1)[0], None, "{", '{"tenant":"\udcff"}']
    dump = tmp_path / "dump.jsonl"
    dump.write_bytes(b"".join(envelope("in", n, each) for n, each in enumerate(payloads)) + b'{"topic":"i')
    assert "topics.transactions=NAME" in oddsmith("replay", dump, "--out", tmp_path / "out", code=1)
    oddsmith("replay", dump, "--out", tmp_path / "out", "--set=topics.transactions=in")
    refused = [(each["offset"], each["reason"]) for each in read(tmp_path / "out", "rejected")]
    assert refused == [(1, "tombstone"), (2, "not_json"), (3, "not_utf8"), (5, "bad_row")]
    assert len(read(tmp_path / "out", "decisions")) == 1
