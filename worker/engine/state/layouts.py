"""The layouts of a decision: as it is made, and as it is remembered."""

import numpy as np

NO_ALERT, BY_RANKING, BY_FOREST, BY_CERTAINTY, FLAGGED, BY_LOSS = range(6)
"""Why a decision is an alert, as in QUEUES. BY_FOREST is the share kept for the forest under a ranker."""

LIVE, HISTORY_UNCOVERED, HISTORY_COVERED, BACKFILL = range(4)

DECISION = np.dtype(
    [
        ("sequence", "i8"),
        ("score", "f8"),  # this and the next are rounded to six places; NaN is null throughout
        ("ranking", "f8"),
        ("probability", "f4"),
        ("low", "f4"),
        ("high", "f4"),
        ("propensity", "f4"),
        ("place", "f4"),  # the share of recent decisions above it, and under which it would be an alert
        ("line", "f4"),
        ("stamp", "u4"),  # which fit and shape stand behind it
        ("reason", "u1"),  # indexes REASONS
        ("plausible", "u1"),  # indexes PLAUSIBLE
        ("alert", "u1"),
        ("sampled", "?"),
        ("history", "?"),
    ]
)

REMEMBERED = np.dtype(
    [
        ("key", "<u8"),  # the id's hash; the next four are hashes too, 0 where absent
        ("account", "<u8"),
        ("counterparty", "<u8"),
        ("device", "<u8"),
        ("category", "<u8"),
        ("time", "<i8"),  # the tenant's clock at the decision, so it never falls
        ("judged_at", "<i8"),  # the time of the judgment that stands
        ("body", "<u4"),  # tells a duplicate from a conflict
        ("score", "<f4"),  # under the shape of its block; NaN while warming
        ("ranking", "<f4"),
        ("probability", "<f4"),
        ("propensity", "<f4"),
        ("kept", "<f4"),  # the chance that it survived thinning
        ("weight", "<f4"),  # of the judgment that stands
        ("delay", "<f4"),  # seconds from `time` to its first review; NaN while unanswered
        ("reported", "<f4"),  # seconds from `time` until it was known to be productive; 0 if not noted
        ("late", "<f4"),  # seconds by which the transaction was older than `time`
        ("label", "u1"),  # UNJUDGED, UNPRODUCTIVE, PRODUCTIVE or UNKNOWABLE
        ("outcome", "?"),  # whether the judgment that stands is an outcome
        ("alert", "u1"),
        ("sampled", "?"),
        ("plausible", "u1"),
        ("history", "u1"),
        ("ranked", "?"),  # whether `ranking` came from a ranker
        ("no_room", "?"),  # its day's capacity was used up, so it had no chance of a review
    ]
)
