"""Random play, which shows what an env does whatever has been learned."""

import dataclasses
import functools
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array

from jrl.core.memory import tree_bytes
from jrl.diagnosis.features import Feature, extremes
from jrl.diagnosis.recall import Hidden, hidden_state
from jrl.envs import Env
from jrl.envs.env import wrappers_of
from jrl.masks import without_mask
from jrl.regimes.parts.collector import Collector
from jrl.regimes.parts.episodes import WATCH, totals
from jrl.spaces import Box, Spec, zeros
from jrl.spaces.definitions import is_space
from jrl.training.players import seat
from jrl.training.scoring import report_of
from jrl.transition import Transition
from jrl.updates.groups import living

# Short episodes are played in several turns, until there are this many steps.
_AT_ONCE, _TURNS, _STEPS = 32, 16, 10_000
# Of an episode's steps, a turn keeps no more than this.
_LONGEST, _BYTES = 1_000, 30_000_000


@dataclasses.dataclass
class Chance:
    """Episodes of random play, on the host.

    Attributes:
        returns: `[episodes]`, summed over a team.
        steps: Their first steps `[episodes, time]`, of which those that are `real` came before
            the episode's end.
        stock: The env is one of gymnax's, under no wrapper of a user's.
    """

    spec: Spec
    returns: np.ndarray
    steps: Transition
    real: np.ndarray
    stock: bool = False

    @classmethod
    def play(cls, env: Env) -> Self:
        room = _BYTES // (2 * tree_bytes(zeros(env.spec.observation, 1)) * _AT_ONCE)
        recorder, players = _Recorder(max(min(_LONGEST, room), 2)), seat("random", env, False)
        turns: list[Any] = []
        while len(turns) < _TURNS and sum(length.sum() for length, *_ in turns) < _STEPS:
            report = report_of(*players, jax.random.key(len(turns)), _AT_ONCE, recorder)
            kept = report["length"], totals(report)["return"], report[WATCH].steps
            turns.append(jax.device_get(kept))
        lengths, returns = (np.concatenate([turn[part] for turn in turns]) for part in (0, 1))
        time = min(lengths.max(), recorder.time)
        steps = jax.tree.map(
            lambda *x: np.concatenate([each[:, :time] for each in x]), *(x[2] for x in turns)
        )
        stock = type(env.source).__module__.startswith("gymnax.")
        stock &= all(each._is_stock for each in wrappers_of(env))
        return cls(env.spec, returns, steps, np.arange(time)[None] < lengths[:, None], stock)

    @functools.cached_property
    def rewards(self) -> np.ndarray:
        """Each agent's, as `[steps, agents]`."""
        each = (x[self.real] for x in jax.tree.leaves(self.steps.reward))
        return np.concatenate([x.reshape(len(x), -1) for x in each], axis=1).astype(float)

    def observations(self, most: int) -> Any:
        """Return that many `[rows, ...]`, evenly spread."""
        rows = np.linspace(0, self.real.sum() - 1, most).astype(int)
        return jax.tree.map(lambda x: x[self.real][rows], self.steps.obs)

    @functools.cached_property
    def observations_vary(self) -> bool:
        seen = jax.tree.leaves((self.steps.obs, self.steps.next_obs))
        return any((x[self.real] != x[0, 0]).any() for x in seen)

    @functools.cached_property
    def hidden(self) -> Hidden | None:
        """The evidence of state that the observations hide, if there is any."""
        return hidden_state(self.spec, self.steps, self.real)

    @functools.cached_property
    def features(self) -> list[Feature]:
        """The most extreme entries of each box that networks read."""
        both = self.steps.obs, self.steps.next_obs
        obs = jax.tree.map(lambda *x: np.concatenate([each[self.real] for each in x]), *both)
        spaces = self.spec.observation
        if self.spec.team:
            obs = obs | {"agents": {g: living(obs, g, x) for g, x in obs["agents"].items()}}
        else:
            spaces, obs = without_mask(spaces), without_mask(obs)
        features: list[Feature] = []
        named = jax.tree.leaves_with_path(spaces, is_leaf=is_space)
        for (path, space), x in zip(named, jax.tree.leaves(obs), strict=True):
            name = f"obs{jax.tree_util.keystr(path)}"
            if isinstance(space, Box) and "action_mask" not in name:
                features += extremes(name, space, np.asarray(x))
        return features


class _Tape(struct.PyTreeNode):
    """A watch of `Episodes`: their first steps."""

    steps: Transition

    def after(self, spec: Spec, step: Transition, time: Array, finished: Array) -> Self:
        def write(rows: Array, row: Array) -> Array:
            return rows.at[:, time].set(row.astype(rows.dtype), mode="drop")

        kept = Transition(step.obs, step.action, step.reward, step.next_obs, None)
        return type(self)(jax.tree.map(write, self.steps, kept))


class _Recorder(struct.PyTreeNode):
    time: int = struct.field(pytree_node=False)

    def __call__(self, spec: Spec, collector: Collector) -> _Tape:
        obs, count = collector.obs, len(collector.ended)
        step = Transition(obs, zeros(spec.action, count), zeros(spec.reward, count), obs, None)
        return _Tape(
            jax.tree.map(lambda x: jnp.zeros((count, self.time, *x.shape[1:]), x.dtype), step)
        )
