"""What a worker tells Prometheus. No key holds a tenant's name, or anything else that input can choose."""

from collections import Counter as Tally
from collections.abc import Mapping

import msgspec
from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    disable_created_metrics,
)

from worker.kafka.client.cluster import now
from worker.kafka.client.outbox import Outbox
from worker.kafka.client.reader import Records
from worker.settings.duration import SECOND
from worker.settings.worker import Role

disable_created_metrics()  # type: ignore[no-untyped-call]
REGISTRY = CollectorRegistry()
ProcessCollector(registry=REGISTRY)

_SECONDS = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 15, 60, 300)


def _counter(name: str, meaning: str, *labels: str) -> Counter:
    return Counter(name, meaning, labels, "oddsmith", registry=REGISTRY)


def _gauge(name: str, meaning: str, *labels: str) -> Gauge:
    return Gauge(name, meaning, labels, "oddsmith", registry=REGISTRY)


def _histogram(name: str, meaning: str, *labels: str) -> Histogram:
    return Histogram(name, meaning, labels, "oddsmith", registry=REGISTRY, buckets=_SECONDS)


CONSUMED = _counter("consumed", "Records read in committed steps.", "topic")
PUBLISHED = _counter("published", "Messages written in committed steps.", "topic")
REJECTED = _counter("rejected", "Rejected inputs.", "reason")
FILTERED = _counter("filtered", "Records that a filter passed over.", "topic")
REGISTRY_FAILURES = _counter("registry_failures", "Times that a partition waited for the schema registry.")
INTERRUPTIONS = _counter("interruptions", "Times that a partition had to be taken again.")
LATENCY = _histogram("latency_seconds", "The age of a step's first record at its commit.", "topic")
RESTORE = _gauge("restore_seconds", "How long a log partition's last restore here took.", "partition")

LAG = _gauge("lag_offsets", "Offsets yet to be committed in this worker's partitions.", "topic")
PARTITIONS = _gauge("partitions", "This worker's partitions.", "phase")
STALL = _gauge("stall_seconds", "The longest that any part has gone without progress.")

TENANTS = _gauge("tenants", "Tenants that are calibrated, or by why they have no probability.", "state")
DRIFTING = _gauge("tenants_drifting", "Tenants whose latest fit reports calibration drift.")
TURNED_AWAY = _gauge(
    "turned_away", "Transactions so far at review.certain or above that found no room in their day."
)
FIT_AGE = _gauge("fit_age_seconds", "The age of the oldest fit in force, on its tenant's clock.")
FOUND = _gauge(
    "judgments_found_ratio", "The least share of a tenant's judgments that find their transaction."
)
STATE = _gauge("state_bytes", "What all tenants hold against their ceilings.")
FULLEST = _gauge("fullest_tenant_ratio", "The largest share of its ceiling that a tenant holds.")

# A series that first appears above zero has no rate.
for _topic in ("transactions", "judgments", "log"):
    CONSUMED.labels(_topic)
    LATENCY.labels(_topic)
for _topic in ("transactions", "judgments"):
    FILTERED.labels(_topic)
for _topic in ("decisions", "reviews", "fits", "rejected"):
    PUBLISHED.labels(_topic)


class _Rejection(msgspec.Struct):
    reason: str


_rejections = msgspec.json.Decoder(_Rejection).decode_lines


def count_step(source: Role, records: Records | None, outbox: Outbox) -> None:
    """Call it once the step is committed."""
    if records:
        CONSUMED.labels(source).inc(len(records))
        LATENCY.labels(source).observe(max(0, now() - int(records.spans["timestamp"][0]) * 1000) / SECOND)
    for role, messages in outbox.published:
        PUBLISHED.labels(role).inc(len(messages))
        if role == "rejected":
            for reason, count in Tally(each.reason for each in _rejections(messages.lines.data)).items():
                REJECTED.labels(reason).inc(count)


def set_all(gauge: Gauge, values: Mapping[str, float]) -> None:
    """Make these the only series of a gauge with one key."""
    gauge.clear()
    for key, value in values.items():
        gauge.labels(key).set(value)
