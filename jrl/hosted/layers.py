"""A user's wrappers: those that jrl takes over from, and the place where the task's score is.

A wrapper that learns from observations is part of the policy, so its statistics must be saved,
shared by all copies and still in evaluation. jrl's normaliser is all that, and does its job. A
wrapper that rescales rewards only serves learning, so scores are taken beneath it.
"""

import copy
import functools
from typing import Any

import gymnasium
import numpy as np
from gymnasium import vector, wrappers

from jrl.hosted.terms import Terms

_NORMALIZERS = wrappers.NormalizeObservation, wrappers.vector.NormalizeObservation
_CLIPS = wrappers.ClipAction, wrappers.vector.ClipAction
_FOR_LEARNING = (
    wrappers.NormalizeReward,
    wrappers.ClipReward,
    wrappers.vector.NormalizeReward,
    wrappers.vector.ClipReward,
)
# Other libraries have their own of these. A recorder lies on what its user means to report.
_BY_NAME = {"RecordEpisodeStatistics", "Monitor", "ClipRewardEnv"}


def layers_of(env: Any) -> list[Any]:
    """Return the env's wrappers, the outermost first, and then the env itself."""
    inner = vars(env).get("env")
    is_env = hasattr(type(inner), "step") and hasattr(type(inner), "reset")
    return [env, *layers_of(inner)] if is_env and not hasattr(inner, "agent_iter") else [env]


def is_gymnasiums(layer: Any) -> bool:
    return type(layer).__module__.startswith("gymnasium.")


def normalizes(layer: Any) -> bool:
    """Whether it is Gymnasium's normaliser, and still learns. A frozen one is a fixed function."""
    return isinstance(layer, _NORMALIZERS) and layer.update_running_mean


def take_over(layers: list[Any], terms: Terms) -> None:
    """Let observations pass the normalisers as they are, and the clips that follow those."""
    # What wraps a vector env follows a normaliser in its envs.
    follows = isinstance(layers[-1], vector.SyncVectorEnv | vector.AsyncVectorEnv)
    follows &= not any(map(normalizes, layers))
    for layer in reversed(layers if terms.standardized else []):
        is_vector = isinstance(layer, vector.VectorEnv)
        method = "observations" if is_vector else "observation"
        if normalizes(layer):
            space = layer.single_observation_space if is_vector else layer.observation_space
            passed = marks(space.shape) if terms.marked else None
            setattr(layer, method, functools.partial(_as_floats, passed))
            if is_vector:  # Its own refuses to reset some envs only.
                layer.reset = functools.partial(vector.VectorObservationWrapper.reset, layer)
            follows = True
        elif follows and _is_a_clip(layer, method):
            setattr(layer, method, functools.partial(_as_floats, None))


def marks(shape: tuple[int, ...]) -> np.ndarray:
    """Return values that no clip or squashing leaves as they are."""
    count = np.arange(np.prod(shape), dtype=np.float32)
    return ((1_000 + count) * (-1) ** count).reshape(shape)


def bounds_beneath_a_clip(layers: list[Any]) -> Any:
    """Return the action space that `ClipAction` clips to, if nothing changes an action before."""
    for layer in layers:
        if isinstance(layer, _CLIPS):
            return getattr(layer.env, "single_action_space", layer.env.action_space)
        acts = isinstance(layer, gymnasium.ActionWrapper | vector.VectorActionWrapper)
        if acts or not is_gymnasiums(layer):
            break
    return None


def scorer(layers: list[Any], terms: Terms) -> Any:
    """Return the layer whose rewards and ends are the task's own, unless it is the outermost."""

    def serves_learning(layer: Any) -> bool:
        is_named = type(layer).__name__ in _BY_NAME | terms.learners
        return is_named or isinstance(layer, _FOR_LEARNING)

    return next((x.env for x in reversed(layers[:-1]) if serves_learning(x)), None)


class Tap:
    """Listens to one layer.

    Attributes:
        steps: `keep(result)` of each of its steps since its last reset or `drain`.
        resets: The number of its resets.
    """

    def __init__(self, layer: Any, keep: Any) -> None:
        self.steps, self.resets, step, reset = list[Any](), 0, layer.step, layer.reset

        def tapped_step(action: Any) -> Any:
            self.steps.append(keep(result := step(action)))
            return result

        def tapped_reset(*arguments: Any, **options: Any) -> Any:
            self.steps, self.resets = [], self.resets + 1
            return reset(*arguments, **options)

        layer.step, layer.reset = tapped_step, tapped_reset

    def drain(self) -> list[Any]:
        steps, self.steps = self.steps, []
        return steps


def score_tap(layers: list[Any], terms: Terms) -> Tap | None:
    """Return a tap whose steps are the task's own rewards, if those may differ."""
    layer = scorer(layers, terms)
    # A copy, since some wrappers of vector envs overwrite the rewards that they are given.
    return None if layer is None else Tap(layer, lambda result: copy.copy(result[1]))


def _as_floats(instead: np.ndarray | None, obs: Any) -> np.ndarray:
    return np.array(obs if instead is None else np.broadcast_to(instead, np.shape(obs)), np.float32)


def _is_a_clip(layer: Any, method: str) -> bool:
    """Whether it leaves small values alone, and cuts large ones off."""
    is_function = isinstance(layer, gymnasium.ObservationWrapper | vector.VectorObservationWrapper)
    if not is_function or layer.observation_space.shape != layer.env.observation_space.shape:
        return False
    if (shape := layer.observation_space.shape) is None:
        return False
    large = marks(shape)
    small, function = large / np.abs(large).max(), getattr(layer, method)
    cut = np.array(function(large.copy()))
    is_flat = np.array_equal(function(2 * large), cut)
    return is_flat and np.array_equal(function(small.copy()), small)
