"""Speed and memory, each beside its peer in the same run, as one table.

python -m bench [arrays] [files] [scorer] [memory] [pauses] [kafka] [scale] [commands] [--data DIR]
"""

import importlib
from pathlib import Path

import click

from bench.rows import Row

PARTS = ("arrays", "files", "scorer", "memory", "pauses", "kafka", "scale", "commands")


@click.command(help=__doc__)
@click.argument("parts", nargs=-1, type=click.Choice(PARTS))
@click.option(
    "--data", type=click.Path(path_type=Path), default="../shared/data", help="Holds handbook.parquet."
)
def main(parts: tuple[str, ...], data: Path) -> None:
    print("| " + " | ".join(name.capitalize() for name in Row._fields).replace("Ours", "oddsmith") + " |")
    print("|---" * len(Row._fields) + "|")
    for part in parts or PARTS:
        for row in importlib.import_module(f"bench.{part}").rows(data):
            print("| " + " | ".join(row) + " |", flush=True)


main()
