"""A file's rows through the engine, with the timers and judgments that a worker would have had."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import replace

from worker.engine.entries import Tick
from worker.engine.outputs import Outputs
from worker.numeric import Array
from worker.replay.backtest import Backtest
from worker.replay.figures.outcomes import measure
from worker.replay.judge import FileJudge, subjects_of
from worker.replay.output import Folder
from worker.scorer.driver import Driver, new_engine
from worker.settings import EngineSettings
from worker.settings.duration import DAY, NEVER
from worker.tables import Dataset
from worker.wire.batch import JUDGMENT, Batch
from worker.wire.outgoing import Messages


@dataclass(frozen=True)
class Replayed:
    results: Array
    """A RESULT record for each row of the data set's `batch`."""
    summary: dict[str, Any]


def replay(
    dataset: Dataset,
    settings: EngineSettings,
    folder: Folder,
    judgments: Dataset | None = None,
    backtest: Backtest | None = None,
    secret: bytes | None = None,
    progress: Callable[[int], object] = lambda rows: None,
) -> Replayed:
    """Write the outputs and the summary to an open `folder`. The same inputs give the same bytes."""
    driver, judge = prepare(dataset, settings, judgments, backtest, secret)
    settings = driver.engine.settings
    with folder.writing() as write:
        write(Outputs(refused=Messages.of(dataset.rejected + (judgments.rejected if judgments else []))))
        for outputs in stream(dataset, driver, judge):
            write(outputs)
            progress(len(outputs.scored.batch) if outputs.scored else 0)
        if judgments and not backtest:
            for outputs in _conclude(driver, judge):
                write(outputs)

    summary = folder.summarise(
        settings=settings.engine().to_dict(),
        tenants={status.tenant: msgspec.to_builtins(status) for status in driver.engine.status()},
        backtest=measure(folder.path, dataset, judge, backtest, settings),
    )
    return Replayed(judge.results, summary)


def prepare(
    dataset: Dataset,
    settings: EngineSettings,
    judgments: Dataset | None,
    backtest: Backtest | None,
    secret: bytes | None = None,
) -> tuple[Driver, FileJudge]:
    """A new engine's driver, and the source of its judgments."""
    batch, longest = dataset.batch, DAY
    if backtest and dataset.labels is not None:
        settings = backtest.settings(settings, dataset)
        judge = FileJudge(len(batch), *backtest.planned(dataset, dataset.labels))
        longest = min(DAY, backtest.maturity(dataset), backtest.review_delay)
    else:
        judged = judgments.batch if judgments else Batch([], [], np.zeros(0, JUDGMENT), {})
        judge = FileJudge(len(batch), judged, subjects_of(judged, batch))
    return Driver(new_engine(settings, secret), longest=int(longest)), judge


def stream(dataset: Dataset, driver: Driver, judge: FileJudge) -> Iterator[Outputs]:
    if dataset.spool:
        return chain.from_iterable(map(driver.stream, dataset.spool))
    return driver.stream(dataset.batch, judge)


def _conclude(driver: Driver, judge: FileJudge) -> Iterator[Outputs]:
    """Join the judgments that are left, reject those that have no transaction, and refit on them all."""
    last = Tick("refit", NEVER, transactions_watermark=NEVER + NEVER // 2)
    yield from driver.append(last)  # later ones find every tenant quiet
    while (outputs := driver.append(last)[0]).rejected:
        yield outputs
    for judgments in judge.remaining():
        yield from driver.append(judgments, replace(last, tenants=judgments.batch.tenants))
    yield from driver.catch_up()
