"""The container path, through testcontainers and Docker's library, as far as the calls to the engine."""

from unittest.mock import MagicMock

import docker
from testcontainers.core.config import ConnectionMode, testcontainers_config

from tests.kafka.broker import DockerBroker


def test_the_container_listens_on_loopback_only_and_can_be_killed_and_started_again(monkeypatch):
    client = docker.DockerClient.__new__(docker.DockerClient)
    engine = client.api = MagicMock(_version="1.45", base_url="http+docker://localhost", headers={})
    monkeypatch.setattr(docker, "from_env", lambda **_: client)
    monkeypatch.setattr(testcontainers_config, "ryuk_disabled", True)
    monkeypatch.setattr(testcontainers_config, "connection_mode_override", ConnectionMode.docker_host)
    monkeypatch.setattr("testcontainers.core.docker_client.DockerClient.find_host_network", lambda _: None)
    monkeypatch.setattr("testcontainers.core.docker_client.DockerClient.host", lambda _: "localhost")

    broker = DockerBroker()
    port = broker.address.split(":")[1]
    engine.inspect_image.return_value = {"Id": "image"}
    engine.create_container.return_value = {"Id": "kafka"}
    engine.inspect_container.return_value = {"Id": "kafka", "State": {"Status": "running"}}
    engine.port.return_value = [{"HostPort": port}]
    engine.logs.return_value = b"Kafka Server started"
    broker.start()
    broker.kill()
    broker.start()
    broker.close()

    created = engine.create_container.call_args.kwargs
    assert created["host_config"]["PortBindings"] == {"9093/tcp": [{"HostIp": "127.0.0.1", "HostPort": port}]}
    assert created["environment"]["KAFKA_TRANSACTION_STATE_LOG_MIN_ISR"] == "1"
    life = [name for name, *_ in engine.method_calls if name in ("start", "kill", "remove_container")]
    assert life == ["start", "kill", "start", "remove_container"]
