"""An algorithm and its env, from names, a settings file and flags."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import jax

from jrl.algorithms import ALGORITHMS, Algorithm
from jrl.algorithms.base.addon import as_addons
from jrl.algorithms.base.algorithm import encoders_of
from jrl.cli.cluster import SLURM
from jrl.cli.flags import Flag, flags_of, flags_of_env, names_in, parse_known, split_names
from jrl.cli.in_force import Base, defaults_of, values_of
from jrl.cli.lists import count_or_list
from jrl.cli.logs import DATA_FLAGS, NO_ENV, Logged
from jrl.cli.settings_file import named_in, read_settings
from jrl.cli.tracking import TRACK, tracked
from jrl.cli.user_code import env_in, instance, is_code
from jrl.core import signals
from jrl.core.inputs import as_bool, as_path, match_name
from jrl.envs import Env, make
from jrl.experiments.bookkeeping.named import has_begun, named, task_of
from jrl.experiments.planning.changes import ENV, configs_of
from jrl.presets import find_preset, from_zoo
from jrl.storage.plain import revive
from jrl.training.checks import check_algorithm
from jrl.training.run import EVAL_EPISODES

STEPS = 200_000
WORDS = tuple[str, ...]

FIRST_FLAGS = {
    "settings": Flag(None, "A TOML file of settings, which the other flags override."),
    "distributed": Flag(False, "Share the runs with a cluster job's other processes."),
}
BASE_FLAGS = {
    "preset": Flag(True, "Begin with the pair's preset, if it has one."),
    "zoo": Flag(None, "Begin with this YAML file of RL Baselines3 Zoo, and no preset."),
    "zoo_entry": Flag(None, "That file's entry to read. By default it is the env's own."),
}
SHARED_FLAGS = {
    "seeds": Flag(8, "A count such as 8, or the seeds: 3,4,5 or [3].", WORDS),
    "directory": Flag(None, "Checkpoint here, and carry on from here."),
    "slurm": SLURM,
    "eval_episodes": Flag(EVAL_EPISODES, "Greedy episodes behind each point.", int),
    "progress": Flag(True, "Show a progress bar, or in a log file a line for each evaluation."),
    "tensorboard": Flag(None, "Write each evaluation to this folder, for TensorBoard."),
    "wandb": Flag(None, "Log each run to this project of Weights & Biases."),
}
VIDEOS = Flag(0, "Send the loggers this many episodes of the first seed.", int)
KEEP_BEST = Flag(None, "Keep each run's best policy, by eval_return or the metric named.", WORDS)
KEEP_REPLAY = Flag(True, "Keep finished runs' replay buffers in --directory, to train on.")


class Line(NamedTuple):
    """A command line: the words before the flags, the flags, and what its settings file holds."""

    names: list[str]
    args: list[str]
    stored: dict[str, Any]
    logged: Logged = Logged()

    @property
    def text(self) -> str:
        """The names that it sets or varies, spelled as fields are."""
        typed = [x.partition("=")[0] for x in self.args if x.startswith("--") or "=" in x]
        tables = [key for x in self.stored.values() if isinstance(x, dict) for key in x]
        return " ".join([*typed, *self.stored, *tables]).lower().replace("-", "_")

    @property
    def sources(self) -> dict[str, Iterable[str]]:
        """The names that its file sets, and those that its flags do."""
        return {"settings file": list(self.stored), "flag": names_in(self.args)}

    @property
    def asks_for_help(self) -> bool:
        return bool({"-h", "--help"} & set(self.args))


def read_line(args: list[str]) -> Line:
    """Act on the flags that must come before all else."""
    names, words = split_names(args)
    first, args = parse_known(words, FIRST_FLAGS)
    stored = read_settings(first["settings"]) if "settings" in first else {}
    for flag in stored.keys() & FIRST_FLAGS:
        raise ValueError(f"{flag} is a flag of the command, and cannot be in a settings file.")
    if first.get("distributed"):
        jax.distributed.initialize()
        signals.reclaim()
    logged, args = _gather(args, stored, DATA_FLAGS)
    return Line(names, args, stored, Logged.read(logged))


class Setup(NamedTuple):
    """A pair, the preset's steps, the pair's flags, what is left of the line, and its base."""

    algo: Algorithm[Any]
    env: Env
    steps: Any
    flags: dict[str, Flag]
    line: Line
    base: Base


def set_up(
    name: str, source: str, line: Line, preset: bool = True, directory: Path | None = None
) -> Setup:
    """Return `read_pair`, with `STEPS` where there is no preset."""
    setup = read_pair(name, source, line, preset, directory)
    return setup._replace(steps=setup.steps or STEPS)


def read_pair(name: str, source: str, line: Line, preset: bool, directory: Path | None) -> Setup:
    """The env's flags choose the preset, and its encoders and add-ons give the other flags.

    Work in `directory`, which is by default the line's own, takes the preset's place.
    """
    own, env, stored = (
        instance(name) if is_code(name) else None,
        env_of(source, line),
        dict(line.stored),
    )
    name = name if own else match_name(name, ALGORITHMS, "algorithm")
    env_flags = flags_of_env(env)
    changes, args = _gather(line.args, stored, env_flags)
    bare, env = env, make(env, **{k.removeprefix(ENV): value for k, value in changes.items()})
    asked, args = _gather(args, stored, BASE_FLAGS)
    wants_preset = _wants_preset(asked, is_own=own is not None)
    if own:
        algo, steps, origin = own, None, name
    elif "zoo" in asked:
        found = from_zoo(name, env, asked["zoo"], asked.get("zoo_entry"))
        (algo, steps), env, origin = found, found.env, f"zoo file, {found.entry}"
    elif not wants_preset:
        algo, steps, origin = ALGORITHMS[name](), None, "default"
    else:
        directory = directory or directory_of(line)
        env = task_of([name], env, directory) if preset else env
        algo, steps = named(name, env if preset else None, directory, line.text)
        origin = "preset" if preset and find_preset(name, env) else "default"
        origin = "directory" if has_begun(name, directory) else origin
    check_algorithm(algo)
    asked, args = _gather(args, stored, {"track": TRACK})
    env = tracked(env, asked.get("track"))
    base = Base(origin, values_of(algo, env, steps or STEPS), defaults_of(algo, bare))
    encoders, args = _gather(args, stored, {k: flags_of(algo)[k] for k in encoders_of(algo)})
    # A field inside an encoder that a flag gives overrides the file's, as any flag does.
    stored = {name: x for name, x in stored.items() if name not in set(named_in(encoders))}
    algo = algo.replace(**{field: _encoder(field, value) for field, value in encoders.items()})
    as_words = {k: x._replace(hint=WORDS) for k, x in flags_of(algo).items() if k == "addons"}
    addons, args = _gather(args, stored, as_words)
    algo = algo.replace(**{field: _addons(value) for field, value in addons.items()})
    flags, env = flags_of(algo), line.logged.task([algo], env, source)
    for outer, config in configs_of(algo, env).items():
        flags |= flags_of(config, f"{outer}.")
    return Setup(
        algo,
        env,
        steps,
        flags | env_flags | {"track": TRACK},
        line._replace(args=args, stored=stored),
        base,
    )


def _wants_preset(asked: dict[str, Any], is_own: bool) -> bool:
    wanted = as_bool(asked.get("preset", "zoo" not in asked), "preset")
    if "zoo" in asked and (wanted or is_own):
        other = "an algorithm of your own" if is_own else "--preset"
        raise ValueError(f"--zoo sets all of an algorithm's settings, so it excludes {other}.")
    if "zoo_entry" in asked and "zoo" not in asked:
        raise ValueError("--zoo-entry names an entry of a file. Give that with --zoo.")
    return wanted


def directory_of(line: Line) -> Path | None:
    given = _gather(line.args, dict(line.stored), {"directory": SHARED_FLAGS["directory"]})[0]
    return None if given.get("directory") is None else as_path(given["directory"])


def env_of(source: str, line: Line) -> Env:
    return make(
        line.logged.data if source == NO_ENV else env_in(source) if is_code(source) else source
    )


def merged(stored: dict[str, Any], typed: dict[str, Any], known: Iterable[str]) -> dict[str, Any]:
    """Return the file's settings under the typed ones, with the flags that take words read."""
    for name in typed.keys() & {"seeds", "fresh_seeds"}:
        typed[name] = count_or_list(typed[name])
    if "keep_best" in typed:
        typed["keep_best"] = " ".join(typed["keep_best"]) or True
    return {match_name(key, known, "setting"): value for key, value in stored.items()} | typed


def _gather(
    args: list[str], stored: dict[str, Any], flags: dict[str, Flag]
) -> tuple[dict[str, Any], list[str]]:
    """Take `flags` out of the file's settings and out of `args`, and return the rest of `args`."""
    typed, rest = parse_known(args, flags)
    from_file = {flag: stored.pop(flag.lower()) for flag in flags if flag.lower() in stored}
    return from_file | typed, rest


def _addons(given: Any) -> list[Any]:
    """Each is a name, JSON or `module:Name`."""

    def read(word: Any) -> Any:
        if not isinstance(word, str) or is_code(word):
            return as_addons(instance(word) if is_code(word) else word, "addons")
        if word.startswith(("[", "{")):
            return as_addons(json.loads(word), "addons")
        return [x for name in word.split(",") for x in as_addons(name, "addons")]

    return [
        x for word in (given if isinstance(given, list | tuple) else [given]) for x in read(word)
    ]


def _encoder(field: str, value: Any) -> Any:
    if is_code(value):
        return instance(value)
    if isinstance(value, str) and value.lower() != "none":
        raise ValueError(
            f'{field} must be JSON, such as {{"class": "RecurrentEncoderConfig"}}, or '
            f"module:Name, not {value!r}."
        )
    return revive(value)
