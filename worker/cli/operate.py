"""The commands that look after tenants on Kafka: status, bootstrap and forget."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from worker.cli import options

if TYPE_CHECKING:
    from worker.settings import Duration, Settings
    from worker.settings.engine import Coverage


@click.command()
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object a tenant.")
@options.broker
@options.with_settings
def status(settings: "Settings", as_json: bool) -> None:
    """Show where every tenant stands, and what to do if it has no probability."""
    import asyncio

    import msgspec

    from worker.kafka.commands.status import statuses
    from worker.report.tenant_table import show

    found, age = asyncio.run(statuses(settings))
    if age:
        click.echo(f"As the workers last told it, up to {age:.0f}s ago.", err=True)
    if as_json:
        click.echo(msgspec.json.Encoder().encode_lines(found), nl=False)
    else:
        show(found)


@click.command()
@click.argument("files", nargs=-1, required=True, type=options.TABLE)
@options.labelling
@click.option(
    "--coverage",
    type=click.Choice(["all", "requested"]),
    help="all: every productive transaction is judged, so the history can calibrate (implied by --labels). "
    "requested: only some were looked at, so the judgments inform features alone.",
)
@options.broker
@options.mapping
@options.with_settings
def bootstrap(
    settings: "Settings",
    files: tuple[Path, ...],
    judgments: tuple[Path, ...],
    labels: str | None,
    label_delay: "Duration | None",
    label_time: str | None,
    coverage: "Coverage | None",
) -> None:
    """Teach new tenants from the past transactions in FILES, asking for no reviews."""
    if labels and judgments:
        raise click.UsageError("give --labels or --judgments, not both")
    if not labels and (label_delay is not None or label_time):
        raise click.UsageError("--label-delay and --label-time need --labels COLUMN")
    if judgments and not coverage:
        raise click.UsageError("say with --coverage whether the judgments hold every productive transaction")
    if coverage == "all" and not (labels or judgments):
        raise click.UsageError("--coverage all needs --judgments FILE or --labels COLUMN")
    coverage = coverage or ("all" if labels else "requested")

    import asyncio

    from worker import tables
    from worker.kafka.client.cluster import now
    from worker.kafka.commands.bootstrap import bootstrap, logged_settings
    from worker.replay import terminal
    from worker.replay.backtest import Backtest
    from worker.report.tenant_table import show
    from worker.wire.declared import kinds_of
    from worker.wire.usage import undeclared

    # The log's settings say which columns are used, whatever this command is given.
    declared = asyncio.run(logged_settings(settings))
    if lost := [name for name in kinds_of(settings) if name not in kinds_of(declared)]:
        raise click.ClickException(
            f"the log's settings do not declare {lost[0]!r}; run `oddsmith apply` with these settings first"
        )
    for problem in undeclared(settings.input, declared):
        click.echo(f"In the log's settings, {problem}", err=True)
    past = tables.read(files, settings.input, declared, labels=labels, label_time=label_time)
    refused = len(past.rejected)
    if not len(past.batch):
        raise click.ClickException("no row could be read; `oddsmith check` shows why")
    if judgments:
        read = tables.read(judgments, settings.input, declared, judgments=True)
        judged, refused = read.batch, refused + len(read.rejected)
    else:
        judged = Backtest(delay=label_delay).known(past, now())
    with terminal.progress(len(past.batch)) as progress:
        done = asyncio.run(bootstrap(settings, past.batch, judged, coverage, progress))

    click.echo(f"Put {done.transactions:,} transactions and {done.judgments:,} judgments in the log.")
    for count, what in (
        (refused, "rows that could not be read; `oddsmith check` shows why"),
        (len(past.batch) - done.transactions, "transactions that are in the log, or older than those there"),
        (len(judged) - done.judgments, "judgments whose transactions are unknown or forgotten"),
    ):
        if count:
            click.echo(f"Left out {count:,} {what}.")
    show(done.tenants)
    if coverage != "all":
        click.echo("Only a history with --coverage all can calibrate. Answer the live reviews to get a fit.")
    elif lacking := sum(each.reason is not None for each in done.tenants):
        raise click.ClickException(f"the history is in, but tenants still lack a probability: {lacking:,}")
    else:
        click.echo("Every tenant has a fit in force.")


@click.command()
@click.argument("tenant")
@click.option("--account", metavar="ID", help="Erase only this account.")
@click.option("--yes", is_flag=True, help="Erase a whole tenant without asking.")
@options.broker
@options.with_settings
def forget(settings: "Settings", tenant: str, account: str | None, yes: bool) -> None:
    """Erase TENANT, or one of its accounts, from the state."""
    import asyncio

    from worker.engine.entries import Forget
    from worker.kafka.commands.forget import forget
    from worker.settings.duration import DAY

    if account is None and not yes:
        click.confirm(f"Erase all that was learned about tenant {tenant!r}?", abort=True)
    done = asyncio.run(forget(settings, Forget(tenant, account)))
    subject = f"tenant {tenant!r}" if account is None else f"account {account!r} of tenant {tenant!r}"
    click.echo(
        f"The log now erases {subject}, with {done.decisions:,} remembered decisions and "
        f"{done.aggregates:,} aggregates."
    )
    if done.applied:
        click.echo("A worker has applied that.")
    else:
        click.echo("Pending: no worker has applied that yet. Nothing is erased until one does.")
    if done.unread:
        click.echo(
            f"Pending: {done.unread:,} offsets of the input are not yet in the log. If any names this "
            f"{'tenant' if account is None else 'account'}, forget it again once they are."
        )
    (log, deleted), snapshot = done.lifetimes, settings.snapshot
    click.echo(
        f"The log keeps its copies for up to {log}." if log else "The log keeps its copies with no bound."
    )
    days = -(-snapshot.checkpoints * (snapshot.checkpoint_every + snapshot.every) // DAY)
    click.echo(
        f"While workers run, checkpoints keep theirs for up to {days}d, and "
        + (
            f"Kafka drops them within {deleted} more."
            if deleted
            else "Kafka may keep them with no bound; `oddsmith topics` sets one."
        )
    )
