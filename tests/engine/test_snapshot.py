import pytest
from cramjam import snappy

from tests.engine.driver import DAY, Driver, judgment, stream
from worker.engine import entries, snapshot
from worker.engine.entries import Forget
from worker.engine.snapshot import Snapshot, SnapshotError
from worker.engine.state import model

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
def driver():
    driver = Driver(*SETTINGS)
    rows = [row | {"fraud": row["counterparty"] == "c3"} for row in stream(3000)]
    driver.live(rows + stream(700, "other") + stream(7, "tiny"))
    driver.judge([judgment(row, DAY / 24) for row in stream(100, first=3000)])
    assert driver.tenant.model.ranker
    return driver


def test_a_restored_engine_goes_on_exactly_as_the_first(driver):
    manifest, chunks = take(driver.engine)
    offset, driver.raw["decisions"] = driver.engine.offset, b""
    driver.live(stream(10) + stream(2000, first=3000) + stream(100, "other", first=700))
    assert decisions_after(snapshot.restore(manifest, chunks), driver.log, offset) == driver.raw["decisions"]
    assert snapshot.names(manifest, chunks) == set(chunks)


def test_scoring_may_go_on_between_any_two_chunks(driver):
    taking, chunks = Snapshot(driver.engine, set()), {}
    for step, (name, chunk) in enumerate(taking.chunks()):
        chunks[name] = chunk
        driver.live(
            [
                row
                for tenant in ("acme", "other", "tiny", "new")
                for row in stream(9, tenant, first=4000 + 9 * step)
            ]
        )
        if step == 2:
            driver.apply(Forget("tiny"))
            driver.configure(*SETTINGS, "tenants.other.forest.trees=5")
    described, driver.raw["decisions"] = snapshot.describe(taking.manifest()), b""
    settled = driver.engine.offset
    driver.live(
        [row for tenant in ("acme", "other", "tiny", "new") for row in stream(300, tenant, first=9000)]
    )
    assert described.offset < described.settled <= settled
    assert (
        decisions_after(snapshot.restore(taking.manifest(), chunks), driver.log, settled)
        == driver.raw["decisions"]
    )


def test_a_snapshot_writes_only_what_changed(driver):
    driver.send(stream(30_000, first=3000))
    driver.tick()
    _, first = take(driver.engine)
    driver.send(stream(10, first=33_000))
    manifest, both = take(driver.engine, first)
    assert sum(len(both[name]) for name in both.keys() - first.keys()) < sum(map(len, first.values())) / 5
    assert len(snapshot.restore(manifest, both).tenants["acme"].memory) == 33_010


def test_any_missing_or_altered_chunk_is_refused_as_damaged(driver):
    manifest, chunks = take(driver.engine)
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


def test_a_damaged_or_newer_manifest_is_refused_by_name(driver, monkeypatch):
    manifest, chunks = take(driver.engine)
    with monkeypatch.context() as patch:
        patch.setattr(snapshot, "ENGINE_VERSION", 99)
        newer, _ = take(driver.engine)
    cases = [(b"", "damaged"), (manifest[:-1], "damaged"), (b"\2" + manifest[1:], "unknown_version")]
    for broken, kind in [*cases, (newer, "unknown_version")]:
        with pytest.raises(SnapshotError, match=kind):
            snapshot.restore(broken, chunks)


def test_masses_that_do_not_add_up_are_refused_as_unsound(driver):
    driver.tenant.model.forest.reference[3, 5] += 1
    with pytest.raises(SnapshotError, match=r"unsound.*acme"):
        snapshot.restore(*take(driver.engine))


def test_a_release_that_scores_differently_keeps_the_decisions_and_drops_the_fit(driver, monkeypatch):
    taken = take(driver.engine)
    monkeypatch.setattr(model, "_describe", lambda signals: b"other arithmetic")
    driver.engine = snapshot.restore(*taken)
    assert [each["reason"] for each in driver.send(stream(60, first=3000))][49:51] == [
        "warming",
        "shape_changed",
    ]
    assert not driver.send([row | {"fraud": False} for row in stream(3000)][:5])
