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
        spaces = {"observation": _plain(spec.observation), "action": _plain(spec.action)}
    except TypeError:
        return None
    return {f.name: getattr(spec, f.name) for f in dataclasses.fields(spec)} | spaces


def revive_spec(stored: dict[str, Any]) -> Spec:
    """Undo `plain_spec`."""
    spaces = {name: _revive(stored[name]) for name in ("observation", "action")}
    return Spec(**stored | spaces | {"team": tuple(map(tuple, stored["team"]))})


def _plain(spaces: Any) -> dict[str, Any]:
    if type(spaces) is dict:
        return {"dict": [[key, _plain(x)] for key, x in spaces.items()]}
    if type(spaces) is tuple:
        return {"tuple": list(map(_plain, spaces))}
    if not is_space(spaces):
        raise TypeError(spaces)
    fields = {f.name: getattr(spaces, f.name) for f in dataclasses.fields(spaces)}
    for name in fields.keys() & {"low", "high"}:
        bound = np.asarray(fields[name])
        # A picture's bounds are all alike, and would take megabytes.
        values = bound.ravel()[:1] if np.all(bound == bound.ravel()[:1]) else bound.ravel()
        fields[name] = {"values": values.tolist(), "shape": bound.shape, "dtype": bound.dtype.name}
    return {type(spaces).__name__: fields | {"dtype": np.dtype(spaces.dtype).name}}


def _revive(stored: dict[str, Any]) -> Any:
    ((kind, content),) = stored.items()
    if kind == "dict":
        return {key: _revive(x) for key, x in content}
    if kind == "tuple":
        return tuple(map(_revive, content))
    fields = {name: tuple(x) if isinstance(x, list) else x for name, x in content.items()}
    for name in fields.keys() & {"low", "high"}:
        bound = fields[name]
        fields[name] = np.resize(np.array(bound["values"], bound["dtype"]), bound["shape"])
    return _KINDS[kind](**fields | {"dtype": np.dtype(fields["dtype"])})
