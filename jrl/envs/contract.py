"""Read an environment's spec, and check that it behaves as it declares. Nothing is compiled."""

import contextlib
import functools
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jrl.core.compile_keys import Static
from jrl.core.inputs import as_bool
from jrl.core.programs import is_traced
from jrl.envs.declared import name_of_env
from jrl.envs.foreign import Foreign
from jrl.envs.games.game import Game
from jrl.envs.logs import NoEnv
from jrl.envs.mailbox import HostSource
from jrl.envs.teams import alive_spaces, team_spec
from jrl.masks import action_mask
from jrl.spaces import Spec, zeros
from jrl.spaces.choices import masks_by_part
from jrl.spaces.conforming import conform
from jrl.spaces.converting import convert
from jrl.spaces.definitions import Channels, is_space, map_spaces, one_agent, show, width
from jrl.spaces.readings import with_channels


class OlderStepError(ValueError):
    """An env's `step` gives five values."""


def read_spec(source: Static[Any], params: Any) -> Spec:
    """Return the spec of the gymnax env in `source` under `params`, which may be traced."""
    env = source.value
    if isinstance(env, NoEnv):
        return env.spec
    name = name_of_env(env)
    # Inside `jit`, bounds that do not depend on traced params must stay concrete. Outside, that
    # would compile each constant of an env that traces a reset for the shape of its observations.
    with jax.ensure_compile_time_eval() if is_traced() else contextlib.nullcontext():
        action, seen = env.action_space(params), env.observation_space(params)
        if not isinstance(env, Game):
            action, seen = convert(action, name), convert(seen, name, observed=True)
        spec = Spec(seen, action, name)
    if (is_first := getattr(env, "channels_first", None)) is not None:
        order: Channels = "first" if as_bool(is_first, f"{name}.channels_first") else "last"
        spec = spec.replace(observation=with_channels(spec.observation, order))
    if isinstance(env, Game | HostSource):
        spec = spec.replace(seats=env.seats if isinstance(env, Game) else env.terms.seats)
    if hasattr(env, "groups"):
        spec = team_spec(env, spec)
    elif isinstance(action, dict) and _has_views_for(action, spec.observation):
        raise ValueError(
            f"{name} has observations and actions for the agents {list(action)}. For a team, "
            'declare its groups: groups = {"name": number_of_agents}.'
        )
    if not width(spec.action):
        raise ValueError(f"{name} has nothing to choose in its actions {show(spec.action)}.")
    arguments = jax.eval_shape(lambda params: (params, as_env_action(zeros(spec.action))), params)
    leaves, structure = jax.tree.flatten(arguments)
    obs, outcome = _trace(source, tuple(leaves), structure, name)
    if spec.team and isinstance(obs, Mapping) and "alive" in obs:
        spec = spec.replace(observation=spec.observation | {"alive": alive_spaces(spec.groups)})
    spec = spec.replace(observation=_reconcile(spec.observation, obs, name))
    jax.eval_shape(functools.partial(_check_outcome, spec), *outcome)
    for group in spec.groups:
        view = one_agent(spec.observation["agents"][group])
        _check_mask(view, one_agent(spec.action[group]), name)
    _check_mask(spec.observation, spec.action, name)
    standardized = isinstance(env, HostSource) and env.terms.standardized
    return spec.replace(standardized=standardized, literal=isinstance(env, Foreign) and env.literal)


def as_env_action(action: Any) -> Any:
    """Give continuous actions JAX's default float type, which an env's state has too under x64."""
    return jax.tree.map(
        lambda x: x.astype(float) if getattr(x, "dtype", None) == np.float32 else x, action
    )


@functools.lru_cache(maxsize=256)
def _trace(source: Static[Any], leaves: tuple[Any, ...], structure: Any, name: str) -> Any:
    """Trace one reset and one step, and return the shapes of the observation and the outcome."""
    env, key = source.value, jax.eval_shape(jax.random.key, 0)
    params, action = structure.unflatten(leaves)
    obs, state = jax.eval_shape(env.reset, key, params)
    try:
        result = jax.eval_shape(env.step, key, state, action, params)
    except TypeError:
        # gymnax's reset fails obscurely on a flag that is not a scalar.
        _check_flag(jax.eval_shape(env.step_env, key, state, action, params)[3], name)
        raise
    if len(result) == 5:
        raise OlderStepError(f"{name}.step gives five values.")
    if len(result) != 6 or "final_observation" not in result[5]:
        raise ValueError(
            f"{name}.step must return (obs, state, reward, terminated, truncated, info) with "
            'info["final_observation"], as in gymnax 1.1. Subclass gymnax\'s Environment and '
            "write step_env to get that."
        )
    return obs, result[2:5]


def _check_outcome(spec: Spec, reward: Any, terminated: Any, truncated: Any) -> None:
    conform(reward, spec.reward, (), f"{spec.name}'s reward")
    _check_flag(terminated, spec.name)
    _check_flag(truncated, spec.name)


def _check_flag(flag: Any, name: str) -> None:
    if getattr(flag, "size", None) != 1:
        raise ValueError(
            f"{name} must end an episode with one flag for all, but its flag has shape "
            f"{jax.tree.map(jnp.shape, flag)}."
        )


def _reconcile(declared: Any, actual: Any, name: str) -> Any:
    """Give the declared spaces the real dtypes, which differ in several gymnax envs."""
    actual = dict(actual) if isinstance(actual, Mapping) else actual
    if isinstance(declared, dict | tuple) and not isinstance(actual, jax.ShapeDtypeStruct):
        return _reconcile_container(declared, actual, name)
    if not is_space(declared) or getattr(actual, "shape", None) != declared.shape:
        raise _mismatch(declared, actual, name)
    return declared.replace(dtype=np.dtype(actual.dtype))


def _reconcile_container(declared: Any, actual: Any, name: str) -> Any:
    """Rebuild `declared` in the container that the env returns: a dict, tuple or dataclass."""
    children, structure = jax.tree.flatten_with_path(actual, is_leaf=lambda x: x is not actual)
    names = [jax.tree_util.keystr(path, simple=True) for path, _ in children]
    if isinstance(declared, dict) and sorted(names) == sorted(map(str, declared)):
        declared = [{str(key): x for key, x in declared.items()}[name] for name in names]
    if isinstance(declared, dict) or len(declared) != len(children):
        raise _mismatch(declared, actual, name)
    pairs = zip(declared, children, strict=True)
    return jax.tree.unflatten(
        structure, [_reconcile(space, child, name) for space, (_, child) in pairs]
    )


def _mismatch(declared: Any, actual: Any, name: str) -> ValueError:
    return ValueError(
        f"{name} declares observations of shape {map_spaces(lambda s: s.shape, declared)}, but "
        f"returns {jax.tree.map(jnp.shape, actual)}. Make observation_space match reset_env."
    )


def _has_views_for(agents: dict[str, Any], observation: Any) -> bool:
    views = observation.get("agents") if isinstance(observation, dict) else None
    return isinstance(views, dict) and views.keys() == agents.keys()


def _check_mask(observation: Any, action: Any, name: str) -> None:
    if (mask := action_mask(observation)) is not None:
        jax.eval_shape(lambda: masks_by_part(action, zeros(mask), (), name))
