"""All that touches the host: placement, progress, statistics and plots."""

from jrl.experiments.results import Results
from jrl.experiments.sweeping import sweep

__all__ = ["Results", "sweep"]
