"""A table that keeps every digit, and shows only the first few."""

from typing import Any

import pandas as pd

from jrl.experiments.reporting.words import rounded


class Frame(pd.DataFrame):
    """A `DataFrame` that is printed rounded."""

    @property
    def _constructor(self) -> Any:
        return Frame

    def __repr__(self) -> str:
        with pd.option_context(
            "display.float_format", rounded, "display.max_columns", None, "display.width", 120
        ):
            return super().__repr__()

    def _repr_html_(self) -> Any:
        with pd.option_context("display.float_format", rounded):
            return super()._repr_html_()
