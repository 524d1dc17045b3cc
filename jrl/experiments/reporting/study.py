"""What a comparison returns."""

import itertools
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from jrl.core.files import Format, write_text
from jrl.core.inputs import as_path, as_switch, match_name
from jrl.experiments import statistics
from jrl.experiments.bookkeeping import studies
from jrl.experiments.bookkeeping.directory import holds_sweep
from jrl.experiments.bookkeeping.record import Record
from jrl.experiments.planning import tasks
from jrl.experiments.reporting import study_tables, words
from jrl.experiments.reporting.flat import flat_results
from jrl.experiments.reporting.results import Results, load_results, within_study
from jrl.experiments.reporting.study_scores import Scores
from jrl.experiments.reporting.tables import LATEX, MARKDOWN, as_csv

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_TABLES = "scores", "improvement", "settings"


class Study:
    """Algorithms on tasks. `compare` and `load_study` make it.

    `study[algorithm, task]` is the `Results` of one sweep. Statistics use the seeds that all
    sweeps share, or else equally many of each, and those over tasks use the tasks that all
    algorithms share. A run that diverged, or whose metric ends as NaN, has failed: it scores 0, or
    the task's worst evaluation if that is lower. Intervals are those of `statistics`, at 95%.
    A baseline counts as an algorithm whose curves are flat.

    Attributes:
        algorithms, tasks: The labels.
    """

    def __init__(self, record: Record, results: Mapping[tuple[str, str], Results]) -> None:
        self._trained, self._results = results, {**results, **flat_results(record, results)}
        self._record, self._scores = record, Scores(record, self._results)
        self.algorithms: list[str] = list(record["settings"])
        self.tasks: list[str] = list(record["random"])

    def __getitem__(self, pair: tuple[str, str]) -> Results:
        if not (isinstance(pair, tuple) and len(pair) == 2):
            raise KeyError(f"Give an algorithm and a task: study{[*next(iter(self._results))]}.")
        algorithm = tasks.find(pair[0], self.algorithms, "algorithm")
        task = tasks.find(pair[1], self.tasks, "task")
        if (algorithm, task) not in self._results:
            raise KeyError(f"{algorithm} has not been run on {task}.")
        return within_study(self._results[algorithm, task], partial(self._scores.worst, task))

    def scored_by(self, metric: Any = None, references: Any = None) -> "Study":
        """Return the same runs under another `metric` or other `references`, as in `compare`."""
        changes: Record = {"references": tasks.read_references(references, self.tasks)}
        if metric is not None:
            changes["metric"] = tasks.for_each(metric, self.tasks, "metric", "eval_return")
        return Study(self._record | changes, self._trained)

    @property
    def references(self) -> dict[str, tuple[float, float]]:
        """The scores that count as 0 and as 1 on each task."""
        return self._scores.references

    def scores(self, normalized: bool = True) -> "xr.DataArray":
        """Return the final scores `(algorithm, seed, task)`, with NaN where there is no run."""
        import xarray as xr

        scaled, used = as_switch(normalized, "normalized"), self._scores.seeds
        counted = set().union(*used.values()) if self._scores.count else ()
        seeds = [seed for seed in self._record["seeds"] if seed in counted]
        coords = [("algorithm", self.algorithms), ("seed", seeds), ("task", self.tasks)]
        scores = xr.DataArray(np.full([len(x) for _, x in coords], np.nan), coords)
        for (algorithm, task), own in used.items():
            final = self._scores.curves(algorithm, task, scaled).values[:, -1]
            scores.loc[algorithm, own, task] = final
        return scores

    def summary(self) -> "pd.DataFrame":
        """Return the normalised IQM, mean, median and optimality gap, each with its interval."""
        rows = []
        for algorithm, scores in self._scores.final().items():
            row: dict[str, Any] = {"algorithm": algorithm}
            for name, estimate in statistics.aggregates(scores).items():
                row |= zip((name, f"{name}_low", f"{name}_high"), estimate, strict=True)
            failed = self._failed(algorithm, self._scores.shared)
            rows.append(row | {"seeds": len(scores), "failed": failed})
        return _frame(rows, "algorithm")

    def by_task(self) -> "pd.DataFrame":
        """Return the IQM of the final scores and its interval, in each task's own units."""
        scores, rows = self.scores(normalized=False), []
        for task in self.tasks:
            for algorithm in self._scores.on(task):
                final = scores.sel(task=task, algorithm=algorithm).dropna("seed").values
                low, high = statistics.iqm_interval(final)
                estimate = {"iqm": statistics.iqm(final), "ci_low": low, "ci_high": high}
                rows.append({"task": task, "algorithm": algorithm} | estimate)
        return _frame(rows, "task", "algorithm")

    def improvement(self) -> "pd.DataFrame":
        """Return the chance that a run of `algorithm` beats one of `baseline` on a random task."""
        scores, rows = self._scores.final(), []
        chance, names = statistics.probability_of_improvement, ("probability", "ci_low", "ci_high")
        for algorithm, baseline in itertools.permutations(scores, 2):
            pair = scores[algorithm], scores[baseline]
            estimate = chance(*pair), *statistics.improvement_interval(*pair)
            rows.append([algorithm, baseline, *estimate])
        return _frame(rows, "algorithm", "baseline", columns=["algorithm", "baseline", *names])

    def differences(self) -> "pd.DataFrame":
        """Return the settings in which the algorithms differ. The task is "" where it is any."""
        known = {label: each for label, each in self._record["settings"].items() if each}
        rows = study_tables.differences(known, self.tasks)
        table = _frame([row[2:] for row in rows], columns=list(known), dtype=object)
        return table.set_axis(
            _frame([x[:2] for x in rows], "setting", "task", columns=["setting", "task"]).index
        )

    def plot(self) -> "Figure":
        """Draw the learning curves of each task and, if there are several, over all."""
        from jrl.experiments.reporting import study_figures

        def curves(shown: list[str], normalized: bool) -> Any:
            return {
                task: {x: self._scores.curves(x, task, normalized) for x in self._scores.on(task)}
                for task in shown
                if self._scores.on(task)
            }

        metrics = {task: each.metric for task, each in self._scores.criteria.items()}
        return study_figures.curves(
            curves(self.tasks, False), curves(self._scores.shared, True), metrics
        )

    def plot_aggregates(self) -> "Figure":
        """Draw `summary`, with a panel for each statistic."""
        from jrl.experiments.reporting import study_figures

        return study_figures.aggregates(self.summary())

    def plot_improvement(self) -> "Figure":
        """Draw `improvement`, with each pair once and the likelier winner first."""
        from jrl.experiments.reporting import study_figures

        return study_figures.improvement(self.improvement(), self._scores.algorithms)

    def plot_profiles(self, ax: "Axes | None" = None) -> "Figure":
        """Draw the share of each algorithm's runs above each normalised score."""
        from jrl.experiments.reporting.figures import profiles

        scores = self._scores.final()
        return profiles(scores, None, ax, "Normalised score").get_figure(root=True)  # type: ignore[return-value]

    def to_latex(self, path: str | Path | None = None, table: str = "scores") -> str:
        """Return a `tabular` for booktabs, and write it to `path` if that is given.

        `table` is `"scores"`, `"improvement"` or `"settings"`.
        """
        return _written(path, LATEX, self._table(table).as_latex())

    def to_markdown(self, path: str | Path | None = None, table: str = "scores") -> str:
        """Like `to_latex`, in Markdown."""
        return _written(path, MARKDOWN, self._table(table).as_markdown())

    def to_csv(self, path: str | Path | None = None, table: str = "scores") -> str:
        """Like `to_latex`, with a row for each estimate and every digit."""
        table = match_name(table, _TABLES, "table")
        if table == "scores":
            frame = study_tables.estimates(self.by_task(), self._summary_if_any())
        else:
            frame = self.improvement() if table == "improvement" else self.differences()
            frame = frame.reset_index(allow_duplicates=True)
        if path is not None:
            as_csv(frame, path)
        return as_csv(frame)

    def __repr__(self) -> str:
        scores = self._scores
        if not scores.seeds:
            return f"A study of {self.algorithms} on {self.tasks}, with no seed finished."
        metrics = set(self._record["metric"].values())
        named = "" if metrics == {"eval_return"} else f", by {', '.join(sorted(metrics))}"
        lines = [f"IQM of {words.seeds(scores.count)} [95% interval]{named}"]
        lines += [self._table("scores").as_text()]
        lines += [
            f"{x} on {t} has no seed finished." for x, t in self._results if x not in scores.on(t)
        ]
        lines += [
            f"Nothing beat random play on {task}, so its worst evaluation counts as 0."
            for task in self.tasks
            if scores.on(task) and scores.is_below_random(task)
        ]
        return "\n".join(lines)

    def _summary_if_any(self) -> "pd.DataFrame | None":
        return self.summary() if self._scores.shared else None

    def _failed(self, algorithm: str, among: list[str]) -> int:
        met = (task for task in among if algorithm in self._scores.on(task))
        return sum(int(self._scores.raw(algorithm, task)[1][:, -1].sum()) for task in met)

    def _table(self, table: str) -> study_tables.Table:
        table, scores = match_name(table, _TABLES, "table"), self._scores
        if table == "scores":
            signs = {task: np.sign(high - low) for task, (low, high) in self.references.items()}
            failed = {x: self._failed(x, self.tasks) for x in scores.algorithms}
            steps = {x: int(self._results[x].history.step[-1]) for x in scores.seeds}
            steps |= {x: 0 for x in steps if x not in self._trained}
            estimates = self.by_task(), self._summary_if_any()
            return study_tables.scores(*estimates, signs, failed, steps)
        if table == "improvement":
            return study_tables.improvement(self.improvement(), scores.algorithms)
        return study_tables.settings(self.differences())


def load_study(directory: str | Path, **own: Any) -> Study:
    """Open the directory of a `compare`, finished or not, without the script that made it.

    Only the runs of a sweep that holds code of your own need that, as for `jrl.load_results`.
    """
    record = studies.read(folder := as_path(directory))
    places = {
        (x, t): studies.place(folder, x, t) for x in record["settings"] for t in record["random"]
    }
    return Study(record, {k: load_results(x, **own) for k, x in places.items() if holds_sweep(x)})


def _frame(rows: list[Any], *index: str, **options: Any) -> "pd.DataFrame":
    from jrl.experiments.reporting.frames import Frame

    return Frame(rows, **options).set_index(list(index)) if index else Frame(rows, **options)


def _written(path: Any, kind: Format, text: str) -> str:
    if path is not None:
        write_text(kind.checked(path), text)
    return text
