"""Columns that a team might have beyond the contract's. Honest payments share every trait of the frauds."""

import numpy as np
import polars as pl

from worker.numeric import Array
from worker.settings.duration import DAY, SECOND
from worker.simulator.world import CATEGORIES, World

_CHANNELS = ("in_person", "web", "app")
_REMOTE = ("digital", "travel", "transfer")
_COUNTRIES = {"US": 0.86, "CA": 0.04, "GB": 0.03, "MX": 0.02, "DE": 0.02, "FR": 0.01, "BR": 0.01, "IN": 0.01}
_INTRUDERS = ("takeover", "card_testing", "shared_device")
_RINGS = ("shared_device", "pass_through", "cycle")
_TRIP = 4 * DAY


class Extras:
    """Draws from its own generator, so that asking for these columns changes no other."""

    def __init__(self, world: World, rows: pl.DataFrame, category: Array, rng: np.random.Generator) -> None:
        self._world, self._rows, self._category, self._rng = world, rows, category, rng
        self._account = account = rows["account"].to_numpy()
        self._time = rows["time"].to_numpy() % (world.days * DAY)
        self._customer = account < world.accounts
        self._household = np.where(self._customer, world.household[account % world.accounts], -account)
        self._episode = _groups(
            rows["pattern"].fill_null("").rank("dense").to_numpy(), rows["episode"].to_numpy()
        )
        self._intruder = self._among(_INTRUDERS)

        # A visit is an intruder's episode, or a few days of an account's own life. Some are far from home.
        self._visit = np.where(self._intruder, -1 - self._episode, _groups(account, self._time // _TRIP))
        self._away = self._draw(self._visit) < np.where(self._among(("takeover",)), 0.6, 0.05)

    def columns(self) -> dict[str, pl.Series]:
        """`signed_up` counts from the stream's start, as time does."""
        return {
            "channel": self._channel(),
            "country": self._country(),
            "email": self._email(),
            "ip": self._ip(),
            "signed_up": self._signed_up(),
            "distance": self._distance(),
            "noise": pl.Series(self._rng.lognormal(0, 1, len(self._rows)).round(3)),
        }

    def _among(self, patterns: tuple[str, ...]) -> Array:
        return self._rows["pattern"].is_in(patterns).fill_null(False).to_numpy()

    def _draw(self, *keys: Array) -> Array:
        """A uniform number for each row, the same wherever the keys are."""
        drawn: Array = self._rng.random(len(self._rows))[_groups(*keys)]
        return drawn

    def _numbered(self, *keys: Array) -> Array:
        """A number for each value of the keys, which says nothing of how it was made."""
        groups = _groups(*keys)
        numbers: Array = self._rng.choice(max(2**24, len(groups)), groups.max() + 1, replace=False)[groups]
        return numbers

    def _channel(self) -> pl.Series:
        remote = np.isin(self._category, [list(CATEGORIES).index(name) for name in _REMOTE])
        present = self._rng.random(len(remote)) < np.where(remote, 0.05, np.where(self._intruder, 0.2, 0.7))
        likes_app = np.where(self._intruder, 0.3, self._draw(self._account))
        return pl.Series(_CHANNELS).gather(
            np.where(present, 0, 1 + (self._rng.random(len(remote)) < likes_app))
        )

    def _country(self) -> pl.Series:
        home = np.searchsorted(np.cumsum(list(_COUNTRIES.values()))[:-1], self._draw(self._household))
        visited = (self._draw(self._visit) * len(_COUNTRIES)).astype(np.int64)
        abroad = self._away & (self._draw(self._visit) < 0.6)
        return pl.Series(list(_COUNTRIES)).gather(np.where(abroad, visited, home))

    def _email(self) -> pl.Series:
        """Some households share one, as do some rings' new accounts. Customers and thieves change it."""
        ring = self._among(_RINGS) & ~self._customer & (self._draw(self._episode) < 0.6)
        thief = self._among(("takeover",)) & (self._draw(self._episode) < 0.25)
        changed = self._time > self._draw(self._account) * 20 * self._world.days * DAY
        cases = [ring | thief, changed, self._draw(self._household) < 0.15]
        owner = np.select(cases, [self._episode, self._account, self._household], self._account)
        return (
            "u"
            + pl.Series(self._numbered(np.select(cases, [1, 2, 3]), owner)).cast(pl.String)
            + "@example.com"
        )

    def _ip(self) -> pl.Series:
        """The household's, one for the visit, or a mobile network's that is never seen again."""
        draw = self._rng.random(len(self._rows))
        cases = [draw < 0.2, (draw < 0.45) | self._away | self._intruder]
        owner = np.select(cases, [np.arange(len(draw)), self._visit], self._household)
        number = pl.lit(pl.Series(self._numbered(np.select(cases, [1, 2]), owner)))
        return pl.select(
            pl.format("10.{}.{}.{}", number // 65536, number // 256 % 256, number % 256)
        ).to_series()

    def _signed_up(self) -> pl.Series:
        """Days before an account is first seen if it is new, unless it lay dormant; else years."""
        world, account, paid = self._world, self._account, self._rows["to_account"].to_numpy()
        payee = self._rows["counterparty"].to_numpy()[paid]
        first = np.full(max(account.max(), payee.max(initial=0)) + 1, world.days * DAY)
        np.minimum.at(first, np.concatenate([account, payee]), np.concatenate([self._time, self._time[paid]]))
        new = ~np.isin(account, world.founders) & (self._draw(account) < 0.7)
        age = -np.log1p(-self._draw(account)) * DAY
        moment = np.where(new, first[account] - 4 * age, -700 * age).astype(np.int64)
        return pl.Series(moment // SECOND * SECOND)

    def _distance(self) -> pl.Series:
        """Kilometres from home."""
        usual = 2 * 30 ** self._draw(self._account)
        far = np.where(self._away, 5 * 20 ** self._draw(self._visit), 1)
        return pl.Series((usual * far * self._rng.lognormal(0, 0.5, len(far))).round(1))


def _groups(*keys: Array) -> Array:
    """Rows numbered from 0, alike where all their keys are."""
    groups = np.zeros(len(keys[0]), np.int64)
    for key in keys:
        groups = groups * len(key) + np.unique(key, return_inverse=True)[1]
    return np.unique(groups, return_inverse=True)[1]
