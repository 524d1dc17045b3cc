"""What a search returns."""

import functools
import math
from typing import TYPE_CHECKING, Any

from jrl.algorithms import Algorithm
from jrl.experiments.planning.criterion import Criterion
from jrl.experiments.planning.search import COMPLETE, Trial
from jrl.experiments.planning.space import Space
from jrl.experiments.reporting import words
from jrl.experiments.reporting.results import Results

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


class Tuned:
    """The outcome of `tune`.

    Attributes:
        algo: The algorithm with the winner's settings.
        settings: Those of them that were searched.
        results: The winner on fresh seeds, which is the score to report: the `Results` of a
            sweep, or for several tasks a `Study`.
    """

    def __init__(
        self,
        algo: Algorithm[Any],
        results: Any,
        best: int,
        trials: list[Trial],
        merits: list[float],
        space: Space,
        criteria: dict[str, Criterion],
    ) -> None:
        self.algo, self.results, self.settings = algo, results, trials[best].settings(space)
        self._best, self._trials, self._merits, self._space = best, trials, merits, space
        (self._criterion, *others) = criteria.values()
        if others:
            self._criterion = Criterion("normalised_score")

    @functools.cached_property
    def trials(self) -> "pd.DataFrame":
        """Each trial's settings, its last `score`, and its `state`.

        That is `complete`, `stopped`, `diverged` (or NaN at the end) or `invalid`. Scores here
        chose the winner, so the best of them is too high to report.
        """
        from jrl.experiments.reporting.frames import Frame

        def row(trial: Trial, merit: float) -> dict[str, Any]:
            score = self._criterion.sign * merit if math.isfinite(merit) else math.nan
            by_task = {f"score {task}": x[-1] for task, x in trial.scores.items()}
            outcome = {"score": score, "state": trial.state} | (by_task if len(by_task) > 1 else {})
            return {name: trial.params[name] for name in self._space} | outcome

        return Frame(list(map(row, self._trials, self._merits))).rename_axis("trial")

    def plot(self, ax: "Axes | None" = None) -> "Figure":
        """Draw each trial's score, the best so far, and on one task the winner on fresh seeds."""
        from jrl.experiments.reporting import search_figures

        return search_figures.progress(self.trials, self._criterion, self._fresh(), ax).get_figure(
            root=True
        )  # type: ignore[return-value]

    def plot_effects(self) -> "Figure":
        """Draw the trials' scores against each setting."""
        from jrl.experiments.reporting import search_figures

        return search_figures.effects(self.trials, self._criterion, self._space, self._best)

    def __repr__(self) -> str:
        labels = self._trials[self._best].params.items()
        shown = (f"{k}={words.rounded(x) if isinstance(x, float) else x}" for k, x in labels)
        pairs = zip(self._trials, self._merits, strict=True)
        best = (
            x for x, merit in pairs if x.state == COMPLETE and merit == self._merits[self._best]
        )
        tied = len({tuple(trial.params[name] for name in self._space) for trial in best})
        outcome = f"is the first of {tied} that tied" if tied > 1 else "won"
        head = f"Trial {self._best} of {len(self._trials)} {outcome}: {', '.join(shown)}"
        if (fresh := self._fresh()) is None:
            return f"{head}\nOn fresh seeds:\n{self.results!r}"
        score, low, high = (words.rounded(fresh[name]) for name in ("iqm", "ci_low", "ci_high"))
        interval = f" [{low}, {high}]" if fresh["seeds"] > 1 else ""
        basis = f"IQM of {self._criterion.metric} over {words.seeds(fresh['seeds'])}"
        if diverged := len(self.results.diverged):
            basis += f", of which {diverged} diverged"
        return f"{head}\nOn fresh seeds: {score}{interval} ({basis})"

    def _fresh(self) -> Any:
        is_one = isinstance(self.results, Results)
        return self.results.summary(str(self._criterion)).iloc[0] if is_one else None
