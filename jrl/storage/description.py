"""Algorithms and environments as JSON, and back.

What jrl or optax can make again is written out by name. A user's own object is only noted, as
`{"$own": name, "digest": ...}`, and has to be given again.
"""

import dataclasses
import functools
import importlib.metadata
import json
import warnings
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np
import optax

from jrl import networks, spaces
from jrl.algorithms import ALGORITHMS, Algorithm
from jrl.algorithms.optimizing import OPTIMIZERS
from jrl.envs import Env, make
from jrl.envs.env import param_names, recipe_of
from jrl.inputs import match_name, unknown_name
from jrl.networks import FullyConnectedNetwork, ModelConfig, fully_connected
from jrl.settings import field_types
from jrl.static import digest, name_of

OWN, OPTAX = "$own", "$optax"


def describe(algo: Algorithm[Any], env: Env) -> dict[str, Any]:
    """Return all that defines a run but its key."""
    cls = type(algo)
    settings = {name: plain(getattr(algo, name)) for name in field_types(cls)}
    source = {OWN: env.name, "digest": digest(env.source)}
    name, arguments = recipe_of(env) or (source, {})
    return {
        "algo": cls.__name__ if cls in ALGORITHMS.values() else {OWN: cls.__name__},
        "settings": settings,
        "env": name,
        "env_arguments": plain(arguments),
        "env_params": _plain_params(env.params),
        "spaces": spaces.sizes_of(env.spec),
    }


def versions() -> dict[str, str]:
    """Return the versions of the packages that a result depends on."""
    names = "jrl-jax", "jax", "jaxlib", "flax", "optax", "gymnax", "orbax-checkpoint", "numpy"
    return {name: importlib.metadata.version(name) for name in names}


def plain(value: Any) -> Any:
    """Return the JSON form of a field's value."""
    if isinstance(value, np.generic | np.ndarray | jax.Array):
        return value.tolist()
    if value is None or isinstance(value, int | float | str):
        return value
    if isinstance(value, tuple | list) and not isinstance(value, optax.GradientTransformation):
        return [plain(item) for item in value]
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, ModelConfig) and vars(networks).get(name_of(value)) is type(value):
        return {"class": name_of(value)} | {
            k: plain(getattr(value, k)) for k in field_types(type(value))
        }
    if type(value) is FullyConnectedNetwork:
        return {"class": name_of(value)} | {
            k: plain(getattr(value, k)) for k in fully_connected.FIELDS
        }
    call = functools.partial(value) if callable(value) else None
    for name in OPTIMIZERS:
        if call and call.func is getattr(optax, name) and not call.args:
            return {OPTAX: name, **plain(call.keywords)}
    return {OWN: name_of(value), "digest": digest(value)}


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


def rebuild(description: dict[str, Any], own: dict[str, Any]) -> tuple[Algorithm[Any], Env]:
    """Undo `describe`. `own` gives the user's objects by name: `algo`, `env` or a field."""
    settings = description["settings"]
    for name in own.keys() - {"algo", "env", *settings}:
        raise unknown_name(name, ["algo", "env", *settings], "argument")
    parts = settings | {
        "algo": description["algo"],
        "env": [description["env"], description["env_arguments"]],
    }
    needed = [name for name, value in parts.items() if f'"{OWN}":' in json.dumps(value)]
    for name in own.keys() - {"algo", "env", *needed}:
        if first_difference(settings[name], plain(own[name])):
            raise ValueError(
                f"The run was saved with {name}={settings[name]!r}, and loading changes no "
                f"setting. Afterwards, use run.replace(algo=run.algo.replace({name}=...))."
            )
    if isinstance(own.get("algo"), Algorithm):
        fields = {name: getattr(own["algo"], name) for name in needed if name in settings}
        own = fields | own | {"algo": type(own["algo"])}
    if missing := [name for name in needed if name not in own]:
        raise ValueError(
            f"The run holds your own {' and '.join(missing)}, and a checkpoint stores no code. "
            f"Pass {', '.join(f'{name}=...' for name in missing)} when you load it in Python."
        )
    cls = own.get("algo") or ALGORITHMS[match_name(description["algo"], ALGORITHMS, "algorithm")]
    algo = cls(**{name: own.get(name, revive(value)) for name, value in settings.items()})
    env = (
        make(own["env"])
        if "env" in own
        else make(description["env"], **description["env_arguments"])
    )
    if spaces.sizes_of(env.spec) != description["spaces"]:
        raise ValueError(
            f"The checkpoint was trained on {description['spaces']}, "
            f"but {env.name} has {spaces.sizes_of(env.spec)}."
        )
    _compare_own(description, describe(algo, env), needed)
    return algo, env.replace(params=_with_params(env.params, description["env_params"]))


def _compare_own(stored: dict[str, Any], given: dict[str, Any], names: list[str]) -> None:
    # Only a warning, since a renamed class or a new Flax changes a digest too.
    for name in names:
        there, here = ((each["settings"] | each)[name] for each in (stored, given))
        if difference := first_difference(there, here, name):
            warnings.warn(f"The run was saved with another {name}: {difference}.", stacklevel=4)


def first_difference(stored: Any, given: Any, path: str = "") -> str | None:
    """Return the first field in which two descriptions differ, with both values."""
    if isinstance(stored, dict) and isinstance(given, dict) and stored.keys() == given.keys():
        found = (first_difference(stored[key], given[key], f"{path}.{key}") for key in stored)
        return next(filter(None, found), None)
    if json.dumps(stored) == json.dumps(given) or stored == given:
        return None
    if path.endswith(".digest"):
        return f"your own {path.removesuffix('.digest').lstrip('.')} has other attributes here"
    return f"{path.lstrip('.')} is {stored!r} there and {given!r} here"


def _plain_params(params: Any) -> Any:
    if dataclasses.is_dataclass(params):
        return {name: _plain_params(getattr(params, name)) for name in param_names(params)}
    return plain(params)


def _with_params(params: Any, stored: Any) -> Any:
    """Return `stored` in the containers and dtypes of `params`."""
    if isinstance(stored, dict) and OWN in stored:
        return params
    if dataclasses.is_dataclass(params):
        for name in stored.keys() - param_names(params):
            raise ValueError(f"The checkpoint has the env param {name}, but this env does not.")
        changes = {name: _with_params(getattr(params, name), x) for name, x in stored.items()}
        return dataclasses.replace(params, **changes)  # type: ignore[type-var]
    if isinstance(params, np.ndarray | jax.Array):
        return jax.numpy.asarray(stored, params.dtype)
    if isinstance(params, Mapping):
        return {key: _with_params(value, stored[str(key)]) for key, value in params.items()}
    if isinstance(params, tuple | list):
        return getattr(params, "_make", type(params))(map(_with_params, params, stored))
    return np.asarray(stored) if isinstance(stored, list) else stored
