"""The folder that a replay writes."""

from collections import Counter, deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, Self

import orjson

from worker.engine.outputs import Outputs
from worker.replay.comparisons import discard_comparisons

_KINDS = ("decisions", "reviews", "fits", "rejected")
_MOST_BEHIND = 32


class Folder:
    """A JSON Lines file for each output topic, and `summary.json`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.counts = dict.fromkeys(_KINDS, 0)
        self.rejections: Counter[str] = Counter()

    def __enter__(self) -> Self:
        self.path.mkdir(parents=True, exist_ok=True)
        # A replay that fails midway must not leave the last one's summary beside its own files.
        (self.path / "summary.json").unlink(missing_ok=True)
        with ExitStack() as stack:
            self._files = {
                kind: stack.enter_context((self.path / f"{kind}.jsonl").open("wb")) for kind in _KINDS
            }
            self._stack = stack.pop_all()
        discard_comparisons(self.path)
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def write(self, outputs: Outputs) -> None:
        for kind, file in self._files.items():
            if messages := getattr(outputs, kind):
                file.write(messages.lines.data)
                self.counts[kind] += len(messages)
        if outputs.rejected:
            self.rejections.update(message["reason"] for message in outputs.rejected.lines.values())

    @contextmanager
    def writing(self) -> Iterator[Callable[[Outputs], None]]:
        """Gives a `write` that does its work on another thread, while the engine goes on."""
        writes: deque[Future[None]] = deque()

        def write(outputs: Outputs) -> None:
            writes.append(thread.submit(self.write, outputs))
            while writes and (writes[0].done() or len(writes) > _MOST_BEHIND):
                writes.popleft().result()

        with ThreadPoolExecutor(1, "write") as thread:
            yield write
            for each in writes:
                each.result()

    def summarise(self, **more: Any) -> dict[str, Any]:
        summary = {"version": 1, **self.counts, "rejections": dict(sorted(self.rejections.items())), **more}
        options = orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE
        (self.path / "summary.json").write_bytes(orjson.dumps(summary, option=options))
        return summary
