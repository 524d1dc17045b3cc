"""From whatever a user calls an environment to an `Env`."""

from collections.abc import Mapping
from typing import Any

import jax

from jrl.core.compile_keys import Static
from jrl.core.copying import snapshot
from jrl.core.inputs import as_bool
from jrl.envs import registry
from jrl.envs.contract import read_spec
from jrl.envs.env import Env, given_params, recipe_of, rewrapped, with_edition, wrappers_of
from jrl.envs.params import changed_params, param_names, with_changes


def make(env: Any, params: Any = None, **changes: Any) -> Env:
    """Pair an environment with its params.

    Args:
        env: A name such as `"CartPole-v1"`, a gymnax or JaxMARL environment, or an `Env`.
        params: The gymnax params. Left out, they are the environment's defaults.
        **changes: Single params to change, which may be traced. With a name, also arguments of
            the environment's constructor. With a JaxMARL environment, also `cooperative`.
    """
    return _remake(env, params, changes) if isinstance(env, Env) else _build(env, params, changes)


def _build(env: Any, params: Any, changes: dict[str, Any]) -> Env:
    """Make an `Env` from a name or an object."""
    if isinstance(env, tuple) and len(env) == 2 and params is None:
        env, params = env  # What `gymnax.make` returns.
    # Inside `jit`, an env's constants would otherwise become tracers that outlive their trace.
    with jax.ensure_compile_time_eval():
        recipe = None
        if isinstance(env, str):
            env, recipe, changes = registry.construct(env, changes)
        elif _comes_from(env, "jaxmarl"):
            from jrl.envs.adapters.from_jaxmarl import FromJaxMARL

            env = FromJaxMARL(env, as_bool(changes.pop("cooperative", False), "cooperative"))
        _check_interface(env)
        recipe = recipe or registry.recognise(env)
        params = env.default_params if params is None else params
    if isinstance(params, Mapping) and param_names(env.default_params):
        raise ValueError(f"params must be gymnax params. For single ones, pass **{params!r}.")
    params = with_changes(params, changes, getattr(env, "name", "env"))
    is_stock = recipe is not None and registry.is_stock(recipe[0], env)
    # A user's env may have been edited, which gymnax's `jit` on `self` and our caches would miss.
    source = Static(snapshot(env), edition=None if is_stock else object())
    made = Env(
        params,
        read_spec(source, params),
        source,
        recipe and Static(recipe, note=frozenset(changes)),
    )
    return made if is_stock else with_edition(made)


def _remake(env: Env, params: Any, changes: dict[str, Any]) -> Env:
    """Return `env` with changes. It is constructed again only if one of them needs that."""
    if params is None and not changes:
        return env
    if (recipe := recipe_of(env)) is None or changes.keys() <= set(param_names(env.params)):
        return env.replace(params=env.params if params is None else params, **changes)
    name, arguments = recipe
    remade = rewrapped(make(name, params, **arguments | changes), wrappers_of(env))
    if params is not None:
        return remade
    # A param that was left out follows the new arguments, as a time limit may a size.
    with jax.ensure_compile_time_eval():
        chosen = changed_params(env.params, env.source.default_params)
    chosen |= {name: getattr(env.params, name) for name in given_params(env)}
    return remade.replace(**{key: x for key, x in chosen.items() if key not in changes})


def _comes_from(env: Any, *packages: str) -> bool:
    return any(cls.__module__.partition(".")[0] in packages for cls in type(env).__mro__)


def _check_interface(env: Any) -> None:
    if isinstance(env, type):
        raise ValueError(f"Pass an instance, {env.__name__}(), rather than the class.")
    if _comes_from(env, "gymnasium", "gym", "pettingzoo"):
        raise ValueError(
            f"{env} is a Gymnasium or PettingZoo env, whose Python steps cannot be compiled. "
            'Pass a name such as "CartPole-v1", or port it to gymnax.'
        )
    for method in "reset", "step", "action_space", "observation_space":
        if not callable(getattr(env, method, None)):
            raise ValueError(f"env must be a name or a gymnax env, but {env!r} has no {method}.")
