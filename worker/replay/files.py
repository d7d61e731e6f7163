"""A file's rows through the engine, with the timers and judgments that a worker would have had."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import msgspec

from worker.engine.entries import Judgments, Tick
from worker.engine.outputs import Outputs
from worker.numeric import Array
from worker.replay.backtest import Backtest
from worker.replay.figures import backtest_figures
from worker.replay.judge import FileJudge
from worker.replay.output import Folder
from worker.scorer.driver import Driver, new_engine
from worker.settings import EngineSettings
from worker.settings.duration import DAY, NEVER
from worker.tables import Dataset
from worker.wire.outgoing import Messages


@dataclass(frozen=True)
class Replayed:
    results: Array
    """A RESULT record for each of the data set's rows."""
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
    batch, judged, longest = dataset.batch, judgments.batch if judgments else None, DAY
    if backtest and dataset.labels is not None:
        settings, judged = backtest.settings(settings, dataset), backtest.judgments(dataset, dataset.labels)
        longest = min(DAY, backtest.maturity(dataset))
    driver = Driver(new_engine(settings, secret), longest=int(longest))
    judge = FileJudge(len(batch), judged, backtest)
    with folder.writing() as write:
        write(Outputs(refused=Messages.of(dataset.rejected + (judgments.rejected if judgments else []))))
        for outputs in driver.stream(batch, judge):
            write(outputs)
            progress(len(outputs.scored.batch) if outputs.scored else 0)
        if judged and not backtest:
            left = [Judgments(each, NEVER) for each in judge.remaining()]
            # Later ones find every tenant quiet, and reject the judgments that have no transaction.
            last = Tick("refit", NEVER, transactions_watermark=NEVER + NEVER // 2)
            for outputs in driver.append(*left, last):
                write(outputs)
            while (outputs := driver.append(last)[0]).rejected:
                write(outputs)

    summary = folder.summarise(
        settings=settings.engine().to_dict(),
        tenants={status.tenant: msgspec.to_builtins(status) for status in driver.engine.status()},
        backtest=backtest and backtest_figures(dataset, judge.results, backtest, settings),
    )
    return Replayed(judge.results, summary)
