"""`jrl train`."""

import itertools
from pathlib import Path
from typing import Any

from jrl.algorithms import ALGORITHMS, Algorithm
from jrl.algorithms.presets import find_preset
from jrl.cli.flags import Flag, flags_of, parse, parse_known
from jrl.envs import make
from jrl.envs.registry import keywords
from jrl.experiments import sweep
from jrl.inputs import match_name
from jrl.networks.config import ModelConfig
from jrl.networks.defaults import DEFAULT_MLP
from jrl.settings import field_types
from jrl.training.run import EVAL_EPISODES, EVALUATIONS

STEPS = 200_000

_SWEEP_FLAGS = {
    "seeds": Flag(8, "A count, or two or more seeds.", tuple[int, ...]),
    "evaluations": Flag(EVALUATIONS, "Points in the learning curve.", int),
    "eval_episodes": Flag(EVAL_EPISODES, "Greedy episodes behind each point.", int),
    "progress": Flag(True, "Show a progress bar."),
}
_PLOT_FLAG = {"plot": Flag(None, "Write the learning curve to this image file.")}


def train(args: list[str]) -> None:
    """Train an algorithm on an environment, over several seeds.

    The defaults are those of the preset for the pair, if there is one.
    """
    names = list(itertools.takewhile(lambda word: not word.startswith("-"), args))
    asks_help = "-h" in args or "--help" in args
    if len(names) != 2 and not asks_help:
        raise ValueError("train takes an algorithm and an environment: jrl train dqn CartPole-v1")
    name = match_name(names[0] if names else "dqn", ALGORITHMS, "algorithm")
    env_name, args = names[1] if len(names) > 1 else "CartPole-v1", args[len(names) :]
    env_flags = {
        f"env_{keyword}": Flag(value, f"The environment's {keyword}.", type(value))
        for keyword, value in keywords(env_name).items()
    }
    # The env's flags choose the preset, and the preset gives the defaults of the other flags.
    changes, args = parse_known(args, env_flags)
    env = make(env_name, **{flag.removeprefix("env_"): value for flag, value in changes.items()})
    found = find_preset(name, env) if len(names) > 1 else None
    algo, steps = (found.build(), found.steps) if found else (ALGORITHMS[name](), STEPS)
    sweep_flags = {"steps": Flag(steps, "Environment transitions of each run.", int)} | _SWEEP_FLAGS
    flags = sweep_flags | _PLOT_FLAG | _algorithm_flags(algo) | env_flags
    given = parse(args, flags, "jrl train ALGORITHM ENV", train.__doc__ or "")

    plot = given.pop("plot", None)
    options: dict[str, Any] = {"steps": steps} | _take(given, sweep_flags)
    if len(options.get("seeds", ())) == 1:
        (options["seeds"],) = options["seeds"]
    algo = _with_flags(algo, given)
    if plot is not None:
        check_image_path(plot)

    results = sweep(algo, env, **options)
    print(results)
    if plot is not None:
        results.plot().get_figure(root=True).savefig(plot, dpi=150)  # type: ignore[union-attr]
        print(f"Wrote {plot}")


def check_image_path(path: str) -> None:
    """Find out before training, rather than after, whether the figure can be written."""
    from matplotlib.backend_bases import FigureCanvasBase

    suffixes = [f".{suffix}" for suffix in FigureCanvasBase.get_supported_filetypes()]
    match_name(Path(path).suffix, suffixes, "image type")
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    existed = Path(path).exists()
    Path(path).open("ab").close()
    if not existed:
        Path(path).unlink()


def _encoders(algo: Algorithm[Any]) -> dict[str, ModelConfig]:
    names = [name for name in field_types(type(algo)) if name.endswith("encoder")]
    return {name: getattr(algo, name) or DEFAULT_MLP for name in names}


def _algorithm_flags(algo: Algorithm[Any]) -> dict[str, Flag]:
    flags = flags_of(algo)
    for name, config in _encoders(algo).items():
        del flags[name]
        flags |= flags_of(config, f"{name}.")
    return flags


def _with_flags(algo: Algorithm[Any], given: dict[str, Any]) -> Algorithm[Any]:
    for name, config in _encoders(algo).items():
        if changes := _take(given, flags_of(config, f"{name}.")):
            given[name] = config.replace(**{key.partition(".")[2]: v for key, v in changes.items()})
    return algo.replace(**given)


def _take(given: dict[str, Any], flags: dict[str, Flag]) -> dict[str, Any]:
    """Remove the entries of `given` that belong to `flags`, and return them."""
    return {name: given.pop(name) for name in flags if name in given}
