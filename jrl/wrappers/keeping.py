"""Values from an env's `info`, carried into the batches that an algorithm learns from."""

from collections.abc import Mapping
from typing import Annotated, Any

import jax
import jax.numpy as jnp
from jax import Array

from jrl.core.inputs import unknown_name
from jrl.envs import Env, Step
from jrl.envs.env import KEPT, KEPT_AMOUNTS, TRACKED, Info
from jrl.spaces import Spec
from jrl.wrappers.base import WrapperState, select
from jrl.wrappers.tracking import Reporter, as_ways, beneath_stock, info_shapes


def keep_info(env: Any, /, *amounts: str, **keys: str | tuple[str, float]) -> Env:
    """Carry keys of the env's `info` into rollouts and replay, as `batch.info[KEY]`.

    A number, or one for each agent of a team, is an amount, like a reward. It is summed over
    repeated actions, `batch.info["episode_KEY"]` is the episode's total up to and with the step,
    and the history has that as `train_KEY` and `eval_KEY`. Any other array, and a key that is given
    as `KEY="last"`, is kept as it is. On a Python env, a pair such as `KEY=("sum", 0)` also gives
    the value of a step that lacks the key.
    """
    names = [x for each in amounts for x in (each if isinstance(each, list | tuple) else [each])]
    if not (names or keys) or not all(isinstance(name, str) for name in names):
        raise ValueError(f'keep_info takes keys of info, as in keep_info(env, "cost"): {amounts}.')
    return beneath_stock(env, KeepInfo(keys=dict.fromkeys(names, "sum") | keys))


def _as_ways(value: Mapping[str, Any], field: str) -> dict[str, Any]:
    return as_ways(value, ("sum", "last"))


class KeepInfo(Reporter):
    keys: Annotated[Any, _as_ways]

    def spec(self, env: Env) -> Spec:
        info = info_shapes(env)
        for name in self.keys.keys() - info.keys():
            raise unknown_name(name, info, f"key of {env.name}'s info")
        for name in {f"episode_{name}" for name in self._amounts(env)} & self.keys.keys():
            raise ValueError(f"keep_info gives its own {name!r}. Leave that key out.")
        return env.spec

    def reset(self, env: Env, key: Array) -> tuple[Any, Any]:
        obs, state = env.reset(key)
        return obs, WrapperState(state, dict.fromkeys(self._amounts(env), jnp.float32(0)))

    def step(self, env: Env, key: Array, state: Any, action: Any) -> tuple[Step, Info]:
        step, info = env.step_with_info(key, state.env_state, action)
        amounts = {name: _as_amount(info[name]) for name in state.memory}
        so_far = {
            name: before + sum(x.sum() for x in jax.tree.leaves(amounts[name]))
            for name, before in state.memory.items()
        }
        others = {k: jax.tree.map(jnp.asarray, info[k]) for k in self.keys.keys() - amounts.keys()}
        memory = select(step.done, dict.fromkeys(so_far, jnp.float32(0)), so_far)
        added = {
            KEPT: others | {f"episode_{name}": x for name, x in so_far.items()},
            KEPT_AMOUNTS: amounts,
            TRACKED: so_far,
        }
        step = step._replace(state=WrapperState(step.state, memory))
        return step, info | {name: x | info.get(name, {}) for name, x in added.items()}

    def _amounts(self, env: Env) -> list[str]:
        info, groups = info_shapes(env), env.spec.groups

        def is_amount(value: Any) -> bool:
            if isinstance(value, Mapping):
                return {group: getattr(x, "size", None) for group, x in value.items()} == groups
            return getattr(value, "size", None) in (1, sum(groups.values()) or 1)

        summed = (name for name, way in self.keys.items() if "sum" in (way, way[0]))
        return [name for name in summed if is_amount(info[name])]


def _as_amount(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {group: jnp.asarray(x, jnp.float32).ravel() for group, x in value.items()}
    return jnp.asarray(value, jnp.float32).squeeze()
