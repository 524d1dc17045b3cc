"""Running a search's trials, a batch at a time, as ordinary sweeps."""

import dataclasses
import itertools
import math
import warnings
from typing import Any

import numpy as np

from jrl.algorithms import Algorithm
from jrl.core import cluster
from jrl.envs import Env
from jrl.experiments.bookkeeping.searches import Journal
from jrl.experiments.campaign import Audience, Campaign, Part, conduct
from jrl.experiments.planning import tasks
from jrl.experiments.planning.changes import changed_algorithm
from jrl.experiments.planning.criterion import Criterion
from jrl.experiments.planning.design import Design
from jrl.experiments.planning.search import (
    COMPLETE,
    DIVERGED,
    INVALID,
    RUNNING,
    Sampler,
    Trial,
    stop_the_weak,
)
from jrl.experiments.planning.space import Space, params_of
from jrl.experiments.planning.trials import TRIAL
from jrl.experiments.reporting.progress import Meter

# A trial is evaluated four times, and may be stopped at the first two.
EVALUATIONS = 4
RUNGS = 1, 2
# The seeds of rematches begin here, far from those that people choose.
FIRST_REMATCH_SEED = 2**20
_LEAST_REMATCH_SEEDS = 3


@dataclasses.dataclass
class Search:
    """What is searched, and the trials so far. Dicts are by task."""

    algo: Algorithm[Any]
    envs: dict[str, Env]
    space: Space
    steps: dict[str, int]
    criteria: dict[str, Criterion]
    references: dict[str, Any]
    seeds: list[int]
    episodes: int
    stops_early: bool
    finalists: int
    trials: list[Trial] = dataclasses.field(default_factory=list)
    _first: list[Trial] = dataclasses.field(default_factory=list)
    _random: dict[str, Any] = dataclasses.field(default_factory=dict)

    def design(self, task: str, settings: list[dict[str, Any]], seeds: Any = None) -> Design:
        counts = seeds or self.seeds, self.steps[task], EVALUATIONS, self.episodes
        design = Design.create(self.algo, self.envs[task], settings, *counts)
        return dataclasses.replace(design, scores_start=False)

    @property
    def start(self) -> int | None:
        """The number of the trial that changes nothing."""
        return next((number for number, x in enumerate(self.trials) if x.is_start), None)

    @property
    def rematch_seeds(self) -> list[list[int]]:
        """Those of each round."""
        free = (x for x in itertools.count(FIRST_REMATCH_SEED) if x not in self.seeds)
        return [list(itertools.islice(free, self._rematch_size)) for _ in self.fields]

    @property
    def fields(self) -> list[int]:
        """How many trials play each round of rematches: the finalists, and then half each time."""
        return [self.finalists >> halved for halved in range(self.finalists.bit_length() - 1)]

    def winner(self, journal: Journal, audience: Audience, meter: Meter) -> int:
        """Give the best trials more seeds, and return the number of the best but the start."""
        complete = [number for number, x in enumerate(self.trials) if x.state == COMPLETE]
        if not complete:
            raise ValueError(f"All {len(self.trials)} trials diverged, scored NaN or were invalid.")
        field = [number for number in complete if number != self.start] or complete
        # A stored search that never had its start has chosen its winner already.
        rounds = (
            [] if self.start is None else list(zip(self.fields, self.rematch_seeds, strict=True))
        )
        for played, (size, seeds) in enumerate([*rounds, (1, [])]):
            ranks = {n: (-self.standing(self.trials[n], played), n) for n in field}
            field = sorted(field, key=ranks.__getitem__)[:size]
            if len(field) == 1:
                break
            self._rematch(field, played, seeds, journal, audience, meter)
        return field[0]

    def standing(self, trial: Trial, rounds: int) -> float:
        """Return the merit over all its seeds, with those of so many rounds of rematches."""
        more = [{task: x[i] for task, x in trial.rematches.items()} for i in range(rounds)]
        merits = self.merit(trial, -1), *map(self.merit_of, more)
        weights = len(self.seeds), *[self._rematch_size] * rounds
        return float(np.average(merits, weights=weights))

    def algorithm(self, trial: Trial) -> dict[str, Algorithm[Any]]:
        settings = trial.changes(self.space)
        return {
            task: changed_algorithm(self.algo, env, settings) for task, env in self.envs.items()
        }

    def merit(self, trial: Trial, index: int) -> float:
        return self.merit_of({task: x[index] for task, x in trial.scores.items()})

    def merit_of(self, scores: dict[str, float]) -> float:
        """Return one task's score with its sign, or the mean of several tasks' normalised ones."""
        if len(self.envs) == 1:
            ((task, score),) = scores.items()
            merit = self.criteria[task].sign * score
        else:
            pairs = ((x, *self._scale(task)) for task, x in scores.items())
            merit = float(np.mean([(x - low) / (high - low) for x, low, high in pairs]))
        return merit if math.isfinite(merit) else -math.inf

    def run(
        self,
        count: int,
        size: int,
        sampler: Sampler,
        journal: Journal,
        audience: Audience,
        meter: Meter,
    ) -> None:
        """Go on until there are `count` trials. The journal's own are only told to the sampler."""
        number, each = 0, len(self.seeds) * sum(self.steps.values())
        while len(self.trials) < count:
            if number < len(journal.batches):
                sampler.ask(sum(not x.is_start for x in journal.batches[number]))
            else:
                own = params_of(self.algo, next(iter(self.envs.values())), self.space)
                first = [Trial(own, is_start=True)] if self.start is None else []
                asked = sampler.ask(min(size, count - len(self.trials)) - len(first))
                # A sampler of the user's may differ from host to host.
                journal.batches.append([*first, *map(Trial, cluster.gather(asked)[0])])
                journal.save()
            batch, name = journal.batches[number], f"batch-{number}"
            self._first = self._first or batch
            if any(trial.state == RUNNING for trial in batch):
                self._train(batch, {t: journal.place(name, t) for t in self.envs}, audience, meter)
                journal.save(ended=name)
            self.trials += batch
            sampler.tell(batch, self.merit)
            meter.skip(max(0, each * len(self.trials) - meter.done))
            number += 1

    @property
    def _rematch_size(self) -> int:
        return max(len(self.seeds), _LEAST_REMATCH_SEEDS)

    def _train(self, batch: list[Trial], places: Any, audience: Audience, meter: Meter) -> None:
        valid = {n: x for n, x in enumerate(batch, len(self.trials)) if x.state == RUNNING}
        try:
            parts = self._parts(valid, self.seeds, places)
        except ValueError:
            if not (valid := {n: x for n, x in valid.items() if self._fits(n, x)}):
                return
            parts = self._parts(valid, self.seeds, places)
        trials = list(valid.values())
        # The batch that sets the tasks' scales must show what a whole run reaches.
        sets_scale = batch is self._first and len(self.envs) > max(1, len(self.references))
        has_rungs = all(len(part.design.plans[0].stops) == EVALUATIONS for part in parts)
        has_rungs &= self.stops_early and not sets_scale

        def work(campaign: Campaign) -> None:
            for until in (*RUNGS * has_rungs, EVALUATIONS):
                going = [point for point, x in enumerate(trials) if x.state == RUNNING]
                news = campaign.train(meter, until, going)
                for point in going:
                    self._score(trials[point], self._curves(point, news, self.seeds, until), until)
                if until < EVALUATIONS:
                    stop_the_weak(trials, self.trials, until - 1, self.merit)

        conduct(parts, audience, work)

    def _rematch(
        self,
        field: list[int],
        played: int,
        seeds: list[int],
        journal: Journal,
        audience: Audience,
        meter: Meter,
    ) -> None:
        """Train those of the trials in `field` that have had only `played` rounds."""
        due = {n: x for n in field if (x := self.trials[n]).rounds == played}
        if not due:
            return
        name = "-".join(map(str, ["rematch", played, *due]))
        parts = self._parts(due, seeds, {task: journal.place(name, task) for task in self.envs})
        news = conduct(parts, audience, lambda campaign: campaign.train(meter))
        for point, trial in enumerate(due.values()):
            for task, (curve, diverged) in self._curves(point, news, seeds, EVALUATIONS).items():
                trial.rematches.setdefault(task, []).append(math.nan if diverged else curve[-1])
        journal.save(ended=name)

    def _parts(self, trials: dict[int, Trial], seeds: list[int], places: Any) -> list[Part]:
        def part(task: str) -> Part:
            design = self.design(task, [x.changes(self.space) for x in trials.values()], seeds)
            outline = dataclasses.replace(design.outline, grid={TRIAL: list(trials)})
            labels = {"algorithm": outline.algorithm, "task": task} if len(self.envs) > 1 else {}
            design = dataclasses.replace(design, outline=outline)
            return Part(design, places[task], labels, keep_replay=False)

        return list(map(part, self.envs))

    def _fits(self, number: int, trial: Trial) -> bool:
        try:
            for task in self.envs:
                self.design(task, [trial.changes(self.space)])
        except ValueError as error:
            cause = error.__cause__ or error
            warnings.warn(f"Trial {number} counts as bad, since {cause}", stacklevel=6)
            trial.state = INVALID
        return trial.state == RUNNING

    def _curves(self, point: int, news: list[Any], seeds: list[int], until: int) -> dict[str, Any]:
        """Return each task's mean curve, and whether a seed diverged.

        A run from a directory may be further than `until`, which must not change a decision.
        """
        curves = {}
        for task, progress in zip(self.envs, news, strict=True):
            histories = [progress[point, seed].history for seed in seeds]
            scores = [history[self.criteria[task].metric][:until] for history in histories]
            diverged = any(any(history["diverged"][:until]) for history in histories)
            curves[task] = np.mean(scores, axis=0).tolist(), diverged
        return curves

    def _score(self, trial: Trial, curves: dict[str, Any], until: int) -> None:
        for task, (curve, diverged) in curves.items():
            trial.scores[task] = curve
            if diverged:
                trial.state, trial.scores[task][-1] = DIVERGED, math.nan
        if until == EVALUATIONS and trial.state == RUNNING:
            is_scored = all(math.isfinite(scores[-1]) for scores in trial.scores.values())
            trial.state = COMPLETE if is_scored else DIVERGED

    def _scale(self, task: str) -> tuple[float, float]:
        """The first batch sets the scale, since a sampler cannot take back what it was told."""
        if task in self.references:
            return self.references[task]
        if task not in self._random:
            self._random[task] = tasks.random_play(self.envs[task], self.episodes)
        seen = [x for trial in self._first for x in trial.scores.get(task, ())]
        return tasks.scale(seen, self._random[task], *self.criteria[task])
