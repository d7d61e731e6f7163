"""What tenants share, and that none can use it up for another."""

import tracemalloc
from itertools import groupby

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.engine.harness import DAY, NOW, START, Harness, judgment, stream
from worker.engine import admission, entries, snapshot
from worker.engine.entries import Forget, Tick
from worker.settings import SettingsError


def one_row(name):
    return stream(1, tenant=name)[0]


def stray(tenant, number):
    return {"tenant": tenant, "id": f"unknown{number}", "time": START, "productive": True}


def test_a_tenant_of_one_row_or_one_judgment_is_small():
    harness = Harness()
    harness.send([one_row("first")])
    harness.judge([stray("first", 0)])
    rows = [one_row(f"n{number}") for number in range(200)]
    tracemalloc.start()
    harness.send(rows)
    harness.judge([stray(f"j{number}", 0) for number in range(200)])
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held / 400 < 12_000


def test_new_names_past_the_limit_are_rejected_until_one_that_never_warmed_up_expires():
    harness = Harness("memory.tenants=3", "memory.idle=10d")
    harness.send([*stream(60), *map(one_row, "zbc"), *stream(1, first=60)])
    harness.judge([stray("d", 0)])
    assert [(each["tenant"], each["reason"]) for each in harness.rejected] == [
        ("c", "too_many_tenants"),
        ("d", "too_many_tenants"),
    ]
    for days, left in ((0, 3), (9, 3), (10, 1)):
        harness.apply(Tick("refit", NOW + days * DAY * 10**6))
        assert len(harness.engine.tenants) == left
    assert harness.send([one_row("c")])
    with pytest.raises(SettingsError, match="counts all tenants"):
        Harness("tenants.a.memory.tenants=5")


def test_a_flood_of_strays_is_bounded_and_leaves_each_tenant_its_share(monkeypatch):
    monkeypatch.setattr(admission, "SHARED", 500)
    monkeypatch.setattr(admission, "STRAYS_A_TICK", 300)
    harness, rows = Harness(), stream(60)
    harness.judge([stray(f"n{number % 5}", number) for number in range(2000)])
    waiting = 500 + 5 * admission.RESERVED
    assert [each["reason"] for each in harness.rejected] == ["too_many_waiting"] * (2000 - waiting)
    harness.judge([judgment(each) for each in rows[: admission.RESERVED]])
    harness.send(rows)
    assert harness.tenant.clock["judged"] == admission.RESERVED
    late = Tick("refit", NOW, NOW + DAY * 10**6)
    assert [len(harness.apply(late).rejected or ()) for _ in range(3)] == [300, waiting - 300, 0]
    assert list(harness.engine.tenants) == ["acme"]


@given(st.integers(0, 5), st.integers(1, 120), st.randoms())
def test_neither_batch_cuts_nor_a_snapshot_under_way_change_who_gets_room(began, size, random):
    sent = [(random.random() < 0.9, f"n{random.randrange(1 + at // 60)}", at) for at in range(480)]
    sent.sort(key=lambda each: (each[2] // 120, each[0]))

    def feed(harness, size, between=lambda step: None):
        for step, start in enumerate(range(0, len(sent), size)):
            between(step)
            for is_judgment, group in groupby(sent[start : start + size], lambda e: e[0]):
                if is_judgment:
                    harness.judge([stray(name, at) for _, name, at in group])
                else:
                    harness.send([stream(1, name, first=at)[0] for _, name, at in group])

    def between(step):
        if step == began:
            taking.append(snapshot.Snapshot(cut.engine, frozenset()))
            taking.append(taking[0].chunks())
        elif taking and step % 3 == 0:
            chunks.update([next(taking[1], ("", b""))])

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(admission, "SHARED", 100)
        whole, cut, taking, chunks = Harness("memory.tenants=5"), Harness("memory.tenants=5"), [], {}
        feed(whole, len(sent))
        feed(cut, size, between)
        assert cut.raw == whole.raw
        if taking:
            chunks.update(taking[1])
            restored = snapshot.restore(taking[0].manifest(), chunks)
            for offset in range(max(restored.offset, 0) + 1, len(cut.log) + 1):
                restored.apply(offset, entries.decode(cut.log[offset - 1]))
            assert restored.status() == cut.engine.status()


@given(st.lists(st.tuples(st.sampled_from("JJJTtFf"), st.integers(0, 3), st.integers(1, 12)), max_size=25))
def test_the_shared_room_is_what_counting_every_tenant_would_give(steps):
    harness = Harness()
    for at, (kind, number, size) in enumerate(steps):
        name = f"n{number}"
        if kind == "J":
            harness.judge([stray(name, 100 * at + each) for each in range(size)])
        elif kind == "T":
            harness.send(stream(size, name, first=100 * at))
        elif kind == "t":
            harness.apply(Tick("refit", NOW, NOW + DAY * 10**6, tenants=[name] if size % 2 else None))
        else:
            harness.apply(Forget(name, None if kind == "F" else f"a{size}"))
        if size % 3:
            assert harness.engine._room.left() == admission.SharedRoom(harness.engine.tenants).left()
