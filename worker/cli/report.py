"""`oddsmith report`."""

from pathlib import Path

import click

from worker.cli import options


@click.command()
@click.argument("folder", type=options.FOLDER, metavar="DIR")
@click.argument("other", type=options.FOLDER, required=False, metavar="[OTHER]")
@click.option(
    "--tenant",
    "tenants",
    multiple=True,
    metavar="NAME",
    help="Draw this tenant, not the largest; may be repeated.",
)
def report(folder: Path, other: Path | None, tenants: tuple[str, ...]) -> None:
    """Draw a replay's folder as DIR/report.html, or compare two as OTHER/comparison.html."""
    from worker.report import write, write_comparison

    if other is None:
        click.echo(write(folder, tenants=tenants))
        return
    path, caveat = write_comparison(folder, other, tenants=tenants)
    if caveat:
        click.echo(caveat, err=True)
    click.echo(path)
