"""The engine with no broker, and a clock that the test owns."""

import numpy as np
import orjson

from worker.engine import entries
from worker.engine.core import Engine
from worker.engine.entries import Configure, Genesis, Judgments, Tick, Transactions
from worker.scorer.driver import Driver
from worker.settings import load
from worker.settings.input import InputSettings
from worker.wire.batch import Origin
from worker.wire.incoming import Parser

START, DAY, NOW = 1_700_000_000, 86_400, 1_900_000_000_000_000
PARSER = Parser(InputSettings())
KINDS = ("decisions", "reviews", "fits", "rejected")


def settings(*assignments):
    return load(None, ["forest.window=50", *assignments], {}).engine().to_dict()


def stream(rows, tenant="acme", seed=0, first=0, gap=60, accounts=40):
    """Transactions of which the large are mostly `fraud`."""
    random = np.random.default_rng([seed, first])
    amounts, who, draws = (
        random.lognormal(3, 1, rows).round(2),
        random.integers(accounts, size=rows),
        random.random(rows),
    )
    return [
        {
            "tenant": tenant,
            "id": f"t{first + i}",
            "time": START + (first + i) * gap,
            "account": f"a{who[i]}",
            "counterparty": f"c{int(draws[i] * 1e6) % 20}",
            "amount": float(amounts[i]),
            "fraud": bool(draws[i] < (0.7 if amounts[i] > 100 else 0.01)),
        }
        for i in range(rows)
    ]


def judgment(transaction, delay=0, **more):
    sent = {name: transaction[name] for name in ("tenant", "id")}
    return sent | {"productive": transaction["fraud"], "time": transaction["time"] + delay} | more


class Harness:
    """Keeps the log, and the outputs as bytes in `raw` and parsed under their own names."""

    may_fail = False

    def __init__(self, *assignments):
        self.driver = Driver(Engine(Genesis(b"s" * 32, "test", 1, settings(*assignments))), self._append)
        self.log, self.raw, self.offsets = [], dict.fromkeys(KINDS, b""), 0
        self.decisions, self.reviews, self.fits, self.rejected = [], [], [], []

    @property
    def engine(self):
        return self.driver.engine

    @property
    def tenant(self):
        return self.engine.tenants["acme"]

    @property
    def last_entry(self):
        return entries.decode(self.log[-1])

    def apply(self, entry):
        return self._keep(*self.driver.append(entry))

    def _append(self, appended):
        for entry in appended:
            self.log.append(entries.encode(entry))
            yield len(self.log), entries.decode(self.log[-1])

    def _keep(self, outputs):
        assert not (outputs.fits and b'"refused":"failed"' in outputs.fits.lines.data) or self.may_fail
        for kind in KINDS:
            if messages := getattr(outputs, kind):
                self.raw[kind] += messages.lines.data
                getattr(self, kind).extend(messages.lines.values())
        return outputs

    def send(self, transactions, at=NOW, history=None):
        """Gives their decisions."""
        before = len(self.decisions)
        self.apply(Transactions(self._parse(PARSER.transactions, transactions, "transactions"), at, history))
        return self.decisions[before:]

    def judge(self, judgments, at=NOW):
        self.apply(Judgments(self._parse(PARSER.judgments, judgments, "judgments"), at))

    def tick(self, watermark=NOW):
        self.refit(self.apply(Tick("refit", NOW, watermark, watermark)).due)

    def refit(self, tenants):
        for tenant in tenants:
            self._keep(*self.driver.refit([tenant]))

    def configure(self, *assignments):
        return self.apply(Configure(settings(*assignments)))

    def live(self, transactions, every=1000):
        """Send, judge and refit by turns. Gives the decisions."""
        before = len(self.decisions)
        for start in range(0, len(transactions), every):
            self.send(part := transactions[start : start + every])
            self.judge([judgment(each) for each in part])
            self.tick()
        return self.decisions[before:]

    def _parse(self, parse, messages, topic):
        self.offsets += len(messages)
        offsets = range(self.offsets - len(messages), self.offsets)
        batch, rejected = parse([orjson.dumps(message) for message in messages], offsets, Origin(topic, 0))
        assert not rejected
        return batch
