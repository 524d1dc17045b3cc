"""Many runs at once: placement, progress, resuming, statistics and plots."""

from jrl.experiments import plots, statistics
from jrl.experiments.reporting.rendering import Episode, render
from jrl.experiments.reporting.results import Results, load_results
from jrl.experiments.sweeping import sweep

__all__ = ["Episode", "Results", "load_results", "plots", "render", "statistics", "sweep"]
