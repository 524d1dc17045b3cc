"""Finding the tuned settings for a task."""

from collections.abc import Iterable
from typing import Any

import jax

from jrl.algorithms import ALGORITHMS
from jrl.core.inputs import match_name
from jrl.envs import Env, make
from jrl.envs.env import given_keywords, recipe_of
from jrl.presets import games, one_agent, teams
from jrl.presets.entry import Budgeted, Preset
from jrl.presets.zoo import from_zoo as from_zoo
from jrl.spaces import Discrete
from jrl.spaces.definitions import is_space

PRESETS = [*one_agent.PRESETS, *teams.PRESETS, *games.PRESETS]


def preset(algorithm: str, env: Any, **changes: Any) -> Budgeted:
    """Return `(algo, steps)`: tuned settings for a task, and the budget that they need.

    The pair's attribute `env` is the task, made with the preset's keywords. `env` and `changes` are
    as for `jrl.make`, so `continuous_actions=False` picks the preset for a particle env with
    discrete actions.
    """
    env = make(env, **changes)
    found = find_preset(algorithm, env)
    if found is None:
        listed = "; ".join(map(str, PRESETS))
        raise ValueError(f"There is no preset for {algorithm} on {env.name}. There are: {listed}.")
    tuned = Budgeted((found.build(), found.steps))
    tuned.env = make(env, **preset_keywords([algorithm], env))
    return tuned


def preset_keywords(algorithms: Iterable[str], env: Env) -> dict[str, Any]:
    """Return the keywords of these algorithms' presets for `env`, less those that it was given.

    They are for the task, and so for all algorithms that are compared on it.
    """
    if recipe_of(env) is None:
        return {}
    given, keywords = given_keywords(env), dict[str, Any]()
    for found in filter(None, (find_preset(name, env) for name in algorithms)):
        for key, value in (found.keywords or {}).items():
            if key not in given and keywords.setdefault(key, value) != value:
                raise ValueError(
                    f"The presets for {env.name} differ in its {key}: {keywords[key]} and {value}. "
                    f'Choose one, as in jrl.make("{env.name}", {key}={value}).'
                )
    return keywords


def find_preset(algorithm: str, env: Any) -> Preset | None:
    """Return the preset for an algorithm's name and an `Env`, if there is one."""
    actions = jax.tree.leaves(env.spec.action, is_leaf=is_space)
    discrete = env.name.startswith("mpe/") and isinstance(actions[0], Discrete)
    name = env.name.removesuffix("_turns")  # Kuhn poker is one task, as a team env or as a game.
    wanted = match_name(algorithm, ALGORITHMS, "algorithm"), name, discrete
    return next((p for p in PRESETS if (p.algorithm, p.env, p.discrete) == wanted), None)
