"""Running a search's trials, a batch at a time, as ordinary sweeps."""

import dataclasses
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
from jrl.experiments.planning.space import Space
from jrl.experiments.planning.trials import TRIAL
from jrl.experiments.reporting.progress import Meter

# A trial is evaluated four times, and may be stopped at the first two.
EVALUATIONS = 4
RUNGS = 1, 2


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
    trials: list[Trial] = dataclasses.field(default_factory=list)
    _first: list[Trial] = dataclasses.field(default_factory=list)
    _random: dict[str, Any] = dataclasses.field(default_factory=dict)

    def design(self, task: str, settings: list[dict[str, Any]]) -> Design:
        counts = self.seeds, self.steps[task], EVALUATIONS, self.episodes
        design = Design.create(self.algo, self.envs[task], settings, *counts)
        return dataclasses.replace(design, scores_start=False)

    def best(self) -> int:
        """Return the number of the complete trial with the best final score."""
        complete = [number for number, x in enumerate(self.trials) if x.state == COMPLETE]
        if not complete:
            raise ValueError(f"All {len(self.trials)} trials diverged, scored NaN or were invalid.")
        return max(complete, key=lambda number: self.merit(self.trials[number], -1))

    def algorithm(self, trial: Trial) -> dict[str, Algorithm[Any]]:
        settings = trial.settings(self.space)
        return {
            task: changed_algorithm(self.algo, env, settings) for task, env in self.envs.items()
        }

    def merit(self, trial: Trial, index: int) -> float:
        """Return one task's score with its sign, or the mean of several tasks' normalised ones."""
        if len(self.envs) == 1:
            ((task, scores),) = trial.scores.items()
            merit = self.criteria[task].sign * scores[index]
        else:
            pairs = ((x[index], *self._scale(task)) for task, x in trial.scores.items())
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
                sampler.ask(len(journal.batches[number]))
            else:
                # A sampler of the user's may differ from host to host.
                params = cluster.gather(sampler.ask(min(size, count - len(self.trials))))[0]
                journal.batches.append(list(map(Trial, params)))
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

    def _train(self, batch: list[Trial], places: Any, audience: Audience, meter: Meter) -> None:
        valid = {n: x for n, x in enumerate(batch, len(self.trials)) if self._fits(n, x)}
        if not valid:
            return
        parts, trials = [], list(valid.values())
        for task in self.envs:
            design = self.design(task, [trial.settings(self.space) for trial in trials])
            outline = dataclasses.replace(design.outline, grid={TRIAL: list(valid)})
            labels = {"algorithm": outline.algorithm, "task": task} if len(self.envs) > 1 else {}
            design = dataclasses.replace(design, outline=outline)
            parts.append(Part(design, places[task], labels, keep_replay=False))
        # The batch that sets the tasks' scales must show what a whole run reaches.
        sets_scale = batch is self._first and len(self.envs) > max(1, len(self.references))
        has_rungs = all(len(part.design.plans[0].stops) == EVALUATIONS for part in parts)
        has_rungs &= self.stops_early and not sets_scale

        def work(campaign: Campaign) -> None:
            for until in (*RUNGS * has_rungs, EVALUATIONS):
                going = [point for point, x in enumerate(trials) if x.state == RUNNING]
                news = campaign.train(meter, until, going)
                for point in going:
                    self._score(trials[point], point, news, until)
                if until < EVALUATIONS:
                    stop_the_weak(trials, self.trials, until - 1, self.merit)

        conduct(parts, audience, work)

    def _fits(self, number: int, trial: Trial) -> bool:
        """The corners of the space were checked, but a rule may fail between them."""
        try:
            for task in self.envs:
                self.design(task, [trial.settings(self.space)])
        except ValueError as error:
            cause = error.__cause__ or error
            warnings.warn(f"Trial {number} counts as bad, since {cause}", stacklevel=6)
            trial.state = INVALID
        return trial.state == RUNNING

    def _score(self, trial: Trial, point: int, news: list[Any], until: int) -> None:
        """A run from a directory may be further than `until`, which must not change a decision."""
        for task, progress in zip(self.envs, news, strict=True):
            histories = [progress[point, seed].history for seed in self.seeds]
            scores = [history[self.criteria[task].metric][:until] for history in histories]
            trial.scores[task] = np.mean(scores, axis=0).tolist()
            if any(any(history["diverged"][:until]) for history in histories):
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
