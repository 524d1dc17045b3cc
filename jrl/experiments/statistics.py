"""Aggregates that a few lucky or unlucky seeds cannot sway (Agarwal et al., 2021).

Scores are `[runs]` for one task, or `[runs, tasks]` on a common scale.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy
from numpy.typing import ArrayLike

__all__ = [
    "aggregates",
    "bootstrap_interval",
    "iqm",
    "iqm_interval",
    "performance_profile",
    "probability_of_improvement",
]

RESAMPLES = 2_000


def iqm(scores: ArrayLike) -> float:
    """Return the interquartile mean: that of the middle half of all runs of all tasks."""
    scores = _as_scores(scores)
    return float(_iqm(scores)) if scores.size else np.nan


def iqm_interval(scores: ArrayLike, confidence: float = 0.95) -> tuple[float, float]:
    """Return the stratified bootstrap interval of `iqm`. It is NaN for fewer than two runs."""
    scores = _as_scores(scores)
    if len(scores) < 2:
        return np.nan, np.nan
    return _percentiles(_iqm(_resample(scores, np.random.default_rng(0))), confidence)


def probability_of_improvement(scores: ArrayLike, baseline: ArrayLike) -> float:
    """Return the chance that a run beats one of `baseline` on a random task. A tie counts half."""
    ours, theirs = _as_scores(scores), _as_scores(baseline)
    if ours.shape[1] != theirs.shape[1]:
        raise ValueError(f"scores has {ours.shape[1]} tasks, but baseline has {theirs.shape[1]}.")
    return float(np.mean((ours[:, None] > theirs[None]) + 0.5 * (ours[:, None] == theirs[None])))


def performance_profile(scores: ArrayLike, thresholds: ArrayLike) -> np.ndarray:
    """Return the share of all runs that score above each of `thresholds` `[n]`."""
    return np.mean(_as_scores(scores).reshape(-1, 1) > np.reshape(thresholds, (1, -1)), axis=0)


def aggregates(scores: ArrayLike) -> dict[str, tuple[float, float, float]]:
    """Return the IQM, mean, median and optimality gap, each with its 95% interval.

    The median is that of the tasks' means. The gap is how far runs fall short of 1, on average.
    """
    functions: dict[str, Callable[[np.ndarray], Any]] = {
        "iqm": _iqm,
        "mean": lambda x: x.mean(axis=(-2, -1)),
        "median": lambda x: np.median(x.mean(axis=-2), axis=-1),
        "optimality_gap": lambda x: np.maximum(1 - x, 0).mean(axis=(-2, -1)),
    }
    scores = _as_scores(scores)
    resampled = _resample(scores, np.random.default_rng(0)) * (1 if len(scores) > 1 else np.nan)
    return {k: (float(f(scores)), *_percentiles(f(resampled), 0.95)) for k, f in functions.items()}


def bootstrap_interval(
    statistic: Callable[..., Any], *scores: ArrayLike, confidence: float = 0.95
) -> tuple[Any, Any]:
    """Return the percentile interval of `statistic(*scores)`, resampling each task's runs apart.

    It is NaN if any of `scores` has fewer than two runs.
    """
    if min(len(_as_scores(each)) for each in scores) < 2:
        unknown = np.full(np.shape(statistic(*map(_as_scores, scores))), np.nan)
        return _percentiles([unknown], confidence)
    generator = np.random.default_rng(0)
    resampled = [_resample(_as_scores(each), generator) for each in scores]
    return _percentiles([statistic(*each) for each in zip(*resampled, strict=True)], confidence)


def _as_scores(scores: ArrayLike) -> np.ndarray:
    """Return `[runs, tasks]`."""
    array = np.asarray(scores, np.float64)
    if array.ndim not in (1, 2):
        raise ValueError(f"Scores must be [runs] or [runs, tasks], not shape {array.shape}.")
    if np.isnan(array).any():
        raise ValueError("Scores hold NaN. Drop the runs that diverged or are unfinished first.")
    return array if array.ndim == 2 else array[:, None]


def _iqm(scores: np.ndarray) -> Any:
    return scipy.stats.trim_mean(scores.reshape(*scores.shape[:-2], -1), 0.25, axis=-1)


def _resample(scores: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    """Return `[RESAMPLES, runs, tasks]`."""
    picks = generator.integers(len(scores), size=(RESAMPLES, *scores.shape))
    return np.take_along_axis(scores[None], picks, axis=1)


def _percentiles(values: Any, confidence: float) -> tuple[Any, Any]:
    if not 0 < confidence < 1:
        raise ValueError(f"confidence must be between 0 and 1, such as 0.95, not {confidence}.")
    low, high = np.quantile(values, [(1 - confidence) / 2, (1 + confidence) / 2], axis=0)
    return low, high
