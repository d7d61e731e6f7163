import asyncio

from msgspec.structs import replace

from tests.engine.harness import Harness, stream
from worker.kafka.monitoring.metrics import REGISTRY
from worker.kafka.monitoring.tenant_gauges import measure_tenants


def test_the_gauges_sum_up_the_tenants():
    harness = Harness("memory.megabytes=2")
    harness.send(stream(10))
    (young,) = harness.engine.status()
    fitted = replace(young, reason=None, drift=True, fit_age=9.0, found=0.5, turned_away=3, memory=1 << 20)
    asyncio.run(measure_tenants([young, fitted, replace(fitted, fit_age=4.0, found=0.9, drift=False)]))
    expected = {
        "tenants_drifting": 1,
        "turned_away": 6,
        "fit_age_seconds": 9,
        "judgments_found_ratio": 0.5,
        "state_bytes": young.memory + (2 << 20),
        "fullest_tenant_ratio": 0.5,
    }
    assert {name: REGISTRY.get_sample_value(f"oddsmith_{name}") for name in expected} == expected
    assert REGISTRY.get_sample_value("oddsmith_tenants", {"state": "calibrated"}) == 2
