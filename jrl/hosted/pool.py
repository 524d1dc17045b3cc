"""Many host envs, whose steps go in and come out as stacked arrays."""

import contextlib
from collections.abc import Callable
from typing import Any, NamedTuple

import gymnasium
import numpy as np

from jrl.hosted.parallel import Parallel
from jrl.hosted.single import Single
from jrl.hosted.units import Outcome, Unit, each_leaf, row_of
from jrl.hosted.vector import Vector


class Order(NamedTuple):
    """What makes a pool.

    Attributes:
        factory: Returns one env of any kind.
        like: One env's `Outcome`, as zeros in the shapes and dtypes that are wanted.
        alone: Each env must be able to sit out a step.
        ranges: The env's attributes to draw for each episode.
    """

    factory: Callable[[], Any]
    like: Outcome
    envs: int
    alone: bool
    ranges: dict[str, tuple[float, float]]


def unit_of(env: Any, alone: bool = False, ranges: Any = None) -> Unit:
    """Return the unit for what a factory made."""
    if isinstance(env, Unit):
        return env
    if isinstance(env, gymnasium.vector.VectorEnv):
        return Vector(env, alone)
    if isinstance(env, gymnasium.Env):
        return Single(env, ranges or {})
    if hasattr(env, "agent_iter"):
        env.close()
        raise ValueError("The PettingZoo env takes turns. Use its parallel_env() instead.")
    return Parallel(env)


class Pool:
    """At least `order.envs` envs. Any more that a vector env brings take the last one's actions."""

    def __init__(self, order: Order) -> None:
        self.order, self.units, self._closing = (
            order,
            list[tuple[Unit, range]](),
            contextlib.ExitStack(),
        )
        self._blank = each_leaf(lambda x: np.repeat(x[None], order.envs, axis=0), order.like)
        try:
            count = 0
            while count < order.envs:
                unit = unit_of(order.factory(), order.alone, order.ranges)
                if any(unit.env is other.env for other, _ in self.units):
                    raise ValueError("The function must make a new env at each call.")
                self._closing.callback(unit.close)
                self.units.append((unit, range(count, count := count + unit.size)))
        except BaseException:
            self.close()
            raise

    def reset(self, seeds: list[int]) -> Any:
        """Begin an episode in each env, and return the observations `[envs, ...]`."""
        stacked = each_leaf(np.ndarray.copy, self._blank[0])
        for unit, rows in self.units:
            for row, obs in zip(self._wanted(rows), unit.reset([seeds[rows[0]]]), strict=False):
                _fill(stacked, row, obs, "observation")
        return stacked

    def step(self, actions: Any, active: Any) -> Outcome:
        """Step the envs that are `active` `[envs]`. The rows of the others hold anything."""
        stacked, last = Outcome(*each_leaf(np.ndarray.copy, self._blank)), self.order.envs - 1
        units = [(unit, rows) for unit, rows in self.units if active[rows[0] : rows.stop].any()]
        for unit, rows in units:
            unit.send([row_of(actions, min(row, last)) for row in rows])
        for unit, rows in units:
            for row, outcome in zip(self._wanted(rows), unit.receive(), strict=False):
                for name, into, value in zip(_PARTS, stacked, outcome, strict=False):
                    _fill(into, row, value, name)
                for name, into in stacked.info.items():
                    _fill(into, row, outcome.info.get(name, 0), f"info[{name!r}]")
        return stacked

    def picture(self) -> Any:
        """Return the first env's picture, or None."""
        return self.units[0][0].picture()

    def close(self) -> None:
        self._closing.close()

    def _wanted(self, rows: range) -> range:
        return range(rows.start, min(rows.stop, self.order.envs))


_PARTS = "observation", "reward", "terminated", "truncated", "observation"


def _fill(stacked: Any, row: int, value: Any, name: str) -> None:
    if isinstance(stacked, dict | tuple):
        for key in stacked if isinstance(stacked, dict) else range(len(stacked)):
            _fill(stacked[key], row, value[key], name)
    elif (given := np.asarray(value)).size == stacked[0].size:
        stacked[row] = given.reshape(stacked.shape[1:])
    else:
        raise ValueError(f"The env's {name} has shape {given.shape}, and not {stacked.shape[1:]}.")
