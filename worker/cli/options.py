"""Options that several commands share."""

import json
import shlex
from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from pathlib import Path
from typing import Any

import click

Command = Callable[..., None]

FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
TABLE = click.Path(exists=True, path_type=Path)
"""A file, or a folder of Parquet parts."""
FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)
NEW_FOLDER = click.Path(file_okay=False, path_type=Path)


def _assign(key: str) -> Callable[[click.Context, click.Parameter, Any], None]:
    """A callback that makes an option short for `--set`."""

    def record(context: click.Context, _: click.Parameter, value: str | tuple[str, ...] | None) -> None:
        values = [value] if isinstance(value, str) else value or []
        context.meta.setdefault("assignments", []).extend(key + text for text in values)

    return record


def shorthand(flag: str, key: str, **attributes: Any) -> Callable[[Command], Command]:
    """An option whose value, after `key`, is one more `--set`."""
    return click.option(flag, expose_value=False, callback=_assign(key), **attributes)


def with_settings(command: Command) -> Command:
    """Adds --config and --set, and passes the command `settings`."""

    @click.option("--config", type=FILE, help="A TOML file of settings.")
    @shorthand("--set", "", multiple=True, metavar="KEY=VALUE", help="One setting; may be repeated.")
    @wraps(command)
    def loading(config: Path | None, **arguments: Any) -> None:
        click.get_current_context().meta["config"] = config
        command(settings=settings_over(None), **arguments)

    return loading


def settings_over(base: dict[str, Any] | None) -> Any:
    """The running command's settings, with `base` in place of the defaults."""
    from worker.settings import load

    meta = click.get_current_context().meta
    return load(meta["config"], meta.get("assignments", []), base=base)


broker = shorthand(
    "--broker", "kafka.broker=", metavar="HOST:PORT", help="Kafka's address; commas for several."
)


def _map(context: click.Context, option: click.Parameter, pairs: tuple[str, ...]) -> None:
    """Like `--set input.fields.`, except that a field which is given twice has both columns."""
    from worker.settings.load import keys, takes_several

    columns: dict[str, list[str]] = {}
    for pair in dict.fromkeys(pairs):
        field, equals, column = pair.partition("=")
        if not equals:
            raise click.BadParameter(f"it takes FIELD=COLUMN, not {pair!r}")
        columns.setdefault(field.strip(), []).append(column)
    for field, own in columns.items():
        if len(own) > 1 and not takes_several(keys().get(f"input.fields.{field}")):
            raise click.BadParameter(
                f"{field} is given twice, and only times and identifiers can be joined; two columns of "
                "amounts are --map debit=COLUMN --map credit=COLUMN"
            )
        place = json.dumps(own, ensure_ascii=False) if len(own) > 1 else own[0]
        _assign(f"input.fields.{field}=")(context, option, place)


def mapping(command: Command) -> Command:
    """Adds --tenant and --map."""
    tenant = shorthand("--tenant", "input.tenant=", metavar="NAME", help="The tenant of every row.")
    fields = click.option(
        "--map",
        expose_value=False,
        callback=_map,
        multiple=True,
        metavar="FIELD=COLUMN",
        help="Where a field is; may be repeated. Twice for one field joins the columns.",
    )
    return tenant(fields(command))


def remapped(arguments: Sequence[str], likely: Mapping[str, list[str]]) -> str:
    """The command again, with other options for these fields. An old --map would be joined to the new.

    >>> remapped(["check", "a.csv", "--map=time=Dat"], {"time": ["--map", "time=The date"]})
    "oddsmith check a.csv --map 'time=The date'"
    """
    added = [word for words in likely.values() for word in words]
    replaced = {pair.partition("=")[0] for pair in added}
    kept: list[str] = []
    for argument in arguments:
        for word in argument.split("=", 1) if argument.startswith("--map=") else [argument]:
            if kept[-1:] == ["--map"] and word.partition("=")[0] in replaced:
                kept.pop()
            else:
                kept.append(word)
    return shlex.join(["oddsmith", *kept, *added])


def duration(text: str) -> Any:
    from worker.settings import Duration

    return Duration.parse(text)


def labelling(command: Command) -> Command:
    """Adds --judgments, and --labels with its two options."""
    for option in (
        click.option("--label-time", metavar="COLUMN", help="When each label really came."),
        click.option(
            "--label-delay", type=duration, metavar="SPAN", help="How late labels come.  [default: 7d]"
        ),
        click.option("--labels", metavar="COLUMN", help="Make judgments from this column."),
        click.option("--judgments", type=TABLE, multiple=True, help="A file of judgments; may be repeated."),
    ):
        command = option(command)
    return command


def say_filtered(count: int) -> None:
    if count:
        click.echo(f"{count:,} records passed over by the filter")
