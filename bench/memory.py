"""The engine's resident memory, each figure in a process of its own."""

import ctypes
import multiprocessing
import resource
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from bench.rows import Row, verdict
from worker.engine.core import Engine
from worker.engine.entries import Genesis, Transactions
from worker.settings import load
from worker.settings.duration import NEVER
from worker.wire.batch import TRANSACTION, Batch, Origin
from worker.wire.json_column import JsonColumn

STEP = 10_000
ROWS = 2_000_000


def resident() -> int:
    ctypes.CDLL(None).malloc_trim(0)  # freed memory that the allocator keeps is not the engine's
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()


def entry(first: int, accounts: int, tenants: int) -> Transactions:
    numbers = np.arange(first, first + STEP)
    rows = np.zeros(STEP, TRANSACTION)
    rows["tenant"], rows["time"] = numbers % tenants, 1_700_000_000_000_000 + numbers * 10_000
    rows["amount"] = np.random.default_rng(first).lognormal(3, 1, STEP)
    columns = {"id": numbers, "account": numbers % accounts, "counterparty": numbers % 100}
    texts = {name: JsonColumn.of(map(str, column.tolist())) for name, column in columns.items()}
    return Transactions(Batch([f"t{n}" for n in range(tenants)], [Origin("bench")], rows, texts), NEVER)


def growth(rows: int, accounts: int, tenants: int = 1, megabytes: int = 8192) -> tuple[list[int], int]:
    """The bytes gained after each tenth of a stream, and those of the remembered features at its end."""
    genesis = Genesis(b"bench", "", 1, load(None, [f"memory.megabytes={megabytes}"], {}).engine().to_dict())
    warming = Engine(genesis)
    warming.apply(0, entry(0, accounts, 1))
    warming.tenant("t0").decisions.keep(np.arange(STEP) > 0)
    engine, before, gained = Engine(genesis), resident(), []
    for first in range(0, rows, STEP):
        engine.apply(first, entry(first, accounts, tenants))
        if (first + STEP) % (rows // 10) == 0:
            gained.append(resident() - before)
    return gained, sum(2 * len(t.aggregates.columns) * len(t.decisions) for t in engine.tenants.values())


def measured(*arguments: int) -> tuple[list[int], int]:
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(growth, arguments)


def rows(data: Path) -> Iterator[Row]:
    def row(name: str, size: float, most: int, unit: str) -> Row:
        return Row(
            f"Memory of {name}", f"{size:.0f} {unit}", target=f"{most} {unit}, {verdict(size <= most)}"
        )

    few, features = measured(ROWS, 100)
    decision = few[-1] / ROWS
    yield row("a remembered decision, its features apart", decision - features / ROWS, 128, "bytes")
    yield Row("Memory of a remembered decision's features", f"{features / ROWS:.0f} bytes")
    yield row(
        "an account with one counterparty",
        (measured(ROWS, ROWS // 2)[0][-1] - few[-1]) * 2 / ROWS,
        250,
        "bytes",
    )
    for each in (50, 600):
        tenant = measured(2000 * each, 1, 2000)[0][-1] / 2000 - each * decision
        yield row(f"an idle tenant, its {each} decisions apart", tenant / 1000, 160, "KB")
    gained = [size / 2**20 for size in measured(2 * ROWS, 2 * ROWS, 1, 128)[0]]
    yield Row(
        "Memory at each tenth of a stream 12 times a 128 MB ceiling",
        ", ".join(f"{size:.0f}" for size in gained) + " MB",
    )
