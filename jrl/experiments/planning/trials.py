"""A plain list of trials, in place of a grid."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from jrl.algorithms import Algorithm
from jrl.envs import Env, make
from jrl.experiments.planning.axes import MAX_RUNS, read_names
from jrl.experiments.planning.changes import changed_algorithm, of_env, settings_of
from jrl.experiments.planning.grid import Point, Track
from jrl.experiments.planning.labels import Labels, label_each

TRIAL = "trial"


def read_trials(algo: Algorithm[Any], env: Env, trials: Sequence[Any], seeds: int) -> list[Any]:
    """Return each trial's changes, under the names of `settings_of`."""
    if (runs := seeds * len(trials)) > MAX_RUNS:
        raise ValueError(f"The trials ask for {runs:,} runs, but the limit is {MAX_RUNS:,}.")
    if not trials or not all(isinstance(trial, Mapping) for trial in trials):
        raise ValueError(f'A list of trials must be like [{{"gamma": 0.9}}, ...], not {trials!r}.')
    spellings = dict.fromkeys(tuple(trial) for trial in trials)
    names = {typed: read_names(algo, env, typed, "setting") for typed in spellings}
    return [dict(zip(names[tuple(x)], x.values(), strict=True)) for x in trials]


def variants(algo: Algorithm[Any], env: Env, trials: list[Any], track: Track) -> Iterator[Point]:
    """Yield each trial's algorithm and env."""
    for number, changes in enumerate(track(trials, len(trials))):
        try:
            made = make(env, **params) if (params := of_env(algo, changes)) else env
            yield Point(changed_algorithm(algo, made, changes), made)
        except ValueError as error:
            raise ValueError(f"Trial {number}: {error}") from error


def labels_of(trials: list[Any], points: list[Point]) -> Labels:
    """Return what each trial has for every setting that any of them changes."""
    rows = [trial | settings_of(*point) for trial, point in zip(trials, points, strict=True)]
    names = dict.fromkeys(name for trial in trials for name in trial)
    return {name: label_each([row.get(name) for row in rows]) for name in names}
