"""`oddsmith replay`."""

from pathlib import Path
from typing import TYPE_CHECKING, Literal

import click

from worker.cli import options

if TYPE_CHECKING:
    from worker.settings import Duration, Settings


@click.command()
@click.argument(
    "paths", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path), metavar="PATH..."
)
@click.option("--out", required=True, type=options.NEW_FOLDER, help="The folder to write.")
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
    judgments: tuple[Path, ...],
    labels: str | None,
    label_delay: "Duration | None",
    label_time: str | None,
    judge: Literal["selected", "all", "both"] | None,
    review_delay: "Duration | None",
    measure_from: "Duration | None",
    settings: "Settings",
) -> None:
    """Run files, a recording or a kcat -J dump through the engine, with no broker.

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

    if any(path.is_dir() for path in paths):
        if len(paths) > 1 or labels or judgments:
            raise click.UsageError("a recording goes alone: with no other PATH, --labels or --judgments")
        _replay_recording(paths[0], out)
        return

    from worker import tables
    from worker.replay import dump, files, terminal
    from worker.replay.backtest import Backtest
    from worker.replay.output import Folder
    from worker.wire.declared import require_declared

    require_declared(settings.input, settings)
    if any(map(dump.recognise, paths + judgments)):
        if labels:
            raise click.UsageError("a kcat dump brings its own judgments, so it cannot go with --labels")
        dataset, judged = dump.read(paths + judgments, settings)
    else:
        dataset = tables.read(paths, settings.input, settings, labels=labels, label_time=label_time)
        judged = tables.read(judgments, settings.input, settings, judgments=True) if judgments else None
    review_delay = Backtest.review_delay if review_delay is None else review_delay
    backtest = Backtest(judge or "selected", label_delay, measure_from or 0, review_delay) if labels else None
    with Folder(out) as folder, terminal.progress(len(dataset.batch)) as progress:
        replayed = files.replay(dataset, settings, folder, judged, backtest, progress=progress)
    terminal.show(replayed.summary, out)


def _replay_recording(path: Path, out: Path) -> None:
    from worker.recording.folder import Recording
    from worker.replay import recorded, terminal

    recording = Recording.open(path)
    with terminal.progress(recording.transactions) as progress:
        summary = recorded.replay(recording, out, lambda own: options.settings_over(own).engine(), progress)
    click.echo("\n".join(recorded.remarks(summary)))
    terminal.show(summary, out)
