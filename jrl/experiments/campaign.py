"""Sweeps that are trained together, so that no core, device or host waits for one of them."""

import contextlib
import contextvars
import functools
import signal
import warnings
from collections.abc import Callable, Collection, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple, Self, TypeVar

import jax

from jrl.core import cluster, rehearsal, signals
from jrl.core.compile_keys import Static
from jrl.core.inputs import as_int, as_switch
from jrl.envs.env import is_on_host
from jrl.experiments.bookkeeping import directory as directories
from jrl.experiments.bookkeeping.fingerprints import Fingerprint, fingerprint, first_edit
from jrl.experiments.bookkeeping.record import jax_settings
from jrl.experiments.bookkeeping.store import Progress, Store, length
from jrl.experiments.planning.design import Design
from jrl.experiments.planning.outline import RunId
from jrl.experiments.reporting import progress as progresses
from jrl.experiments.reporting.cautions import cautions
from jrl.experiments.reporting.loggers import Entry, Logger, TensorBoard, WeightsAndBiases
from jrl.experiments.reporting.progress import Meter, Points
from jrl.experiments.reporting.rendering import render
from jrl.experiments.reporting.results import Results
from jrl.experiments.running.runner import Policies, Runner
from jrl.experiments.running.scheduler import train_all
from jrl.training.plan import MAX_EVALUATIONS
from jrl.training.watching import Listener

T = TypeVar("T")

# The sweeps of the latest call that was interrupted and had no directory, with their code.
_interrupted: dict[Static[Any], tuple[Store, Fingerprint]] = {}
_growing = contextvars.ContextVar[dict[Static[Any], Store]]("growing")


class Part(NamedTuple):
    """One sweep, with the `labels` that tell it from the others."""

    design: Design
    directory: Path | None
    labels: dict[str, str]
    keep_replay: bool | None = None

    @property
    def title(self) -> str:
        return " on ".join(self.labels.values()) or self.design.outline.title


