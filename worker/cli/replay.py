"""`oddsmith replay`."""

from contextlib import closing
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import click

from worker.cli import options

if TYPE_CHECKING:
    from worker.replay.tabulate import Format
    from worker.settings import Duration, Settings


@click.command()
@click.argument("paths", nargs=-1, required=True, type=options.TABLE, metavar="PATH...")
@click.option("--out", required=True, type=options.NEW_FOLDER, help="The folder to write.")
@click.option(
    "--format",
    "written_as",
    type=click.Choice(["jsonl", "parquet", "csv"]),
    default="jsonl",
    show_default=True,
    help="With parquet or csv, also write the outputs as tables.",
)
@options.labelling
@click.option(
    "--judge",
    type=click.Choice(["selected", "all", "both"]),
    help="Judge what the engine asks for (the default), all, or both that and every productive row.",
)
@click.option(
    "--review-delay", type=options.duration, metavar="SPAN", help="Of reviews, under both.  [default: 1d]"
)
@click.option(
    "--measure-from",
    type=options.duration,
    metavar="SPAN",
    help="Leave this much of the start out of the figures.",
)
@options.mapping
@options.with_settings
def replay(
    paths: tuple[Path, ...],
    out: Path,
    written_as: Literal["jsonl", "parquet", "csv"],
    judgments: tuple[Path, ...],
    labels: str | None,
    label_delay: "Duration | None",
    label_time: str | None,
    judge: Literal["selected", "all", "both"] | None,
    review_delay: "Duration | None",
    measure_from: "Duration | None",
    settings: "Settings",
) -> None:
    """Run files, a folder of Parquet, a recording or a kcat -J dump through the engine, with no broker.

    A recording gives the published decisions again. With --set or --config it answers "what if".
    """
    if labels and judgments:
        raise click.UsageError("--labels makes the judgments, so it cannot go with --judgments")
    if not labels and any(option is not None for option in (label_delay, label_time, judge, measure_from)):
        raise click.UsageError("--label-delay, --label-time, --judge and --measure-from need --labels COLUMN")

    if review_delay is not None and judge != "both":
        raise click.UsageError(
            "--review-delay needs --judge both; otherwise --label-delay says when reviews come"
        )

    from concurrent.futures import ThreadPoolExecutor

    from worker.replay import dump, files, late, run, terminal
    from worker.replay.backtest import Backtest
    from worker.replay.output import Folder
    from worker.tables import Spool

    form = None if written_as == "jsonl" else written_as
    if any(map(run.is_recording, paths)):
        if len(paths) > 1 or labels or judgments:
            raise click.UsageError("a recording goes alone: with no other PATH, --labels or --judgments")
        _replay_recording(paths[0], out, form)
        return

    if labels and any(map(dump.recognise, paths)):
        raise click.UsageError("a kcat dump brings its own judgments, so it cannot go with --labels")
    spool = click.get_current_context().with_resource(closing(Spool(out)))
    with ThreadPoolExecutor(1, "digests") as thread:
        sources = [thread.map(partial(run.Source.of, folder=out), own) for own in (paths, judgments)]
        dataset, judged = run.read(paths, judgments, settings, labels, label_time, spool)
    options.say_filtered(dataset.filtered)
    review_delay = Backtest.review_delay if review_delay is None else review_delay
    backtest = (
        Backtest(judge or "selected", label_delay, int(measure_from or 0), review_delay) if labels else None
    )
    ran = run.Run(
        files=tuple(sources[0]),
        judgments=tuple(sources[1]),
        settings=settings.engine(),
        input=settings.input,
        topics=settings.topics,
        labels=labels,
        label_time=label_time,
        backtest=backtest,
    )
    with Folder(out, ran, form, dataset.labels) as folder, terminal.progress(dataset.count) as progress:
        replayed = files.replay(dataset, settings, folder, judged, backtest, progress=progress)
    terminal.show(replayed.summary, out)
    for remark in late.remarks(dataset.batch, judged.batch, replayed) if judged else ():
        click.echo(remark)


def _replay_recording(path: Path, out: Path, form: "Format | None") -> None:
    from worker.recording.folder import Recording
    from worker.replay import recorded, terminal

    recording = Recording.open(path)
    with terminal.progress(recording.transactions) as progress:
        summary = recorded.replay(
            recording, out, lambda own: options.settings_over(own).engine(), progress, form
        )
    click.echo("\n".join(recorded.remarks(summary)))
    terminal.show(summary, out)
