"""Finding the tuned settings for a task."""

from typing import Any

import jax

from jrl.algorithms import ALGORITHMS, Algorithm
from jrl.algorithms.presets import one_agent, teams
from jrl.algorithms.presets.entry import Preset
from jrl.core.inputs import match_name
from jrl.envs import make
from jrl.spaces import Discrete
from jrl.spaces.definitions import is_space

PRESETS = [*one_agent.PRESETS, *teams.PRESETS]


def preset(algorithm: str, env: Any, **changes: Any) -> tuple[Algorithm[Any], int]:
    """Return `(algo, steps)`: tuned settings for a task, and the budget that they need.

    `env` and `changes` are as for `jrl.make`, so `continuous_actions=False` picks the preset for
    a particle env with discrete actions.
    """
    env = make(env, **changes)
    found = find_preset(algorithm, env)
    if found is None:
        listed = "; ".join(map(str, PRESETS))
        raise ValueError(f"There is no preset for {algorithm} on {env.name}. There are: {listed}.")
    return found.build(), found.steps


def find_preset(algorithm: str, env: Any) -> Preset | None:
    """Return the preset for an algorithm's name and an `Env`, if there is one."""
    actions = jax.tree.leaves(env.spec.action, is_leaf=is_space)
    discrete = env.name.startswith("mpe/") and isinstance(actions[0], Discrete)
    wanted = match_name(algorithm, ALGORITHMS, "algorithm"), env.name, discrete
    return next((p for p in PRESETS if (p.algorithm, p.env, p.discrete) == wanted), None)
