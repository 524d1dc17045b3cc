"""A TOML file of settings, read under the flags' names."""

import tomllib
from collections.abc import Iterable, Iterator
from typing import Any

from jrl.core.frozen import field_types
from jrl.core.inputs import as_path
from jrl.core.numerals import float_in_file
from jrl.networks import ModelConfig


def read_settings(path: str) -> dict[str, Any]:
    """Return the file's settings. `[encoder]` gives the names `encoder.FIELD`, in `[grid]` too."""
    try:
        content = tomllib.loads(as_path(path).read_text("utf-8-sig"), parse_float=float_in_file)
    except ValueError as error:
        raise ValueError(f"{path} is not TOML in UTF-8: {error}") from None
    settings = flattened(content, path)
    for name in (k for k in ("algorithm", "env") if not isinstance(settings.get(k, ""), str)):
        raise ValueError(
            f"{name} in {path} must be a name. Write its settings as flags, such as env_gravity."
        )
    names = _once_each(((name, None) for name in named_in(settings)), path)
    for table, what in ("grid", "an axis of the grid"), ("space", "in the space"):
        if isinstance(settings.get(table), dict):
            settings[table] = _once_each(_flat(settings[table], in_grid=True), path)
            for name in overridden(names, settings[table]):
                raise ValueError(f"{name} is both a setting and {what} in {path}. Leave one out.")
    return settings


def flattened(table: dict[str, Any], place: str) -> dict[str, Any]:
    """Return a table of settings under the flags' names."""
    return _once_each(_flat(table, in_grid=False), place)


def named_in(settings: dict[str, Any]) -> Iterator[str]:
    """Yield the settings' names, with `encoder.FIELD` for each field of a whole encoder."""
    for name, value in settings.items():
        yield name
        if name.endswith("encoder") and isinstance(value, dict):
            yield from (f"{name}.{field}" for field in value)


def overridden(names: Iterable[str], axes: Iterable[str]) -> list[str]:
    """Return those of `names` that an axis would set too, alone or as part of a whole encoder."""
    varied = {axis.lower() for axis in axes}
    return [name for name in names if {name.lower(), name.lower().partition(".")[0]} & varied]


def _flat(table: dict[str, Any], in_grid: bool) -> Iterator[tuple[str, Any]]:
    for key, value in table.items():
        name = _spelled(key)
        if not (name.endswith("encoder") and isinstance(value, dict)):
            yield name, value
        elif in_grid and not set(map(_spelled, value)) & _config_fields():
            yield name, value  # Whole encoders, under the user's labels.
        elif "class" in map(_spelled, value) and not in_grid:
            yield name, _once_each(((_spelled(k), x) for k, x in value.items()), f"[{name}]")
        else:
            yield from ((f"{name}.{_spelled(field)}", x) for field, x in value.items())


def _once_each(pairs: Iterable[tuple[str, Any]], place: str) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for name, value in pairs:
        if name in found:
            raise ValueError(
                f"{place} gives {name} twice, in two spellings. Leave out one of them."
            )
        found[name] = value
    return found


def _spelled(key: str) -> str:
    return key.strip().lower().replace("-", "_")


def _config_fields() -> set[str]:
    return {name for cls in ModelConfig._classes.values() for name in field_types(cls)}
