"""`oddsmith check`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from worker.cli import options

if TYPE_CHECKING:
    from worker.settings import Settings


@click.command()
@click.argument("files", nargs=-1, required=True, type=options.FILE)
@click.option("--judgments", is_flag=True, help="Read judgments, not transactions.")
@click.option("--rows", type=click.IntRange(0), default=5, show_default=True, help="How many rows to show.")
@options.mapping
@options.with_settings
def check(settings: "Settings", files: tuple[Path, ...], judgments: bool, rows: int) -> None:
    """Show how FILES would be read, and change nothing. Fails if no row can be read."""
    from rich.console import Console

    from worker import tables
    from worker.report.preview import preview

    dataset = tables.read(files, settings.input, judgments=judgments)
    Console().print(preview(dataset.batch, dataset.rejected, settings, rows, dataset.absent))
    if not len(dataset.batch):
        raise click.ClickException("no row could be read")
