"""Many host envs, whose steps go in and come out as stacked arrays."""

import contextlib
from typing import Any

import gymnasium
import numpy as np

from jrl.hosted.chance import Chance
from jrl.hosted.parallel import Parallel
from jrl.hosted.reporting import Gaps
from jrl.hosted.single import Single
from jrl.hosted.terms import SCORE, Order, Outcome, Terms
from jrl.hosted.turns import Turns
from jrl.hosted.units import Unit
from jrl.hosted.values import as_array, each_leaf, row_of
from jrl.hosted.vector import Vector

# The ids of the envs in this process's open pools.
_in_use: set[int] = set()


def unit_of(env: Any, terms: Terms, alone: bool = False, ranges: Any = None) -> Unit:
    """Return the unit for what a factory made."""
    if isinstance(env, Unit):
        return env
    if isinstance(env, gymnasium.vector.VectorEnv):
        return Vector(env, terms, alone)
    if isinstance(env, gymnasium.Env):
        return Single(env, terms, ranges or {})
    if hasattr(env, "agent_iter"):
        return Turns(env, terms)
    return Parallel(env, terms)


class Pool:
    """At least `order.envs` envs. Any more that a vector env brings take the last one's actions."""

    def __init__(self, order: Order) -> None:
        self.order, self.units = order, list[tuple[Unit, range]]()
        self._closing = contextlib.ExitStack()
        self._blank = each_leaf(lambda x: np.repeat(x[None], order.envs, axis=0), order.like)
        try:
            count = 0
            while count < order.envs:
                unit = self._make(count)
                self.units.append((unit, range(count, count := count + unit.size)))
        except BaseException:
            self.close()
            raise

    def reset(self, seeds: list[int]) -> Any:
        """Begin an episode in each env, and return the observations `[envs, ...]`."""
        stacked = each_leaf(np.ndarray.copy, self._blank[0])
        self._gaps = [Gaps(self.order.tracked or {}) for _ in range(self.order.envs)]
        for unit, rows in self.units:
            for row, obs in zip(self._wanted(rows), unit.reset(seeds[rows[0]]), strict=False):
                _fill(stacked, row, obs, "observation")
        return stacked

    def step(self, actions: Any, active: Any, into: Outcome | None = None) -> Outcome:
        """Step the envs that are `active` `[envs]`. The rows of the others are blank.

        The outcomes are written `into` those arrays, or else into new ones.
        """
        wanted, last = active.tolist(), self.order.envs - 1
        units = [(unit, rows) for unit, rows in self.units if any(wanted[rows.start : rows.stop])]
        if into is None:
            into = Outcome(*each_leaf(np.ndarray.copy, self._blank))
        elif len(units) < len(self.units):
            each_leaf(np.copyto, into, self._blank)
        else:
            for column in into.info.values():
                column.fill(0)
        for unit, rows in units:
            unit.send([row_of(actions, min(row, last)) for row in rows])
        for unit, rows in units:
            for row, outcome in zip(self._wanted(rows), unit.receive(), strict=False):
                self._write(into, row, outcome)
        return into

    def picture(self) -> Any:
        """Return the first env's picture, or None."""
        return self.units[0][0].picture()

    def close(self) -> None:
        self.units = []
        self._closing.close()

    def _make(self, number: int) -> Unit:
        order = self.order
        with Chance([order.seed, number]):
            unit = unit_of(order.factory(), order.terms, order.alone, order.ranges)
        ids = {id(core) for core in unit.cores}
        if len(ids) < len(unit.cores) or ids & _in_use:
            raise ValueError("The function must make a new env at each call, and not wrap one.")
        _in_use.update(ids)
        self._closing.callback(_in_use.difference_update, ids)
        self._closing.callback(unit.close)
        return unit

    def _write(self, into: Outcome, row: int, outcome: Outcome) -> None:
        for name, stacked, value in zip(_PARTS, into, outcome, strict=False):
            _fill(stacked, row, value, name)
        if into.info:
            info = self._gaps[row].fill(outcome.info, outcome.terminated or outcome.truncated)
            info = {SCORE: outcome.reward} | info
            for name in into.info.keys() & info.keys():
                _fill(into.info[name], row, info[name], f"info[{name!r}]")

    def _wanted(self, rows: range) -> range:
        return range(rows.start, min(rows.stop, self.order.envs))


_PARTS = "observation", "reward", "terminated", "truncated", "observation"


def _fill(stacked: Any, row: int, value: Any, name: str) -> None:
    if isinstance(stacked, np.ndarray):
        stacked[row] = as_array(value, stacked.shape[1:], stacked.dtype, name, copy=False)
    else:
        for key in stacked if isinstance(stacked, dict) else range(len(stacked)):
            _fill(stacked[key], row, value[key], f"{name}[{key!r}]")
