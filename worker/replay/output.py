"""The folder that a replay writes."""

from collections import Counter, deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

import orjson
from msgspec.structs import replace

from worker.engine.outputs import Outputs
from worker.numeric import Array
from worker.replay.comparisons import discard_comparisons
from worker.replay.run import RUN, Run, RunError, Source
from worker.replay.tabulate import TABLES, Format, Tabulator

_KINDS = ("decisions", "reviews", "fits", "rejected")
_MOST_BEHIND = 32
_STALE = ("summary.json", RUN, "outcomes.parquet", "resamples.parquet", "report*.html", "comparison*.html")


class Folder:
    """A JSON Lines file for each output topic, and `summary.json`.

    Given a `run` it also has `run.json`, and given a `form` tables, with `labels` for the rows of a backtest.
    """

    def __init__(
        self, path: Path, run: Run | None = None, form: Format | None = None, labels: Array | None = None
    ) -> None:
        self.path, self._run, self._form, self._labels = path, run, form, labels
        self._tabulator: Tabulator | None = None
        self.counts = dict.fromkeys(_KINDS, 0)
        self.rejections: Counter[str] = Counter()

    def __enter__(self) -> Self:
        self.path.mkdir(parents=True, exist_ok=True)
        self._clear()
        with ExitStack() as stack:
            self._files = {
                kind: stack.enter_context((self.path / f"{kind}.jsonl").open("wb")) for kind in _KINDS
            }
            if self._form:
                # Not the system's temporary folder, which may be in memory.
                scratch = stack.enter_context(TemporaryDirectory(prefix=".tables-", dir=self.path))
                self._tabulator = Tabulator(Path(scratch), self._form, self._labels)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def _clear(self) -> None:
        """Even a replay that fails midway must leave nothing of the last one beside its own files."""
        inputs = [Path(each.path) for each in self._run.files + self._run.judgments] if self._run else []

        def is_input(path: Path) -> bool:
            return path.exists() and any(each.exists() and each.samefile(path) for each in inputs)

        written = ["summary.json", RUN, *(f"{kind}.jsonl" for kind in _KINDS)]
        written += [f"{kind}.{self._form}" for kind in TABLES if self._form]
        written += ["outcomes.parquet", "resamples.parquet"] if self._labels is not None else []
        if clash := next(filter(is_input, map(self.path.joinpath, written)), None):
            raise RunError(f"the replay would write over its input {clash}; rename it, or pass another --out")
        stale = [path for pattern in _STALE for path in self.path.glob(pattern)]
        with suppress(RunError):
            # A table that someone has since written in, as to answer its reviews, is theirs.
            tables = {self.path / Path(each.name).name: each for each in Run.open(self.path).tables}
            stale += [path for path, table in tables.items() if path.is_file() and table.is_at(path)]
        for path in stale:
            if not path.is_dir() and not is_input(path):
                path.unlink()
        discard_comparisons(self.path)

    def write(self, outputs: Outputs) -> None:
        if self._tabulator and outputs.scored:
            self._tabulator.note(outputs.scored)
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
        """Finish the folder. The summary comes last, so one that has it is whole."""
        for file in self._files.values():
            file.close()
        tables = self._tabulator.write(self.path) if self._tabulator else []
        if self._run:
            run = replace(self._run, tables=tuple(Source.of(path, self.path) for path in tables))
            self._save(RUN, run.to_dict())
        summary = {"version": 1, **self.counts, "rejections": dict(sorted(self.rejections.items())), **more}
        self._save("summary.json", summary)
        return summary

    def _save(self, name: str, values: dict[str, Any]) -> None:
        options = orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE
        (self.path / name).write_bytes(orjson.dumps(values, option=options))
