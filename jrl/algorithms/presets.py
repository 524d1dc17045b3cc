"""Tuned settings, and the number of steps that they were tuned for."""

from typing import Any, NamedTuple

import jax

from jrl.algorithms import ALGORITHMS, Algorithm
from jrl.envs import make
from jrl.inputs import match_name
from jrl.spaces import Discrete, is_space


class Preset(NamedTuple):
    """An algorithm's settings for one task. `discrete` marks a particle env's other variant."""

    algorithm: str
    env: str
    steps: int
    settings: dict[str, Any]
    discrete: bool = False

    def build(self) -> Algorithm[Any]:
        return ALGORITHMS[self.algorithm](**self.settings)

    def __str__(self) -> str:
        return f"{self.algorithm} on {self.env}" + (
            " with discrete actions" if self.discrete else ""
        )


PRESETS: list[Preset] = []


def preset(algorithm: str, env: Any, **changes: Any) -> tuple[Algorithm[Any], int]:
    """Return `(algo, steps)`: tuned settings for a task, and the budget that they need.

    `env` and `changes` are as for `jrl.make`, so `continuous_actions=False` picks the preset for
    a particle env with discrete actions.
    """
    found = find_preset(algorithm, make(env, **changes))
    if found is None:
        listed = "; ".join(map(str, PRESETS))
        raise ValueError(
            f"There is no preset for {algorithm} on {make(env).name}. There are: {listed}."
        )
    return found.build(), found.steps


def find_preset(algorithm: str, env: Any) -> Preset | None:
    """Return the preset for an algorithm's name and an `Env`, if there is one."""
    actions = jax.tree.leaves(env.spec.action, is_leaf=is_space)
    discrete = env.name.startswith("mpe/") and isinstance(actions[0], Discrete)
    wanted = match_name(algorithm, ALGORITHMS, "algorithm"), env.name, discrete
    return next((p for p in PRESETS if (p.algorithm, p.env, p.discrete) == wanted), None)
