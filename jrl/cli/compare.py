"""`jrl compare`."""

from pathlib import Path
from typing import Any

import jax

import jrl.experiments
from jrl.algorithms import ALGORITHMS, Algorithm
from jrl.cli.cluster import submitted
from jrl.cli.flags import Flag, parse
from jrl.cli.logs import DATA_FLAGS
from jrl.cli.opponents import OPPONENTS, read_opponents
from jrl.cli.outputs import check_image_path, save_figure
from jrl.cli.settings_file import flattened
from jrl.cli.setup import (
    FIRST_FLAGS,
    KEEP_BEST,
    KEEP_REPLAY,
    SHARED_FLAGS,
    VIDEOS,
    WORDS,
    Line,
    directory_of,
    env_of,
    merged,
    read_line,
    read_pair,
)
from jrl.cli.tracking import TRACK, tracked
from jrl.cli.user_code import find, instance, is_code, is_script
from jrl.core.files import check_writable
from jrl.core.inputs import as_bool, as_path, match_name, unknown_name
from jrl.envs import names as env_names
from jrl.experiments import Study
from jrl.experiments.bookkeeping import studies
from jrl.experiments.bookkeeping.named import Named, task_of
from jrl.experiments.planning.changes import ENV, changed_algorithm
from jrl.experiments.planning.players import is_baseline, is_random
from jrl.training.run import EVALUATIONS

_COMPARE_FLAGS = SHARED_FLAGS | {
    "steps": Flag(
        None, "Transitions of each run, or TASK=STEPS. By default, each preset's.", WORDS
    ),
    "metric": Flag(None, "What is compared in place of eval_return, or TASK=METRIC.", WORDS),
    "references": Flag(None, "What counts as 0 and as 1: TASK=LOW:HIGH", WORDS),
    "evaluations": Flag(EVALUATIONS, "Points in each learning curve.", int),
    "keep_best": KEEP_BEST,
    "keep_replay": KEEP_REPLAY,
    "videos": VIDEOS,
    "opponents": OPPONENTS,
    "track": TRACK,
    "preset": Flag(True, "Give each pair its preset, if it has one."),
}
_FIGURES: dict[str, tuple[Any, str]] = {
    "plot": (Study.plot, "the learning curves"),
    "aggregates": (Study.plot_aggregates, "the IQM, mean, median and optimality gap"),
    "profiles": (Study.plot_profiles, "the performance profiles"),
    "improvement": (Study.plot_improvement, "the probabilities of improvement"),
}
_TABLES = {".tex": Study.to_latex, ".md": Study.to_markdown, ".csv": Study.to_csv}
_FILE_FLAGS = {k: Flag(None, f"Draw {x[1]} in this image file.") for k, x in _FIGURES.items()}
_FILE_FLAGS["table"] = Flag(None, "Write the scores to these .tex, .md or .csv files.", WORDS)


def compare(args: list[str]) -> None:
    """Compare algorithms on environments: jrl compare dqn ppo CartPole-v1.

    An algorithm has its preset for each environment, if there is one. For other settings, give it
    a table [algorithms.LABEL] in a settings file. random, or a script of yours as module:name,
    is a baseline.
    """
    line = read_line(args)
    algorithms, sources = line.stored.pop("algorithms", []), tasks_in(line.stored)
    flags = _COMPARE_FLAGS | _FILE_FLAGS | DATA_FLAGS | FIRST_FLAGS
    typed = parse(line.args, flags, "jrl compare ALGORITHM ... ENV ...", compare.__doc__ or "")
    given: dict[str, Any] = merged(line.stored, per_task(typed), flags)
    names = [name for word in line.names for name in word.split(",") if name]
    algorithms = [name for name in names if _is_algorithm(name)] or algorithms
    sources = line.logged.sources([x for x in names if not _is_algorithm(x)] or sources)
    if not (algorithms and sources):
        raise ValueError(
            "compare takes algorithms and environments: jrl compare dqn ppo CartPole-v1"
        )
    images = {flag: given.pop(flag) for flag in _FIGURES if flag in given}
    tables = {path: _writer(path) for path in _as_list(given.pop("table", []), "table")}
    for path in images.values():
        check_image_path(path)
    envs, preset = [env_of(x, line) for x in sources], as_bool(given.pop("preset", True), "preset")
    if isinstance(algorithms, dict):
        folder = directory_of(line)
        entries = {label: _entry(label, table) for label, table in algorithms.items()}
        read = {k: _configured(k, *x, sources, line, folder, preset) for k, x in entries.items()}
        names = [x for x, _ in entries.values() if preset and not (is_code(x) or is_random(x))]
        envs = [task_of(names, env, *studies.places_of(folder, env.name)) for env in envs]
        algorithms = {k: {t: x.algo for t, x in each.items()} for k, each in read.items()}
        given.setdefault("steps", {(k, t): x.steps for k in read for t, x in read[k].items()})
    else:
        algorithms = [instance(x) if is_code(x) else x for x in _as_list(algorithms, "algorithms")]
        algorithms = algorithms if preset else list(map(_with_defaults, algorithms))
    keys = given.pop("track", None)
    listed = algorithms if isinstance(algorithms, list) else []
    envs = [
        line.logged.task(listed, tracked(x, keys), k) for k, x in zip(sources, envs, strict=True)
    ]
    if "improvement" in images and len(algorithms) < 2:
        raise ValueError("--improvement needs two algorithms.")
    given = read_opponents(given)
    if submitted(jrl.experiments.compare, (algorithms, envs), given, [*images, *tables]):
        return
    study = jrl.experiments.compare(algorithms, envs, **given)
    if jax.process_index() == 0:
        print(study)
        for flag, path in images.items():
            save_figure(_FIGURES[flag][0](study), path)
        for path, write in tables.items():
            write(study, path)
            print(f"Wrote {path}")


