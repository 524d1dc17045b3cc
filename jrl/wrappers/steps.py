"""Wrappers that change what a step does, pays or ends."""

import math
from collections.abc import Callable
from typing import Annotated, Any, ClassVar

import jax
import jax.numpy as jnp
from jax import Array

from jrl.core.inputs import as_int
from jrl.envs import Env, Step
from jrl.envs.env import KEPT_AMOUNTS, SHAPED, Info, is_on_host, wrappers_of
from jrl.hosted.terms import LIFE_LOST, SCORE
from jrl.settings import Size
from jrl.spaces import Spec
from jrl.wrappers.base import Wrapper, as_function, select

MOST_REPEATS = 10_000
# The program of a step on the host has a slot for the outcome of each repeat.
MOST_HOST_REPEATS = 100


def repeat_action(env: Any, times: int) -> Env:
    """Take each action `times` times, or until the episode ends, and sum the rewards.

    The repeats count as one transition, and have the `info` of the last, with a
    shaped reward and the amounts of `keep_info` summed.
    """
    return RepeatAction(times=times)(env)


def finite_horizon(env: Any) -> Env:
    """Make the time limit a true end, after which nothing is bootstrapped."""
    return FiniteHorizon()(env)


def map_reward(env: Any, function: Callable[[Array], Any]) -> Env:
    """Pay each agent `function(reward)`, in evaluation too."""
    return MapReward(function=function)(env)


def repeats_of(env: Env) -> int:
    """Return the most steps that the env inside takes in one of `env`."""
    return math.prod(wrapper._calls(env) for wrapper in wrappers_of(env))


class RepeatAction(Wrapper):
    _keeps_goals: ClassVar[bool] = False

    times: Size

    def spec(self, env: Env) -> Spec:
        limit = MOST_HOST_REPEATS if is_on_host(env) else MOST_REPEATS
        as_int(self.times * repeats_of(env), f"The number of repeats on {env.name}", limit=limit)
        return env.spec

    def _calls(self, env: Env) -> int:
        return self.times

    def step(self, env: Env, key: Array, state: Any, action: Any) -> tuple[Step, Info]:
        def again(before: tuple[Step, Info], key: Array) -> tuple[Any, None]:
            step, info = env.step_with_info(key, before[0].state, action)
            step = step._replace(reward=jax.tree.map(jnp.add, before[0].reward, step.reward))
            summed = info.keys() & {SHAPED, SCORE, LIFE_LOST, KEPT_AMOUNTS}
            info = info | {k: jax.tree.map(jnp.add, before[1][k], info[k]) for k in summed}
            return select(before[0].done, before, (step, info)), None

        keys = jax.random.split(key, self.times)
        return jax.lax.scan(again, env.step_with_info(keys[0], state, action), keys[1:])[0]


class FiniteHorizon(Wrapper):
    _keeps_frames: ClassVar[bool] = True

    def step(self, env: Env, key: Array, state: Any, action: Any) -> tuple[Step, Info]:
        step, info = env.step_with_info(key, state, action)
        return step._replace(terminated=step.done), info


class MapReward(Wrapper):
    _keeps_frames: ClassVar[bool] = True
    _keeps_goals: ClassVar[bool] = False

    function: Annotated[Any, as_function]

    def step(self, env: Env, key: Array, state: Any, action: Any) -> tuple[Step, Info]:
        step, info = env.step_with_info(key, state, action)
        function = jax.vmap(self.function) if env.spec.team else self.function
        scores = {SCORE: jax.tree.map(function, info[SCORE])} if SCORE in info else {}
        return step._replace(reward=jax.tree.map(function, step.reward)), info | scores
