"""The one rule for a run that failed: from then on it scores the worst that its task has seen."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    import xarray as xr


def finished(history: "xr.Dataset") -> "xr.DataArray":
    """Return `(*grid, seed)`: whether a run's outcome is known."""
    last = history.isel(step=-1, drop=True)
    return last["eval_return" if "eval_return" in last else "loss"].notnull() | last["diverged"]


def failed(history: "xr.Dataset", values: "xr.DataArray") -> np.ndarray:
    """Return where a metric's runs had diverged, or ended with no number."""
    diverged = history["diverged"].reindex(step=values.step, fill_value=False).values.copy()
    diverged[..., -1] |= finished(history).values & ~np.isfinite(values.values[..., -1])
    return diverged


def worst(scores: Iterable[Any], sign: float) -> float:
    """Return the worst number in any of `scores`, or NaN. `sign` is negative if less is better."""
    merits = np.sign(sign) * np.concatenate([np.ravel(each) for each in scores]).astype(float)
    merits = merits[np.isfinite(merits)]
    return float(np.sign(sign) * merits.min()) if merits.size else np.nan
