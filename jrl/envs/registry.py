"""Environments by name, and the recipes that make them again."""

import inspect
from typing import Any

import jax

from jrl.core.compile_keys import Static
from jrl.core.inputs import match_name, unknown_name
from jrl.envs.adapters import from_gymnax
from jrl.envs.env import Env, Recipe, recipe_of
from jrl.envs.params import convert_like, param_names


def names() -> list[str]:
    """Return every name that `make` knows, those added with `gymnax.register` included."""
    return [*from_gymnax.names(), *_builtin()]


def keywords(env: Env) -> dict[str, Any]:
    """Return the keywords that `make(env, ...)` takes, with their present values."""
    params = {key: getattr(env.params, key) for key in param_names(env.params)}
    if (recipe := recipe_of(env)) is None:
        return params
    return _defaults(type(env.source)) | recipe[1] | params


def float_params(env: Env) -> list[str]:
    """Return the params that are floats, and whose names the constructor does not take too."""
    taken = _defaults(type(env.source)) if recipe_of(env) else {}
    names = (k for k in param_names(env.params) if k not in (*taken, "max_steps_in_episode"))
    return [name for name in names if type(getattr(env.params, name)) is float]


def may_take_more(env: Env) -> bool:
    """Whether `env` came from a user's registered factory, whose keywords gymnax does not show."""
    return (recipe := recipe_of(env)) is not None and not _is_own_name(recipe[0], env.source)


def construct(name: str, changes: dict[str, Any]) -> tuple[Any, Recipe, dict[str, Any]]:
    """Return the named env, its recipe, and the `changes` that are left for its params."""
    name = match_name(name, names(), "environment")
    defaults = _defaults(_builtin().get(name) or from_gymnax.class_of(name))
    given = {k: convert_like(defaults.get(k), value, k) for k, value in changes.items()}
    env, taken = _call(name, given)
    params = param_names(env.default_params)
    rest = {
        k: x for k, x in changes.items() if k not in taken or (k in params and k not in defaults)
    }
    for key in rest.keys() - params:
        raise unknown_name(key, [*defaults, *params], f"{name} argument")

    def is_default(key: str) -> bool:
        if _is_own_name(name, env):
            return Static(taken[key]) == Static(defaults.get(key))
        # A registered factory may have other defaults than the class that it makes.
        others = {k: x for k, x in taken.items() if k != key}
        return bool(from_gymnax.class_of(name)) and Static(_call(name, others)[0]) == Static(env)

    return env, (name, {key: x for key, x in taken.items() if not is_default(key)}), rest


def recognise(env: Any) -> Recipe | None:
    """Return the recipe of an instance that is just what its name makes, or else None."""
    name = str(getattr(env, "name", ""))
    if name not in names() or type(env) is not (_builtin().get(name) or from_gymnax.class_of(name)):
        return None
    return (name, {}) if Static(_call(name, {})[0]) == Static(env) else None


def is_stock(env: Any) -> bool:
    """Whether the env's code is gymnax's or jrl's, and so cannot have been edited."""
    return type(env).__module__.startswith(("gymnax.", "jrl."))


def _is_own_name(name: str, env: Any) -> bool:
    return is_stock(env) and env.name == name


def _call(name: str, given: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    if (cls := _builtin().get(name)) is None:
        return from_gymnax.construct(name, given)
    taken = {key: value for key, value in given.items() if key in _defaults(cls)}
    return cls(**taken), taken


def _builtin() -> dict[str, type]:
    with jax.ensure_compile_time_eval():
        from jrl.envs.builtin.kuhn_poker import KuhnPoker
        from jrl.envs.builtin.mpe import SCENARIOS

    return {**SCENARIOS, "kuhn_poker": KuhnPoker}


def _defaults(cls: type | None) -> dict[str, Any]:
    parameters = inspect.signature(cls).parameters.values() if cls else ()
    return {
        p.name: p.default for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)
    }
