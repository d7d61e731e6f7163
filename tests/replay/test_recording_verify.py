import msgspec
import orjson
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.engine.harness import stream
from tests.recording.staged import Staged, oddsmith, staged
from worker.engine.entries import ENGINE_VERSION, Forget, Upgrade
from worker.engine.snapshot import Snapshot
from worker.recording.folder import Recording
from worker.recording.recorder import recording_to
from worker.replay.matching import Difference
from worker.replay.verify import verify


def tamper(path, kind, change):
    """Let `change` edit the lines of an output's first file, as if they had been published so."""
    with recording_to(path, staged().engine.genesis) as recorder:
        lines = recorder.recording.output_file(kind, 0, 0).read_bytes().splitlines()
        result = change(lines)
        recorder.output(kind, 0).sizes[0] = 0
        recorder.add_messages(kind, 0, 0, lines)
    return result


def changed(line, **fields):
    return orjson.dumps(orjson.loads(line) | fields)


def alter(lines, at):
    lines[at] = changed(lines[at], shape="0")


FAULTS = {
    "altered": alter,
    "missing": lambda lines, at: lines.pop(at),
    "repeated": lambda lines, at: lines.insert(at + 1, lines[at]),
    "extra": lambda lines, at: lines.insert(at + 1, changed(lines[at], id="forged", time="never")),
}


@pytest.mark.parametrize("partitions", [1, 2])
def test_it_gives_the_range_that_it_covered(tmp_path, partitions):
    site = staged()
    said = oddsmith("verify", site.record(tmp_path, partitions=partitions))
    assert f"6,400 decisions, {len(site.reviews)} reviews, {len(site.fits)} fits" in said
    assert f"log partition 0, offsets 0 to {len(site.log)}, 2023-11-14T22:13:20Z to 2023-11-17" in said
    assert "Not covered" not in said


@settings(max_examples=50, deadline=None, derandomize=True)
@given(
    st.sampled_from(["decisions", "reviews", "fits"]),
    st.sampled_from(list(FAULTS)),
    st.sampled_from([0, 1]) | st.floats(0, 1),
    st.integers(1, 2),
)
def test_any_one_fault_is_found_and_named(tmp_path_factory, kind, fault, place, partitions):
    path = staged().record(tmp_path_factory.mktemp("recording"), partitions=partitions)
    tamper(path, kind, lambda lines: FAULTS[fault](lines, round(place * (len(lines) - 1))))
    with pytest.raises(Difference, match=f"^{fault} {kind[:-1]}: tenant "):
        verify(Recording.open(path))


def test_a_difference_has_its_tenant_id_field_and_both_values(tmp_path):
    file = staged().record(tmp_path) / "decisions" / "0-0.jsonl"
    file.write_bytes(file.read_bytes().replace(b'"sequence":70,', b'"sequence":7,', 1))
    said = oddsmith("verify", tmp_path, code=1)
    assert 'tenant "acme", id "t70": field \'sequence\' was published as 7, recomputed as 70' in said
    assert "0-0.jsonl, line 141" in said


def test_what_is_not_yet_published_is_not_missing(tmp_path):
    site = staged()
    verified = verify(Recording.open(site.record(tmp_path, applied=12)))
    assert verified.counts["decisions"] == len(site.lines("decisions", 0, 12))
    assert verified.unchecked["decisions not yet published"] == len(site.lines("decisions", 12)) > 0


def test_covering_nothing_is_a_failure(tmp_path):
    site = staged()
    assert "nothing is verified" in oddsmith("verify", site.record(tmp_path / "a", applied=1), code=1)
    late = site.record(tmp_path / "b", start=max(site.snapshots) + 1)
    assert "no checkpoint to start from" in oddsmith("verify", late, code=1)
    assert "not a recording" in oddsmith("verify", tmp_path, code=1)


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.data())
def test_whatever_expired_all_that_can_be_recomputed_and_was_recorded_is_checked(tmp_path_factory, data):
    site, path = staged(), tmp_path_factory.mktemp("recording")
    partitions, stop = data.draw(st.integers(1, 2)), data.draw(st.integers(0, 12))
    start, outputs_start = (data.draw(st.integers(0, max(site.snapshots))) for _ in range(2))
    if stop:
        site.record(path, stop=stop, partitions=partitions)
    site.record(path, start=start, outputs_start=outputs_start, partitions=partitions)
    resumes = stop if start <= stop else min(at for at in site.snapshots if at >= start)
    verified = verify(Recording.open(path))
    for kind, messages in site.messages.items():
        expected = sum(offset < stop or offset >= max(resumes, outputs_start) for offset, _, _ in messages)
        assert verified.counts[kind] == expected


