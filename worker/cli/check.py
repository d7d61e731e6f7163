"""`oddsmith check`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from worker.cli import options

if TYPE_CHECKING:
    from worker.settings import Settings


@click.command()
@click.argument("files", nargs=-1, type=options.TABLE)
@click.option("--judgments", is_flag=True, help="Read judgments, not transactions.")
@click.option("--labels", metavar="COLUMN", help="Warn of columns that give this label away.")
@click.option("--rows", type=click.IntRange(0), default=5, show_default=True, help="How many rows to show.")
@options.broker
@options.mapping
@options.with_settings
def check(
    settings: "Settings", files: tuple[Path, ...], judgments: bool, labels: str | None, rows: int
) -> None:
    """Show how FILES would be read or, with none, the latest records of the input topic.

    It changes nothing, and fails if no row can be read or a mapped or declared signal cannot be used.
    """
    if labels and (judgments or not files):
        raise click.UsageError("--labels needs FILES of transactions")

    from rich.console import Console

    from worker.report.advice import advice
    from worker.report.preview import preview
    from worker.tables.sample import Sample
    from worker.wire.usage import never_usable, undeclared

    problems = undeclared(settings.input, settings)

    if files:
        from worker import tables

        dataset = tables.read(
            files, settings.input, settings, judgments=judgments, labels=labels, sample=not judgments
        )
        batch, rejected, absent = dataset.batch, dataset.rejected, dataset.absent
        sample, filtered = dataset.sample, dataset.filtered
    else:
        import asyncio

        from worker.kafka.commands.check import peek

        batch, rejected, filtered = asyncio.run(peek(settings, "judgments" if judgments else "transactions"))
        absent, sample = frozenset(), None
        if not judgments:
            sample = Sample.of_signals(batch)
            problems += never_usable(batch, settings)
    options.say_filtered(filtered)
    Console().print(preview(batch, rejected, settings, rows, absent))
    if not len(batch):
        raise click.ClickException("no row could be read")
    if sample is not None:
        Console().print(advice(batch, sample, settings, absent))
    if problems:
        raise click.ClickException("\n".join(problems))
