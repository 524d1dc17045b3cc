"""The settings of an algorithm and an env under flat names, as grids and flags give them."""

from typing import Any

from jrl.algorithms import Algorithm
from jrl.algorithms.base.algorithm import encoders_of
from jrl.algorithms.base.attached import addons_of
from jrl.core.fields import plain_type
from jrl.core.frozen import Settings, field_types
from jrl.envs import Env
from jrl.envs.registry import keywords
from jrl.masks import without_mask
from jrl.networks import ModelConfig
from jrl.networks.defaults import default_encoder

ENV = "env_"


def settings_of(algo: Algorithm[Any], env: Env) -> dict[str, Any]:
    """Return all that can be changed by name: `gamma`, `rnd.scale`, `env_gravity`."""
    return own_settings(algo, env) | {ENV + name: x for name, x in keywords(env).items()}


def own_settings(algo: Algorithm[Any], env: Env) -> dict[str, Any]:
    """Return those of `settings_of` that are the algorithm's, its encoders' or its add-ons'."""
    found = {name: vars(algo)[name] for name in field_types(type(algo))}
    for name, config in configs_of(algo, env).items():
        found |= {f"{name}.{field}": getattr(config, field) for field in field_types(type(config))}
    return found


def of_env(algo: Algorithm[Any], changes: dict[str, Any]) -> dict[str, Any]:
    """Return those of `changes` that are the env's, as keywords of `make`."""
    fields = field_types(type(algo))
    return {
        name.removeprefix(ENV): value
        for name, value in changes.items()
        if name.startswith(ENV) and name not in fields
    }


def changed_algorithm(algo: Algorithm[Any], env: Env, changes: dict[str, Any]) -> Algorithm[Any]:
    """Apply those of `changes` that are the algorithm's, its encoders' or its add-ons'."""
    own = {name: x for name, x in changes.items() if name in field_types(type(algo))}
    algo = algo.replace(**own) if own else algo
    nested = [(*name.split(".", 1), value) for name, value in changes.items() if "." in name]
    configs = configs_of(algo, env) if nested else {}
    for name in dict.fromkeys(name for name, _, _ in nested if name in configs):
        inner = {field: value for outer, field, value in nested if outer == name}
        changed, addons = {name: configs[name].replace(**inner)}, addons_of(algo)
        new: Any = {"addons": (addons | changed).values()} if name in addons else changed
        algo = algo.replace(**new)
    return algo


def is_traced_float(algo: Algorithm[Any], name: str) -> bool:
    """Whether a compiled program takes this of `own_settings` as an argument."""
    outer, _, field = name.rpartition(".")
    owner = addons_of(algo).get(outer) if outer else algo
    return owner is not None and plain_type(field_types(type(owner)).get(field)) is float


def configs_of(algo: Algorithm[Any], env: Env) -> dict[str, Settings]:
    """Return the add-ons, and the encoders that are configs or are left to their default."""
    mlp, spec = algo.default_mlp, env.spec
    default = mlp if spec.team else default_encoder(without_mask(spec.observation), mlp)
    encoders = {name: encoder or default for name, encoder in encoders_of(algo).items()}
    configs = {name: each for name, each in encoders.items() if isinstance(each, ModelConfig)}
    return {**configs, **addons_of(algo)}