@pytest.mark.parametrize("fault", ["altered", "missing"])
@pytest.mark.parametrize("outputs_start", [0, 3])
def test_a_fault_just_after_a_checkpoint_is_found(tmp_path, fault, outputs_start):
    site = staged()
    site.record(tmp_path, start=3, outputs_start=outputs_start)
    first = site.lines("decisions", min(site.snapshots))[0]
    tamper(tmp_path, "decisions", lambda lines: FAULTS[fault](lines, lines.index(first)))
    assert f"{fault} decision" in oddsmith("verify", tmp_path, code=1)


def test_the_oldest_decision_left_cannot_pass_for_expired_when_altered(tmp_path):
    staged().record(tmp_path, outputs_start=3)
    tamper(tmp_path, "decisions", lambda lines: alter(lines, 0))
    assert "altered decision" in oddsmith("verify", tmp_path, code=1)


def test_a_tenant_that_was_forgotten_before_the_checkpoint_is_passed_over(tmp_path):
    site = Staged()
    site.send(stream(100) + stream(100, "bolt"))
    site.apply(Forget("acme"))
    site.checkpoint()
    site.send(stream(30, first=100))
    assert verify(Recording.open(site.record(tmp_path, start=2))).counts["decisions"] == 30


def test_a_span_of_another_engine_is_named_with_the_version_that_it_needs(tmp_path):
    site = staged()
    with recording_to(site.record(tmp_path), site.engine.genesis) as recorder:
        recorder.index.logs[0].versions[12] = 99
    said = oddsmith("verify", tmp_path)
    assert f"Verified {len(site.lines('decisions', 0, 12)):,} decisions" in said
    assert f"offsets 12 to {len(site.log)}: needs engine version 99" in said


def test_after_an_upgrade_it_starts_from_the_upgrades_checkpoint(tmp_path):
    site = Staged()
    site.engine.genesis = msgspec.structs.replace(site.engine.genesis, engine=ENGINE_VERSION - 1)
    site.send(stream(100))
    site.checkpoint()
    site.send(stream(30, first=100))
    site.apply(Upgrade(ENGINE_VERSION, since=2))
    said = oddsmith("verify", site.record(tmp_path))
    assert "Verified 30 decisions" in said
    assert f"offsets 0 to 1: needs engine version {ENGINE_VERSION - 1}" in said


def test_a_snapshot_taken_while_scoring_went_on_or_after_a_damaged_one_is_a_start(tmp_path):
    site = Staged()
    site.send(stream(100) + stream(100, "bolt"))
    site.snapshots[2] = b"damaged"
    site.send(stream(10, first=100))
    taking = Snapshot(site.engine, set())
    chunks = taking.chunks()
    site.chunks.update([next(chunks)])
    site.send(stream(10, first=110) + stream(10, "bolt", first=100))
    site.chunks.update(chunks)
    site.snapshots[3] = taking.manifest()
    site.send(stream(10, first=120) + stream(10, "bolt", first=110))
    assert "offsets 4 to 4 (from a checkpoint)" in oddsmith("verify", site.record(tmp_path, start=1))


def test_a_rankers_decisions_are_verified(tmp_path):
    site = Staged("labels.coverage=all", "labels.maturity=1h")
    site.live([row | {"fraud": row["counterparty"] == "c3"} for row in stream(8000)], every=2000)
    assert any(fit["ranker"] and fit["fit"] == site.decisions[-1]["fit"] for fit in site.fits)
    assert "Verified 8,000 decisions" in oddsmith("verify", site.record(tmp_path))
