"""`jrl train`."""

import contextlib
import typing
from typing import Any

import jax

from jrl.algorithms import ALGORITHMS, Algorithm
from jrl.algorithms.base.algorithm import encoders_of
from jrl.algorithms.presets import find_preset
from jrl.cli.flags import Flag, flags_of, flags_of_env, parse, parse_known, split_names
from jrl.cli.lists import assignments, axis_values, split_list
from jrl.cli.outputs import check_image_path, save_figure
from jrl.cli.settings_file import named_in, overridden, read_settings
from jrl.cli.stored import open_for
from jrl.cli.tensorboard import TensorBoard
from jrl.cli.user_code import instance, is_code
from jrl.core import signals
from jrl.core.fields import plain_type
from jrl.core.inputs import match_name
from jrl.envs import Env, make
from jrl.experiments import sweep
from jrl.experiments.planning.changes import ENV, changed_algorithm, configs_of
from jrl.storage.plain import revive
from jrl.training.checks import check_algorithm
from jrl.training.run import EVAL_EPISODES, EVALUATIONS

STEPS = 200_000

_SWEEP_FLAGS = {
    "seeds": Flag(8, "A count such as 8, or the seeds: 3,4,5 or [3].", tuple[str, ...]),
    "grid": Flag(None, "Axes to vary: gamma=0.9,0.99 env_gravity=9.8,1.6", tuple[str, ...]),
    "directory": Flag(None, "Checkpoint here, and carry on from here."),
    "evaluations": Flag(EVALUATIONS, "Points in the learning curve.", int),
    "eval_episodes": Flag(EVAL_EPISODES, "Greedy episodes behind each point.", int),
    "progress": Flag(True, "Show a progress bar, or in a log file a line for each evaluation."),
}
_FILE_FLAGS = {
    "plot": Flag(None, "Write the learning curve to this image file."),
    "tensorboard": Flag(None, "Write each evaluation to this folder, for TensorBoard."),
    "start_from": Flag(None, "Begin with the weights of this checkpoint, or sweep of one run."),
}
_FIRST_FLAGS = {
    "settings": Flag(None, "A TOML file of settings, which the other flags override."),
    "distributed": Flag(False, "Share the runs with a cluster job's other processes."),
}


def train(args: list[str]) -> None:
    """Train an algorithm on an environment, over several seeds.

    The defaults are those of the preset for the pair, if there is one. An algorithm, an
    environment or an encoder of your own is named as module:Name.
    """
    names, words = split_names(args)
    first, args = parse_known(words, _FIRST_FLAGS)
    stored = read_settings(first["settings"]) if "settings" in first else {}
    from_file = [stored.pop(name) for name in ("algorithm", "env") if name in stored]
    names = names or from_file
    if len(names) != 2 and not {"-h", "--help"} & set(args):
        raise ValueError("train takes an algorithm and an environment: jrl train dqn CartPole-v1")
    if first.get("distributed"):
        jax.distributed.initialize()
        signals.reclaim()
    name, source = [*names, *["dqn", "CartPole-v1"][len(names) :]][:2]
    own = instance(name) if is_code(name) else None
    name = name if own else match_name(name, ALGORITHMS, "algorithm")
    env = make(instance(source) if is_code(source) else source)

    # The env's flags choose the preset, and the preset and encoders give the other flags.
    env_flags = flags_of_env(env)
    changes, args = _gather(args, stored, env_flags)
    env = make(env, **{flag.removeprefix(ENV): value for flag, value in changes.items()})
    found = find_preset(name, env) if len(names) > 1 and not own else None
    algo, steps = (found.build(), found.steps) if found else (own or ALGORITHMS[name](), STEPS)
    check_algorithm(algo)
    encoders, args = _gather(args, stored, {k: flags_of(algo)[k] for k in encoders_of(algo)})
    # A field inside an encoder that a flag gives overrides the file's, as any flag does.
    stored = {name: x for name, x in stored.items() if name not in set(named_in(encoders))}
    algo = algo.replace(**{field: _encoder(field, value) for field, value in encoders.items()})
    sweep_flags = {"steps": Flag(steps, "Environment transitions of each run.", int)} | _SWEEP_FLAGS
    flags = sweep_flags | _FILE_FLAGS | _FIRST_FLAGS | _algorithm_flags(algo, env) | env_flags
    typed = parse(args, flags, "jrl train ALGORITHM ENV", train.__doc__ or "")
    given = {match_name(key, flags, "setting"): value for key, value in stored.items()}
    given |= _lists(typed, flags)
    _check_grid(given.get("grid"), words, flags)

    plot, logs, start = (given.pop(flag, None) for flag in _FILE_FLAGS)
    options: dict[str, Any] = {"steps": steps} | {
        flag: given.pop(flag) for flag in sweep_flags if flag in given
    }
    for flag in given.keys() & _FIRST_FLAGS:
        raise ValueError(f"{flag} is a flag of the command, and cannot be in a settings file.")
    algo = changed_algorithm(algo, env, given)
    if plot is not None:
        check_image_path(plot)
    if start is not None:
        options["start_from"] = open_for(start, algo, env)
    with contextlib.ExitStack() as stack:
        if logs is not None:
            options["callback"] = stack.enter_context(contextlib.closing(TensorBoard(logs)))
        results = sweep(algo, env, **options)
    if jax.process_index() == 0:
        print(results)
        if plot is not None:
            save_figure(results.plot(), plot)


def _gather(
    args: list[str], stored: dict[str, Any], flags: dict[str, Flag]
) -> tuple[dict[str, Any], list[str]]:
    """Take `flags` out of the file's settings and out of `args`, and return the rest of `args`."""
    typed, rest = parse_known(args, flags)
    return {
        flag: stored.pop(flag.lower()) for flag in flags if flag.lower() in stored
    } | typed, rest


def _check_grid(grid: Any, words: list[str], flags: dict[str, Flag]) -> None:
    """Refuse a flag that the grid would override."""
    varied = {
        name: flags[name] for name in overridden(flags, grid if isinstance(grid, dict) else ())
    }
    for name in parse_known(words, varied)[0]:
        raise ValueError(f"{name} is both a flag and an axis of the grid. Leave out one of them.")


def _encoder(field: str, value: Any) -> Any:
    if is_code(value):
        return instance(value)
    if isinstance(value, str) and value.lower() != "none":
        raise ValueError(
            f'{field} must be JSON, such as {{"class": "RecurrentEncoderConfig"}}, or '
            f"module:Name, not {value!r}."
        )
    return revive(value)


def _algorithm_flags(algo: Algorithm[Any], env: Env) -> dict[str, Flag]:
    flags = flags_of(algo)
    for name, config in configs_of(algo, env).items():
        flags |= flags_of(config, f"{name}.")
    return flags


def _lists(typed: dict[str, Any], flags: dict[str, Flag]) -> dict[str, Any]:
    """Read the flags that take several words."""
    if "seeds" in typed:
        text = " ".join(typed["seeds"])
        typed["seeds"] = split_list([text]) if set(text) & set(" ,[(") else text
    if "grid" in typed:
        lists = {name.lower() for name, flag in flags.items() if _is_list(flag)}
        axes = assignments(typed["grid"]).items()
        typed["grid"] = {k: axis_values(k, text, k.lower() in lists) for k, text in axes}
    return typed


def _is_list(flag: Flag) -> bool:
    is_sequence = isinstance(flag.default, tuple | list) or getattr(flag.default, "ndim", 0) > 0
    return is_sequence or typing.get_origin(plain_type(flag.hint)) is tuple
