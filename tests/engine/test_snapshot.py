import pytest
from cramjam import snappy

from tests.engine.harness import DAY, NOW, Harness, judgment, stream
from worker.engine import entries, snapshot
from worker.engine.entries import Forget, Tick
from worker.engine.snapshot import Snapshot, SnapshotError

SETTINGS = ("labels.coverage=all", "features.signals=risk")


def take(engine, stored=None):
    chunks = dict(stored or {})
    taking = Snapshot(engine, set(chunks))
    chunks |= taking.chunks()
    return taking.manifest(), chunks


def decisions_after(engine, log, offset):
    """Re-apply the log, and give the decisions of entries after `offset`."""
    outputs = {i: engine.apply(i, entries.decode(data)) for i, data in enumerate(log, 1) if i > engine.offset}
    return b"".join(each.decisions.lines.data for i, each in outputs.items() if i > offset and each.decisions)


@pytest.fixture
def harness():
    harness = Harness(*SETTINGS)
    rows = [row | {"fraud": row["counterparty"] == "c3"} for row in stream(3000)]
    harness.live(rows + stream(700, "other") + stream(7, "tiny"))
    harness.judge([judgment(row, DAY / 24) for row in stream(100, first=3000)])
    assert harness.tenant.fits.ranker
    return harness


def test_a_restored_engine_goes_on_exactly_as_the_first(harness):
    manifest, chunks = take(harness.engine)
    offset, harness.raw["decisions"] = harness.engine.offset, b""
    harness.live(stream(10) + stream(2000, first=3000) + stream(100, "other", first=700))
    assert (
        decisions_after(snapshot.restore(manifest, chunks), harness.log, offset) == harness.raw["decisions"]
    )
    assert snapshot.names(manifest, chunks) == set(chunks)


def test_scoring_may_go_on_between_any_two_chunks(harness):
    taking, chunks = Snapshot(harness.engine, set()), {}
    for step, (name, chunk) in enumerate(taking.chunks()):
        chunks[name] = chunk
        harness.live(
            [
                row
                for tenant in ("acme", "other", "tiny", "new")
                for row in stream(9, tenant, first=4000 + 9 * step)
            ]
        )
        if step == 2:
            harness.apply(Forget("tiny"))
            harness.configure(*SETTINGS, "tenants.other.forest.trees=5")
    described, harness.raw["decisions"] = snapshot.describe(taking.manifest()), b""
    settled = harness.engine.offset
    harness.live(
        [row for tenant in ("acme", "other", "tiny", "new") for row in stream(300, tenant, first=9000)]
    )
    assert described.offset < described.settled <= settled
    assert (
        decisions_after(snapshot.restore(taking.manifest(), chunks), harness.log, settled)
        == harness.raw["decisions"]
    )


def test_a_snapshot_writes_only_what_changed(harness):
    harness.send(stream(30_000, first=3000))
    harness.tick()
    _, first = take(harness.engine)
    harness.send(stream(10, first=33_000))
    manifest, both = take(harness.engine, first)
    assert sum(len(both[name]) for name in both.keys() - first.keys()) < sum(map(len, first.values())) / 5
    assert len(snapshot.restore(manifest, both).tenants["acme"].decisions) == 33_010


def test_any_missing_or_altered_chunk_is_refused_as_damaged(harness):
    manifest, chunks = take(harness.engine)
    for name, chunk in chunks.items():
        data = bytes(snappy.decompress_raw(chunk))
        altered = bytes(snappy.compress_raw(data[:-1] + bytes([data[-1] ^ 1])))
        for broken in (
            chunks | {name: altered},
            chunks | {name: chunk[:-5]},
            {k: chunks[k] for k in chunks if k != name},
        ):
            with pytest.raises(SnapshotError, match="damaged"):
                snapshot.restore(manifest, broken)


def test_a_damaged_or_newer_manifest_is_refused_by_name(harness, monkeypatch):
    manifest, chunks = take(harness.engine)
    with monkeypatch.context() as patch:
        patch.setattr(snapshot, "ENGINE_VERSION", 99)
        newer, _ = take(harness.engine)
    cases = [(b"", "damaged"), (manifest[:-1], "damaged"), (b"\x63" + manifest[1:], "unknown_version")]
    for broken, kind in [*cases, (newer, "unknown_version")]:
        with pytest.raises(SnapshotError, match=kind):
            snapshot.restore(broken, chunks)


def test_masses_that_do_not_add_up_are_refused_as_unsound(harness):
    harness.tenant.model.forest.reference[3, 5] += 1
    with pytest.raises(SnapshotError, match=r"unsound.*acme"):
        snapshot.restore(*take(harness.engine))


def test_every_change_to_a_tenant_reaches_the_next_snapshot(harness):
    """A snapshot reuses its last copy of a tenant unless one of its parts says that it has changed."""
    rows, later = stream(2000, first=3000), NOW + 2 * DAY * 10**6
    _, stored = take(harness.engine)
    for step in (
        lambda: harness.send(rows[:10]),
        lambda: harness.send(rows[:1]),
        lambda: harness.apply(Tick("roll", NOW)),
        lambda: harness.apply(Tick("roll", later)),
        lambda: harness.apply(Tick("refit", NOW)),
        lambda: harness.judge([judgment(rows[0], productive=True)]),
        lambda: harness.judge([judgment(rows[1], DAY)]),
        lambda: harness.apply(Tick("refit", later, later, later)),
        lambda: harness.refit(["acme"]),
        lambda: harness.configure(*SETTINGS, "labels.maturity=1h"),
        lambda: harness.apply(Tick("refit", later, later, later)),
        lambda: harness.configure(*SETTINGS, "forest.trees=5"),
        lambda: harness.refit(["acme"]),
        lambda: harness.apply(Forget("acme", "a3")),
    ):
        step()
        reusing, stored = take(harness.engine, stored)
        assert reusing == take(harness.engine)[0]


def test_a_large_tenant_is_copied_ahead_while_it_goes_on_and_restores_as_it_ended(monkeypatch):
    monkeypatch.setattr(snapshot, "_LARGE", 0)
    harness = Harness(*SETTINGS)
    harness.send(stream(20_000))
    taking, chunks = snapshot.Snapshot(harness.engine, frozenset()), {}
    for number, (name, chunk) in enumerate(taking.chunks()):
        chunks[name] = chunk
        if number < 10:
            harness.judge([judgment(row) for row in stream(20_000)[number::500]])
            harness.send(stream(100, first=20_000 + 100 * number))
    assert chunks.keys() > taking.names
    restored = snapshot.restore(taking.manifest(), {name: chunks[name] for name in taking.names})
    assert restored.status() == harness.engine.status()
    assert restored.tenants["acme"].decisions.rows.tobytes() == harness.tenant.decisions.rows.tobytes()
