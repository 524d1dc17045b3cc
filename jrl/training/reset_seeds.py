"""Episodes that follow from a seed each, whoever plays them and whatever is played beside them."""

import dataclasses
from typing import Any

import jax
import numpy as np
from jax import Array

from jrl.core.inputs import as_int, is_many
from jrl.envs import Env, Step
from jrl.envs.env import Info
from jrl.regimes.parts.collector import Collector
from jrl.regimes.parts.episodes import as_episodes
from jrl.wrappers.base import Wrapper, WrapperState


class OwnKeys(Wrapper):
    """Steps draw on the key that the env was reset with, and not on the one that they are given."""

    def reset(self, env: Env, key: Array) -> tuple[Any, Any]:
        obs, state = env.reset(key)
        # Far from the key's first children, which the reset may have used.
        return obs, WrapperState(state, jax.random.fold_in(key, 2**31 - 1))

    def step(self, env: Env, key: Array, state: Any, action: Any) -> tuple[Step, Info]:
        now, later = jax.random.split(state.memory)
        step, info = env.step_with_info(now, state.env_state, action)
        return step._replace(state=WrapperState(step.state, later)), info


def as_seeds(seeds: Any) -> np.ndarray:
    """Return uint32 `[episodes]`, from a count or from the seeds themselves."""
    if not is_many(seeds):
        return np.arange(as_episodes(seeds, "seeds"), dtype=np.uint32)
    given = np.ravel(seeds).tolist() if isinstance(seeds, np.ndarray | Array) else seeds
    listed = [as_int(seed, "A reset seed", minimum=0, limit=2**32 - 1) for seed in given]
    if not listed:
        raise ValueError("seeds is empty. Give a count, or a list of whole numbers.")
    return np.array(listed, np.uint32)


def restarted(collector: Collector, env: Env, seeds: Array | None, first: Any = None) -> Collector:
    """Return a fresh collector with the episodes of `seeds`, if any. `env` is within `OwnKeys`."""
    if seeds is None:
        return collector

    def reset(seed: Array, first: Any) -> tuple[Any, Any]:
        own = env if first is None else dataclasses.replace(env, params=first)
        return own.reset(jax.random.key(seed))

    obs, env_state = jax.vmap(reset)(seeds, first)
    return collector.replace(obs=obs, env_state=env_state)
