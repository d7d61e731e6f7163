"""The commands that need a broker: topics, run, skip, apply and send."""

from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

import click

from worker.cli.options import TABLE, broker, mapping, settings_over, with_settings

if TYPE_CHECKING:
    from worker.kafka.commands.start import Start
    from worker.settings import Settings
    from worker.settings.worker import Role
    from worker.wire.batch import Batch

_SHOWN = 20
_OUTCOMES = {
    "kept": "Keep their forest, ranker and fit",
    "regrown": "Keep their probabilities, with a forest regrown and refitted at once",
    "waiting": "Keep their probabilities under the old shape, until the new one has judgments of its own",
    "ranker_dropped": "Lose their ranker, and are refitted at once without it",
    "no_fit": "Have no probabilities to keep, and take the new shape at once",
}


def _start(text: str) -> str | datetime:
    if text in ("earliest", "latest"):
        return text
    try:
        time = datetime.fromisoformat(text)
    except ValueError:
        raise click.BadParameter(
            "give earliest, latest, or a time such as 2025-06-01 or 2025-06-01T09:30+02:00"
        ) from None
    time = time.replace(tzinfo=time.tzinfo or UTC)
    if time > datetime.now(UTC):
        raise click.BadParameter(f"{time} is in the future; latest starts from now")
    return time


@click.command()
@broker
@with_settings
@click.option(
    "--resume", is_flag=True, help="Accept that input or offsets were lost, and go on from what is left."
)
@click.option(
    "--from",
    "start",
    type=_start,
    metavar="earliest|latest|TIME",
    help="Where a new deployment starts in inputs that have history.  [default: earliest]",
)
@click.option(
    "--dry-run", is_flag=True, help="Only print the topics and ACLs to ask for. It needs no broker."
)
def topics(settings: "Settings", resume: bool, start: "Start | None", dry_run: bool) -> None:
    """Create or check the topics. A new log takes its engine settings from here."""
    if resume + bool(start) + dry_run > 1:
        raise click.UsageError("give only one of --resume, --from and --dry-run")
    import asyncio

    from worker.kafka.commands.plan import plan
    from worker.kafka.commands.topics import prepare

    click.echo("\n".join(plan(settings.topics) if dry_run else asyncio.run(prepare(settings, resume, start))))


@click.command()
@broker
@mapping
@with_settings
def run(settings: "Settings") -> None:
    """Run a worker until SIGTERM."""
    from worker.kafka.runtime import process

    process.run(settings)


@click.command()
@click.argument("partition", type=click.IntRange(0))
@click.argument("offset", type=click.IntRange(0))
@broker
@with_settings
def skip(settings: "Settings", partition: int, offset: int) -> None:
    """Go on without the log entry at OFFSET of PARTITION, which stops the worker."""
    import asyncio

    from worker.kafka.commands.skip import skip

    rows = asyncio.run(skip(settings, partition, offset))
    click.echo(
        f"The entry is skipped, and its {rows:,} rows will be rejected by name. Start the worker again."
    )


@click.command()
@broker
@with_settings
@click.option("--dry-run", is_flag=True, help="Only say what would change and what each tenant would keep.")
def apply(settings: "Settings", dry_run: bool) -> None:
    """Change the engine's settings. Those that are not named stay as the log has them."""
    import asyncio

    from worker.kafka.commands.apply import configure

    change = asyncio.run(configure(settings, lambda now: settings_over(now.to_dict()).engine(), dry_run))
    if not change.differences:
        click.echo("The log already has these settings.")
        return
    for key, (old, new) in change.differences.items():
        click.echo(f"{key}: {old} -> {new}")
    for outcome, words in _OUTCOMES.items():
        if names := sorted(name for name, own in change.outcomes.items() if own == outcome):
            shown = names if dry_run else names[:_SHOWN]
            listed = ", ".join(map(repr, shown)) + ", ..." * (len(shown) < len(names))
            click.echo(f"{words} ({len(names):,}): {listed}")
    click.echo("Dry run: nothing was changed." if dry_run else "Applied.")


@click.command()
@click.argument("files", nargs=-1, type=TABLE)
@click.option("--judgments", type=TABLE, multiple=True, help="A file of judgments; may be repeated.")
@broker
@mapping
@with_settings
def send(settings: "Settings", files: tuple[Path, ...], judgments: tuple[Path, ...]) -> None:
    """Put the transactions in FILES, and any judgments, on the input topics in time order."""
    if not files and not judgments:
        raise click.UsageError("name a file of transactions, or one of --judgments")
    import asyncio

    from worker import tables
    from worker.kafka.commands import send
    from worker.wire.usage import undeclared

    # It is no error, because the log's settings may declare what these do not.
    for problem in undeclared(settings.input, settings):
        click.echo(f"Unless the log's settings declare it: {problem}", err=True)
    batches: dict[Role, Batch] = {}
    sources: dict[Role, tuple[Path, ...]] = {"transactions": files, "judgments": judgments}
    refused = []
    for role, paths in sources.items():
        if paths:
            dataset = tables.read(paths, settings.input, settings, judgments=role == "judgments")
            batches[role] = dataset.batch
            refused += dataset.rejected
    for row in refused[:_SHOWN]:
        click.echo(f"{row.source}, row {row.offset}: {row.reason}: {row.message}", err=True)
    if refused and not any(batches.values()):
        raise click.ClickException(f"all {len(refused):,} rows were refused")
    asyncio.run(send.send(settings, batches))
    sent = " and ".join(f"{len(batch):,} {role}" for role, batch in batches.items())
    click.echo(f"Sent {sent}; refused {len(refused):,} rows.")
