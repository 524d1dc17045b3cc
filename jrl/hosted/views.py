"""What one agent sees: its observation, with a mask that the env reports elsewhere."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from jrl.hosted.terms import Terms
from jrl.hosted.values import as_array, fitted

MASK = "action_mask"


class View:
    """The observations of a `group`'s agents, with their masks from `info` if `terms` say so.

    Attributes:
        space: That of what it returns.
        wants_mask: The actions could have a mask, and the observations have none.
    """

    def __init__(self, observed: Any, actions: Any, terms: Terms, group: str = "") -> None:
        self._observed, self._moves = observed, group in terms.masked
        self._anything = np.ones(sum(_counts(actions)), np.int8)
        self.wants_mask = bool(self._anything.size) and not self._moves and not _has_mask(observed)
        self._group, self._is_literal, self._is_strict = group, terms.literal, self.wants_mask
        self.space = observed
        if self._moves:
            mask = spaces.MultiBinary(len(self._anything))
            self.space = spaces.Dict({"observation": observed, MASK: mask})

    def __call__(self, obs: Any, info: Mapping[str, Any], name: str = "observation") -> Any:
        obs, mask, like = fitted(self._observed, obs, name), info.get(MASK), self._anything
        if mask is not None and self._is_strict:
            raise UnforeseenMaskError(self._group)
        self._is_strict &= not self._is_literal
        if not self._moves:
            return obs
        flat = like if mask is None else np.hstack(mask) != 0
        return {"observation": obs, MASK: as_array(flat, like.shape, like.dtype, MASK)}


class UnforeseenMaskError(ValueError):
    """The agents of `group` report a mask that their terms have no place for."""

    def __init__(self, group: str) -> None:
        self.group = group

    def __str__(self) -> str:
        return (
            f"The env has begun to report an {MASK}, but had none in its first steps. Report one "
            "from the first reset on, or put it in the observation."
        )


def allowed_action(space: Any, obs: Any, chance: np.random.Generator | None) -> Any:
    """Return an action that the mask in `obs` allows: by `chance`, or the first or nearest to 0."""

    def choose(space: Any, mask: Any) -> Any:
        if isinstance(space, spaces.Dict) and isinstance(mask, Mapping):
            return {key: choose(inner, mask.get(key)) for key, inner in space.items()}
        flags: Any = [] if mask is None else np.hstack(mask)
        fits = len(flags) == sum(_counts(space))
        return _choose(space, iter(flags if fits else np.ones(sum(_counts(space)))), chance)

    return choose(space, obs.get(MASK) if isinstance(obs, Mapping) else None)


def _choose(space: Any, flags: Iterator[Any], chance: np.random.Generator | None) -> Any:
    if isinstance(space, spaces.Dict):
        return {key: _choose(inner, flags, chance) for key, inner in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(_choose(inner, flags, chance) for inner in space)
    if isinstance(space, spaces.Box):
        drawn = chance.normal(size=space.shape) if chance else np.zeros(space.shape)
        return np.clip(drawn, space.low, space.high)

    def entry(count: int) -> Any:
        merit = 1 + chance.random(count) if chance else 1
        return np.argmax(merit * np.array([next(flags) != 0 for _ in range(count)]))

    return getattr(space, "start", 0) + np.reshape([*map(entry, _counts(space))], space.shape)


def _counts(space: Any) -> list[int]:
    """Return the number of choices of each discrete entry."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        parts = space.values() if isinstance(space, spaces.Dict) else space
        return [count for part in parts for count in _counts(part)]
    if isinstance(space, spaces.MultiBinary):
        return [2] * int(np.prod(space.shape))
    return np.ravel(getattr(space, "nvec", getattr(space, "n", []))).tolist()


def _has_mask(space: Any) -> bool:
    return isinstance(space, spaces.Dict) and MASK in space.spaces
