"""From whatever a user calls an environment to an `Env`."""

import dataclasses
import inspect
from collections.abc import Mapping
from typing import Any

import jax

from jrl.core.compile_keys import Static
from jrl.core.copying import snapshot
from jrl.core.inputs import as_bool
from jrl.core.programs import holds_tracers
from jrl.data import Dataset
from jrl.envs import registry, suites
from jrl.envs.contract import OlderStepError, read_spec
from jrl.envs.env import (
    Env,
    cooperative_of,
    given_params,
    is_on_host,
    recipe_of,
    rewrapped,
    with_edition,
    with_rivals,
    wrappers_of,
)
from jrl.envs.foreign import Foreign
from jrl.envs.layers import check_hooks, comes_from, is_class_of, layers
from jrl.envs.makers import Maker, arguments_of, bind, maker_of, takes_any
from jrl.envs.params import changed_params, param_names, with_changes
from jrl.envs.with_data import no_env, with_data, with_logs

_ON_THE_HOST = "gymnasium", "pettingzoo"


def make(env: Any, params: Any = None, **changes: Any) -> Env:
    """Pair an environment with its params.

    Args:
        env: A name such as `"CartPole-v1"` or `"gymnasium/LunarLander-v3"`; an env of gymnax,
            JaxMARL, MuJoCo Playground, Jumanji, Craftax or pgx, or a `Game`; a function that
            returns one of those, an `Env`, or a Gymnasium, vector or PettingZoo env; or an `Env`.
        params: The gymnax params. Left out, they are the environment's defaults.
        **changes: Single params to change, which may be traced. With a name or a function, also
            arguments of the constructor. With a JaxMARL or PettingZoo env, also `cooperative`,
            which a function that has such an argument gets too.
    """
    if is_function(env):
        return _from_function(env, params, changes)
    if isinstance(env, Dataset):
        env = with_data(no_env(env.spec), env)
    if isinstance(env, Env):
        return with_rivals(with_logs(_remake(env, params, changes), env._logs), env._rivals)
    return _build(env, params, changes)


def _from_function(function: Any, params: Any, changes: dict[str, Any]) -> Env:
    with jax.ensure_compile_time_eval():
        source, given = _called(function, changes)
    made = make(source, params)
    if holds_tracers(given):
        return made
    return dataclasses.replace(made, _maker=Static(None, note=Maker(function, given, made)))


def _build(env: Any, params: Any, changes: dict[str, Any]) -> Env:
    """Make an `Env` from a name or an object."""
    if isinstance(env, tuple) and len(env) == 2 and params is None:
        env, params = env  # What `gymnax.make` returns.
    # Inside `jit`, an env's constants would otherwise become tracers that outlive their trace.
    with jax.ensure_compile_time_eval():
        recipe = None
        if isinstance(env, str):
            env, recipe, changes = registry.construct(env, changes)
        env = _adapted(env, changes)
        _check_interface(env)
        recipe = recipe or registry.recognise(env)
        params = env.default_params if params is None else params
    if isinstance(params, Mapping) and param_names(env.default_params):
        raise ValueError(f"params must be gymnax params. For single ones, pass **{params!r}.")
    params = with_changes(params, changes, getattr(env, "name", "env"))
    is_stock = recipe is not None and registry.is_stock(recipe[0], env)
    # A user's env may have been edited, which gymnax's `jit` on `self` and our caches would miss.
    source = Static(snapshot(env), edition=None if is_stock else object())
    try:
        spec = read_spec(source, params)
    except OlderStepError:
        from jrl.envs.adapters.from_old_gymnax import FromOldGymnax

        source = Static(snapshot(FromOldGymnax(env)), edition=object())
        spec = read_spec(source, params)
    else:
        check_hooks(env)
    made = Env(params, spec, source, recipe and Static(recipe, note=frozenset(changes)))
    return made if is_stock else with_edition(made)


def _remake(env: Env, params: Any, changes: dict[str, Any]) -> Env:
    """Return `env` with changes. It is constructed again only if one of them needs that."""
    if params is None and not changes:
        return env
    if "cooperative" in changes and cooperative_of(env) is not None:
        env = _declaring(env, as_bool(changes.pop("cooperative"), "cooperative"))
        return _remake(env, params, changes)
    if (maker := maker_of(env)) and (arguments := _for_the_maker(maker, env, changes)):
        rest = {name: value for name, value in changes.items() if name not in arguments}
        return _remake(_made_again(maker, env, arguments), params, rest)
    if (recipe := recipe_of(env)) is None or changes.keys() <= set(param_names(env.params)):
        return env.replace(params=env.params if params is None else params, **changes)
    name, arguments = recipe
    remade = rewrapped(make(name, params, **arguments | changes), wrappers_of(env))
    remade = dataclasses.replace(remade, _maker=env._maker)
    if params is not None:
        return remade
    # A param that was left out follows the new arguments, as a time limit may a size.
    with jax.ensure_compile_time_eval():
        chosen = changed_params(env.params, env.source.default_params)
    chosen |= {name: getattr(env.params, name) for name in given_params(env)}
    return remade.replace(**{key: x for key, x in chosen.items() if key not in changes})


def _for_the_maker(maker: Maker, env: Env, changes: dict[str, Any]) -> dict[str, Any]:
    """Return the changes that are the function's. A traced one can only be a param."""
    params, own = param_names(env.params), maker.arguments
    others = registry.keywords(env) if takes_any(maker.function) else changes
    return {
        name: value
        for name, value in changes.items()
        if (name in own or name not in others) and not (name in params and holds_tracers(value))
    }


