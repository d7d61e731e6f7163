"""The settings of one worker process. None of them can change a decision."""

import re
from operator import attrgetter
from typing import Annotated, Literal

from msgspec import Meta, field

from worker.settings.duration import DAY, MINUTE, SECOND, Duration
from worker.settings.section import Section

Count = Annotated[int, Meta(ge=1)]
TopicName = Annotated[str, Meta(pattern=r"^[\w.-]{1,200}$")]

_ADDRESS = re.compile(r"(\[[\da-fA-F:]+\]|[\w.-]+)(:\d{1,5})?")
_TOKEN_URL = re.compile(
    rf"(https://{_ADDRESS.pattern}|http://(localhost|127\.0\.0\.1|\[::1\])(:\d+)?)(/[!-~]*)?"
)
_EXTENSION = re.compile(r"[A-Za-z]+\0[ -~]+")
_PASSWORD = ("username", "password")
_LOGINS = {
    "OAUTHBEARER": ("oauth.token_url", "oauth.client_id", "oauth.client_secret"),
    "AWS_MSK_IAM": ("aws_region",),
}
"""What the mechanisms need that take no password."""


class OAuthSettings(Section, frozen=True):
    token_url: str = ""
    client_id: str = ""
    client_secret: str = ""
    scope: str | None = None
    extensions: dict[str, str] = field(default_factory=dict)
    ca_file: str | None = None

    def __post_init__(self) -> None:
        if self.token_url and not _TOKEN_URL.fullmatch(self.token_url):
            raise ValueError("token_url must be https://HOST/PATH with no login in it, or http on loopback")
        for name, value in self.extensions.items():
            if name == "auth" or not _EXTENSION.fullmatch(f"{name}\0{value}"):
                raise ValueError(
                    f"extension {name!r} needs a name of letters, not auth, and a value in ASCII"
                )

    def __repr__(self) -> str:
        return f"OAuthSettings(token_url={self.token_url!r})"


class KafkaSettings(Section, frozen=True):
    broker: str = "127.0.0.1:9092"
    protocol: Literal["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"] = "PLAINTEXT"
    ca_file: str | None = None
    certificate_file: str | None = None
    key_file: str | None = None
    mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER", "AWS_MSK_IAM"] = "PLAIN"
    username: str | None = None
    password: str | None = None
    oauth: OAuthSettings = OAuthSettings()
    aws_region: str | None = None
    compression: Literal["none", "gzip", "snappy", "lz4", "zstd"] = "snappy"
    session_timeout: Duration = Duration(10 * SECOND)
    transaction_timeout: Duration = Duration(30 * SECOND)
    stall_timeout: Duration = Duration(2 * MINUTE)
    disorder: Count = 16_384

    def __post_init__(self) -> None:
        self.require_positive("session_timeout", "transaction_timeout", "stall_timeout")
        if not all(map(_ADDRESS.fullmatch, self.brokers)):
            raise ValueError("broker must be HOST:PORT, with commas between several")
        # A setting that the protocol would ignore means that the link is weaker than its author believes.
        if not self.tls and (self.ca_file or self.certificate_file or self.key_file):
            raise ValueError(f"certificates are set, but {self.protocol} has no TLS; use SSL or SASL_SSL")
        if self.key_file and not self.certificate_file:
            raise ValueError("key_file needs certificate_file")
        if not self.sasl and (self.username or self.password or self.mechanism != "PLAIN"):
            raise ValueError(f"a login is set, but {self.protocol} has no SASL; use SASL_SSL")
        needed = _LOGINS.get(self.mechanism, _PASSWORD)
        if self.sasl and not all(attrgetter(name)(self) for name in needed):
            raise ValueError(f"{self.protocol} with {self.mechanism} needs {' and '.join(needed)}")
        if self.mechanism in _LOGINS and (self.username or self.password):
            raise ValueError(f"{self.mechanism} takes no username or password")
        if self.oauth != OAuthSettings() and self.mechanism != "OAUTHBEARER":
            raise ValueError("oauth is set, but needs the mechanism OAUTHBEARER, over SASL_SSL")
        if self.aws_region and self.mechanism != "AWS_MSK_IAM":
            raise ValueError("aws_region is set, but needs the mechanism AWS_MSK_IAM, over SASL_SSL")

    def __repr__(self) -> str:
        return f"KafkaSettings(broker={self.broker!r}, protocol={self.protocol!r})"

    @property
    def brokers(self) -> list[str]:
        return [address.strip() for address in self.broker.split(",")]

    @property
    def tls(self) -> bool:
        return self.protocol.endswith("SSL")

    @property
    def sasl(self) -> bool:
        return self.protocol.startswith("SASL")


class RegistrySettings(Section, frozen=True):
    """How to reach `input.registry`."""

    username: str | None = None
    password: str | None = None
    ca_file: str | None = None
    certificate_file: str | None = None
    key_file: str | None = None

    def __post_init__(self) -> None:
        if bool(self.username) != bool(self.password) or ":" in (self.username or ""):
            raise ValueError("username and password go together, and the username has no colon")
        if self.key_file and not self.certificate_file:
            raise ValueError("key_file needs certificate_file")

    def __repr__(self) -> str:
        return "RegistrySettings()"


Role = Literal["transactions", "judgments", "decisions", "reviews", "fits", "rejected", "log", "state"]
ROLES: tuple[Role, ...] = (
    "transactions",
    "judgments",
    "decisions",
    "reviews",
    "fits",
    "rejected",
    "log",
    "state",
)


class TopicSettings(Section, frozen=True):
    prefix: Annotated[str, Meta(pattern=r"^[\w.-]{0,100}$")] = ""
    transactions: TopicName | None = None
    judgments: TopicName | None = None
    decisions: TopicName | None = None
    reviews: TopicName | None = None
    fits: TopicName | None = None
    rejected: TopicName | None = None
    log: TopicName | None = None
    state: TopicName | None = None
    partitions: Annotated[int, Meta(ge=1, le=1024)] = 4
    replicas: Count | None = None
    retention: Duration = Duration(30 * DAY)

    def __post_init__(self) -> None:
        self.require_positive("retention")
        if len(set(map(self.name, ROLES))) < len(ROLES):
            raise ValueError("two topics have the same name")

    def name(self, role: Role) -> str:
        """The topic's exact name where one is set, or else its default after the prefix.

        >>> TopicSettings(prefix="eu.").name("log")
        'eu.oddsmith-log'
        """
        internal = "oddsmith-" if role in ("log", "state") else ""
        return getattr(self, role) or self.prefix + internal + role

    @property
    def group(self) -> str:
        return self.prefix + "oddsmith"


class WebSettings(Section, frozen=True):
    host: str = "127.0.0.1"
    port: Annotated[int, Meta(ge=0, le=65_535)] = 6066

    def __post_init__(self) -> None:
        if 0 < self.port < 1024:
            raise ValueError("port must be 1024 or more, or 0 for no web server")


class SnapshotSettings(Section, frozen=True):
    every: Duration = Duration(5 * MINUTE)
    rows: Count = 3_000_000
    checkpoint_every: Duration = Duration(14 * DAY)
    checkpoints: Count = 2

    def __post_init__(self) -> None:
        self.require_positive("every", "checkpoint_every")
