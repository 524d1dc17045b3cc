"""All that touches the host: placement, progress, statistics and plots."""

from jrl.experiments.rendering import render
from jrl.experiments.results import Results
from jrl.experiments.sweeping import sweep

__all__ = ["Results", "render", "sweep"]
