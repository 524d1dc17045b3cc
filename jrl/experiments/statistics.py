"""Aggregates that a few lucky or unlucky seeds cannot sway (Agarwal et al., 2021).

Scores are `[runs]` for one task, or `[runs, tasks]` on a common scale. An interval is NaN for fewer
than two runs.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy
from numpy.typing import ArrayLike

__all__ = [
    "aggregates",
    "bootstrap_interval",
    "chance_of_higher_iqm",
    "improvement_interval",
    "iqm",
    "iqm_interval",
    "performance_profile",
    "probability_of_improvement",
    "profile_interval",
]

RESAMPLES = 2_000
# Student's t is exact for normal scores. Skewed ones need this much less freedom, with few runs.
_LESS_FREEDOM = 0.2


def iqm(scores: ArrayLike) -> float:
    """Return the interquartile mean: that of the middle half of all runs of all tasks."""
    scores = _as_scores(scores)
    return float(_iqm(scores)) if scores.size else np.nan


def iqm_interval(scores: ArrayLike, confidence: float = 0.95) -> tuple[float, float]:
    """Return the `bootstrap_interval` of `iqm`."""
    return _interval(_iqm, _as_scores(scores), confidence)


def probability_of_improvement(scores: ArrayLike, baseline: ArrayLike) -> float:
    """Return the chance that a run beats one of `baseline` on a random task. A tie counts half."""
    return float(_wins(scores, baseline).mean())


def improvement_interval(
    scores: ArrayLike, baseline: ArrayLike, confidence: float = 0.95
) -> tuple[float, float]:
    """Return the interval of `probability_of_improvement`. A few wins in a row are no certainty."""
    wins = _wins(scores, baseline)
    return _share_interval([wins.mean(axis=1), wins.mean(axis=0)], confidence)


def chance_of_higher_iqm(scores: ArrayLike, baseline: ArrayLike) -> float:
    """Return how sure it is that `scores` `[runs]` come from a higher IQM than `baseline` do.

    It is one less the one-sided p-value of Yuen's (1974) test, and NaN for fewer than two runs.
    """
    samples = [np.sort(_as_scores(x).ravel()) for x in (scores, baseline)]
    if min(map(len, samples)) < 2:
        return np.nan
    kept = np.array([len(x) - len(x) // 4 * 2 for x in samples])
    drawn_in = [np.clip(x, x[len(x) // 4], x[-1 - len(x) // 4]) for x in samples]
    variances = np.array([len(x) * x.var() for x in drawn_in]) / (kept * (kept - 1))
    lead = iqm(scores) - iqm(baseline)
    if not variances.sum():
        return float(1 + np.sign(lead)) / 2
    freedom = 1 / np.sum((variances / variances.sum()) ** 2 / (kept - 1))
    return float(scipy.special.stdtr(freedom, lead / np.sqrt(variances.sum())))


def performance_profile(scores: ArrayLike, thresholds: ArrayLike) -> np.ndarray:
    """Return the share of all runs that score above each of `thresholds` `[n]`."""
    return np.mean(_as_scores(scores).reshape(-1, 1) > np.reshape(thresholds, (1, -1)), axis=0)


def profile_interval(
    scores: ArrayLike, thresholds: ArrayLike, confidence: float = 0.95
) -> tuple[np.ndarray, np.ndarray]:
    """Return the interval of `performance_profile` at each threshold."""
    return _share_interval([_as_scores(scores)[..., None] > np.ravel(thresholds)], confidence)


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
    found = {k: (float(f(scores)), *_interval(f, scores, 0.95)) for k, f in functions.items()}
    gap, low, high = found["optimality_gap"]
    return found | {"optimality_gap": (gap, np.maximum(low, 0), high)}


def bootstrap_interval(
    statistic: Callable[..., Any], *scores: ArrayLike, confidence: float = 0.95
) -> tuple[Any, Any]:
    """Return an interval of `statistic(*scores)`, from resampling each task's runs apart.

    It is the percentile interval, widened for the number of runs as Student's t widens a normal
    one. Resampling cannot show how unsure a share of 0 or 1 is, so `probability_of_improvement`
    gets its `improvement_interval`.
    """
    samples, generator = list(map(_as_scores, scores)), np.random.default_rng(0)
    if statistic is probability_of_improvement:
        return improvement_interval(samples[0], samples[1], confidence)
    estimate = statistic(*samples)
    if min(map(len, samples)) < 2:
        return (np.nan * estimate,) * 2
    resampled = zip(*(_resample(each, generator) for each in samples), strict=True)
    return _widened(estimate, [statistic(*each) for each in resampled], samples, confidence)


def _as_scores(scores: ArrayLike) -> np.ndarray:
    """Return `[runs, tasks]`."""
    array = np.asarray(scores, np.float64)
    if array.ndim not in (1, 2):
        raise ValueError(f"Scores must be [runs] or [runs, tasks], not shape {array.shape}.")
    if np.isnan(array).any():
        raise ValueError("Scores hold NaN. Drop the runs that diverged or are unfinished first.")
    return array if array.ndim == 2 else array[:, None]


def _iqm(scores: np.ndarray) -> Any:
    ordered = np.sort(scores.reshape(*scores.shape[:-2], -1), axis=-1)
    count = ordered.shape[-1]
    return ordered[..., count // 4 : count - count // 4].mean(axis=-1)


def _resample(scores: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    """Return `[RESAMPLES, runs, tasks]`."""
    picks = generator.integers(len(scores), size=(RESAMPLES, *scores.shape))
    return np.take_along_axis(scores[None], picks, axis=1)


def _wins(scores: ArrayLike, baseline: ArrayLike) -> np.ndarray:
    """Return `[runs, the baseline's runs, tasks]`."""
    ours, theirs = _as_scores(scores), _as_scores(baseline)
    if ours.shape[1] != theirs.shape[1]:
        raise ValueError(f"scores has {ours.shape[1]} tasks, but baseline has {theirs.shape[1]}.")
    return (ours[:, None] > theirs[None]) + 0.5 * (ours[:, None] == theirs[None])


def _interval(statistic: Any, scores: np.ndarray, confidence: float) -> tuple[Any, Any]:
    """Return `bootstrap_interval`, for a statistic that takes all resamples at once."""
    if len(scores) < 2:
        return np.nan, np.nan
    resampled = statistic(_resample(scores, np.random.default_rng(0)))
    return _widened(statistic(scores), resampled, [scores], confidence)


def _widened(estimate: Any, resampled: Any, samples: list[np.ndarray], confidence: float) -> Any:
    """Stretch the percentile interval about the estimate, which keeps its skew."""
    upper, runs = _upper(confidence), min(map(len, samples))
    ends = np.quantile(resampled, [1 - upper, upper], axis=0)
    # A median or an IQM rests on some of the tasks only: between one of them and all.
    freedom = np.sqrt((runs - 1) * _freedom(samples))
    # Resampled runs spread less than new ones would, and never beyond those that there are.
    reach = min(scipy.special.ndtri(upper), np.sqrt(freedom + 1)) * np.sqrt(1 - 1 / runs)
    stretch = scipy.special.stdtrit(freedom - _LESS_FREEDOM, upper) / reach
    low, high = estimate + stretch * (ends - estimate)
    return np.minimum(low, estimate), np.maximum(high, estimate)


def _freedom(samples: list[np.ndarray]) -> float:
    """Return Satterthwaite's degrees of freedom: a task whose runs agree adds none."""
    runs = np.concatenate([np.full(x.shape[1], len(x)) for x in samples])
    variances = np.concatenate([x.var(axis=0, ddof=1) for x in samples]) / runs
    if not 0 < variances.sum() < np.inf:
        return runs.min() - 1
    return 1 / np.sum((variances / variances.sum()) ** 2 / (runs - 1))


