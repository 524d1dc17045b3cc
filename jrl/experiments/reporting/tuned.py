"""What a search returns."""

import functools
import math
from typing import TYPE_CHECKING, Any, NamedTuple

from jrl.algorithms import Algorithm
from jrl.experiments.planning.criterion import Criterion
from jrl.experiments.planning.search import COMPLETE, Trial
from jrl.experiments.planning.space import Space
from jrl.experiments.planning.verdict import SURE, Verdict
from jrl.experiments.reporting import words
from jrl.experiments.reporting.results import Results

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


class Outcome(NamedTuple):
    """A search at its end.

    Attributes:
        merits: Each trial's, over all its seeds.
        algos, fresh: By the number of the winner, and then by that of the start if the two met.
        kept: The one of those that is returned, with its `settings`.
    """

    trials: list[Trial]
    merits: list[float]
    space: Space
    criteria: dict[str, Criterion]
    algos: dict[int, Algorithm[Any]]
    fresh: dict[int, Any]
    settings: dict[str, Any]
    kept: int
    verdict: Verdict


class Tuned:
    """The outcome of `tune`.

    Attributes:
        algo: The algorithm to use: the winner if it `improved`, and otherwise the start.
        settings: Those of its settings that were searched.
        results: It on fresh seeds: the `Results` of a sweep, or for several tasks a `Study`.
        winner: The algorithm of the best trial.
        fresh: Such results for the `"winner"` and the `"start"`.
        chance: That the winner has the higher IQM, or NaN if that cannot be told.
        improved: Whether that is at least 90%, and no more of its runs diverged.
    """

    def __init__(self, outcome: Outcome) -> None:
        self._best, kept = next(iter(outcome.fresh)), outcome.kept
        self.algo, self.results = outcome.algos[kept], outcome.fresh[kept]
        self.winner, self.settings = outcome.algos[self._best], outcome.settings
        self._trials, self._merits, self._space = outcome[:3]
        self.fresh = dict(zip(("winner", "start"), outcome.fresh.values(), strict=False))
        if self._trials[self._best].is_start:
            self.fresh["start"] = self.results
        self.chance, self.improved = outcome.verdict
        (self._criterion, *others) = outcome.criteria.values()
        if others:
            self._criterion = Criterion("normalised_score")

    @functools.cached_property
    def trials(self) -> "pd.DataFrame":
        """Each trial's settings, its last `score` over all its seeds, and its `state`.

        That is `complete`, `stopped`, `diverged` (or NaN at the end) or `invalid`. Trial 0 is the
        start. Scores here chose the winner, so the best of them is too high to report.
        """
        from jrl.experiments.reporting.frames import Frame

        def row(trial: Trial, merit: float) -> dict[str, Any]:
            score = self._criterion.sign * merit if math.isfinite(merit) else math.nan
            by_task = {f"score {task}": x[-1] for task, x in trial.scores.items()}
            outcome = {"score": score, "state": trial.state} | (by_task if len(by_task) > 1 else {})
            return {name: trial.params[name] for name in self._space} | outcome

        return Frame(list(map(row, self._trials, self._merits))).rename_axis("trial")

    def plot(self, ax: "Axes | None" = None) -> "Figure":
        """Draw each trial's score, the best so far, and on one task the fresh seeds' scores."""
        from jrl.experiments.reporting import search_figures

        fresh = {name: self._summary(x) for name, x in self.fresh.items() if isinstance(x, Results)}
        drawn = search_figures.progress(self.trials, self._criterion, fresh, ax)
        return drawn.get_figure(root=True)  # type: ignore[return-value]

    def plot_effects(self) -> "Figure":
        """Draw the trials' scores against each setting."""
        from jrl.experiments.reporting import search_figures

        return search_figures.effects(self.trials, self._criterion, self._space, self._best)

    def __repr__(self) -> str:
        labels = self._trials[self._best].params.items()
        shown = (f"{k}={words.rounded(x) if isinstance(x, float) else x}" for k, x in labels)
        pairs = zip(self._trials, self._merits, strict=True)
        best = [x for x, merit in pairs if merit == self._merits[self._best] and not x.is_start]
        tied = len(
            {tuple(x.params[name] for name in self._space) for x in best if x.state == COMPLETE}
        )
        outcome = f"is the first of {tied} that tied" if tied > 1 else "won"
        head = f"Trial {self._best} of {len(self._trials)} {outcome}: {', '.join(shown)}"
        if self._trials[self._best].is_start:
            lines = [self._line("start"), "No other trial came to its end, so `algo` is the start."]
        else:
            lines = [*map(self._line, self.fresh), self._verdict()]
        return "\n".join([head, *lines])

    def _line(self, name: str) -> str:
        if not isinstance(results := self.fresh[name], Results):
            return f"The {name} on fresh seeds:\n{results!r}"
        fresh = self._summary(results)
        score, low, high = (words.rounded(fresh[name]) for name in ("iqm", "ci_low", "ci_high"))
        interval = f" [{low}, {high}]" if fresh["seeds"] > 1 else ""
        basis = f"IQM of {self._criterion.metric} over {words.seeds(fresh['seeds'])}"
        if diverged := len(results.diverged):
            basis += f", of which {diverged} diverged"
        return f"The {name} on fresh seeds: {score}{interval} ({basis})"

    def _verdict(self) -> str:
        if "start" not in self.fresh:
            return "It was not compared with the start."
        if math.isnan(self.chance):
            return "One fresh seed cannot show that the winner is better, so `algo` is the start."
        chance = f"The chance that the winner is better is {math.floor(100 * self.chance)}%"
        if self.improved:
            return f"{chance}, so `algo` is the winner."
        why = "more of its runs diverged" if self.chance >= SURE else f"that is below {SURE:.0%}"
        return f"{chance}. As {why}, it is not shown to be, and `algo` is the start."

    def _summary(self, results: Results) -> Any:
        return results.summary(str(self._criterion)).iloc[0]
