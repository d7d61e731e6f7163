"""The probes and the metrics page. They name no tenant, so they need no token wherever they listen.

They run on the event loop that does the work. If that is blocked they do not answer, and the probe fails.
"""

from collections import Counter
from typing import Any

from prometheus_client import generate_latest

from worker.kafka.monitoring import metrics
from worker.kafka.runtime.app import App


def add_pages(app: App) -> None:
    async def healthz(view: Any, _: Any) -> Any:
        return _verdict(view, _stuck(app))

    async def readyz(view: Any, _: Any) -> Any:
        return _verdict(view, _stuck(app) + _unready(app))

    async def scrape(view: Any, _: Any) -> Any:
        _measure(app)
        return view.text(generate_latest(metrics.REGISTRY).decode(), content_type="text/plain; version=0.0.4")

    for path, page in {"/healthz": healthz, "/readyz": readyz, "/metrics": scrape}.items():
        app.page(path)(page)


def _verdict(view: Any, faults: list[str]) -> Any:
    return view.text("\n".join(faults or ["ok"]) + "\n", status=503 if faults else 200)


def _stuck(app: App) -> list[str]:
    """From half of the time after which the worker gives up."""
    limit = app.settings.kafka.stall_timeout.seconds / 2
    return [f"{part}: no progress in {idle:.0f}s" for part, idle in app.stalls().items() if idle > limit]


def _unready(app: App) -> list[str]:
    if app.ending.done():
        return ["stopping"]
    faults = [f"{source}: restoring" for source, task in app.assigned.items() if task.phase != "running"]
    return faults if app.settled else ["joining the group", *faults]


def _measure(app: App) -> None:
    lags: Counter[str] = Counter()
    phases = Counter({"taking": 0, "running": 0})
    for source, task in app.assigned.items():
        lags[task.role] += app.group_offsets.lag(source)
        phases[task.phase] += 1
    metrics.set_all(metrics.LAG, lags)
    metrics.set_all(metrics.PARTITIONS, phases)
    metrics.STALL.set(max(app.stalls().values()))
