"""Environments by name."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

import jax

from jrl.envs.contract import read_spec
from jrl.envs.env import Env, convert_like, param_names, recipe_of, with_changes, with_edition
from jrl.inputs import as_bool, match_name, unknown_name
from jrl.static import Static, snapshot


def names() -> list[str]:
    """Return every name that `make` knows, those added with `gymnax.register` included."""
    return list(_factories())


def make(env: Any, params: Any = None, **changes: Any) -> Env:
    """Pair an environment with its params.

    Args:
        env: A name such as `"CartPole-v1"`, a gymnax or JaxMARL environment, or an `Env`.
        params: The gymnax params. Left out, they are the environment's defaults.
        **changes: Single params to change, which may be traced. With a name, also arguments of
            the environment's constructor. With a JaxMARL environment, also `cooperative`.
    """
    if isinstance(env, Env):
        return _remake(env, params, changes)
    if isinstance(env, tuple) and len(env) == 2 and params is None:
        env, params = env  # What `gymnax.make` returns.
    # Inside `jit`, an env's constants would otherwise become tracers that outlive their trace.
    with jax.ensure_compile_time_eval():
        recipe = None
        if isinstance(env, str):
            env, recipe, changes = _construct(env, changes)
        elif _comes_from(env, "jaxmarl"):
            from jrl.envs.from_jaxmarl import FromJaxMARL

            env = FromJaxMARL(env, as_bool(changes.pop("cooperative", False), "cooperative"))
        _check_interface(env)
        recipe = recipe or _recognise(env)
        params = env.default_params if params is None else params
    if isinstance(params, Mapping) and param_names(env.default_params):
        raise ValueError(f"params must be gymnax params. For single ones, pass **{params!r}.")
    params = with_changes(params, changes, getattr(env, "name", "env"))
    is_stock = recipe is not None and type(env).__module__.startswith(("gymnax.", "jrl."))
    # A user's env may have been edited, which gymnax's `jit` on `self` and our caches would miss.
    source = Static(snapshot(env), edition=None if is_stock else object())
    made = Env(params, read_spec(source, params), source, recipe and Static(recipe))
    return made if is_stock else with_edition(made)


def keywords(env: Env) -> dict[str, Any]:
    """Return the keywords that `make(env, ...)` takes, with their present values."""
    params = {key: getattr(env.params, key) for key in param_names(env.params)}
    if (recipe := recipe_of(env)) is None:
        return params
    name, arguments = recipe
    return _arguments(_factory(name)) | arguments | params


def _remake(env: Env, params: Any, changes: dict[str, Any]) -> Env:
    """Return `env` with changes. It is constructed again only if one of them needs that."""
    if params is None and not changes:
        return env
    params, recipe = env.params if params is None else params, recipe_of(env)
    if recipe is None or changes.keys() <= set(param_names(params)):
        return env.replace(params=params, **changes)
    name, arguments = recipe
    return make(name, params, **arguments | changes)


def _factories() -> dict[str, Callable[..., Any]]:
    # Imported late: gymnax starts the JAX backend, which `jax.distributed` must come before.
    with jax.ensure_compile_time_eval():
        from gymnax import registration

        from jrl.envs.kuhn_poker import KuhnPoker
        from jrl.envs.mpe import SCENARIOS

    # The public `gymnax.make` hides the constructors' signatures, which `make` needs.
    return {**registration._registry, **SCENARIOS, "kuhn_poker": KuhnPoker}


def _arguments(factory: Callable[..., Any]) -> dict[str, Any]:
    parameters = inspect.signature(factory).parameters.values()
    return {
        p.name: p.default for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)
    }


def _construct(name: str, changes: dict[str, Any]) -> tuple[Any, Any, dict[str, Any]]:
    """Return the named env, its recipe, and the `changes` that its constructor did not take."""
    name = match_name(name, names(), "environment")
    accepted = _arguments(_factory(name))
    arguments = {k: convert_like(accepted[k], changes[k], k) for k in accepted if k in changes}
    env = _factory(name)(**arguments)
    recipe = (
        name,
        {key: value for key, value in arguments.items() if Static(value) != Static(accepted[key])},
    )
    rest = {key: value for key, value in changes.items() if key not in accepted}
    known = param_names(env.default_params)
    for key in rest.keys() - known:
        raise unknown_name(key, [*accepted, *known], f"{name} argument")
    return env, recipe, rest


def _recognise(env: Any) -> Any:
    """Return the recipe of an instance that is just what its name makes, or else None."""
    name = str(getattr(env, "name", ""))
    is_stock = (
        type(env) is _factories().get(name)
        and inspect.Parameter.empty not in _arguments(type(env)).values()
    )
    return (name, {}) if is_stock and Static(type(env)()) == Static(env) else None


def _factory(name: str) -> Callable[..., Any]:
    factories = _factories()
    return factories[match_name(name, factories, "environment")]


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
