"""Settings from defaults, a TOML file, ODDSMITH_* variables and --set, in that order."""

import difflib
import os
import re
import tomllib
from collections.abc import Iterable, Mapping
from functools import reduce
from pathlib import Path
from typing import Any

import msgspec
from msgspec import inspect

from worker.errors import OddsmithError
from worker.settings.engine import EngineSettings, TenantSettings
from worker.settings.input import InputSettings
from worker.settings.section import merge
from worker.settings.worker import (
    KafkaSettings,
    RegistrySettings,
    SnapshotSettings,
    TopicSettings,
    WebSettings,
)

_VARIABLE_PREFIX = "ODDSMITH_"
_LINK_NAME = re.compile(r"_SERVICE_(HOST|PORT(_.+)?)$|_PORT_\d+_(TCP|UDP|SCTP)(_[A-Z_]+)?$")
_LINK_ADDRESS = re.compile(r"(tcp|udp|sctp)://")
_LINK_PATH = re.compile(r"(/[\w.-]+){2}")


class SettingsError(OddsmithError):
    pass


class Settings(EngineSettings, frozen=True):
    input: InputSettings = InputSettings()
    kafka: KafkaSettings = KafkaSettings()
    registry: RegistrySettings = RegistrySettings()
    topics: TopicSettings = TopicSettings()
    web: WebSettings = WebSettings()
    snapshot: SnapshotSettings = SnapshotSettings()


def load(
    config: Path | None = None,
    assignments: Iterable[str] = (),
    environ: Mapping[str, str] = os.environ,
    base: Mapping[str, Any] | None = None,
) -> Settings:
    """Read every source. `base`, such as a log's settings, takes the place of the defaults.

    >>> load(assignments=["review.share=0.02"], environ={}).review.share
    0.02
    """
    layers = [_read_file(config)] if config else []
    layers += [_read_variable(name, text) for name, text in _own_variables(environ).items()]
    layers += map(_read_assignment, assignments)
    values = _checked(reduce(merge, layers, dict(base or {})), Settings)
    if isinstance(values.get("tenants"), dict):
        values["tenants"] = {
            tenant: _checked(own, TenantSettings, f"tenants.{tenant}.") if isinstance(own, dict) else own
            for tenant, own in values["tenants"].items()
        }
    try:
        return Settings.from_dict(values)
    except msgspec.ValidationError as error:
        raise _invalid(str(error).replace("`$.", "`")) from None


def changed(settings: Settings, changes: Mapping[str, Any]) -> Settings:
    """Other settings, from keys that are dotted or nested. No variable is read.

    >>> changed(Settings(), {"review.share": 0.02}).review.share
    0.02
    """
    layers = (_nested(key, value) for key, value in changes.items())
    return load(environ={}, base=reduce(merge, layers, settings.to_dict()))


def keys(section: type[msgspec.Struct] = Settings) -> dict[str, inspect.Type]:
    """Every setting's dotted name and type."""
    found: dict[str, inspect.Type] = {}
    for field in msgspec.structs.fields(section):
        kind = inspect.type_info(field.type)
        if isinstance(kind, inspect.StructType):
            found |= {f"{field.name}.{key}": inner for key, inner in keys(kind.cls).items()}
        else:
            found[field.name] = kind
    return found


def takes_several(kind: inspect.Type | None) -> bool:
    """Whether a setting is either one value or a list of them."""
    return isinstance(kind, inspect.UnionType) and any(
        isinstance(each, inspect.CollectionType) for each in kind.types
    )


def _read_file(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise SettingsError(f"cannot read settings from {path}: {error}") from None


def _own_variables(environ: Mapping[str, str]) -> dict[str, str]:
    """Without those made for a Kubernetes Service or a Docker link that is named like `oddsmith-web`."""
    ours = {name: text for name, text in environ.items() if name.startswith(_VARIABLE_PREFIX)}
    links = [
        name.removesuffix("NAME")
        for name, text in ours.items()
        if name.endswith("_NAME") and _LINK_PATH.fullmatch(text)
    ]
    return {
        name: text
        for name, text in ours.items()
        if not _LINK_NAME.search(name)
        and not (name.endswith("_PORT") and _LINK_ADDRESS.match(text))
        and not any(name == f"{link}NAME" or name.startswith(f"{link}ENV_") for link in links)
    }


def _read_variable(name: str, text: str) -> dict[str, Any]:
    variables = {_VARIABLE_PREFIX + key.upper().replace(".", "_"): key for key in keys()}
    spelling = name.replace("__", "_")
    if spelling in variables:
        return _nested(variables[spelling], text)
    raise _unknown(name, variables)


def _read_assignment(assignment: str) -> dict[str, Any]:
    key, equals, text = assignment.partition("=")
    if not equals:
        raise SettingsError(f"--set takes key=value, not {assignment!r}")
    return _nested(key.strip(), text)


def _nested(key: str, value: Any) -> dict[str, Any]:
    head, dot, rest = key.partition(".")
    return {head: _nested(rest, value) if dot else value}


def _checked(
    values: dict[str, Any], root: type[msgspec.Struct], shown: str = "", at: str = ""
) -> dict[str, Any]:
    """The values with lists and tables read from their text. Raises on a key that `root` lacks."""
    known = keys(root)
    checked = {}
    for name, value in values.items():
        key = at + name
        if key in known:
            checked[name] = _collection(key, value, known[key]) if isinstance(value, str) else value
        elif isinstance(value, dict):
            checked[name] = _checked(value, root, shown, f"{key}.")
        else:
            raise _unknown(shown + key, [shown + other for other in known])
    return checked


def _collection(key: str, text: str, kind: inspect.Type) -> Any:
    # A column's own name may have a comma or brackets.
    listed = takes_several(kind) and re.match(r"\[\s*[\"']", text)
    if not (listed or isinstance(kind, inspect.CollectionType | inspect.DictType)):
        return text
    if not text.startswith(("[", "{")):
        return [item.strip() for item in text.split(",") if item.strip()]
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError as error:
        raise SettingsError(f"bad setting: {key} is not a TOML list or table: {error}") from None


def _invalid(message: str) -> SettingsError:
    for key, kind in keys().items():
        if isinstance(kind, inspect.LiteralType) and f"`{key}`" in message:
            message += f"; it is one of {', '.join(map(str, kind.values))}"
    return SettingsError(f"bad setting: {message}")


def _unknown(key: str, known: Iterable[str]) -> SettingsError:
    close = difflib.get_close_matches(key, list(known), n=1, cutoff=0.5)
    return SettingsError(f"unknown setting {key}" + (f"; did you mean {close[0]}?" if close else ""))
