"""One tenant's simulated customers, and their ordinary payments."""

from typing import Any, NamedTuple

import numpy as np
import polars as pl

from worker.numeric import Array
from worker.settings.duration import DAY, HOUR, MINUTE

CATEGORIES = {
    # Each with its share of counterparties, and its prices over the tenant's typical amount.
    "groceries": (0.22, 1.0),
    "restaurants": (0.20, 0.7),
    "transport": (0.10, 0.4),
    "clothing": (0.12, 1.6),
    "digital": (0.08, 0.3),
    "electronics": (0.06, 4.0),
    "travel": (0.04, 6.0),
    "transfer": (0.18, 3.0),
}
NO_DEVICE = -1

_HOURLY = np.array([3, 2, 1, 1, 1, 2, 5, 10, 15, 17, 18, 20, 24, 22, 19, 19, 21, 24, 24, 21, 17, 13, 9, 5])
_PAYMENTS_AN_ACCOUNT = 40
_FAVOURITES = 8
_SCHEMA = {
    "time": pl.Int64,
    "account": pl.Int64,
    "amount": pl.Float64,
    "counterparty": pl.Int64,
    "device": pl.Int64,
    "foreign": pl.Boolean,
    "to_account": pl.Boolean,
    "episode": pl.Int64,
}


class Profile(NamedTuple):
    name: str
    size: float
    typical: float
    currency: str
    foreign_currency: str


def payments(time: Array, **columns: Any) -> pl.DataFrame:
    """Rows from arrays and constants. Time counts from the stream's start, and entities are numbers.

    With `to_account`, the counterparty's number is an account's.
    """
    given = {"time": time, "foreign": False, "to_account": False, "episode": 0, **columns}
    return pl.DataFrame(
        [
            pl.Series(name, np.broadcast_to(given[name], len(time)).copy()).cast(kind)
            for name, kind in _SCHEMA.items()
        ]
    )


