"""A real Apache Kafka on loopback, for tests and benchmarks."""

import fcntl
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

VERSION, OLD_VERSION = "4.2.0", "3.6.2"
ADVICE = "needs a Docker engine, or Java 17 and Maven (Debian: apt-get install default-jdk-headless maven)"

SETTINGS = {
    # On, as in many real clusters, to show that oddsmith never brings a deleted topic back.
    "auto.create.topics.enable": "true",
    "offsets.topic.replication.factor": 1,
    "offsets.topic.num.partitions": 1,
    "transaction.state.log.replication.factor": 1,
    "transaction.state.log.min.isr": 1,
    "transaction.state.log.num.partitions": 1,
    "transaction.abort.timed.out.transaction.cleanup.interval.ms": 1000,
    "group.initial.rebalance.delay.ms": 0,
    "group.min.session.timeout.ms": 1000,
    "log.cleaner.backoff.ms": 200,
    "log.cleaner.dedupe.buffer.size": 8_000_000,
}

_LIGHT = ["-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"]
_POM = """<project><modelVersion>4.0.0</modelVersion>
<groupId>oddsmith</groupId><artifactId>broker</artifactId><version>1</version><dependencies>
<dependency><groupId>org.apache.kafka</groupId><artifactId>kafka_2.13</artifactId>
<version>{version}</version></dependency>
<dependency><groupId>org.slf4j</groupId><artifactId>slf4j-simple</artifactId>
<version>1.7.36</version></dependency>
</dependencies></project>"""


class NoBroker(Exception):
    """This machine cannot run one."""


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def _jars(version):
    """Kafka's class path, fetched once into the user's cache."""
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "oddsmith", f"kafka-{version}")
    if not shutil.which("java") or not (shutil.which("mvn") or (folder / "libs").is_dir()):
        raise NoBroker(ADVICE)
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "libs").is_dir():
            (folder / "pom.xml").write_text(_POM.format(version=version))
            command = ["mvn", "-q", "-B", "dependency:copy-dependencies", "-DoutputDirectory=partial"]
            fetch = subprocess.run(command, cwd=folder, capture_output=True, text=True)
            if fetch.returncode:
                raise NoBroker(f"Maven could not fetch Kafka: {fetch.stdout[-500:]}")
            (folder / "partial").rename(folder / "libs")
    return str(folder / "libs" / "*")


class JavaBroker:
    """Kafka as a child process. `listeners` names further ones, such as SSL; see `addresses`.

    Pass `tuned` for a benchmark: without it, Java skips the optimising compiler to leave the cores to tests.
    `plugins` are Java source files, whose classes the settings can name.
    """

    def __init__(self, settings=None, listeners=(), *, tuned=False, version=VERSION, plugins=()):
        jars = _jars(version)
        if plugins and not shutil.which("javac"):
            raise NoBroker("needs javac (Debian: apt-get install default-jdk-headless)")
        self._folder = Path(tempfile.mkdtemp(prefix="oddsmith-kafka-"))
        classes = self._folder / "classes"
        if plugins:
            subprocess.run(["javac", "-proc:none", "-cp", jars, "-d", classes, *plugins], check=True)
        self._java = ["java", "-Xmx1g", *([] if tuned else _LIGHT), "-cp", f"{jars}{os.pathsep}{classes}"]
        self.addresses = {
            name: f"127.0.0.1:{free_port()}" for name in ("PLAINTEXT", "CONTROLLER", *listeners)
        }
        self.address = self.addresses["PLAINTEXT"]
        self._settings = SETTINGS | {
            "process.roles": "broker,controller",
            "node.id": 1,
            "controller.quorum.voters": f"1@{self.addresses['CONTROLLER']}",
            "controller.listener.names": "CONTROLLER",
            "listeners": ",".join(f"{name}://{address}" for name, address in self.addresses.items()),
            "inter.broker.listener.name": "PLAINTEXT",
            "listener.security.protocol.map": ",".join(
                f"{name}:{name.replace('CONTROLLER', 'PLAINTEXT')}" for name in self.addresses
            ),
            "log.dirs": self._folder / "data",
            # A killed broker may register again once its old session has run out.
            "broker.session.timeout.ms": 3000,
            "broker.heartbeat.interval.ms": 300,
        }
        self._settings |= settings or {}
        self._properties = self._folder / "server.properties"
        self._process = None

    def start(self):
        if not self._properties.exists():
            self._properties.write_text("".join(f"{k}={v}\n" for k, v in self._settings.items()))
            storage = ["kafka.tools.StorageTool", "format", "-t", "A" * 21 + "Q", "-c", self._properties]
            subprocess.run([*self._java, *storage], check=True, capture_output=True)
        log = self._folder / "server.log"
        with log.open("w") as output:
            command = [*self._java, "kafka.Kafka", self._properties]
            self._process = subprocess.Popen(command, stdout=output, stderr=output)
        deadline = time.monotonic() + 120
        while "Kafka Server started" not in log.read_text():
            if self._process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"Kafka did not start: {log.read_text()[-3000:]}")
            time.sleep(0.1)

    def kill(self):
        if self._process:
            self._process.kill()
            self._process.wait()

    @contextmanager
    def frozen(self):
        """It accepts connections meanwhile, and answers nothing."""
        self._process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self._process.send_signal(signal.SIGCONT)

    def close(self):
        self.kill()
        shutil.rmtree(self._folder)


