"""One worker process, from its start to its exit code."""

import asyncio
import gc
import logging
import os
import signal
import sys
import threading
import time
from contextlib import suppress
from typing import NoReturn

from worker.errors import OddsmithError
from worker.kafka.client.cluster import connect
from worker.kafka.client.topology import Topology
from worker.kafka.commands.topic_configs import check_configs
from worker.kafka.monitoring.logs import log, start_logging
from worker.kafka.monitoring.pages import add_pages
from worker.kafka.runtime.app import App
from worker.kafka.runtime.group_offsets import GroupOffsets
from worker.kafka.runtime.precompile import precompile
from worker.kafka.state.widths import pin
from worker.settings import Settings

_LEAVE_SECONDS = 3


def run(settings: Settings) -> NoReturn:
    """Work until SIGTERM or SIGINT, and exit 0, or until something that a person must mend, and exit 1."""
    start_logging()
    asyncio.new_event_loop().run_until_complete(_main(settings))
    raise AssertionError("the worker ends the process")


async def _main(settings: Settings) -> None:
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: _exit(None))  # nothing is owned yet
    try:
        async with connect(settings.kafka) as cluster:
            group_offsets = GroupOffsets(cluster, await Topology.read(cluster, settings.topics))
            await group_offsets.inspect()
            await check_configs(cluster, group_offsets.topology)
            group_offsets.topology = await pin(cluster, group_offsets.topology)
            precompile()
            _exit(await _serve(App(settings, group_offsets)))
    except Exception as error:
        _exit(error)


async def _serve(app: App) -> BaseException | None:
    gc.freeze()  # a full collection would otherwise pause scoring to walk every module
    # A refit's thread would otherwise keep the event loop waiting 5 ms after each system call.
    sys.setswitchinterval(0.0005)
    for number in (signal.SIGTERM, signal.SIGINT):
        app.loop.add_signal_handler(number, app.end)
    add_pages(app)
    threading.Thread(target=_watch, args=[app], name="watchdog", daemon=True).start()
    try:
        await app.start()
    except OSError as error:
        raise OddsmithError(f"cannot start the web server: {error}; set another web.port") from None
    log.info("worker started", group=app.conf.id, broker=app.settings.kafka.broker)
    cause = await app.ending
    await app.release(orderly=cause is None)
    # Leaving the group only spares the others a session's wait.
    with suppress(Exception):
        await asyncio.wait_for(app.leave_group(), _LEAVE_SECONDS)
    return cause


def _watch(app: App) -> None:
    """It has its own thread, so that it works when the event loop does not."""
    limit = app.settings.kafka.stall_timeout
    while True:
        time.sleep(1)
        if stuck := sorted(part for part, seconds in app.stalls().items() if seconds > limit.seconds):
            _exit(
                OddsmithError(f"no progress in {limit} on {', '.join(stuck)}; see the warnings before this")
            )


def _exit(cause: BaseException | None) -> NoReturn:
    """End at once. All that matters is in Kafka, and a running refit could hold the interpreter for long."""
    if cause is None:
        log.info("worker stopped")
    else:
        log.error("worker failed", None if isinstance(cause, OddsmithError) else cause, cause=cause)
    logging.shutdown()
    os._exit(cause is not None)
