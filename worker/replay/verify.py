"""Recompute what a recording says was published, and stop at the first difference."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import groupby

import numpy as np

from worker.engine.entries import Transactions
from worker.recording import spans
from worker.recording.cursor import cursors
from worker.recording.folder import Recording
from worker.recording.index import CHECKED
from worker.recording.spans import Span
from worker.replay.matching import Matcher


@dataclass
class Covered:
    span: Span
    counts: Counter[str] = field(default_factory=Counter)
    times: list[int] = field(default_factory=list)
    """The earliest and latest time of its transactions."""


@dataclass
class Verified:
    covered: list[Covered] = field(default_factory=list)
    skipped: list[Span] = field(default_factory=list)
    skips: list[str] = field(default_factory=list)
    """The entries that an operator skipped."""
    unchecked: Counter[str] = field(default_factory=Counter)

    @property
    def counts(self) -> Counter[str]:
        return sum((each.counts for each in self.covered), Counter())

    def lines(self) -> list[str]:
        lines = [f"Verified {_counted(self.counts)}: each is what the log gives, byte for byte."]
        for each in self.covered:
            times = np.datetime_as_string(np.array(each.times, "M8[us]"), "s", "UTC")
            source = " (from a checkpoint)" if each.span.checkpoint else ""
            period = ", " + " to ".join(times) if each.times else ""
            lines.append(f"  {each.span}{source}{period}: {_counted(each.counts)}")
        left = [f"  {span}: {span.obstacle}" for span in self.skipped]
        left += [f"  {entry}: skipped by an operator" for entry in self.skips]
        left += [f"  {count:,} {what}" for what, count in self.unchecked.items() if count]
        return [*lines, "Not covered:", *left] if left else lines


def verify(recording: Recording, progress: Callable[[int], object] = lambda rows: None) -> Verified:
    """Raises Difference, or RecordingError if no decision could be checked."""
    verified = Verified()
    for number, log in enumerate(recording.index.logs):
        verified.skips += [f"log partition {number}, offset {offset}" for offset in sorted(set(log.skips))]
    for number, own in groupby(spans.exact(recording), lambda span: span.partition):
        matchers = [Matcher(kind, cursors(recording, kind, number), verified.unchecked) for kind in CHECKED]
        for span in own:
            if span.obstacle:
                verified.skipped.append(span)
            else:
                verified.covered.append(_check(recording, span, matchers, progress))
        for matcher in matchers:
            matcher.finish(whole=not span.obstacle)
    if not verified.counts["decisions"]:
        raise spans.nothing(
            recording,
            verified.skipped,
            "has no published decision that can be checked, so nothing is verified",
        )
    return verified


def _check(
    recording: Recording, span: Span, matchers: list[Matcher], progress: Callable[[int], object]
) -> Covered:
    if span.checkpoint:
        _align(recording, span, matchers)
    covered, applied = Covered(span), recording.index.logs[span.partition].applied
    engine, entries = spans.begin(recording, span)
    for offset, entry in entries:
        outputs, before = engine.apply(offset, entry), covered.counts["decisions"]
        for matcher in matchers:
            if messages := getattr(outputs, matcher.kind):
                where = f"offset {offset} of log partition {span.partition}"
                covered.counts[matcher.kind] += matcher.match(messages, offset < applied, where)
        if isinstance(entry, Transactions):
            progress(len(entry.batch))
            if covered.counts["decisions"] > before:
                times = [
                    *covered.times,
                    int(entry.batch.rows["time"].min()),
                    int(entry.batch.rows["time"].max()),
                ]
                covered.times = [min(times), max(times)]
    return covered


def _align(recording: Recording, span: Span, matchers: list[Matcher]) -> None:
    """Find where a span begins in each file: at the head, or at some tenant's first message in the span."""
    heads = {matcher: {cursor.head for cursor in matcher.cursors if cursor.head} for matcher in matchers}
    openings: dict[Matcher, set[bytes]] = {matcher: set() for matcher in matchers}
    seen: set[tuple[Matcher, str | None]] = set()
    engine, entries = spans.begin(recording, span)
    for offset, entry in entries:
        outputs = engine.apply(offset, entry)
        for matcher in matchers:
            if messages := getattr(outputs, matcher.kind):
                lines = messages.lines.data.split(b"\n")
                openings[matcher] |= heads[matcher].intersection(lines)
                for code, row in zip(*np.unique(messages.tenant, return_index=True), strict=True):
                    if (key := (matcher, messages.tenants[code])) not in seen:
                        seen.add(key)
                        openings[matcher].add(lines[row])
    for matcher in matchers:
        matcher.align(openings[matcher])


def _counted(counts: Counter[str]) -> str:
    return ", ".join(f"{counts[kind]:,} {kind}" for kind in CHECKED)
