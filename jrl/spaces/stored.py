"""A spec as JSON, and back."""

import dataclasses
from typing import Any

import numpy as np

from jrl.spaces.definitions import Box, Discrete, MultiBinary, MultiDiscrete, is_space
from jrl.spaces.spec import Spec

_KINDS = {cls.__name__: cls for cls in (Box, Discrete, MultiBinary, MultiDiscrete)}


def plain_spec(spec: Spec) -> dict[str, Any] | None:
    """Return the JSON, or None if a space has a container other than a dict or a tuple."""
    try:
        spaces = {
            "observation": plain_spaces(spec.observation),
            "action": plain_spaces(spec.action),
        }
    except TypeError:
        return None
    return {f.name: getattr(spec, f.name) for f in dataclasses.fields(spec)} | spaces


def revive_spec(stored: dict[str, Any]) -> Spec:
    """Undo `plain_spec`."""
    spaces = {name: revive_spaces(stored[name]) for name in ("observation", "action")}
    fields: dict[str, Any] = stored | spaces | {"team": tuple(map(tuple, stored["team"]))}
    return Spec(**fields)


def plain_spaces(spaces: Any) -> dict[str, Any] | None:
    """Return the JSON of a pytree of spaces."""
    if spaces is None:
        return None
    if type(spaces) is dict:
        return {"dict": [[key, plain_spaces(x)] for key, x in spaces.items()]}
    if type(spaces) is tuple:
        return {"tuple": list(map(plain_spaces, spaces))}
    if not is_space(spaces):
        raise TypeError(spaces)
    fields = {f.name: getattr(spaces, f.name) for f in dataclasses.fields(spaces)}
    for name in fields.keys() & {"low", "high"}:
        bound = np.asarray(fields[name])
        # A picture's bounds are all alike, and would take megabytes.
        values = bound.ravel()[:1] if np.all(bound == bound.ravel()[:1]) else bound.ravel()
        fields[name] = {"values": values.tolist(), "shape": bound.shape, "dtype": bound.dtype.name}
    return {type(spaces).__name__: fields | {"dtype": np.dtype(spaces.dtype).name}}


def revive_spaces(stored: dict[str, Any] | None) -> Any:
    """Undo `plain_spaces`."""
    if stored is None:
        return None
    ((kind, content),) = stored.items()
    if kind == "dict":
        return {key: revive_spaces(x) for key, x in content}
    if kind == "tuple":
        return tuple(map(revive_spaces, content))
    fields: Any = {name: tuple(x) if isinstance(x, list) else x for name, x in content.items()}
    for name in fields.keys() & {"low", "high"}:
        bound = fields[name]
        fields[name] = np.resize(np.array(bound["values"], bound["dtype"]), bound["shape"])
    return _KINDS[kind](**fields | {"dtype": np.dtype(fields["dtype"])})