class JavaCluster:
    """Several brokers, each a controller too. They take as long to give one up as Kafka does by default."""

    def __init__(self, count, version=VERSION):
        self.brokers = [JavaBroker(version=version) for _ in range(count)]
        self.address = ",".join(broker.address for broker in self.brokers)
        nodes, replicas = list(enumerate(self.brokers, 1)), min(count, 3)
        shared = {
            "controller.quorum.voters": ",".join(f"{n}@{each.addresses['CONTROLLER']}" for n, each in nodes),
            "offsets.topic.replication.factor": replicas,
            "offsets.topic.num.partitions": count,
            "transaction.state.log.replication.factor": replicas,
            "transaction.state.log.min.isr": max(1, replicas - 1),
            "transaction.state.log.num.partitions": count,
        }
        if count > 1:
            shared |= {"broker.session.timeout.ms": 9000, "broker.heartbeat.interval.ms": 2000}
        for node, broker in nodes:
            broker._settings |= shared | {"node.id": node}

    def start(self):
        with ThreadPoolExecutor(len(self.brokers)) as pool:  # none starts without a quorum
            list(pool.map(JavaBroker.start, self.brokers))

    def close(self):
        for broker in self.brokers:
            broker.close()


class DockerBroker:
    """Kafka in a container. Its port is fixed, so that it keeps its address over a restart."""

    def __init__(self):
        from testcontainers.community.kafka import KafkaContainer

        port = free_port()
        self.address = f"127.0.0.1:{port}"
        self._container = KafkaContainer().with_kraft()
        # `with_bind_ports` takes no address, and Docker would listen on all of them.
        self._container.ports[str(self._container.port)] = ("127.0.0.1", port)
        for key, value in SETTINGS.items():
            self._container.with_env("KAFKA_" + key.upper().replace(".", "_"), str(value))
        self._started = False

    def start(self):
        if self._started:
            self._container.get_wrapped_container().start()
        else:
            self._container.start(timeout=120)
            self._started = True

    def kill(self):
        self._container.get_wrapped_container().kill()

    def close(self):
        self._container.stop()


def _docker_answers():
    import docker

    try:
        return docker.from_env(timeout=3).ping()
    except (docker.errors.DockerException, OSError):
        return False


@contextmanager
def running(broker=None):
    """A started broker: the one given, or a container where Docker answers, or else a child process."""
    broker = broker or (DockerBroker() if _docker_answers() else JavaBroker())
    try:
        broker.start()
        yield broker
    finally:
        broker.close()
