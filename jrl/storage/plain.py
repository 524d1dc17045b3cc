"""The values of fields as JSON, and back.

What jrl or optax can make again is written out by name. A user's own object is only noted, as
`{"$own": name, "digest": ...}`, and has to be given again.

`like` is an earlier description. A field that it lacks is left out if it has its default, since
the code of that time then did the same.
"""

import dataclasses
import functools
import json
from collections.abc import Mapping
from typing import Any

import flax.linen as nn
import jax
import numpy as np
import optax

from jrl import networks
from jrl.algorithms.base import addon
from jrl.algorithms.parts.optimizers import OPTIMIZERS
from jrl.core.catalog import is_built_in
from jrl.core.frozen import Settings, left_out
from jrl.core.identity import digest, name_of
from jrl.core.inputs import match_name, unknown_name
from jrl.core.namesakes import as_value
from jrl.envs.params import param_names
from jrl.networks import FullyConnectedNetwork, ModelConfig, fully_connected
from jrl.wrappers.base import Wrapper

OWN, OPTAX = "$own", "$optax"


def plain(value: Any, like: Any = None) -> Any:
    """Return the JSON form of a field's value."""
    if isinstance(value, np.generic | np.ndarray | jax.Array):
        return value.tolist()
    if value is None or isinstance(value, int | float | str):
        return value
    if isinstance(value, tuple | list) and not isinstance(value, optax.GradientTransformation):
        return [plain(item, _inner(like, index)) for index, item in enumerate(value)]
    if isinstance(value, Mapping):
        return {str(key): plain(item, _inner(like, str(key))) for key, item in value.items()}
    if _is_in_catalog(value):
        return {"class": name_of(value)} | plain_fields(value, like)
    call = functools.partial(value) if callable(value) else None
    for name in OPTIMIZERS:
        if call and call.func is getattr(optax, name) and not call.args:
            return {OPTAX: name, **plain(call.keywords)}
    # By its fields where it has any, so that it may gain more, unless `like` has a digest.
    has_fields = isinstance(value, ModelConfig | nn.Module | Wrapper | addon.Addon)
    if has_fields and _inner(like, "digest") is None:
        return {OWN: name_of(value), "fields": plain_fields(value, _inner(like, "fields"))}
    return {OWN: name_of(value), "digest": digest(value)}


def plain_fields(value: Any, like: Any = None) -> dict[str, Any]:
    """Return the fields of settings or of a Flax module."""
    fields = (f for f in dataclasses.fields(value) if f.name not in _bookkeeping(value))
    defaults = (
        left_out(value) if isinstance(value, Settings) else {f.name: f.default for f in fields}
    )
    described = {}
    for name, default in defaults.items():
        item = as_value(getattr(value, name))
        is_table = isinstance(value, nn.Module) and isinstance(item, np.ndarray | jax.Array)
        is_new = isinstance(like, dict) and name not in like
        if not (is_new and default is not dataclasses.MISSING and plain(item) == plain(default)):
            described[name] = digest(item) if is_table else plain(item, _inner(like, name))
    return described


def plain_params(params: Any, defaults: Any = None, like: Any = None) -> Any:
    """Return the JSON form of an env's params."""
    if not dataclasses.is_dataclass(params):
        return plain(params, like)
    described = {}
    for name in param_names(params):
        default = getattr(defaults, name, None)
        item = plain_params(getattr(params, name), default, _inner(like, name))
        if not (isinstance(like, dict) and name not in like and item == plain_params(default)):
            described[name] = item
    return described


def revive(value: Any) -> Any:
    """Undo `plain`, as far as a field's own cleaning does not."""
    if isinstance(value, dict) and OPTAX in value:
        arguments = dict(value)
        factory = getattr(optax, match_name(arguments.pop(OPTAX), OPTIMIZERS, "optimizer"))
        return functools.partial(factory, **arguments) if arguments else factory
    if isinstance(value, dict) and value.get("class") == FullyConnectedNetwork.__name__:
        for name in value.keys() - {"class", *fully_connected.FIELDS}:
            raise unknown_name(name, fully_connected.FIELDS, "FullyConnectedNetwork field")
        return FullyConnectedNetwork(**{key: x for key, x in value.items() if key != "class"})
    return value


def revive_wrapper(stored: dict[str, Any]) -> Wrapper:
    """Undo `plain` for one of jrl's wrappers."""
    fields = dict(stored)
    return Wrapper._catalog[match_name(fields.pop("class"), Wrapper._catalog, "wrapper")](**fields)


def revive_params(params: Any, stored: Any) -> Any:
    """Return `stored` in the containers and dtypes of `params`."""
    if isinstance(stored, dict) and OWN in stored:
        return params
    if dataclasses.is_dataclass(params):
        for name in stored.keys() - param_names(params):
            raise ValueError(f"The checkpoint has the env param {name}, but this env does not.")
        changes = {name: revive_params(getattr(params, name), x) for name, x in stored.items()}
        return dataclasses.replace(params, **changes)  # type: ignore[type-var]
    if isinstance(params, np.ndarray | jax.Array):
        return jax.numpy.asarray(stored, params.dtype)
    if isinstance(params, Mapping):
        return {key: revive_params(value, stored[str(key)]) for key, value in params.items()}
    if isinstance(params, tuple | list):
        return getattr(params, "_make", type(params))(map(revive_params, params, stored))
    return np.asarray(stored) if isinstance(stored, list) else stored


def holds_own(described: Any) -> bool:
    """Whether a user's own object is anywhere in `described`."""
    return f'"{OWN}":' in json.dumps(described)


def without_digests(described: Any, names: bool = True) -> Any:
    """Return `described` with only the fields of a user's objects, and maybe their `names`."""
    if isinstance(described, list):
        return [without_digests(item, names) for item in described]
    if not isinstance(described, dict):
        return described
    kept = {k: without_digests(x, names) for k, x in described.items()}
    if OWN in kept:
        kept.pop("digest", None)
        kept[OWN] = kept[OWN] if names else "any"
    return kept


def first_difference(stored: Any, given: Any, path: str = "") -> str | None:
    """Return the first field in which two descriptions differ, with both values."""
    if isinstance(stored, dict) and isinstance(given, dict) and _kind(stored) == _kind(given):
        for key in stored | given:
            there, here = (each.get(key, "left out") for each in (stored, given))
            if found := first_difference(there, here, path if key == "fields" else f"{path}.{key}"):
                own = f"your own {path.lstrip('.')} has other attributes here"
                return found if OWN not in stored else own if key == "digest" else f"{own}: {found}"
        return None
    if json.dumps(stored) == json.dumps(given) or stored == given:
        return None
    if (
        isinstance(stored, list)
        and isinstance(given, list)
        and any(isinstance(x, dict) for x in stored)
    ):
        return first_difference(dict(enumerate(stored)), dict(enumerate(given)), path)
    return f"{path.lstrip('.')} is {stored!r} there and {given!r} here"


def _kind(described: dict[Any, Any]) -> list[Any]:
    return [x for key in ("class", OWN, OPTAX) if isinstance(x := described.get(key), str)]


def _is_in_catalog(value: Any) -> bool:
    if isinstance(value, ModelConfig | FullyConnectedNetwork):
        return vars(networks).get(name_of(value)) is type(value)
    return is_built_in(value)


def _bookkeeping(value: Any) -> tuple[str, ...]:
    return ("parent", "name") if isinstance(value, nn.Module) else ()


def _inner(like: Any, key: str | int) -> Any:
    if isinstance(like, list) and isinstance(key, int):
        return like[key] if key < len(like) else None
    return like.get(key) if isinstance(like, dict) else None
