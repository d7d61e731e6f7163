"""The settings that can change a decision. They live in the log and change only by `oddsmith apply`."""

from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, field

from worker.settings.duration import DAY, HOUR, MINUTE, Duration
from worker.settings.section import Section, flatten, merge

Share = Annotated[float, Meta(ge=0, le=1)]
Coverage = Literal["requested", "all"]
SignalKind = Literal["number", "key", "time"]
SignalName = Annotated[str, Meta(min_length=1, max_length=64)]
MOST_KEYS = 16


class ForestSettings(Section, frozen=True):
    trees: Annotated[int, Meta(ge=1, le=200)] = 25
    depth: Annotated[int, Meta(ge=1, le=12)] = 8
    window: Annotated[int, Meta(ge=8, le=1_000_000)] = 500
    blend: Annotated[float, Meta(gt=0, le=1)] = 0.02
    seed: Annotated[int, Meta(ge=0, lt=2**32)] = 0
    max_age: Duration = Duration(DAY)


class FeatureSettings(Section, frozen=True):
    reporting_limit: Annotated[float, Meta(gt=0, le=1e15)] = 10_000.0
    reporting_limits: dict[str, Annotated[float, Meta(gt=0, le=1e15)]] = field(default_factory=dict)
    signals: Annotated[tuple[SignalName, ...], Meta(max_length=32)] = ()
    keys: Annotated[tuple[SignalName, ...], Meta(max_length=MOST_KEYS)] = ()
    times: Annotated[tuple[SignalName, ...], Meta(max_length=16)] = ()
    transfers: bool = False

    def __post_init__(self) -> None:
        names = self.signals + self.keys + self.times
        if twice := [name for name in names if names.count(name) > 1]:
            raise ValueError(f"signals, keys and times name {twice[0]!r} twice")
        for name in self.signals:
            signal, _, part = name.rpartition(".")
            if signal in self.signals and part in (
                "deviation",
                "over_account",
                "above_account",
                "extremity",
                "coincidence",
            ):
                raise ValueError(f"the signal {name!r} has the name of a feature of {signal!r}; rename it")


class ReviewSettings(Section, frozen=True):
    share: Share = 0.01
    sample: Share = 0.005
    explore: Annotated[float, Meta(ge=0, le=0.9)] = 0.1
    per_day: Annotated[int, Meta(ge=1, le=10**9)] | None = None
    order: Literal["probability", "loss"] = "probability"
    certain: Annotated[float, Meta(gt=0, le=1)] = 0.5


class CalibrationSettings(Section, frozen=True):
    method: Literal["auto", "isotonic", "platt", "logit"] = "auto"
    every: Duration = Duration(MINUTE)
    max_age: Duration = Duration(30 * DAY)
    alpha: Annotated[float, Meta(gt=0, lt=1)] = 0.1

    def __post_init__(self) -> None:
        self.require_positive("every", "max_age")


class LabelSettings(Section, frozen=True):
    coverage: Coverage = "requested"
    maturity: Duration = Duration(90 * DAY)
    wait: Duration = Duration(HOUR)


class RankerSettings(Section, frozen=True):
    enabled: bool = True
    baseline: SignalName | None = None


class MemorySettings(Section, frozen=True):
    megabytes: Annotated[int, Meta(ge=1, le=65_536)] = 1024
    horizon: Duration = Duration(120 * DAY)
    idle: Duration = Duration(120 * DAY)
    tenants: Annotated[int, Meta(ge=1)] = 10_000

    def __post_init__(self) -> None:
        self.require_positive("horizon", "idle")

    @property
    def ceiling(self) -> int:
        return self.megabytes << 20

    @property
    def duplicates(self) -> int:
        """A resent transaction is always caught within this many of the tenant's latest."""
        return 1000 * self.megabytes


class TenantSettings(Section, frozen=True):
    """What one tenant runs under."""

    forest: ForestSettings = ForestSettings()
    features: FeatureSettings = FeatureSettings()
    review: ReviewSettings = ReviewSettings()
    calibration: CalibrationSettings = CalibrationSettings()
    labels: LabelSettings = LabelSettings()
    ranker: RankerSettings = RankerSettings()
    memory: MemorySettings = MemorySettings()

    def __post_init__(self) -> None:
        if self.labels.coverage == "all" and self.labels.maturity >= self.memory.horizon:
            raise ValueError(
                "labels.maturity must be shorter than memory.horizon, "
                "or decisions are forgotten before their silence counts"
            )
        if self.ranker.baseline in self.features.keys + self.features.times:
            raise ValueError(
                "ranker.baseline is a number, so it cannot be in features.keys or features.times"
            )

    @property
    def declared(self) -> dict[str, SignalKind]:
        """Each signal that is used, and what it holds."""
        features, baseline = self.features, self.ranker.baseline
        numbers = (*features.signals, baseline) if baseline else features.signals
        kinds: dict[SignalKind, tuple[str, ...]] = {
            "number": numbers,
            "key": features.keys,
            "time": features.times,
        }
        return {name: kind for kind, names in kinds.items() for name in names}


class EngineSettings(TenantSettings, frozen=True):
    """Every tenant's settings: the shared ones, and under `tenants` what each changes."""

    tenants: dict[str, dict[str, Any]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        super().__post_init__()
        for tenant in self.tenants:
            try:
                if self.of(tenant).memory.tenants != self.memory.tenants:
                    raise ValueError(f"memory.tenants counts all tenants, and cannot be set for {tenant!r}")
            except msgspec.ValidationError as error:
                raise ValueError(f"for tenant {tenant!r}: {error}") from None

    def of(self, tenant: str) -> TenantSettings:
        shared = TenantSettings(**{name: getattr(self, name) for name in TenantSettings.__struct_fields__})
        own = self.tenants.get(tenant)
        return TenantSettings.from_dict(merge(shared.to_dict(), own)) if own else shared

    def engine(self) -> "EngineSettings":
        """These settings without what a subclass adds, fit to be written to the log."""
        return EngineSettings(**{name: getattr(self, name) for name in EngineSettings.__struct_fields__})

    def differences(self, other: "EngineSettings") -> dict[str, tuple[Any, Any]]:
        """Each key whose value differs, with its value here and in `other`."""
        ours, theirs = flatten(self.engine().to_dict()), flatten(other.engine().to_dict())
        # Each worker runs its own timer, and the log holds the ticks.
        keys = sorted((ours.keys() | theirs.keys()) - {"calibration.every"})
        return {key: (ours.get(key), theirs.get(key)) for key in keys if ours.get(key) != theirs.get(key)}
