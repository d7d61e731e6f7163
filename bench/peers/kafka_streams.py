"""The command that runs the Kafka Streams peer. Maven fetches its libraries once, into the user's cache."""

import os
import subprocess
from pathlib import Path

SOURCE = Path(__file__).with_name("streams")


def command() -> list[str]:
    libs = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "oddsmith", "streams-4.2.0")
    if not libs.is_dir():
        fetch = ["mvn", "-q", "-B", "dependency:copy-dependencies", f"-DoutputDirectory={libs}.partial"]
        subprocess.run(fetch, cwd=SOURCE, check=True)
        Path(f"{libs}.partial").rename(libs)
    return ["java", "-cp", f"{libs}/*", str(SOURCE / "Scoring.java")]
