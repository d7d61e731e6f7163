"""Tenants' ordinary and fraudulent payments as one table."""

from datetime import UTC, datetime

import numpy as np
import polars as pl

from worker.numeric import Array
from worker.settings.duration import DAY, SECOND
from worker.simulator.frauds import FRAUDS
from worker.simulator.world import CATEGORIES, NO_DEVICE, Profile, World

PATTERNS = tuple(FRAUDS)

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
) -> pl.DataFrame:
    """Transactions in time order: the contract's columns, `fraud`, and `pattern` (null unless fraud).

    The patterns are simple, and were written with no detector in mind. Recall on them shows that the parts
    work together, not how much real fraud would be caught.

    >>> simulate(transactions=3000, fraud_share=0.01)["fraud"].sum()
    30
    """
    if min(transactions, tenants, days) < 1 or not 0 <= fraud_share <= 1:
        raise ValueError("transactions, tenants and days must be at least 1, and fraud_share from 0 to 1")
    profiles = [_profile(index) for index in range(tenants)]
    counts = _shared_out(transactions, [profile.size for profile in profiles])
    frames = [
        _tenant(World(profile, count, days, np.random.default_rng([seed, index])), count, fraud_share)
        for index, (profile, count) in enumerate(zip(profiles, counts, strict=True))
        if count
    ]
    # An episode that would run past the end goes on at the start, so that every count is exact.
    time = pl.col("time") % (days * DAY) // SECOND * SECOND + round(start.timestamp()) * SECOND
    stream = (
        pl.concat(frames).with_columns(time.cast(pl.Datetime("us", "UTC"))).sort("time", maintain_order=True)
    )
    return stream.insert_column(1, pl.format("t{}", pl.int_range(pl.len())).alias("id"))


def _profile(index: int) -> Profile:
    cycle, place = divmod(index, len(_PROFILES))
    profile = _PROFILES[place]
    return profile._replace(name=f"{profile.name}-{cycle + 1}") if cycle else profile


def _shared_out(total: int, sizes: list[float]) -> list[int]:
    counts: list[int] = np.diff(np.rint(np.cumsum([0, *sizes]) / sum(sizes) * total).astype(int)).tolist()
    return counts


def _tenant(world: World, count: int, fraud_share: float) -> pl.DataFrame:
    frauds = round(count * fraud_share)
    parts = [world.ordinary(count - frauds).with_columns(pattern=pl.lit(None, pl.String))]
    for (name, fraud), share in zip(FRAUDS.items(), _shared_out(frauds, [1] * len(FRAUDS)), strict=True):
        parts.append(fraud(world, share).with_columns(pattern=pl.lit(name)))
    rows, profile = pl.concat(parts), world.profile

    # Entities are renumbered at random, so that no name gives a fraud away.
    numbers: Array = world.rng.permutation(world.strangers(1)[0])

    def named(prefix: str, column: str) -> pl.Expr:
        return pl.lit(prefix) + pl.Series(numbers[rows[column].to_numpy()]).cast(pl.String)

    payee = rows["counterparty"].to_numpy()
    transfer = list(CATEGORIES).index("transfer")
    category = np.where(payee < world.shops, world.category[payee % world.shops], transfer)
    return rows.select(
        tenant=pl.lit(profile.name),
        time="time",
        account=named("a", "account"),
        amount=pl.col("amount").round(2),
        currency=pl.when("foreign")
        .then(pl.lit(profile.foreign_currency))
        .otherwise(pl.lit(profile.currency)),
        counterparty=named("c", "counterparty"),
        device=pl.when(pl.col("device") != NO_DEVICE).then(named("d", "device")),
        category=pl.Series(list(CATEGORIES)).gather(category),
        fraud=pl.col("pattern").is_not_null(),
        pattern="pattern",
    )
