"""What all kinds of host env have in common."""

import copy
import numbers
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces


class Outcome(NamedTuple):
    """One env's step. Where the episode ended, `obs` begins the next and `next_obs` is the last."""

    obs: Any
    reward: Any
    terminated: Any
    truncated: Any
    next_obs: Any
    info: dict[str, Any]


class Unit:
    """One object of the user's, which holds `size` envs that reset themselves.

    Attributes:
        observation_space, action_space: Gymnasium's, for one env. A team's are by group.
        groups: A team's groups and their sizes.
    """

    size = 1
    groups: dict[str, int] | None = None
    observation_space: Any
    action_space: Any

    def __init__(self, env: Any) -> None:
        self.env = env

    def reset(self, seeds: list[int]) -> list[Any]:
        """Begin an episode in each env."""
        raise NotImplementedError

    def send(self, actions: list[Any]) -> None:
        """Begin a step. A unit with threads of its own may work on it until `receive`."""
        self.actions = actions

    def receive(self) -> list[Outcome]:
        """Finish the step. The arrays may be the env's own, which its next call can overwrite."""
        raise NotImplementedError

    def picture(self) -> Any:
        """Return the first env as uint8 `[height, width, 3]`, or None if it does not draw."""
        return self.env.render() if getattr(self.env, "render_mode", None) == "rgb_array" else None

    def settings(self) -> dict[str, float]:
        """Return the env's numbers that `wrappers.randomize` may draw."""
        return {}

    def close(self) -> None:
        self.env.close()


def as_action(space: Any, value: Any) -> Any:
    """Return an action in the very type that `space` contains."""
    if isinstance(space, spaces.Dict):
        return {key: as_action(inner, value[key]) for key, inner in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(map(as_action, space, value))
    return int(value) if isinstance(space, spaces.Discrete) else np.array(value, space.dtype)


def blank(space: Any) -> Any:
    """Return zeros, or first choices, in the dtypes that JAX has by default."""
    if isinstance(space, spaces.Dict):
        return {key: blank(inner) for key, inner in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(map(blank, space))
    if space.shape is None:
        raise ValueError(f"The env has a {type(space).__name__} space, which has no fixed shape.")
    narrow = {"float64": np.float32, "int64": np.int32, "uint64": np.uint32}
    return np.full(
        space.shape, getattr(space, "start", 0), narrow.get(space.dtype.name, space.dtype)
    )


def each_leaf(function: Any, tree: Any) -> Any:
    """Apply `function` to the arrays in dicts and tuples."""
    if isinstance(tree, dict):
        return {key: each_leaf(function, x) for key, x in tree.items()}
    if isinstance(tree, tuple):
        return tuple(each_leaf(function, x) for x in tree)
    return function(tree)


def row_of(tree: Any, index: int) -> Any:
    """Return one row of each array."""
    return each_leaf(lambda x: x[index], tree)


def kept(obs: Any) -> Any:
    """Return a copy that a reset cannot overwrite."""
    return copy.deepcopy(obs)


def is_number(value: Any) -> bool:
    return isinstance(value, numbers.Real | np.bool_) or (
        isinstance(value, np.ndarray) and value.size == 1 and value.dtype.kind in "biuf"
    )


class Masks:
    """Moves an `"action_mask"` from `info` into the observation, for envs that report it there."""

    def __init__(self, space: Any, info: Mapping[str, Any]) -> None:
        has_one = isinstance(space, spaces.Dict) and "action_mask" in space.spaces
        self.moves, self.space = "action_mask" in info and not has_one, space
        if self.moves:
            self.anything = np.ones(np.hstack(info["action_mask"]).shape, np.int8)
            mask = spaces.MultiBinary(len(self.anything))
            self.space = spaces.Dict({"observation": space, "action_mask": mask})

    def __call__(self, obs: Any, info: Mapping[str, Any]) -> Any:
        if not self.moves:
            return obs
        return {
            "observation": obs,
            "action_mask": np.hstack(info.get("action_mask", self.anything)),
        }
