"""Tenants' ordinary and fraudulent payments as one table."""

from datetime import UTC, datetime

import numpy as np
import polars as pl

from worker.numeric import Array
from worker.settings.duration import DAY, SECOND
from worker.simulator.extras import Extras
from worker.simulator.frauds import FRAUDS
from worker.simulator.transfers import LAUNDERING, honest_transfers
from worker.simulator.world import CATEGORIES, NO_DEVICE, Profile, World

PATTERNS = tuple(FRAUDS)
TRANSFER_PATTERNS = tuple(LAUNDERING)
"""Those that `transfers` adds."""

_TRANSFER_SHARE = 0.2
_START = datetime(2025, 1, 6, tzinfo=UTC)
_PROFILES = (
    Profile("sim-cards", 5, 30.0, "USD", "EUR"),
    Profile("sim-wallet", 3, 18.0, "EUR", "USD"),
    Profile("sim-bank", 2, 140.0, "USD", "EUR"),
)


def simulate(
    seed: int = 0,
    *,
    transactions: int = 150_000,
    tenants: int = 3,
    days: int = 60,
    fraud_share: float = 0.006,
    start: datetime = _START,
    transfers: bool = False,
    extras: bool = False,
) -> pl.DataFrame:
    """Transactions in time order: the contract's columns, `fraud`, and `pattern` (null unless fraud).

    With `transfers`, customers also pay each other, and some launder money. `extras` adds the columns
    `channel`, `country`, `email`, `ip`, `signed_up`, `distance` and `noise`, and changes no other.

    The patterns are simple, and were written with no detector in mind. Recall on them shows that the parts
    work together, not how much real fraud would be caught.

    >>> simulate(transactions=3000, fraud_share=0.01)["fraud"].sum()
    30
    """
    if min(transactions, tenants, days) < 1 or not 0 <= fraud_share <= 1:
        raise ValueError("transactions, tenants and days must be at least 1, and fraud_share from 0 to 1")
    profiles = [_profile(index) for index in range(tenants)]
    counts = _shared_out(transactions, [profile.size for profile in profiles])
    frames = []
    for index, (profile, count) in enumerate(zip(profiles, counts, strict=True)):
        if count:
            world = World(profile, count, days, np.random.default_rng([seed, index]))
            rows = _rows(world, count, fraud_share, transfers)
            frame = _named(world, rows)
            if extras:
                rng = np.random.default_rng([seed, index, 1])
                frame = frame.with_columns(**Extras(world, rows, _categories(world, rows), rng).columns())
            frames.append(frame)
    # An episode that would run past the end goes on at the start, so that every count is exact.
    stream = pl.concat(frames).with_columns(pl.col("time") % (days * DAY) // SECOND * SECOND)
    moments = pl.col(["time", "signed_up"] if extras else ["time"]) + round(start.timestamp()) * SECOND
    stream = stream.with_columns(moments.cast(pl.Datetime("us", "UTC"))).sort("time", maintain_order=True)
    return stream.insert_column(1, pl.format("t{}", pl.int_range(pl.len())).alias("id"))


def _profile(index: int) -> Profile:
    cycle, place = divmod(index, len(_PROFILES))
    profile = _PROFILES[place]
    return profile._replace(name=f"{profile.name}-{cycle + 1}") if cycle else profile


def _shared_out(total: int, sizes: list[float]) -> list[int]:
    counts: list[int] = np.diff(np.rint(np.cumsum([0, *sizes]) / sum(sizes) * total).astype(int)).tolist()
    return counts


def _rows(world: World, count: int, fraud_share: float, transfers: bool) -> pl.DataFrame:
    frauds, kinds = round(count * fraud_share), FRAUDS | LAUNDERING if transfers else FRAUDS
    between = round(_TRANSFER_SHARE * (count - frauds)) if transfers else 0
    honest = world.ordinary(count - frauds - between)
    if between:
        honest = pl.concat([honest, honest_transfers(world, between)])
    parts = [honest.with_columns(pattern=pl.lit(None, pl.String))]
    for (name, fraud), share in zip(kinds.items(), _shared_out(frauds, [1] * len(kinds)), strict=True):
        parts.append(fraud(world, share).with_columns(pattern=pl.lit(name)))
    return pl.concat(parts)


def _categories(world: World, rows: pl.DataFrame) -> Array:
    payee = rows["counterparty"].to_numpy()
    shop = (payee < world.shops) & ~rows["to_account"].to_numpy()
    return np.where(shop, world.category[payee % world.shops], list(CATEGORIES).index("transfer"))


def _named(world: World, rows: pl.DataFrame) -> pl.DataFrame:
    profile = world.profile
    # Entities are renumbered at random, so that no name gives a fraud away.
    numbers: Array = world.rng.permutation(world.strangers(1)[0])

    def named(prefix: str, column: str) -> pl.Expr:
        return pl.lit(prefix) + pl.Series(numbers[rows[column].to_numpy()]).cast(pl.String)

    return rows.select(
        tenant=pl.lit(profile.name),
        time="time",
        account=named("a", "account"),
        amount=pl.col("amount").round(2),
        currency=pl.when("foreign")
        .then(pl.lit(profile.foreign_currency))
        .otherwise(pl.lit(profile.currency)),
        counterparty=pl.when("to_account")
        .then(named("a", "counterparty"))
        .otherwise(named("c", "counterparty")),
        device=pl.when(pl.col("device") != NO_DEVICE).then(named("d", "device")),
        category=pl.Series(list(CATEGORIES)).gather(_categories(world, rows)),
        fraud=pl.col("pattern").is_not_null(),
        pattern="pattern",
    )
