"""Many runs at once: placement, progress, resuming, searching, statistics and plots."""

from jrl.experiments import plots, statistics
from jrl.experiments.bookkeeping.accepting import accept_code
from jrl.experiments.comparing import compare
from jrl.experiments.evolving import evolve
from jrl.experiments.reporting.live import LiveCurves
from jrl.experiments.reporting.population import Lineage, Population
from jrl.experiments.reporting.rendering import Episode, render
from jrl.experiments.reporting.results import Results, load_results
from jrl.experiments.reporting.status import Status, status
from jrl.experiments.reporting.study import Study, load_study
from jrl.experiments.reporting.tuned import Tuned
from jrl.experiments.running.replaying import Advice
from jrl.experiments.submitting import Job, submit
from jrl.experiments.sweeping import sweep
from jrl.experiments.tuning import tune

__all__ = [
    "Advice",
    "Episode",
    "Job",
    "Lineage",
    "LiveCurves",
    "Population",
    "Results",
    "Status",
    "Study",
    "Tuned",
    "accept_code",
    "compare",
    "evolve",
    "load_results",
    "load_study",
    "plots",
    "render",
    "statistics",
    "status",
    "submit",
    "sweep",
    "tune",
]
