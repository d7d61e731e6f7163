"""Options that several commands share."""

from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any

import click

Command = Callable[..., None]

FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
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


def mapping(command: Command) -> Command:
    """Adds --tenant and --map."""
    tenant = shorthand("--tenant", "input.tenant=", metavar="NAME", help="The tenant of every row.")
    fields = shorthand(
        "--map",
        "input.fields.",
        multiple=True,
        metavar="FIELD=COLUMN",
        help="Where a field is; may be repeated.",
    )
    return tenant(fields(command))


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
        click.option("--judgments", type=FILE, multiple=True, help="A file of judgments; may be repeated."),
    ):
        command = option(command)
    return command
