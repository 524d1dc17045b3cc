"""Choosing trials with Optuna, and deciding which of them go on."""

import contextlib
import dataclasses
import math
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from jrl.core.extras import extra
from jrl.core.inputs import as_int
from jrl.experiments.planning.space import Choices, Range, Space

RUNNING, COMPLETE, STOPPED, DIVERGED, INVALID = (
    "running",
    "complete",
    "stopped",
    "diverged",
    "invalid",
)


@dataclasses.dataclass
class Trial:
    """One point of the space, and how it did.

    Attributes:
        params: A number for each range, and the label of each choice.
        scores: For each task, the mean over seeds at each evaluation so far.
        is_start: It changes nothing, and its params only say what the algorithm has.
        rematches: For each task, the mean final score over each further set of seeds.
    """

    params: dict[str, Any]
    state: str = RUNNING
    scores: dict[str, list[float]] = dataclasses.field(default_factory=dict)
    is_start: bool = False
    rematches: dict[str, list[float]] = dataclasses.field(default_factory=dict)

    def changes(self, space: Space) -> dict[str, Any]:
        """Return the values that the params stand for, or none for the start."""
        if self.is_start:
            return {}

        def value(each: Range | Choices, param: Any) -> Any:
            return param if isinstance(each, Range) else each.ends[each.labels.index(param)]

        return {name: value(each, self.params[name]) for name, each in space.items()}

    @property
    def rounds(self) -> int:
        return min(map(len, self.rematches.values()), default=0)

    @property
    def evaluations(self) -> int:
        return min(map(len, self.scores.values()), default=0)


Merit = Callable[[Trial, int], float]
"""`merit(trial, index)` of its evaluation with that index, over all tasks. Higher is better."""


def stop_the_weak(batch: list[Trial], earlier: list[Trial], index: int, merit: Merit) -> None:
    """Stop the trials, but the start, that are below the median of all that came so far."""
    reached = [merit(x, index) for x in (*earlier, *batch) if x.evaluations > index]
    median = np.median([x for x in reached if math.isfinite(x)] or [-math.inf])
    for trial in batch:
        if trial.state == RUNNING and not trial.is_start and merit(trial, index) < median:
            trial.state = STOPPED


class Sampler:
    """Optuna's ask and tell, a batch at a time."""

    def __init__(self, sampler: Any, seed: Any, space: Space, batch: int) -> None:
        self._optuna = optuna = extra("optuna", "tune")
        seed = as_int(seed, "sampler_seed", minimum=0, limit=2**32 - 1)
        with self._quiet():
            if not isinstance(sampler, optuna.samplers.BaseSampler):
                if str(sampler).strip().lower() not in ("tpe", "random"):
                    raise ValueError(
                        f'Unknown sampler {sampler!r}. Give "tpe", "random", or an instance of one '
                        "of Optuna's."
                    )
                kind = sampler.strip().lower()
                # The liar keeps the trials of one batch apart.
                tpe = {"n_startup_trials": batch, "multivariate": True, "constant_liar": True}
                kinds = optuna.samplers.TPESampler, optuna.samplers.RandomSampler
                sampler = kinds[0](seed=seed, **tpe) if kind == "tpe" else kinds[1](seed=seed)
            self._study = optuna.create_study(direction="maximize", sampler=sampler)
        self._space = {name: self._distribution(each) for name, each in space.items()}
        self._asked: list[Any] = []
        self._waiting: list[tuple[Any, Trial]] = []
        self._lowest_complete, self._merits = math.inf, list[float]()

    def ask(self, count: int) -> list[dict[str, Any]]:
        """Return the params of the next batch."""
        with self._quiet():
            self._asked = [self._study.ask(self._space) for _ in range(count)]
        return [dict(trial.params) for trial in self._asked]

    def tell(self, batch: list[Trial], merit: Merit) -> None:
        """Report how a batch did. One from a directory need not be the one that was asked for."""
        states = self._optuna.trial.TrialState
        with self._quiet():
            for trial in (x for x in batch if x.is_start and x.state == COMPLETE):
                # Optuna refuses one that lies outside the space.
                with contextlib.suppress(ValueError, TypeError):
                    known = {"params": trial.params, "distributions": self._space}
                    self._study.add_trial(
                        self._optuna.create_trial(**known, value=merit(trial, -1))
                    )
            for asked, trial in zip(self._asked, [x for x in batch if not x.is_start], strict=True):
                if asked.params != trial.params:
                    self._tell(asked, state=states.FAIL)
                    self._study.enqueue_trial(trial.params)
                    asked = self._study.ask(self._space)
                self._waiting.append((asked, trial))
                if trial.state in (COMPLETE, STOPPED) and math.isfinite(merit(trial, -1)):
                    self._merits.append(merit(trial, -1))
                if trial.state == COMPLETE:
                    self._lowest_complete = min(self._lowest_complete, merit(trial, -1))
            is_tpe = isinstance(self._study.sampler, self._optuna.samplers.TPESampler)
            # A failure can be given a score only once there is one to be worse than.
            while self._waiting and (is_tpe or self._merits):
                asked, trial = self._waiting.pop(0)
                if trial.state == COMPLETE or not is_tpe:
                    self._tell(asked, values=self._value(trial, merit))
                    continue
                # TPE ranks a pruned trial below all complete ones, by how far it came.
                if trial.state == STOPPED:
                    asked.report(merit(trial, -1), trial.evaluations)
                self._tell(asked, state=states.PRUNED)

    def _value(self, trial: Trial, merit: Merit) -> float:
        """GP, CMA-ES and the rest skip pruned trials, and would try a bad region again."""
        if trial.state == COMPLETE:
            return merit(trial, -1)
        if trial.state == STOPPED and math.isfinite(merit(trial, -1)):
            return min(merit(trial, -1), self._lowest_complete)
        low, high = min(self._merits), max(self._merits)
        return low - 0.1 * (high - low or abs(low) or 1)

    def _tell(self, asked: Any, **outcome: Any) -> None:
        try:
            self._study.tell(asked, **outcome)
        except RuntimeError as error:
            # A sampler that has used up its grid asks to stop, which only `optimize` allows.
            if "Study.stop" not in str(error):
                raise

    def _distribution(self, each: Range | Choices) -> Any:
        kinds = self._optuna.distributions
        if isinstance(each, Choices):
            return kinds.CategoricalDistribution(each.labels)
        if isinstance(each.low, int):
            return kinds.IntDistribution(each.low, each.high, log=each.log, step=each.step or 1)
        return kinds.FloatDistribution(each.low, each.high, log=each.log, step=each.step)

    @contextlib.contextmanager
    def _quiet(self) -> Iterator[None]:
        logging = self._optuna.logging
        before = logging.get_verbosity()
        logging.set_verbosity(max(before, logging.WARNING))
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", self._optuna.exceptions.ExperimentalWarning)
                yield
        finally:
            logging.set_verbosity(before)
