"""A study's statistics, arranged as the tables of a paper."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from jrl.experiments.reporting.typeset import Estimate, Table
from jrl.experiments.reporting.words import words

if TYPE_CHECKING:
    import pandas as pd

AGGREGATES = "iqm", "mean", "median", "optimality_gap"


def scores(
    by_task: "pd.DataFrame",
    summary: "pd.DataFrame | None",
    signs: Mapping[str, int],
    failed: Mapping[str, int],
    steps: Mapping[tuple[str, str], int],
) -> Table:
    """Return a row for each task and each aggregate, with the best of a row in bold.

    `failed` is by algorithm, and `steps` by algorithm and task. Unequal steps get a row too,
    unless it is only for a baseline's 0.
    """

    def row(label: str, estimates: "pd.DataFrame", sign: int) -> list[Any]:
        best, several = (sign * estimates.iloc[:, 0]).max(), len(estimates) > 1
        cells = {
            name: Estimate(value, low, high, several and sign * value == best)
            for name, value, low, high in estimates.itertuples()
        }
        return [label, *(cells.get(algorithm, "") for algorithm in failed)]

    of_tasks, over_all, notes, shared = [], [], [], []
    for task in by_task.index.unique("task"):
        of_tasks.append(row(task, by_task.loc[task], signs[task]))
        taken = {x: steps[x, task] for x in failed if (x, task) in steps}
        shared += [task] * (len(taken) == len(failed))
        if max(taken.values()) > 1.1 * min(filter(None, taken.values()), default=0):
            notes.append(
                [f"Steps on {task}", *(f"{taken[x]:,}" if x in taken else "" for x in failed)]
            )
    scope = "" if len(shared) == len(of_tasks) else f" on {', '.join(shared)}"
    if summary is not None:
        over_all = [
            row(f"Normalised {words(x)}{scope}", summary[_with_ends(x)], -1 if "gap" in x else 1)
            for x in AGGREGATES
        ]
    if any(failed.values()):
        notes.append(["Runs that failed", *map(str, failed.values())])
    return Table(["Task", *failed], [of_tasks, over_all, notes])


def estimates(by_task: "pd.DataFrame", summary: "pd.DataFrame | None") -> "pd.DataFrame":
    """Return the numbers of `scores`, one estimate to a row."""
    import pandas as pd

    rows = [[task, algorithm, "iqm", *x] for (task, algorithm), *x in by_task.itertuples()]
    for name in AGGREGATES:
        each = () if summary is None else summary[_with_ends(name)].itertuples()
        rows += [["", algorithm, f"normalized_{name}", *x] for algorithm, *x in each]
    columns = "task", "algorithm", "statistic", "value", "ci_low", "ci_high"
    return pd.DataFrame(rows, columns=columns)


def improvement(chances: "pd.DataFrame", algorithms: list[str]) -> Table:
    """Return the chance that a row's algorithm beats a column's."""
    rows: list[list[Any]] = [
        [first, *("" if x == first else Estimate(*chances.loc[(first, x), :]) for x in algorithms)]
        for first in algorithms
    ]
    return Table(["Chance to beat", *algorithms], [rows])


def settings(differing: "pd.DataFrame") -> Table:
    """Return `Study.differences`, with a column of tasks only if a setting depends on them."""
    rows = [[*labels, *map(str, values)] for labels, *values in differing.itertuples()]
    header = ["Setting", "Task", *differing.columns]
    if any(row[1] for row in rows):
        return Table(header, [rows], labels=2)
    return Table(header[:1] + header[2:], [[row[:1] + row[2:] for row in rows]])


def differences(known: Mapping[str, Mapping[str, Any]], tasks: list[str]) -> list[list[Any]]:
    """Return `[setting, task, *values]`, from `[value, is_default]` by algorithm, task and name.

    A setting that only some algorithms have is left out where all of those have it at its default.
    """
    names = dict.fromkeys(name for each in known.values() for own in each.values() for name in own)

    def row(name: str, task: str) -> tuple[Any, ...] | None:
        met = [each[task] for each in known.values() if task in each]
        held = [each[name] for each in met if name in each]
        is_alike = len({value for value, _ in held}) < 2
        if is_alike and (len(held) == len(met) or all(is_default for _, is_default in held)):
            return None
        return tuple(each.get(task, {}).get(name, [""])[0] for each in known.values())

    rows = []
    for name in names:
        by_task = {task: row(name, task) for task in tasks}
        by_task = {"": by_task[tasks[0]]} if len(set(by_task.values())) == 1 else by_task
        rows += [[name, task, *values] for task, values in by_task.items() if values]
    return rows


def _with_ends(name: str) -> list[str]:
    return [name, f"{name}_low", f"{name}_high"]
