"""The auditor's commands: record, verify and explain."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from worker.cli import options

if TYPE_CHECKING:
    from worker.settings import Settings


@click.command()
@click.option("--out", required=True, type=options.NEW_FOLDER, help="The recording to begin or add to.")
@options.broker
@options.with_settings
def record(out: Path, settings: "Settings") -> None:
    """Save the log and the outputs to a folder. Run it again to add what is new."""
    import asyncio

    from worker.kafka.commands.record import record

    recorder = asyncio.run(record(settings, out))
    for note in recorder.notes:
        click.echo(f"Warning: {note}.", err=True)
    click.echo(f"Added {', '.join(f'{count:,} {what}' for what, count in recorder.added.items())} to {out}")


@click.command()
@click.argument("folder", type=options.FOLDER, metavar="DIR")
def verify(folder: Path) -> None:
    """Recompute a recording's decisions, reviews and fits. Exits 1 at the first difference."""
    from worker.recording.folder import Recording
    from worker.replay import terminal
    from worker.replay.verify import verify

    recording = Recording.open(folder)
    with terminal.progress(recording.transactions) as progress:
        verified = verify(recording, progress)
    click.echo("\n".join(verified.lines()))


@click.command()
@click.argument("folder", type=options.FOLDER, metavar="DIR")
@click.argument("tenant")
@click.argument("transaction", metavar="ID")
@click.option("--json", "as_json", is_flag=True, help="One JSON object, with the whole fit.")
def explain(folder: Path, tenant: str, transaction: str, as_json: bool) -> None:
    """Show what went into one decision, of a recording or of a replay's folder."""
    import msgspec

    from worker.recording.folder import Recording
    from worker.replay import explain, repeat

    if repeat.is_replay(folder):
        explained = repeat.explained(folder, tenant, transaction)
    else:
        explained = explain.explain(Recording.open(folder), tenant, transaction)
    click.echo(msgspec.json.encode(explained).decode() if as_json else "\n".join(explain.lines(explained)))
