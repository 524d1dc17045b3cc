"""The shape of a sweep as plain data, and the numbering of its grid points."""

import dataclasses
import functools
import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from jrl.experiments.planning.changes import ENV
from jrl.experiments.planning.labels import Labels, caption, spell

RunId = tuple[int, int]
"""The index of a run's grid point, and its seed."""


@dataclasses.dataclass(frozen=True)
class Outline:
    """The labels of a sweep's results.

    Points are numbered through the axes in the order of their names, so the order in which they
    were given does not matter. A variant is all points that differ along `floats` only.

    Attributes:
        floats: The values of each axis that is traced, and so needs no compilation of its own.
        evaluated_at: For each variant, the transitions done at each evaluation.
        trials: If the one axis is a list of trials, the labels of the settings that they change.
    """

    algorithm: str
    env: str
    grid: Labels
    floats: dict[str, list[float]]
    seeds: list[int]
    steps: int
    evaluated_at: list[list[int]]
    trials: Labels = dataclasses.field(default_factory=dict)

    @property
    def title(self) -> str:
        return f"{self.algorithm} on {self.env}"

    @property
    def size(self) -> int:
        """The number of grid points."""
        return math.prod(map(len, self.grid.values()))

    def places(self, point: Any) -> dict[str, Any]:
        """Return the place along each axis of a point, or of an array of points."""
        places = {}
        for name in sorted(self.grid, reverse=True):
            point, places[name] = divmod(point, len(self.grid[name]))
        return {name: places[name] for name in self.grid}

    def point(self, places: Mapping[str, Any]) -> Any:
        """Undo `places`. An axis that is left out is at its first value."""
        return self._number(places, self.grid)

    def variant(self, point: Any) -> Any:
        """Return the number of a point's variant, or those of an array of points."""
        number = self._number(self.places(point), self.grid.keys() - self.floats.keys())
        return number + np.zeros_like(point) if np.ndim(point) else number

    def task(self, point: Any) -> np.ndarray:
        """Return the first point with the same env, for a point or an array of points."""
        if self.trials:
            of_env = [labels for name, labels in self.trials.items() if name.startswith(ENV)]
            envs = [tuple(labels[trial] for labels in of_env) for trial in range(self.size)]
            firsts: dict[Any, int] = {}
            return np.array([firsts.setdefault(x, trial) for trial, x in enumerate(envs)])[point]
        places = {name: x for name, x in self.places(point).items() if name.startswith(ENV)}
        return np.asarray(self.point(places) + np.zeros_like(point))

    def labels(self, point: int) -> dict[str, Any]:
        return {name: self.grid[name][place] for name, place in self.places(point).items()}

    def floats_at(self, point: int) -> dict[str, float]:
        """Return what sets a point apart within its variant."""
        places = self.places(point)
        return {name: values[places[name]] for name, values in self.floats.items()}

    def steps_at(self, point: int) -> list[int]:
        """Return the transitions done at each of a point's evaluations."""
        return self.evaluated_at[self.variant(point)]

    def name(self, run: RunId) -> str:
        """Return a text such as `gamma=0.9 seed=3`."""
        return caption(self.labels(run[0]) | {"seed": run[1]}, self.texts, separator=" ")

    @functools.cached_property
    def texts(self) -> dict[str, dict[Any, str]]:
        return {name: spell(labels) for name, labels in self.grid.items()}

    def _number(self, places: Mapping[str, Any], axes: Iterable[str]) -> Any:
        number = 0
        for name in sorted(axes):
            number = number * len(self.grid[name]) + places.get(name, 0)
        return number
