"""A real schema registry on loopback, and a gate in front of it that counts, refuses and encrypts."""

import fcntl
import os
import shutil
import subprocess
import threading
import urllib.error
import urllib.request
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from tests.kafka.broker import NoBroker, free_port
from tests.kafka.deployment import until

VERSION = "2.6.13.Final"


def _jar():
    """Apicurio Registry, fetched once into the user's cache."""
    if not (shutil.which("java") and shutil.which("mvn")):
        raise NoBroker("a schema registry needs Java 17 and Maven")
    folder = Path(
        os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "oddsmith", f"apicurio-{VERSION}"
    )
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "app").is_dir():
            artifact = f"-Dartifact=io.apicurio:apicurio-registry-app:{VERSION}:tar.gz:all"
            subprocess.run(
                ["mvn", "-q", "-B", "dependency:copy", artifact, "-DoutputDirectory=."],
                cwd=folder,
                check=True,
            )
            shutil.unpack_archive(next(folder.glob("*.tar.gz")), folder / "partial")
            (folder / "partial").rename(folder / "app")
    return next((folder / "app").glob("*-runner.jar"))


@contextmanager
def running_registry():
    """Gives the URL of its Confluent-compatible API."""
    port = free_port()
    url = f"http://127.0.0.1:{port}/apis/ccompat/v7"
    options = (
        "-Xmx400m",
        "-XX:TieredStopAtLevel=1",
        "-Dquarkus.http.host=127.0.0.1",
        f"-Dquarkus.http.port={port}",
    )

    def answers():
        with suppress(OSError), urllib.request.urlopen(f"{url}/subjects"):
            return True

    with subprocess.Popen(["java", *options, "-jar", _jar()], stdout=subprocess.DEVNULL) as process:
        try:
            until(answers)
            yield url
        finally:
            process.kill()


class Gate(ThreadingHTTPServer):
    """Passes reads on to a registry, unless it is `down` or they lack the `authorization`."""

    def __init__(self, behind, tls=None, authorization=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.behind, self.authorization, self.down, self.asked = behind, authorization, False, []
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        gate = self.server
        gate.asked.append(self.path)
        if gate.down or self.headers["Authorization"] != gate.authorization:
            return self.send_error(503 if gate.down else 401)
        try:
            answer = urllib.request.urlopen(gate.behind + self.path)
        except urllib.error.HTTPError as refusal:
            answer = refusal
        with answer:
            self.send_response(answer.status)
            self.end_headers()
            self.wfile.write(answer.read())
        return None

    def log_message(self, *_):
        pass
