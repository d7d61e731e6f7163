"""Five kinds of simulated fraud. Each comes in episodes, and some of each is too quiet to stand out."""

from collections.abc import Callable

import numpy as np
import polars as pl

from worker.numeric import Array
from worker.settings.duration import DAY, HOUR, MINUTE, SECOND
from worker.simulator.world import World, payments

_REPORTING_LIMIT = 10_000


def episodes(world: World, count: int, sizes: tuple[int, int], gap: int, by_day: bool) -> tuple[Array, Array]:
    """For each of `count` payments, its episode (a number below `count`) and its time."""
    rng = world.rng
    episode = np.repeat(np.arange(count), rng.integers(*sizes, count, endpoint=True))[:count]
    starts = world.daytime(count) if by_day else rng.integers(0, world.days * DAY, count)
    elapsed = np.cumsum(rng.exponential(gap, count)).astype(np.int64)
    return episode, starts[episode] + elapsed - elapsed[np.searchsorted(episode, episode)]


def structuring(world: World, count: int) -> pl.DataFrame:
    """A large sum moved in parts that each stay under the reporting limit."""
    episode, time = episodes(world, count, (3, 8), 9 * HOUR, by_day=True)
    account = world.customers(count)[episode]
    amount = np.floor(_REPORTING_LIMIT * world.rng.beta(12, 1.5, count) / 10) * 10
    payee = np.where(
        world.rng.random(count) < 0.5, world.strangers(count)[episode], world.shop_of(["transfer"], count)
    )
    return payments(
        time, account=account, amount=amount, counterparty=payee, device=world.own_device(account, time)
    )


def fan_in(world: World, count: int) -> pl.DataFrame:
    """Many victims of a scam paying one mule, from their own devices."""
    episode, time = episodes(world, count, (8, 22), 3 * HOUR, by_day=True)
    account, mule = world.customers(count), world.strangers(count)[episode]
    amount = (
        world.profile.typical
        * world.rng.lognormal(2.0, 0.5, count)[episode]
        * world.rng.lognormal(0, 0.6, count)
    )
    return payments(
        time, account=account, amount=amount, counterparty=mule, device=world.own_device(account, time)
    )


def takeover(world: World, count: int) -> pl.DataFrame:
    """A thief in a customer's account, buying what can be sold on. One in five uses the customer's device."""
    rng = world.rng
    episode, time = episodes(world, count, (2, 8), 12 * MINUTE, by_day=False)
    account, shop = (
        world.customers(count)[episode],
        world.shop_of(["electronics", "travel", "transfer"], count),
    )
    amount = world.price[shop] * world.means[account] * rng.lognormal(0.9, 0.7, count)
    stolen, foreign = (rng.random(count) < 0.2)[episode], (rng.random(count) < 0.25)[episode]
    device = np.where(stolen, world.own_device(account, time), world.strangers(count)[episode])
    return payments(
        time,
        account=account,
        amount=amount,
        counterparty=shop,
        device=device,
        foreign=foreign,
        episode=episode,
    )


def card_testing(world: World, count: int) -> pl.DataFrame:
    """A script trying a stolen card with tiny amounts."""
    episode, time = episodes(world, count, (4, 14), 40 * SECOND, by_day=False)
    account, device = world.customers(count)[episode], world.strangers(count)[episode]
    amount, shop = world.rng.uniform(0.1, 3, count), world.shop_of(["digital", "transport"], count)
    return payments(time, account=account, amount=amount, counterparty=shop, device=device, episode=episode)


def shared_device(world: World, count: int) -> pl.DataFrame:
    """One device working through many accounts, half of them made for the purpose, with ordinary amounts."""
    episode, time = episodes(world, count, (8, 20), 50 * MINUTE, by_day=False)
    account = np.where(world.rng.random(count) < 0.5, world.strangers(count), world.customers(count))
    shop, device = world.any_shop(count), world.strangers(count)[episode]
    amount = world.price[shop] * world.rng.lognormal(0.6, 0.6, count)
    return payments(time, account=account, amount=amount, counterparty=shop, device=device, episode=episode)


FRAUDS: dict[str, Callable[[World, int], pl.DataFrame]] = {
    fraud.__name__: fraud for fraud in (structuring, fan_in, takeover, card_testing, shared_device)
}
