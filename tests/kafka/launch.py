"""`oddsmith`, with faults put in from outside: python launch.py FAULTS ARGUMENTS...

FAULTS is a JSON object. `set` maps names, written `module:NAME`, to new values. `signals`
lists [function, "before" or "after", call number, signal name]: the process sends itself that signal there.
A fifth item counts only the calls of a Writer whose transactional id holds that text. `hang` lists
coroutine functions that will never return. `poison` names a tenant whose transactions crash the engine.
"""

import asyncio
import functools
import inspect
import itertools
import json
import os
import pkgutil
import signal
import sys


def _holder(name):
    """The module or class that holds a name, and its last part."""
    module, path = name.split(":")
    outer, _, attribute = path.rpartition(".")
    return pkgutil.resolve_name(f"{module}:{outer}"), attribute


def _trap(name, when, number, signal_name, writer=""):
    holder, attribute = _holder(name)
    function, calls = getattr(holder, attribute), itertools.count(1)

    def count(arguments):
        return next(calls) if not writer or writer in arguments[0]._id else None

    def reach(moment, call):
        if (moment, call) == (when, number):
            os.kill(os.getpid(), signal.Signals[signal_name])

    @functools.wraps(function)
    def plain(*arguments, **named):
        reach("before", call := count(arguments))
        result = function(*arguments, **named)
        reach("after", call)
        return result

    @functools.wraps(function)
    async def awaited(*arguments, **named):
        reach("before", call := count(arguments))
        result = await function(*arguments, **named)
        reach("after", call)
        return result

    setattr(holder, attribute, awaited if inspect.iscoroutinefunction(function) else plain)


def _poison(name):
    from worker.engine.scoring import pipeline

    score = pipeline.score
    pipeline.score = lambda tenant, *rest: 1 / 0 if tenant.name == name else score(tenant, *rest)


if __name__ == "__main__":
    faults = json.loads(sys.argv.pop(1))
    for target, value in faults.get("set", {}).items():
        setattr(*_holder(target), value)
    for trap in faults.get("signals", []):
        _trap(*trap)
    for target in faults.get("hang", []):
        setattr(*_holder(target), lambda *_: asyncio.Event().wait())
    if "poison" in faults:
        _poison(faults["poison"])
    from worker.cli import main

    main()
