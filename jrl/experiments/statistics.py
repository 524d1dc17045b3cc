"""Aggregates over seeds that a few lucky or unlucky ones cannot sway."""

from typing import Any

import numpy as np
import scipy
from numpy.typing import ArrayLike

RESAMPLES = 2_000


def iqm(scores: ArrayLike) -> Any:
    """Return the interquartile mean over the first axis: the mean of the middle half."""
    scores = np.asarray(scores, np.float64)
    if len(scores) == 0:
        return np.full(scores.shape[1:], np.nan)[()]
    return scipy.stats.trim_mean(scores, 0.25, axis=0)


def iqm_interval(scores: ArrayLike) -> tuple[Any, Any]:
    """Return the 95% percentile bootstrap interval of `iqm`. It is NaN for fewer than two runs."""
    scores = np.asarray(scores, np.float64)
    if len(scores) < 2:
        return iqm(scores) * np.nan, iqm(scores) * np.nan
    picks = np.random.default_rng(0).integers(len(scores), size=(RESAMPLES, len(scores)))
    low, high = np.quantile(iqm(scores[picks.T]), [0.025, 0.975], axis=0)
    return low, high
