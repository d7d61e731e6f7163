"""`oddsmith replay`."""

from pathlib import Path
from typing import TYPE_CHECKING, Literal

import click

from worker.cli import options

if TYPE_CHECKING:
    from worker.settings import Duration, Settings


def _duration(text: str) -> "Duration":
    from worker.settings import Duration

    return Duration.parse(text)


@click.command()
@click.argument(
    "paths", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path), metavar="PATH..."
)
@click.option("--out", required=True, type=options.NEW_FOLDER, help="The folder to write.")
@click.option("--judgments", type=options.FILE, multiple=True, help="A file of judgments; may be repeated.")
@click.option("--labels", metavar="COLUMN", help="Backtest: make judgments from this column.")
@click.option("--label-delay", type=_duration, metavar="SPAN", help="How late labels come.  [default: 7d]")
@click.option("--label-time", metavar="COLUMN", help="When each label really came.")
@click.option(
    "--judge",
    type=click.Choice(["selected", "all"]),
    help="Judge what the engine asks for (the default), or all.",
)
@click.option(
    "--measure-from", type=_duration, metavar="SPAN", help="Leave this much of the start out of the figures."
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
    judge: Literal["selected", "all"] | None,
    measure_from: "Duration | None",
    settings: "Settings",
) -> None:
    """Run files through the engine, with no broker."""
    if labels and judgments:
        raise click.UsageError("--labels makes the judgments, so it cannot go with --judgments")
    if not labels and any(option is not None for option in (label_delay, label_time, judge, measure_from)):
        raise click.UsageError("--label-delay, --label-time, --judge and --measure-from need --labels COLUMN")

    from worker import tables
    from worker.replay import files, terminal
    from worker.replay.backtest import Backtest
    from worker.replay.output import Folder

    dataset = tables.read(paths, settings.input, labels=labels, label_time=label_time)
    judged = tables.read(judgments, settings.input, judgments=True) if judgments else None
    backtest = Backtest(judge or "selected", label_delay, measure_from or 0) if labels else None
    with Folder(out) as folder, terminal.progress(len(dataset.batch)) as progress:
        replayed = files.replay(dataset, settings, folder, judged, backtest, progress=progress)
    terminal.show(replayed.summary, out)
