import asyncio
import threading

from worker.engine import entries
from worker.engine.entries import Forget
from worker.kafka.runtime import refit_pool
from worker.kafka.runtime.refit_pool import Job, RefitPool


def submit(pool, tenant, evidence=True):
    outcome = asyncio.get_running_loop().create_future()
    pool.submit(Job(tenant, lambda: tenant if evidence else None, outcome.set_result))
    return asyncio.wait_for(outcome, 30)


def test_slow_tenants_leave_a_thread_for_the_others(monkeypatch):
    gate = threading.Event()
    gate.set()

    def refit(tenant):
        if tenant.startswith("slow"):
            gate.wait(30)
        return Forget(tenant)

    async def scenario():
        pool = RefitPool()
        await asyncio.gather(submit(pool, "slow 1"), submit(pool, "slow 2"))
        gate.clear()
        blocked = asyncio.gather(submit(pool, "slow 1"), submit(pool, "slow 2"))
        assert entries.decode(await submit(pool, "quick")) == Forget("quick")
        assert not blocked.done()
        gate.set()
        assert all(await blocked)

    monkeypatch.setattr(refit_pool, "refit", refit)
    monkeypatch.setattr(refit_pool, "SLOW_SECONDS", -1)
    asyncio.run(scenario())


def test_a_refit_that_fails_is_too_large_or_is_called_off_holds_up_no_other(monkeypatch):
    def refit(tenant):
        if tenant == "broken":
            raise ArithmeticError
        return Forget(tenant, "x" * 9_000_000 if tenant == "huge" else None)

    async def scenario():
        pool = RefitPool()
        jobs = submit(pool, "broken"), submit(pool, "huge"), submit(pool, "gone", False), submit(pool, "fine")
        return await asyncio.gather(*jobs)

    monkeypatch.setattr(refit_pool, "refit", refit)
    broken, huge, *others = asyncio.run(scenario())
    assert (type(broken), type(huge)) == (ArithmeticError, ValueError)
    assert others == [None, entries.encode(Forget("fine"))]
