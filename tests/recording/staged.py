"""A deployment with no broker: an engine, what its topics would hold, and a recording of them."""

from collections import defaultdict
from functools import cache

from click.testing import CliRunner

from tests.engine.harness import Harness, stream
from worker.cli import main
from worker.engine import entries
from worker.engine.entries import ENGINE_VERSION
from worker.engine.snapshot import Snapshot
from worker.recording.index import CHECKED
from worker.recording.recorder import recording_to


def oddsmith(*arguments, code=0):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result.stderr if code else result.stdout


class Staged(Harness):
    """The log is one partition. `messages` has each output's (log offset, tenant, line)."""

    def __init__(self, *assignments):
        super().__init__(*assignments)
        self.messages, self.snapshots, self.chunks = defaultdict(list), {}, {}

    def _keep(self, outputs):
        super()._keep(outputs)
        for kind in CHECKED:
            if made := getattr(outputs, kind):
                for line, code in zip(made.lines.data.splitlines(), made.tenant, strict=True):
                    self.messages[kind].append((len(self.log), made.tenants[code], line))
        return outputs

    def checkpoint(self):
        taking = Snapshot(self.engine, set())
        self.chunks.update(taking.chunks())
        self.snapshots[len(self.log) + 1] = taking.manifest()

    def lines(self, kind, start=0, stop=None):
        return [line for offset, _, line in self.messages[kind] if start <= offset < (stop or offset + 1)]

    def record(self, path, *, start=0, stop=None, outputs_start=0, applied=None, partitions=1):
        """Record the log from `start` up to `stop`, and what it published from `outputs_start` on."""
        values = [entries.encode(self.engine.genesis), *self.log][:stop]
        applied = len(values) if applied is None else applied
        with recording_to(path, self.engine.genesis) as recorder:
            log = recorder.index.logs[0]
            first = recorder.resume("log", log, start, len(values))
            recorder.add_entries(0, range(first, len(values)), values[first:])
            log.applied = applied
            manifests = {(at, ENGINE_VERSION): manifest for at, manifest in self.snapshots.items()}
            recorder.add_checkpoints(0, manifests, self.chunks)
            for kind in CHECKED:
                for partition in range(partitions):
                    own = [
                        (offset, line)
                        for offset, tenant, line in self.messages[kind]
                        if ord(tenant[0]) % partitions == partition and offset < applied
                    ]
                    expired = sum(offset < outputs_start for offset, _ in own)
                    first = recorder.resume(kind, recorder.output(kind, partition), expired, len(own))
                    recorder.add_messages(kind, partition, 0, [line for _, line in own[first:]])
        return path


@cache
def staged():
    """Two tenants, with fits, a change of settings and two checkpoints."""
    site = Staged("labels.coverage=all", "labels.maturity=1h", "review.share=0.05", "ranker.enabled=false")
    for turn in range(8):
        both = zip(*(stream(400, name, ord(name[0]), turn * 400) for name in ("acme", "bolt")), strict=True)
        site.live([row for pair in both for row in pair])
        if turn in (2, 5):
            site.checkpoint()
        if turn == 3:
            site.configure("labels.coverage=all", "labels.maturity=1h", "ranker.enabled=false")
    assert any(decision["probability"] for decision in site.decisions)
    return site