def _made_again(maker: Maker, env: Env, arguments: dict[str, Any]) -> Env:
    """Call the function with other `arguments`, and do again what was done to its env since."""
    said = cooperative_of(env)
    given = maker.given | arguments | ({} if said is None else {"cooperative": said})
    fresh = _from_function(maker.function, None, given)
    before, now = ((recipe_of(x) or ("", {}))[1] for x in (maker.made, env))
    since = {k: x for k, x in now.items() if Static(x) != Static(before.get(k))}
    since |= changed_params(env.params, maker.made.params)
    since = {name: value for name, value in since.items() if name not in arguments_of(fresh)}
    return rewrapped(_remake(fresh, None, since), maker.rewrap(env, fresh))


def literally(env: Env) -> Env:
    """Return `env` as it presents itself, with nothing taken over from it or read into it."""
    # In a compiled suite, a name has only the one meaning.
    if not isinstance(env.source, Foreign) or (recipe_of(env) and not is_on_host(env)):
        return env
    with jax.ensure_compile_time_eval():
        source = env.source.literally()
    return env if source is env.source else with_source(env, source)


def with_source(env: Env, source: Any) -> Env:
    """Return `env` on another source, with its recipe, its wrappers and its chosen params."""
    with jax.ensure_compile_time_eval():
        chosen = changed_params(env.params, env.source.default_params)
    bare = dataclasses.replace(_build(source, None, chosen), _recipe=env._recipe, _maker=env._maker)
    return with_logs(rewrapped(bare, wrappers_of(env)), env._logs)


def _declaring(env: Env, cooperative: bool) -> Env:
    if cooperative == cooperative_of(env):
        return env
    if is_on_host(env) and _parameter(factory := env.source.factory):
        remade = make(factory.func, **factory.keywords | {"cooperative": cooperative})
        return rewrapped(remade, wrappers_of(env))
    return with_source(env, env.source.declaring(cooperative))


def is_host_env(env: Any) -> bool:
    """Whether `env` is one object of Gymnasium or PettingZoo."""
    return comes_from(env, *_ON_THE_HOST)


def is_function(env: Any) -> bool:
    """Whether `env` is to be called for an env."""
    if isinstance(env, type):
        return is_class_of(env, *_ON_THE_HOST)
    return callable(env) and not hasattr(env, "step")


def _called(function: Any, changes: dict[str, Any]) -> Any:
    """Return the source for a function that makes an env, and the arguments that it got."""
    said, own = changes.pop("cooperative", None), _parameter(function)
    usual = own.default if own and isinstance(own.default, bool) else None
    cooperative = usual if said is None else as_bool(said, "cooperative")
    # Left out where it changes nothing, so that saying it does not make another env.
    changes |= {"cooperative": cooperative} if own and cooperative != usual else {}
    env = (factory := bind(function, changes))()
    given = {name: factory.keywords[name] for name in changes}
    if is_host_env(env):
        source = suites.adapter("gymnasium").from_function(factory, env, bool(cooperative))
        if said is not None and not own and not hasattr(source, "groups"):
            raise ValueError(f"cooperative is for teams, but {source.name} has one agent.")
        return source, given
    if isinstance(env, Env | tuple):
        return make(env, **({} if said is None or own else {"cooperative": said})), given
    if said is not None and not own and _suite_of(env) != "jaxmarl":
        raise ValueError(
            "cooperative is for JaxMARL and PettingZoo. Other envs declare it themselves."
        )
    if is_function(env):
        raise ValueError(f"The function must return an env, and not another function: {env!r}.")
    return _adapted(env, {"cooperative": cooperative}), given


def _parameter(function: Any) -> inspect.Parameter | None:
    """Return the function's own argument `cooperative`, if it has one."""
    return inspect.signature(function).parameters.get("cooperative")


def _adapted(env: Any, changes: dict[str, Any]) -> Any:
    """Return another JAX suite's env with gymnax's interface, and any other as it is."""
    if (suite := _suite_of(env)) == "jaxmarl":
        from jrl.envs.adapters.jaxmarl_games import from_object

        said = changes.pop("cooperative", None)
        return from_object(env, None if said is None else as_bool(said, "cooperative"))
    return env if suite is None else suites.adapter(suite).from_object(env)


def _suite_of(env: Any) -> str | None:
    """Return the JAX suite whose interface `env` has, through any wrappers."""
    if isinstance(env, type) or is_host_env(env):
        return None
    packages = {x: suites.SUITES[x].package for x in ("playground", "jumanji", "craftax", "pgx")}
    # What has params of its own has gymnax's interface already, whatever it wraps.
    chain = [env] if hasattr(env, "default_params") else layers(env)
    for suite, package in (packages | {"jaxmarl": "jaxmarl"}).items():
        if any(comes_from(layer, package) for layer in chain):
            return suite
    return None


def _check_interface(env: Any) -> None:
    if isinstance(env, type):
        raise ValueError(f"Pass an instance, {env.__name__}(), rather than the class.")
    if is_host_env(env):
        raise ValueError(
            f"{env} is one Gymnasium or PettingZoo env, but a run needs several. Pass a function "
            "that makes one, as in jrl.make(lambda: MyEnv()), or a name such as "
            '"gymnasium/CartPole-v1".'
        )
    if comes_from(env, "gym"):
        raise ValueError(
            f"{env} is an env of the old Gym. Port it to Gymnasium, or wrap it with Shimmy."
        )
    for method in "reset", "step", "action_space", "observation_space":
        if not callable(getattr(env, method, None)):
            raise ValueError(f"env must be a name or a gymnax env, but {env!r} has no {method}.")
