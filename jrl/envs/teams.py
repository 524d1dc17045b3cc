"""The contract of a team environment.

A team env is a gymnax env with `groups = {name: agents}` and `cooperative`. It declares the spaces
of one agent of each group, and its observations, actions and rewards stack a group's agents.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from jrl.core.inputs import as_bool, as_int
from jrl.spaces import Box, Spec
from jrl.spaces.definitions import is_per_agent, with_agents


def team_spec(env: Any, declared: Spec) -> Spec:
    """Return `declared` with the team's groups, and the agents' axis on each group's spaces."""
    name, observation = declared.name, declared.observation
    if not isinstance(env.groups, Mapping) or not env.groups:
        raise ValueError(f'{name}.groups must be like {{"name": agents}}, not {env.groups!r}.')
    if not hasattr(env, "cooperative"):
        raise ValueError(f"{name} has groups, so it must also declare cooperative = True or False.")
    groups = {g: as_int(size, f"{name}.groups[{g!r}]", minimum=1) for g, size in env.groups.items()}
    if not isinstance(observation, dict) or set(observation) - {"state", "alive"} != {"agents"}:
        raise ValueError(
            f'{name}.observation_space must be a Dict with "agents" and, optionally, "state" and '
            '"alive".'
        )
    stacked = {
        "agents": _stack(observation["agents"], groups, f'{name}.observation_space["agents"]')
    }
    if "state" in observation:
        state = observation["state"]
        stacked["state"] = _stack(state, groups, "state") if is_per_agent(state, groups) else state
    if "alive" in observation:
        stacked["alive"] = alive_spaces(groups)
    action = _stack(declared.action, groups, f"{name}.action_space")
    cooperative = as_bool(env.cooperative, f"{name}.cooperative")
    return Spec(stacked, action, name, tuple(groups.items()), cooperative)


def alive_spaces(groups: dict[str, int]) -> dict[str, Box]:
    """Return the spaces of `"alive"`, which are the same however an env declares them."""
    return {group: Box(np.float32(0), np.float32(1), (size,)) for group, size in groups.items()}


def _stack(spaces: Any, groups: dict[str, int], name: str) -> dict[str, Any]:
    if not isinstance(spaces, dict) or spaces.keys() != groups.keys():
        found = list(spaces) if isinstance(spaces, dict) else str(spaces)
        raise ValueError(f"{name} must be a Dict with the groups {list(groups)}, not {found}.")
    return {group: with_agents(spaces[group], size) for group, size in groups.items()}
