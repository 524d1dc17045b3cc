"""The algorithm and the env at each point of a grid."""

import functools
import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from jrl.algorithms import Algorithm
from jrl.envs import Env, make
from jrl.experiments.planning.axes import Axis
from jrl.experiments.planning.changes import changed_algorithm, of_env, settings_of
from jrl.experiments.planning.labels import Labels, labels_for

Track = Callable[[Iterable[Any], int], Iterable[Any]]
"""`track(items, count)` yields the items, and may show how far it is."""


class Point(NamedTuple):
    """One combination of a grid's values."""

    algo: Algorithm[Any]
    env: Env

    def with_floats(self, floats: dict[str, float]) -> "Point":
        """Return another point of the same variant."""
        env = make(self.env, **of_env(self.algo, floats))
        return Point(changed_algorithm(self.algo, env, floats), env)


def variants(
    algo: Algorithm[Any], env: Env, axes: dict[str, Axis], track: Track
) -> Iterator[Point]:
    """Yield each variant's first point, in the order of their numbers. No env is made twice."""
    names = sorted(name for name in axes if not axes[name].traced)
    first = {name: axis.values[0] for name, axis in axes.items()}

    @functools.cache
    def env_at(places: tuple[tuple[str, int], ...]) -> Env:
        return make(env, **of_env(algo, first | {k: axes[k].values[i] for k, i in places}))

    sizes = [len(axes[name].values) for name in names]
    for row in track(itertools.product(*map(range, sizes)), math.prod(sizes)):
        places = dict(zip(names, row, strict=True))
        made = env_at(tuple(item for item in places.items() if of_env(algo, dict([item]))))
        changes = first | {name: axes[name].values[place] for name, place in places.items()}
        yield Point(changed_algorithm(algo, made, changes), made)


def corners(variant: Point, axes: dict[str, Axis]) -> Iterator[Point]:
    """Yield the points at the ends of the traced axes. A range that holds there holds between."""
    ends = {
        name: {axis.values[pick(axis.values)] for pick in (np.argmin, np.argmax)}
        for name, axis in axes.items()
        if axis.traced
    }
    for row in itertools.product(*ends.values()):
        yield variant.with_floats(dict(zip(ends, row, strict=True)))


def labels_of(axes: dict[str, Axis], variants: list[Point]) -> Labels:
    """Return each axis's labels."""
    labels, stride = {}, 1
    for name, axis in sorted(axes.items(), reverse=True):
        cleaned = axis.values
        if not axis.traced:
            along = variants[: stride * len(cleaned) : stride]
            cleaned = [
                settings_of(*x).get(name, typed) for x, typed in zip(along, cleaned, strict=True)
            ]
            stride *= len(cleaned)
        labels[name] = axis.names or labels_for(name, cleaned)
    return {name: labels[name] for name in axes}
