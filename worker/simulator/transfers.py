"""Payments from one account to another: two kinds of laundering, and honest habits that resemble them."""

from collections.abc import Callable

import numpy as np
import polars as pl

from worker.numeric import Array
from worker.settings.duration import DAY, HOUR
from worker.simulator.frauds import episodes
from worker.simulator.world import World, payments

_LONGEST_ROUTE = 7
_PAY_PERIOD = 14


def pass_through(world: World, count: int) -> pl.DataFrame:
    """Money received and sent on within hours, less a cut, through two to five accounts."""
    return _routes(world, count, (3, 6), 3 * HOUR, cut=(0.01, 0.08), returns=False)


def cycle(world: World, count: int) -> pl.DataFrame:
    """Money that returns to its first payer through one to three others."""
    return _routes(world, count, (2, 4), 10 * HOUR, cut=(0, 0.05), returns=True)


LAUNDERING: dict[str, Callable[[World, int], pl.DataFrame]] = {
    fraud.__name__: fraud for fraud in (pass_through, cycle)
}


def honest_transfers(world: World, count: int) -> pl.DataFrame:
    """Exactly `count`: paydays, friends settling up, sums handed on for a relative, and loans paid back."""
    paydays, favours = round(0.4 * count), round(0.04 * count)
    return pl.concat(
        [
            _paydays(world, paydays),
            _friends(world, count - paydays - 2 * favours),
            _routes(world, favours, (1, 2), 12 * HOUR, cut=(0, 0.3), returns=False),
            _routes(world, favours, (2, 2), 5 * DAY, cut=(0, 0.02), returns=True),
        ]
    )


def _routes(
    world: World, count: int, sizes: tuple[int, int], gap: int, cut: tuple[float, float], returns: bool
) -> pl.DataFrame:
    """Episodes in which each payee makes the next payment. All but the first payer may be new."""
    rng = world.rng
    episode, time = episodes(world, count, sizes, gap, by_day=True)
    first = np.searchsorted(episode, episode)
    hop = np.arange(count) - first
    last = np.diff(episode, append=count) > 0

    # Even strides through the customers never meet the same one twice on a route.
    customers = rng.permutation(world.founders)
    origin = rng.integers(0, len(customers), count)[episode]
    stride = rng.integers(1, max(len(customers) // _LONGEST_ROUTE, 1), count, endpoint=True)[episode]
    place: Array = origin + (hop + 1) * stride
    known = customers[place % len(customers)]
    payee = np.where(rng.random(count) < 0.35, world.strangers(count), known)
    payee = np.where(returns & last & (hop > 0), customers[origin], payee)
    payer = np.where(hop == 0, customers[origin], np.roll(payee, 1))

    kept = np.cumsum(np.log1p(-rng.uniform(*cut, count)))
    amount = world.profile.typical * rng.lognormal(3.2, 0.8, count)[episode] * np.exp(kept - kept[first])
    return _transfers(world, time, payer, payee, _rounded(amount, rng.random(count)[episode]), episode)


def _paydays(world: World, count: int) -> pl.DataFrame:
    """A salary each fortnight, and soon after it the same rent, or a share for a savings account."""
    rng, periods = world.rng, -(-world.days // _PAY_PERIOD)
    payday, spent = np.divmod(np.arange(count), 2)
    job, period = np.divmod(payday, periods)
    customers = rng.permutation(world.founders)
    employers, landlords, workers = np.split(customers, [len(customers) // 40 + 1, len(customers) // 8 + 2])
    worker, employer = np.resize(workers, count)[job], rng.choice(employers, count)[job]
    saves = (rng.random(count) < 0.4)[job]
    onward = np.where(saves, world.strangers(count)[job], rng.choice(landlords, count)[job])

    day = rng.integers(0, _PAY_PERIOD, world.accounts)[employer] + period * _PAY_PERIOD
    time = day * DAY + world.daytime(count)[payday] % DAY
    time += spent * rng.exponential(10 * HOUR, count).astype(np.int64)
    salary = world.profile.typical * rng.lognormal(3.5, 0.5, count)[job]
    share = np.where(saves, rng.uniform(0.1, 0.98, count), rng.uniform(0.25, 0.6, count)[job])
    amount = _rounded(salary * np.where(spent, share, 1), rng.random(count)[job])
    return _transfers(
        world, time, np.where(spent, worker, employer), np.where(spent, onward, worker), amount, job
    )


def _friends(world: World, count: int) -> pl.DataFrame:
    """The same pairs paying each other again and again, and often paying back within a day or two."""
    rng, customers = world.rng, world.founders
    episode, time = episodes(world, count, (1, 2), DAY, by_day=True)
    pairs = count // 10 + 1
    one = rng.integers(0, len(customers), pairs)
    sides = customers[np.stack([one, (one + rng.integers(1, len(customers), pairs)) % len(customers)])]
    pair = rng.integers(0, pairs, count)[episode]
    side = (np.arange(count) + rng.integers(0, 2, count)[episode]) % 2
    bill = world.profile.typical * rng.lognormal(0.5, 1.1, count)[episode]
    amount = _rounded(bill * np.where(rng.random(count) < 0.7, 1, 0.5), rng.random(count)[episode])
    return _transfers(world, time, sides[side, pair], sides[1 - side, pair], amount, episode)


def _rounded(amount: Array, draw: Array) -> Array:
    """Every kind of transfer is as often a round sum."""
    return np.where(draw < 0.4, np.ceil(amount / 5) * 5, amount)


def _transfers(
    world: World, time: Array, payer: Array, payee: Array, amount: Array, episode: Array
) -> pl.DataFrame:
    # A newcomer borrows a customer's habits, on devices of its own.
    usual = world.own_device(payer % world.accounts, time)
    device = np.where((payer < world.accounts) | (usual < 0), usual, payer)
    return payments(
        time,
        account=payer,
        amount=amount,
        counterparty=payee,
        device=device,
        to_account=True,
        episode=episode,
    )
