"""What every benchmark gives, and how most of them take it."""

import time
from collections.abc import Callable
from typing import NamedTuple


class Row(NamedTuple):
    path: str
    ours: str
    peer: str = ""
    ratio: str = ""
    target: str = ""


def against(path: str, rate: float, peer: str, peer_rate: float, target: float | None = None) -> Row:
    """Two rates a second, and their ratio."""
    ratio = rate / peer_rate
    goal = "" if target is None else f"{target:g}, {verdict(ratio >= target)}"
    return Row(
        path, f"{rate:,.0f}/s", f"{peer}: {peer_rate:,.0f}/s", f"{ratio:.{2 if ratio < 2 else 1}f}", goal
    )


def verdict(met: bool) -> str:
    return "met" if met else "missed"


def seconds(work: Callable[[], object], runs: int = 3) -> float:
    """The median of several runs."""
    taken = []
    for _ in range(runs):
        began = time.perf_counter()
        work()
        taken.append(time.perf_counter() - began)
    return sorted(taken)[runs // 2]
