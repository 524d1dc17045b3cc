"""Where the batches of learning from replay come from."""

from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from jax import Array

from jrl.core import mesh
from jrl.envs import Env
from jrl.envs.env import is_on_host, wrappers_of
from jrl.envs.with_data import table_of
from jrl.regimes.parts.logged import as_if_played
from jrl.replay import PrioritizedReplay, Replay
from jrl.replay.frames import FrameReplay
from jrl.transition import Transition


class Source:
    """Windows drawn uniformly from the latest steps. All its arrays are in the run's `replay`."""

    buffer: ClassVar[type[Replay]] = Replay

    def check(self, env: Env) -> None:
        """Raise `ValueError` if the source cannot work with `env`."""

    def create(self, algo: Any, env: Env, step: Transition) -> Any:
        """Return an empty buffer for steps like `step` `[envs]`. It keeps a stack's frames once."""
        sizes = step, algo.buffer_size, algo.window
        if stacks_frames(env):
            return FrameReplay.create(*sizes, self.buffer)
        return self.buffer.create(*sizes)

    def add(self, replay: Any, step: Transition) -> Any:
        """Return the buffer with a fresh `step` `[envs]`."""
        return replay.add(step)

    def draw(
        self, algo: Any, env: Env, key: Array, state: Any, replay: Any
    ) -> tuple[Array, Transition]:
        """Return the slots that were drawn, and the batch `[samples, window]` for `algo.update`."""
        slots, _ = replay.draw(key, algo.samples)
        return slots, replay.read(slots)

    def review(self, algo: Any, replay: Any, slots: Array, metrics: dict[str, Array]) -> Any:
        """Return the buffer, once the update on the batch from `slots` has given `metrics`."""
        return replay

    @property
    def _is_local(self) -> bool:
        """Whether the steps of some envs are a buffer of their own, with nothing to review."""
        return type(self) is Source


class Prioritized(Source):
    """Windows drawn by the size of their last error, and weighted to undo the bias."""

    buffer: ClassVar[type[Replay]] = PrioritizedReplay

    def draw(
        self, algo: Any, env: Env, key: Array, state: Any, replay: Any
    ) -> tuple[Array, Transition]:
        slots, weight = replay.draw(key, algo.samples, algo.importance_exponent(state.clock))
        return slots, replay.read(slots).replace(weight=weight)

    def review(self, algo: Any, replay: Any, slots: Array, metrics: dict[str, Array]) -> Any:
        if "td_error" not in metrics:
            name = type(algo).__name__
            raise ValueError(f'prioritized_replay needs a "td_error" from {name}.learn.')
        return replay.prioritize(slots, algo.priorities(metrics["td_error"]))


class Mixed(Source):
    """Every second window is from the run's data set, as in RLPD (Ball et al., 2023)."""

    def __init__(self, own: Source) -> None:
        self.own = own

    def draw(
        self, algo: Any, env: Env, key: Array, state: Any, replay: Any
    ) -> tuple[Array, Transition]:
        (own_key, key), table = jax.random.split(key), table_of(env)
        slots, own = drawn(self.own, algo, env, own_key, state, replay)
        if own.info is not None:
            raise ValueError(f"A data set has no info, but {env.name} keeps {list(own.info)}.")
        logged = table.windows(key, algo.samples // 2, algo.window, 0, len(table))
        weight = None if own.weight is None else jnp.ones(algo.samples // 2, jnp.float32)
        logged = as_if_played(algo, state, logged).replace(weight=weight)
        return slots[::2], jax.tree.map(lambda x, new: x.at[1::2].set(new), own, logged)

    def review(self, algo: Any, replay: Any, slots: Array, metrics: dict[str, Array]) -> Any:
        own = {k: x[::2] if jnp.shape(x)[:1] == (algo.samples,) else x for k, x in metrics.items()}
        return self.own.review(algo, replay, slots, own)


def added(source: Source, replay: Any, step: Transition) -> Any:
    """`source.add`, on each device by itself where that can be."""
    if mesh.count() == 1 or not source._is_local:
        return source.add(replay, step)
    return mesh.on_each(source.add, (replay.by_envs(), mesh.ROWS), replay.by_envs())(replay, step)


def drawn(source: Source, algo: Any, env: Env, key: Array, state: Any, replay: Any) -> Any:
    """`source.draw`, with each device's share of the batch from its own envs where that can be."""
    if mesh.count() == 1 or not source._is_local:
        return source.draw(algo, env, key, state, replay)
    share = algo.replace(batch_size=algo.batch_size // mesh.count())

    def draw(key: Array, replay: Any) -> tuple[Array, Transition]:
        return source.draw(share, env, mesh.own_key(key), state, replay)

    return mesh.on_each(draw, (mesh.WHOLE, replay.by_envs()), mesh.ROWS)(key, replay)


def stacks_frames(env: Env) -> bool:
    """Whether replay can keep each frame of the observations once."""
    is_stack = is_on_host(env) and env.source.stacks_frames
    return is_stack and all(wrapper._keeps_frames for wrapper in wrappers_of(env))