def _share_interval(samples: list[np.ndarray], confidence: float) -> Any:
    """Return the interval of a share, given each sample's `[runs, tasks, ...]` parts in it.

    It is Agresti and Coull's: a normal one, once about two wins and two losses are added. Those
    are split over the tasks. Two samples need fewer, as each run meets all of the other's.
    """
    z, share = scipy.special.ndtri(_upper(confidence)), samples[0].mean(axis=(0, 1))
    if min(map(len, samples)) < 2:
        return np.nan * share, np.nan * share
    tasks = samples[0].shape[1]
    added, middle, variance = z**2 / 2 / tasks / len(samples) ** 2, 0.0, 0.0
    for x in samples:
        count = len(x) + 2 * added
        mean, square = (x.sum(axis=0) + added) / count, ((x * x).sum(axis=0) + added) / count
        middle += mean.mean(axis=0) / len(samples)
        variance += np.sum(square - mean**2, axis=0) / (len(x) - 1 + 2 * added) / tasks**2
    margin = z * np.sqrt(variance)
    return np.clip(middle - margin, 0, share), np.clip(middle + margin, share, 1)


def _upper(confidence: float) -> float:
    if not 0 < confidence < 1:
        raise ValueError(f"confidence must be between 0 and 1, such as 0.95, not {confidence}.")
    return (1 + confidence) / 2