class Audience(NamedTuple):
    """Who hears of each evaluation."""

    shown: bool
    listener: Listener | None
    loggers: list[Logger]
    videos: int = 0

    @classmethod
    def create(
        cls,
        progress: Any,
        callback: Any,
        tensorboard: Any,
        wandb: Any,
        directory: Path | None,
        videos: Any = 0,
    ) -> Self:
        listener = Listener.of(callback)
        loggers: list[Logger] = [] if wandb is None else [WeightsAndBiases(wandb, directory)]
        loggers += [] if tensorboard is None else [TensorBoard(tensorboard)]
        videos = as_int(int(videos) if isinstance(videos, bool) else videos, "videos", minimum=0)
        if videos and not loggers:
            raise ValueError(
                "videos go to a logger, so give tensorboard or wandb too. For a file, use "
                "jrl.render(run, key=key).save(path)."
            )
        return cls(as_switch(progress, "progress"), listener, loggers, videos)

    def filmed_at(self, evaluations: int) -> set[int]:
        """Return the evaluations, counted from 1, that have a video. The last is among them."""
        count = min(self.videos, evaluations)
        return {-(-evaluations * video // count) for video in range(1, count + 1)}

    def needs_policies_at(self, evaluations: int) -> Collection[int]:
        wants_all = self.listener and self.listener.wants_run
        return range(evaluations + 1) if wants_all else self.filmed_at(evaluations)

    def track(self, items: Iterable[Any], count: int) -> Iterable[Any]:
        return progresses.planning(items, count) if self.shown else items


class Campaign:
    """Open sweeps, and this host's share of their runs."""

    def __init__(self, parts: list[Part], stores: list[Store], audience: Audience) -> None:
        self.parts, self._stores, self._audience = parts, stores, audience
        runs, as_one = [x.design.runs() for x in parts], any(x.design.spans_hosts for x in parts)
        self._shares = runs if as_one else cluster.share(runs)
        if as_one and jax.process_index():
            self._audience = audience._replace(loggers=[], videos=0)

    def counts(self) -> tuple[int, int]:
        """Return the transitions that this host has done, and has to do in all."""
        done = total = 0
        for part, store, runs in zip(self.parts, self._stores, self._shares, strict=True):
            done += sum(store.get(run).steps for run in runs if run in store.progress)
            ends = [plan.steps[-1] for plan in part.design.plans]
            total += sum(map(ends.__getitem__, part.design.variants_of(runs)))
        return done, total

    def train(
        self, meter: Meter, until: int | None = None, points: Collection[int] | None = None
    ) -> list[dict[RunId, Progress]]:
        """Train the runs, or those of `points` up to evaluation `until`. Return all hosts' news."""

        def work() -> Iterator[Any]:
            for part, store, runs in zip(self.parts, self._stores, self._shares, strict=True):
                count = min(until or MAX_EVALUATIONS, len(part.design.plans[0].stops))
                for group in part.design.by_program(runs):
                    chosen = (run for run in group if points is None or run[0] in points)
                    if left := [run for run in chosen if length(store.get(run).history) < count]:
                        like = len(group) if until else 0
                        how = until, like, len(self.parts), part.keep_replay
                        shared = self._audience.needs_policies_at(len(part.design.plans[0].stops))
                        runner = Runner(left, part.design, store, *how, shared)
                        yield runner, functools.partial(self._report, meter, part)

        train_all(work(), meter.begin)
        news = [
            (number, *run, *store.get(run)._replace(arrays=None))
            for number, store in enumerate(self._stores)
            for run in self._shares[number]
        ]
        everyone: list[dict[RunId, Progress]] = [{} for _ in self.parts]
        for number, point, seed, *fields in (
            row for share in cluster.gather(news) for row in share
        ):
            everyone[number][point, seed] = Progress(*fields)
        return everyone

    def finish(self, title: str) -> list[Results]:
        """Train every run to its end."""
        runs = sum(part.design.outline.size * len(part.design.outline.seeds) for part in self.parts)
        with progresses.meter(title, runs, *self.counts(), self._audience.shown) as meter:
            trained = zip(self.parts, self.train(meter), self._stores, strict=True)
        return [
            Results(part.design.outline, news, store, part.design.point, part.design.keep_best)
            for part, news, store in trained
        ]

    def _report(
        self, meter: Meter, part: Part, transitions: int, points: Points, policies: Policies
    ) -> None:
        outline, audience = part.design.outline, self._audience
        meter.update(transitions, part.title, outline, points)
        for run, point in points.items():
            entry, video = Entry(tuple(part.labels.values()), part.design, run), None
            if run in policies and run[1] == outline.seeds[0] and not point["diverged"]:
                number = entry.steps.index(point["step"]) + 1
                if number in audience.filmed_at(len(entry.steps)):
                    video = render(policies[run](), seed=0)
            for logger in audience.loggers:
                logger.log(entry, point, video)
            if audience.listener:
                labels = part.labels | outline.labels(run[0]) | {"seed": run[1]}
                audience.listener.hear(labels, point, policies.get(run))


def read_keep_replay(value: Any) -> bool | None:
    """Return the user's word on keeping replay, or None if there is none."""
    return None if value is None else as_switch(value, "keep_replay")


def conduct(parts: list[Part], audience: Audience, work: Callable[[Campaign], T]) -> T:
    """Open the sweeps, and return `work(campaign)`. A signal takes effect once they are saved."""
    if jax.distributed.is_initialized():
        signals.reclaim()
    parts = [
        x._replace(design=directories.checked(x.directory, x.design)) if x.directory else x
        for x in parts
    ]
    for part in parts if audience.videos else ():
        # An env that cannot be drawn says so now, and not after the training.
        render("random", env=part.design.variants[0].env, seed=0, max_steps=1)
    rehearsal.end_here()
    with signals.delivered_after(), _opened(parts) as stores, contextlib.ExitStack() as stack:
        for logger in audience.loggers:
            stack.callback(logger.close)
        return work(Campaign(parts, stores, audience))


def warn_about(parts: list[Part], results: list[Results], of_diverged: str) -> None:
    """Tell the caller's caller what to know before trusting `results`."""
    for part, each in zip(parts, results, strict=True):
        for caution in cautions(part.design, each, of_diverged):
            warnings.warn(f"{part.title} {caution}", RuntimeWarning, stacklevel=3)


@contextlib.contextmanager
def growing() -> Iterator[None]:
    """Within the block, seeds can be added to a sweep that has no directory, as to one that has."""
    token = _growing.set({})
    try:
        yield
    finally:
        _growing.reset(token)


@contextlib.contextmanager
def _opened(parts: list[Part]) -> Iterator[list[Store]]:
    """Yield the directories' stores, or fresh ones, or those of an interrupted call."""
    kept: dict[Static[Any], tuple[Store, Design]] = {}
    earlier = _growing.get({})
    with contextlib.ExitStack() as stack:

        def store(part: Part) -> Store:
            if part.directory is not None:
                return stack.enter_context(directories.claim(part.directory, part.design))
            if (key := _identity(part)) not in earlier:
                earlier[key] = _in_memory(key, part.design)
            return kept.setdefault(key, (earlier[key], part.design))[0]

        try:
            yield list(map(store, parts))
        except BaseException as error:
            if kept and _may_go_on(error, parts):
                _interrupted.clear()
                _interrupted.update(
                    (key, (each, fingerprint(design)))
                    for key, (each, design) in kept.items()
                    if each.progress
                )
            raise


def _in_memory(key: Static[Any], design: Design) -> Store:
    """Return the store of an interrupted call whose code has not been edited, or a fresh one."""
    if key in _interrupted and first_edit(_interrupted[key][1], design) is None:
        return _interrupted.pop(key)[0]
    if is_on_host(design.variants[0].env):
        # Any other's is taken when it is interrupted. By then, a Python env may be stuck or broken.
        fingerprint(design)
    return Store(design.readings, trained=design.weights is not None)


def _may_go_on(error: BaseException, parts: list[Part]) -> bool:
    """Whether the process outlives `error`, and the same call may then carry on."""
    if isinstance(error, signals.Stopped):
        return signal.getsignal(error.number) is signal.default_int_handler
    on_host = any(is_on_host(part.design.variants[0].env) for part in parts)
    return on_host or isinstance(error, KeyboardInterrupt)


def _identity(part: Part) -> Static[Any]:
    design, outline = part.design, part.design.outline
    axes = sorted(outline.grid.items()), sorted(outline.floats.items())
    counts = outline.steps, design.episodes, design.keep_best, part.labels
    return Static((design.variants, design.plans, design.weights, axes, counts, jax_settings()))
