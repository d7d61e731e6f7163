"""What a user would write instead: River's forest under Quix Streams or Faust.

python -m bench.peers.pipeline quix|faust BROKER TOPIC_PREFIX

It is given every advantage. Its state is plain dictionaries that a crash would lose, and it has two running
means, no checks, no duplicates caught, no judgments and no calibration.
"""

import math
import sys
from collections import defaultdict

import orjson

from bench.peers.river_forest import forest, score_learn

forests = defaultdict(forest)
means: dict[tuple, float] = {}


def ratio(key: tuple, amount: float) -> float:
    mean = means.get(key, amount)
    means[key] = mean + 0.05 * (amount - mean)
    return min(max(math.log((amount + 1) / (mean + 1)) / math.log(32), 0.0), 1.0)


def decide(sent: dict) -> dict:
    tenant, amount = sent["tenant"], abs(sent["amount"])
    point = {0: ratio((tenant,), amount), 1: ratio((tenant, sent["account"]), amount)}
    score = score_learn(forests[tenant], point)
    return {"tenant": tenant, "id": sent["id"], "time": sent["time"], "score": score, "alert": score > 0.99}


def quix(broker: str, prefix: str) -> None:
    from quixstreams import Application

    app = Application(
        broker,
        consumer_group=f"{prefix}quix",
        auto_offset_reset="earliest",
        processing_guarantee="exactly-once",
        commit_interval=0.5,
        loglevel="WARNING",
    )
    app.dataframe(app.topic(f"{prefix}transactions")).apply(decide).to_topic(app.topic(f"{prefix}decisions"))
    app.run()


def faust(broker: str, prefix: str) -> None:
    import faust

    app = faust.App(f"{prefix}faust", broker=f"kafka://{broker}", web_enabled=False, value_serializer="raw")
    decisions = app.topic(f"{prefix}decisions")

    @app.agent(app.topic(f"{prefix}transactions"))
    async def score(stream):
        async for value in stream:
            decision = decide(orjson.loads(value))
            await decisions.send(key=decision["tenant"], value=orjson.dumps(decision))

    faust.Worker(app, loglevel="WARNING", quiet=True).execute_from_commandline()


if __name__ == "__main__":
    {"quix": quix, "faust": faust}[sys.argv[1]](*sys.argv[2:])