class World:
    """Accounts, devices and counterparties, sized for about `count` payments."""

    def __init__(self, profile: Profile, count: int, days: int, rng: np.random.Generator) -> None:
        self.profile, self.days, self.rng = profile, days, rng
        self.accounts = accounts = max(20, count // _PAYMENTS_AN_ACCOUNT)
        self.shops = shops = max(30, accounts // 2)
        self._unused = 4 * accounts + shops

        shares, prices = np.array(list(CATEGORIES.values())).T
        self.category = rng.choice(len(shares), shops, p=shares)
        self.price = profile.typical * prices[self.category] * rng.lognormal(0, 0.3, shops)
        self._popularity = 1 / (np.arange(shops) + 5)
        self._favourites = self.any_shop(accounts * _FAVOURITES).reshape(accounts, _FAVOURITES)

        self._opened = np.where(rng.random(accounts) < 0.25, rng.integers(0, days, accounts), 0)
        self.founders = np.flatnonzero(self._opened == 0)
        self._activity = rng.gamma(1.5, size=accounts) * (days - self._opened)
        business = rng.random(accounts) < 0.02
        self.means = rng.lognormal(0, 0.4, accounts) * np.where(business, 12, 1)
        self._own_hours = rng.normal(0, 1.5, accounts) + 10 * (rng.random(accounts) < 0.04)
        self._new_phone_at = rng.integers(0, 8 * days * DAY, accounts)
        # A household is a run of neighbouring accounts, and shares one device.
        self.household = np.cumsum(rng.random(accounts) < 0.65)

    def strangers(self, count: int) -> Array:
        """Numbers that no account, device or counterparty has had."""
        self._unused += count
        return np.arange(self._unused - count, self._unused)

    def any_shop(self, count: int) -> Array:
        return self.rng.choice(self.shops, count, p=self._popularity / self._popularity.sum())

    def shop_of(self, categories: list[str], count: int) -> Array:
        codes = [list(CATEGORIES).index(name) for name in categories]
        shops = np.flatnonzero(np.isin(self.category, codes))
        return self.rng.choice(shops if len(shops) else np.arange(self.shops), count)

    def customers(self, count: int) -> Array:
        """Accounts that were open from the start."""
        return self.rng.choice(self.founders, count)

    def daytime(self, count: int, first_day: Array | int = 0) -> Array:
        """Times that follow the day's rhythm."""
        hours = self.rng.choice(24, count, p=_HOURLY / _HOURLY.sum()) + self.rng.random(count)
        times: Array = self.rng.integers(first_day, self.days, count) * DAY + (hours * HOUR).astype(np.int64)
        return times

    def own_device(self, account: Array, time: Array) -> Array:
        """Mostly a phone, which some replace; else a laptop, the household's tablet, or none recorded."""
        draw = self.rng.random(len(account))
        phone = account + self.accounts * (time > self._new_phone_at[account])
        others: list[Any] = [
            2 * self.accounts + account,
            3 * self.accounts + self.household[account],
            NO_DEVICE,
        ]
        device: Array = np.select([draw < 0.12, draw < 0.22, draw < 0.30], others, phone)
        return device

    def ordinary(self, count: int) -> pl.DataFrame:
        """Exactly `count` honest payments. Some of every kind look like one of the frauds."""
        rng = self.rng
        sprees, refunds, collections = round(0.10 * count), round(0.015 * count), round(0.005 * count)
        alone = count - sprees - refunds - collections
        account = rng.choice(self.accounts, alone, p=self._activity / self._activity.sum())
        time = self.daytime(alone, self._opened[account])
        time += (time + (self._own_hours[account] * HOUR).astype(np.int64)) % DAY - time % DAY
        single = self._purchases(account, time)

        # A few purchases each set off several more within the hour.
        first = rng.choice(rng.choice(alone, (sprees + 1) // 2), sprees)
        more = self._purchases(
            account[first], time[first] + rng.exponential(15 * MINUTE, sprees).astype(np.int64)
        )
        returned = single[rng.choice(alone, refunds, replace=False)].with_columns(
            pl.col("time") + rng.integers(HOUR, 7 * DAY, refunds), -pl.col("amount")
        )
        return pl.concat([single, more, returned, self._collections(collections)])

    def _purchases(self, account: Array, time: Array) -> pl.DataFrame:
        rng, count = self.rng, len(account)
        usual = self._favourites[account, np.minimum(rng.geometric(0.3, count), _FAVOURITES) - 1]
        shop = np.where(rng.random(count) < 0.2, self.any_shop(count), usual)
        amount = self.price[shop] * self.means[account] * rng.lognormal(0, 0.55, count)
        draw = rng.random(count)
        amount = np.where(draw < 0.008, amount * rng.uniform(3, 12, count), amount)
        amount = np.where(draw > 0.98, rng.uniform(0.3, 3, count), amount)
        rounded = (self.category[shop] == list(CATEGORIES).index("transfer")) & (rng.random(count) < 0.6)
        amount = np.where(rounded, np.ceil(amount / 10) * 10, amount)
        # Shop tills and library computers are used by many accounts.
        public = self.strangers(self.accounts // 200 + 1)
        device = np.where(
            rng.random(count) < 0.004, rng.choice(public, count), self.own_device(account, time)
        )
        foreign = rng.random(count) < 0.05
        return payments(
            time, account=account, amount=amount, counterparty=shop, device=device, foreign=foreign
        )

    def _collections(self, count: int) -> pl.DataFrame:
        """Many accounts paying one newcomer within days, as for a wedding gift or a club's trip."""
        events = count // 12 + 1
        event, account = self.rng.integers(0, events, count), self.customers(count)
        time = self.daytime(events)[event] + self.rng.exponential(DAY, count).astype(np.int64)
        amount = np.ceil(self.profile.typical * self.rng.lognormal(0.5, 0.7, count) / 5) * 5
        payee, device = self.strangers(events)[event], self.own_device(account, time)
        return payments(time, account=account, amount=amount, counterparty=payee, device=device)
