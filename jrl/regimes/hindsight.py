"""Hindsight experience replay (Andrychowicz et al., 2017): what was achieved becomes the goal."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jrl.envs import Env, goals
from jrl.envs.goals import ACHIEVED, DESIRED
from jrl.networks.memory import merge_time, split_time
from jrl.regimes.sources import Source
from jrl.transition import Transition

# Under this key, a stored step's `info` has the number of steps before it in its episode.
_AGE = "steps_into_episode"


class Hindsight(Source):
    """The windows of another source, of which the share `algo.hindsight_share` get a new goal."""

    def __init__(self, own: Source) -> None:
        self.own = own

    def check(self, env: Env) -> None:
        goals.check_goals(env)

    def create(self, algo: Any, env: Env, step: Transition) -> Any:
        age = jax.ShapeDtypeStruct(step.terminated.shape, jnp.int32)
        return self.own.create(algo, env, _aged(step, age))

    def add(self, replay: Any, step: Transition) -> Any:
        rows, envs = replay.shape
        before = replay.at((replay.cursor - 1) % rows * envs + jnp.arange(envs))
        age = jnp.where(before.done | (replay.size == 0), 0, before.info[_AGE] + 1)
        return self.own.add(replay, _aged(step, age))

    def draw(
        self, algo: Any, env: Env, key: Array, state: Any, replay: Any
    ) -> tuple[Array, Transition]:
        own_key, key = jax.random.split(key)
        slots, batch = self.own.draw(algo, env, own_key, state, replay)
        age, (chance, place) = batch.info[_AGE], jax.random.uniform(key, (2, len(slots)))
        goal = _achieved(replay, slots.astype(jnp.int32), age[:, 0], algo.hindsight, place)
        # A window's steps past the end of its first episode keep their own goal.
        is_same = age == age[:, :1] + jnp.arange(age.shape[1])[None]
        chosen = is_same & (chance < algo.hindsight_share)[:, None]
        info = {name: x for name, x in batch.info.items() if name != _AGE}
        steps = merge_time(batch.replace(info=info or None, weight=None))
        goal = jax.tree.map(lambda x: x.repeat(age.shape[1], axis=0), goal)
        new = jax.tree.map(
            lambda *x: jax.vmap(jnp.where)(chosen.ravel(), *x), _aimed(env, steps, goal), steps
        )
        return slots, split_time(new, age.shape).replace(weight=batch.weight)

    def review(self, algo: Any, replay: Any, slots: Array, metrics: dict[str, Array]) -> Any:
        return self.own.review(algo, replay, slots, metrics)

    @property
    def _is_local(self) -> bool:
        return type(self) is Hindsight and self.own._is_local


def _aged(step: Transition, age: Any) -> Transition:
    return step.replace(info=(step.info or {}) | {_AGE: age})


def _achieved(replay: Any, slots: Array, age: Array, way: str, place: Array) -> Any:
    """Return a goal that each slot's episode achieved, at that `place` in 0..1 of the choice."""
    rows, envs = replay.shape
    newer = (replay.cursor - 1 - slots // envs) % rows

    def later(steps: Array) -> Transition:
        return replay.at((slots // envs + steps) % rows * envs + slots % envs)

    def narrow(bit: Array, known: Array) -> Array:
        """A binary search, for the last stored step whose age still counts on from the slot's."""
        tried = known + (1 << (rows.bit_length() - 1 - bit))
        return jnp.where((tried <= newer) & (later(tried).info[_AGE] == age + tried), tried, known)

    last = jax.lax.fori_loop(0, rows.bit_length(), narrow, jnp.zeros_like(slots))
    first = {"future": 0, "final": last, "episode": -jnp.minimum(age, replay.size - 1 - newer)}[way]
    offset = first + (place * (last - first + 1)).astype(jnp.int32)
    return later(jnp.minimum(offset, last)).next_obs[ACHIEVED]


def _aimed(env: Env, steps: Transition, goal: Any) -> Transition:
    """Return `steps` `[rows]` as they would have been under `goal`.

    What the old goal did not decide stays: an action's cost, or an end by a fall.
    """
    achieved, tried = steps.next_obs[ACHIEVED], [goal, steps.obs[DESIRED]]
    # Where the env does not say, an end at the goal is one with the reward for being there.
    tried += [] if goals.says_when_it_ends(env) else [achieved]
    asked = jax.tree.map(lambda *x: jnp.concatenate(x), *((achieved, x, steps.info) for x in tried))
    reward, ends = (x.reshape(len(tried), -1) for x in goals.judged(env, *asked))
    was_reached = ends[1] if len(tried) == 2 else reward[1] == reward[2]
    terminated = ends[0] | (steps.terminated & ~was_reached)
    return steps.replace(
        obs=steps.obs | {DESIRED: goal},
        next_obs=steps.next_obs | {DESIRED: goal},
        reward=steps.reward - reward[1] + reward[0],
        terminated=terminated,
        truncated=steps.done & ~terminated,
    )
