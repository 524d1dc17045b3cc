"""A sweep's histories as labelled tables, in memory and in files.

xarray and pandas are imported on first use, since they would add a third to `import jrl`.
"""

import csv
from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from jrl.core.files import Format, replacing
from jrl.experiments.bookkeeping.store import History
from jrl.experiments.planning.outline import Outline, RunId
from jrl.experiments.planning.trials import TRIAL

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr

# pandas compresses by the suffix.
CSV = Format("a CSV table", (".csv", ".txt", ".gz", ".bz2", ".xz"))
NETCDF = Format("netCDF 3", (".nc", ".nc3", ".cdf", ".netcdf"))
LATEX = Format("LaTeX", (".tex", ".txt"))
MARKDOWN = Format("Markdown", (".md", ".markdown", ".txt"))


def as_dataset(outline: Outline, histories: Mapping[RunId, History]) -> "xr.Dataset":
    """Return the dimensions `(*grid, seed, step)`, with NaN where a run has not got to."""
    import xarray as xr

    grid, count = outline.grid, len(outline.evaluated_at[0])
    dims, shape = (*grid, "seed", "step"), (*map(len, grid.values()), len(outline.seeds), count)
    names = dict.fromkeys(name for history in histories.values() for name in history)
    first = () if "holdout_loss" in names else ("eval_return",)
    data = {name: np.full(shape, np.nan, np.float32) for name in (*first, *names)}
    data["diverged"] = np.zeros(shape, bool)
    rows = {seed: row for row, seed in enumerate(outline.seeds)}
    for (point, seed), history in histories.items():
        at = (*outline.places(point).values(), rows.get(seed))
        for name, values in history.items() if seed in rows else ():
            data[name][(*at, slice(len(values)))] = values
    transitions = np.array(outline.evaluated_at)[outline.variant(points_of(outline))]
    data["diverged"] = np.logical_or.accumulate(data["diverged"], axis=-1)
    coords: dict[str, Any] = {**grid, "seed": outline.seeds, "step": outline.evaluated_at[0]}
    if (transitions != coords["step"]).any():
        # Rounds of different sizes end at different counts, so the shared axis is the nominal one.
        coords["step"] = [-(-outline.steps * point // count) for point in range(1, count + 1)]
        coords["transitions"] = (*grid, "step"), transitions
    coords |= {name: (TRIAL, labels) for name, labels in outline.trials.items()}
    # A grid over SAC's `temperature` shares its name with that metric.
    variables = {name + "_metric" * (name in coords): (dims, x) for name, x in data.items()}
    return xr.Dataset(variables, coords, {"algorithm": outline.algorithm, "env": outline.env})


def points_of(outline: Outline) -> np.ndarray:
    """Return the points' numbers, with the grid's axes."""
    places = np.indices([len(labels) for labels in outline.grid.values()])
    return np.asarray(outline.point(dict(zip(outline.grid, places, strict=True))))


def write_csv(history: "xr.Dataset", path: Any) -> None:
    """Write one row for each run and evaluation."""
    as_csv(history.to_dataframe(list(history["diverged"].dims)).reset_index(), path)


def as_csv(table: "pd.DataFrame", path: Any = None) -> Any:
    """Write or return the columns of `table`, in which text stays text."""

    def as_text(value: Any) -> Any:
        # A spreadsheet would run this as a formula.
        is_formula = isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r"))
        return f"'{value}" if is_formula else value

    table = table.copy()
    for name in table.select_dtypes(exclude=["number", "bool"]):
        table[name] = table[name].map(as_text)
    write = partial(table.rename(columns=as_text).to_csv, index=False, quoting=csv.QUOTE_NONNUMERIC)
    if path is None:
        return write()
    with replacing(CSV.checked(path)) as draft:
        return write(draft)


def write_netcdf(history: "xr.Dataset", path: Any) -> None:
    """Write netCDF 3, which SciPy can do without a further package."""
    # That version has no 64-bit integers.
    large = [name for name, x in history.coords.items() if x.dtype.kind == "i" and x.max() >= 2**31]
    history = history.assign_coords({name: history[name].astype(float) for name in large})
    with replacing(NETCDF.checked(path)) as draft:
        history.to_netcdf(draft, engine="scipy")
