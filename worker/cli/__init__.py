"""The `oddsmith` command. Each command imports what it needs when it runs, so that --help is instant."""

import atexit
import ctypes
import gc
from contextlib import suppress
from typing import Any

import click

from worker.cli import audit, check, demo, kafka, operate, options, replay, report
from worker.errors import MappingError, OddsmithError

_M_ARENA_MAX = -8


class _Commands(click.Group):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.meta["arguments"] = list(args)
        return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except MappingError as error:
            advice = f"\nTry: {options.remapped(ctx.meta['arguments'], error.likely)}" if error.likely else ""
            raise click.ClickException(f"{error}{advice}") from None
        except (OddsmithError, OSError) as error:
            raise click.ClickException(str(error)) from None


@click.group(
    cls=_Commands,
    commands=[
        demo.demo,
        replay.replay,
        check.check,
        report.report,
        audit.record,
        audit.verify,
        audit.explain,
        kafka.topics,
        kafka.run,
        kafka.skip,
        kafka.apply,
        kafka.send,
        operate.bootstrap,
        operate.status,
        operate.forget,
    ],
)
@click.version_option(package_name="oddsmith")
def main() -> None:
    """Calibrated fraud probabilities for a stream of transactions."""
    # Imports and batches make objects by the ten thousand and few cycles, so collecting often finds nothing.
    gc.set_threshold(500_000, 20, 100)
    atexit.register(gc.freeze)
    # glibc gives each thread a heap of its own, so what one thread frees would serve no other.
    with suppress(AttributeError):
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)
