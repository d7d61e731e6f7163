"""How users' own messages and files map onto the contract's fields."""

from msgspec import field

from worker.settings.section import Section


class InputSettings(Section, frozen=True):
    tenant: str | None = None
    fields: dict[str, str] = field(default_factory=dict)
