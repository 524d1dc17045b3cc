"""Running every check on a run or on a sweep's runs, and telling what they found."""

import contextlib
import dataclasses
import functools
import textwrap
from collections.abc import Iterator
from operator import itemgetter
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from jrl.core.inputs import as_switch
from jrl.core.programs import is_traced
from jrl.diagnosis import of_env, of_learning
from jrl.diagnosis.case import Case
from jrl.diagnosis.chance import Chance
from jrl.diagnosis.finding import Finding
from jrl.experiments import Results
from jrl.experiments.bookkeeping.store import length
from jrl.storage.rebuilding import MissingCodeError
from jrl.training import Run

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Causes come before what they lead to.
CHECKS = (
    of_learning.diverged,
    of_learning.ended_early,
    of_env.unscaled_observations,
    of_env.observations_out_of_bounds,
    of_env.constant_observations,
    of_env.unscaled_rewards,
    of_learning.learning_rate,
    of_env.no_reward,
    of_env.needs_memory,
    of_env.short_horizon,
    of_learning.no_exploration,
    of_learning.overestimated_values,
    of_learning.collapsed_entropy,
    of_learning.saturated_actions,
    of_learning.dormant_units,
    of_learning.unlearned,
)
_WITHOUT_ENV = of_learning.diverged, of_learning.learning_rate
_DRAWN, _NAMED = 32, 4


@dataclasses.dataclass(frozen=True, repr=False)
class Diagnosis:
    """What `diagnose` found. `str` gives the text that it printed.

    Attributes:
        findings: Likely causes first. It is empty for a healthy run.
        runs: How many were examined.
        missing: What is your own code and was not given, so that checks that need it were left out.
        figure: The runs' vital signs, or None.
    """

    title: str
    findings: list[Finding]
    runs: int
    missing: tuple[str, ...]
    figure: "Figure | None"

    def __str__(self) -> str:
        lines = [f"{self.title}: {_count(len(self.findings), 'finding')}."]
        for number, each in enumerate(self.findings, 1):
            names = ", ".join(each.runs[:_NAMED]) + ", ..." * (len(each.runs) > _NAMED)
            where = [f"In {len(each.runs):,} of {self.runs:,} runs: {names}"] * (self.runs > 1)
            details = *where, each.evidence, f"Try: {each.advice}"
            lines += ["", f"{number}. {each.summary}", *map(_indented, details)]
        if self.missing:
            lines += [
                "",
                f"Most checks were left out, since they need your own {' and '.join(self.missing)}."
                f" Give load_results {self.missing[0]}=..., or the command its flag.",
            ]
        return "\n".join(lines)

    def __repr__(self) -> str:
        return f"Diagnosis({[each.name for each in self.findings]})"


def diagnose(run: Run | Results, *, plot: bool = True) -> Diagnosis:
    """Print what is likely wrong with a run, each with its evidence and a setting to try.

    It reads the history and the networks, and plays some episodes at random. Nothing is changed.

    Args:
        run: One run, many that `vmap` has stacked, or the `Results` of a sweep.
        plot: Also draw the vital signs, as the result's `figure`.
    """
    plot, (title, cases) = as_switch(plot, "plot"), _cases(run)
    if not cases:
        raise ValueError(f"{title} has no evaluation yet, so there is nothing to diagnose.")
    found: dict[tuple[int, str], Finding] = {}
    missing: set[str] = set()
    for case in cases:
        for place, finding in _examined(case, missing):
            first = found.get(key := (place, finding.summary), finding)
            found[key] = first._replace(runs=first.runs + (case.name,) * bool(case.name))
    findings = [found[key] for key in sorted(found)]
    figure = _figure(title, cases, findings) if plot else None
    print(diagnosis := Diagnosis(title, findings, len(cases), tuple(sorted(missing)), figure))
    return diagnosis


def _examined(case: Case, missing: set[str]) -> list[tuple[int, Finding]]:
    found: list[tuple[int, Finding]] = []
    for place, check in enumerate((*CHECKS, of_learning.no_progress)):
        try:
            if (place < len(CHECKS) or not found) and (case.is_scored or check in _WITHOUT_ENV):
                with np.errstate(all="ignore"):  # An env may give infinities.
                    found += [(place, each) for each in check(case)]
        except MissingCodeError as error:
            missing.update(error.names)
    return found


def _cases(subject: Any) -> tuple[str, list[Case]]:
    if isinstance(subject, Results):
        return subject._outline.title, list(_of_sweep(subject))
    if not isinstance(subject, Run):
        raise ValueError(
            f"diagnose takes a Run or a sweep's Results, not a {type(subject).__name__}. Open a "
            "folder with jrl.load or jrl.load_results."
        )
    if is_traced(subject):
        raise ValueError("diagnose prints and draws, so call it outside jit and vmap.")
    title = f"{type(subject.algo).__name__} on {subject.env.name}"
    return title, list(_of_runs(subject)) if "diverged" in subject.history else []


def _of_runs(stack: Run) -> Iterator[Case]:
    played: dict[bytes, Chance] = {}

    def case(name: str, run: Run) -> Case:
        def chance() -> Chance:
            params = b"".join(np.asarray(x).tobytes() for x in jax.tree.leaves(run.env))
            if params not in played:
                played[params] = Chance.play(run.env)
            return played[params]

        history = jax.device_get(run.history)
        return Case(name, history, lambda: run.algo, functools.cache(chance), lambda: run)

    for index in np.ndindex(stack.key.shape):
        run = jax.tree.map(itemgetter(index), stack) if index else stack
        yield case(f"run {', '.join(map(str, index))}" if index else "", run)


def _of_sweep(results: Results) -> Iterator[Case]:
    outline, settings = results._outline, functools.cache(results._settings)
    chance = functools.cache(lambda task: Chance.play(settings(task).env))

    def case(point: int, seed: int) -> Case:
        stored = results._histories[point, seed]
        history = {k: np.array(x, bool if k == "diverged" else float) for k, x in stored.items()}
        return Case(
            outline.name((point, seed)),
            history | {"step": np.array(outline.steps_at(point)[: length(stored)])},
            lambda: settings(point).algo,
            lambda: chance(int(outline.task(point))),
            lambda: results.run(seed, **outline.labels(point)),
        )

    for (point, seed), history in sorted(results._histories.items(), key=itemgetter(0)):
        if seed in outline.seeds and length(history):
            yield case(point, seed)


def _figure(title: str, cases: list[Case], findings: list[Finding]) -> "Figure":
    from jrl.diagnosis.figure import draw

    faulty, histories = {name for each in findings for name in each.runs}, []
    for case in sorted(cases, key=lambda case: case.name not in faulty)[:_DRAWN]:
        histories.append(history := dict(case.history))
        with contextlib.suppress(MissingCodeError):
            if case.is_scored:
                history["chance"] = np.full(len(history["step"]), case.chance.returns.mean())
    return draw(title, histories)


def _count(number: int, noun: str) -> str:
    return f"{number or 'no'} {noun}" + "s" * (number != 1)


def _indented(text: str) -> str:
    return textwrap.fill(text, 100, initial_indent="   ", subsequent_indent="   ")