def tasks_in(stored: dict[str, Any]) -> list[str]:
    """Take a settings file's `env` and `envs` out of it."""
    return [x for key in ("env", "envs") for x in _as_list(stored.pop(key, []), key)]


def per_task(typed: dict[str, Any]) -> dict[str, Any]:
    """Read the flags that take one value, or `TASK=VALUE` for each task."""
    for flag in typed.keys() & {"steps", "metric", "references"}:
        words = typed[flag]
        if len(words) == 1 and "=" not in words[0]:
            typed[flag] = words[0]
            continue
        values = dict(word.rpartition("=")[::2] for word in words)
        if not words or "" in values or len(values) < len(words):
            raise ValueError(f"--{flag} takes one value, or TASK=VALUE once for each task.")
        typed[flag] = {k: x.split(":") if flag == "references" else x for k, x in values.items()}
    return typed


def _is_algorithm(name: str) -> bool:
    if is_code(name):
        found = find(name)
        if isinstance(found, type):
            return issubclass(found, Algorithm) or (_has_call(found) and is_script(instance(name)))
        return isinstance(made := instance(name), Algorithm) or is_script(made)
    known = [*ALGORITHMS, "random", *env_names()]
    if "/" not in name and name.lower() not in map(str.lower, known):
        raise unknown_name(name, known, "algorithm or environment")
    return name.lower() in ALGORITHMS or is_random(name)


def _has_call(cls: type) -> bool:
    return any("__call__" in vars(base) for base in cls.__mro__)


def _with_defaults(algo: Any) -> Any:
    is_name = isinstance(algo, str) and not is_random(algo)
    return ALGORITHMS[match_name(algo, ALGORITHMS, "algorithm")]() if is_name else algo


def _entry(label: str, table: Any) -> tuple[str, dict[str, Any]]:
    """Return the name and the settings in an entry of `[algorithms]`, which may be a name alone."""
    if not isinstance(table, dict):
        return str(table), {}
    stored = flattened(table, f"[algorithms.{label}]")
    return str(stored.pop("algorithm", label)), stored


def _configured(
    label: str,
    name: str,
    stored: dict[str, Any],
    sources: list[str],
    line: Line,
    folder: Path | None,
    preset: bool,
) -> dict[str, Named]:
    """Return an entry of `[algorithms]` for each task."""
    place, by_task = f"[algorithms.{label}]", {}
    player: Any = instance(name) if is_code(name) else name
    if is_baseline(player):
        for key in stored:
            raise ValueError(f"{place} sets {key}, but a baseline has no settings.")
        return {env_of(source, line).name: Named(player, None) for source in sources}
    stored = stored if preset else {"preset": False} | stored
    for key in (key for key in stored if key.startswith(ENV) or key == "track"):
        raise ValueError(f"{place} sets {key}, but all algorithms must meet the same tasks.")
    for source in sources:
        begun = folder and studies.place(folder, label, env_of(source, line).name)
        algo, env, steps, flags, rest, base = read_pair(
            name, source, Line([], [], stored, line.logged), True, begun
        )
        if "zoo" in stored and base.changes_env:
            raise ValueError(f"{place}'s zoo file changes {env.name}, which all must meet alike.")
        by_task[env.name] = Named(
            changed_algorithm(algo, env, merged(rest.stored, {}, flags)), steps
        )
    return by_task


def _writer(path: str) -> Any:
    suffix = match_name(as_path(path).suffix, _TABLES, "type of table")
    check_writable(path)
    return _TABLES[suffix]


def _as_list(value: Any, name: str) -> list[str]:
    values = [value] if isinstance(value, str) else value
    if not isinstance(values, list | tuple) or not all(isinstance(x, str) for x in values):
        raise ValueError(f"{name} must be a list of names, not {value!r}.")
    return list(values)
