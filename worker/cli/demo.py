"""`oddsmith demo`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from worker.cli import options

if TYPE_CHECKING:
    from worker.settings import Settings


@click.command()
@click.option(
    "--out", default="oddsmith-demo", show_default=True, type=options.NEW_FOLDER, help="The folder to write."
)
@click.option(
    "--transactions", default=300_000, show_default=True, type=click.IntRange(min=1), help="How many."
)
@options.with_settings
def demo(out: Path, transactions: int, settings: "Settings") -> None:
    """Score a simulated stream, with no broker, and draw a report."""
    from worker import report
    from worker.replay.demo import demo

    demo(out, settings, transactions)
    click.echo(f"Open {report.write(out)}")
