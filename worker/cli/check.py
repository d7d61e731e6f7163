"""`oddsmith check`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from worker.cli import options

if TYPE_CHECKING:
    from worker.settings import Settings


@click.command()
@click.argument("files", nargs=-1, type=options.FILE)
@click.option("--judgments", is_flag=True, help="Read judgments, not transactions.")
@click.option("--rows", type=click.IntRange(0), default=5, show_default=True, help="How many rows to show.")
@options.broker
@options.mapping
@options.with_settings
def check(settings: "Settings", files: tuple[Path, ...], judgments: bool, rows: int) -> None:
    """Show how FILES would be read or, with none, the latest records of the input topic.

    It changes nothing, and fails if no row can be read.
    """
    from rich.console import Console

    from worker.report.preview import preview

    if files:
        from worker import tables

        dataset = tables.read(files, settings.input, judgments=judgments)
        batch, rejected, absent = dataset.batch, dataset.rejected, dataset.absent
    else:
        import asyncio

        from worker.kafka.commands.check import peek

        batch, rejected = asyncio.run(peek(settings, "judgments" if judgments else "transactions"))
        absent = frozenset()
    Console().print(preview(batch, rejected, settings, rows, absent))
    if not len(batch):
        raise click.ClickException("no row could be read")
