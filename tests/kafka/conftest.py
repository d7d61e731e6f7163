import os
from contextlib import ExitStack

import pytest

from tests.kafka.broker import NoBroker, running
from tests.kafka.deployment import Deployment


@pytest.fixture(scope="session")
def start_broker():
    """Starts a broker that lasts for the session. Without one, tests skip, but never in CI."""
    with ExitStack() as stack:

        def start(make=lambda: None):
            try:
                return stack.enter_context(running(make()))
            except NoBroker as error:
                (pytest.fail if os.environ.get("CI") else pytest.skip)(str(error))

        yield start


@pytest.fixture(scope="session")
def broker(start_broker):
    return start_broker()


@pytest.fixture
def bare(broker, tmp_path):
    """A deployment that has no topics yet."""
    deployment = Deployment(broker.address, tmp_path)
    yield deployment
    deployment.close()
    for worker in deployment.workers:
        print(f"--- {worker.log.name}\n{worker.log.read_text()[-6000:]}")


@pytest.fixture
def site(bare):
    """A deployment with its topics."""
    bare.command("topics")
    return bare
