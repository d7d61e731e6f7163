"""`oddsmith report`."""

from pathlib import Path

import click

from worker.cli import options


@click.command()
@click.argument("folder", type=options.FOLDER, metavar="DIR")
@click.option(
    "--tenant",
    "tenants",
    multiple=True,
    metavar="NAME",
    help="Draw this tenant, not the largest; may be repeated.",
)
def report(folder: Path, tenants: tuple[str, ...]) -> None:
    """Draw a replay's folder as DIR/report.html."""
    from worker.report import write

    click.echo(write(folder, tenants=tenants))
