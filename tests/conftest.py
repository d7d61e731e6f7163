from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

pytest_plugins = ["tests.released.frozen"]

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=40,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    """The folder of public data sets and reference answers beside the checkout."""
    folder = Path(__file__).parents[2] / "shared"
    if not (folder / "vectors").is_dir():
        pytest.skip("needs the public data sets beside the checkout")
    return folder
