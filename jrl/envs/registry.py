"""Environments by name, and the recipes that make them again."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

import jax

from jrl.core.compile_keys import Static
from jrl.core.inputs import match_name, unknown_name
from jrl.envs import suites
from jrl.envs.adapters import from_gymnax
from jrl.envs.env import Env, Recipe, cooperative_of, recipe_of
from jrl.envs.makers import arguments_of, maker_of, takes_any
from jrl.envs.params import convert_like, param_names


def names() -> list[str]:
    """Return jrl's names and gymnax's, with those that users register. `jrl list` has the rest."""
    return [*from_gymnax.names(), *_builtin()]


def keywords(env: Env) -> dict[str, Any]:
    """Return the keywords that `make(env, ...)` takes, with their present values."""
    params = {key: getattr(env.params, key) for key in param_names(env.params)}
    if (recipe := recipe_of(env)) is None:
        said = cooperative_of(env)
        return params | arguments_of(env) | ({} if said is None else {"cooperative": said})
    return _arguments(env.source) | recipe[1] | params | arguments_of(env)


def float_params(env: Env) -> list[str]:
    """Return the params that are floats, and whose names the constructor does not take too."""
    taken = arguments_of(env) | (_arguments(env.source) if recipe_of(env) else {})
    names = (k for k in param_names(env.params) if k not in (*taken, "max_steps_in_episode"))
    return [name for name in names if type(getattr(env.params, name)) is float]


def may_take_more(env: Env) -> bool:
    """Whether `env` came from a user's factory whose keywords cannot be seen."""
    if (maker := maker_of(env)) and takes_any(maker.function):
        return True
    return (recipe := recipe_of(env)) is not None and not is_stock(recipe[0], env.source)


def construct(name: str, changes: dict[str, Any]) -> tuple[Any, Recipe, dict[str, Any]]:
    """Return the named env, its recipe, and the `changes` that are left for its params."""
    if (suite := suites.suite_of(name)) is not None:
        env, taken = suites.adapter(suite).construct(name.strip().partition("/")[2], changes)
        params = param_names(env.default_params)
        for key in changes.keys() - {*taken, *params}:
            raise unknown_name(key, [*env.keywords, *params], f"{env.name} argument")
        return env, (env.name, taken), {k: x for k, x in changes.items() if k not in taken}
    name = match_name(name, names(), "environment")
    example = _example(name)
    defaults = _defaults(type(example)) if example else {}
    # A registered factory may take more than the class that it makes.
    is_closed = example is not None and is_stock(name, example)
    params = param_names(example.default_params) if example else []
    offered = (k for k in changes if k in defaults or not (is_closed or k in params))
    env, taken = _call(name, {k: convert_like(defaults.get(k), changes[k], k) for k in offered})
    params = param_names(env.default_params)

    def is_default(key: str) -> bool:
        if is_closed:
            return Static(taken[key]) == Static(defaults.get(key))
        # A registered factory may have other defaults than the class that it makes.
        try:
            return Static(_call(name, {k: taken[k] for k in taken if k != key})[0]) == Static(env)
        except TypeError:
            return False

    arguments = {key: value for key, value in taken.items() if not is_default(key)}
    if not is_closed and name not in _builtin() and from_gymnax.takes_any(name):
        # The factory would swallow a param or a typo, so only what it acted on counts as taken.
        taken = {k: x for k, x in taken.items() if k in arguments or k in _defaults(type(env))}
    rest = {key: value for key, value in changes.items() if key not in taken}
    for key in rest.keys() - params:
        raise unknown_name(key, [*defaults, *params], f"{name} argument")
    return env, (name, arguments), rest


def recognise(env: Any) -> Recipe | None:
    """Return the recipe of an instance that is just what its name makes, or else None."""
    name = str(getattr(env, "name", ""))
    is_same = name in names() and Static(_example(name)) == Static(env)
    return (name, {}) if is_same else None


def is_stock(name: str, env: Any) -> bool:
    """Whether `env` is gymnax's or jrl's own under `name`, and so cannot have been edited."""
    is_ours = type(env).__module__.startswith(("gymnax.environments.", "jrl."))
    return is_ours and env.name == name


def _example(name: str) -> Any:
    return _builtin()[name]() if name in _builtin() else from_gymnax.example(name)


def _call(name: str, given: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    cls = _builtin().get(name)
    return from_gymnax.construct(name, given) if cls is None else (cls(**given), given)


def _builtin() -> dict[str, Callable[..., Any]]:
    with jax.ensure_compile_time_eval():
        from jrl.envs.adapters.overcooked import LAYOUTS, Overcooked
        from jrl.envs.adapters.smax import MAPS, Smax
        from jrl.envs.builtin.bit_flip import BitFlip
        from jrl.envs.builtin.kuhn_poker import KuhnPoker, KuhnTurns
        from jrl.envs.builtin.leduc_poker import LeducPoker
        from jrl.envs.builtin.mpe import SCENARIOS

    return {
        **SCENARIOS,
        "bit_flip": BitFlip,
        "kuhn_poker": KuhnPoker,
        "kuhn_poker_turns": KuhnTurns,
        "leduc_poker": LeducPoker,
        **{f"smax/{name}": partial(Smax, name) for name in MAPS},
        **{f"overcooked/{name}": partial(Overcooked, name) for name in LAYOUTS},
    }


def _arguments(source: Any) -> dict[str, Any]:
    is_outside = suites.suite_of(str(source.name)) is not None
    return source.keywords if is_outside else _defaults(type(source))


def _defaults(cls: type) -> dict[str, Any]:
    parameters = inspect.signature(cls).parameters.values()
    return {
        p.name: p.default for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)
    }
