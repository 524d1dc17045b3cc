"""The commands that read a checkpoint or a sweep's directory."""

from collections.abc import Callable
from typing import Any

import jax

import jrl.experiments
import jrl.storage
import jrl.training
from jrl.cli.flags import Flag, parse, split_names
from jrl.cli.lists import assignments
from jrl.cli.outputs import check_image_path, check_writable, save_figure
from jrl.core.inputs import as_int, as_path, match_name
from jrl.experiments import load_results, plots
from jrl.experiments.stores.directory import holds_sweep
from jrl.training import Run

_RUN_FLAGS = {
    "seed": Flag(None, "Which run of a sweep.", int),
    "at": Flag(None, "Which grid point of a sweep: gamma=0.9 env_gravity=1.6", tuple[str, ...]),
}
_KEY_FLAG = {"key": Flag(0, "The seed of the episodes.", int)}


def evaluate(args: list[str]) -> None:
    """Score a saved run's greedy policy."""
    flags = _KEY_FLAG | {"episodes": Flag(100, "Episodes to play.", int)}
    run, options = _open_run(evaluate, args, flags)
    returns = jrl.training.evaluate(run, key=_key(options), episodes=options["episodes"])
    print(f"Mean return {returns.mean():.4g} (deviation {returns.std():.3g}, n={len(returns)})")


def render(args: list[str]) -> None:
    """Draw one episode of a saved run as a GIF."""
    flags = _KEY_FLAG | {
        "output": Flag("episode.gif", "The file to write."),
        "max_steps": Flag(500, "Cut the episode here.", int),
    }
    run, options = _open_run(render, args, flags)
    match_name(as_path(options["output"]).suffix, [".gif"], "image type")
    check_writable(options["output"])
    episode = jrl.experiments.render(run, key=_key(options), max_steps=options["max_steps"])
    episode.save(options["output"])
    print(f"Wrote {options['output']}")


def export(args: list[str]) -> None:
    """Write a saved run's policy as a file that JAX runs without jrl."""
    run, options = _open_run(export, args, {"output": Flag("policy.jax", "The file to write.")})
    jrl.storage.export(options["output"], run)
    print(f"Wrote {options['output']}")


def plot(args: list[str]) -> None:
    """Print the summaries of one or more sweeps, and draw their learning curves together."""
    flags = {
        "output": Flag("curves.png", "The image to write."),
        "metric": Flag("eval_return", "What to draw."),
        "sensitivity": Flag(None, "Draw the final score against this grid axis instead."),
        "csv": Flag(None, "Also write the history to this CSV file."),
    }
    paths, options = _read(plot, args, flags, "DIRECTORY ...")
    if not paths or (len(paths) > 1 and (options["sensitivity"] or options["csv"])):
        raise ValueError("plot takes one or more directories, and with --sensitivity or --csv one.")
    results = {path: load_results(path) for path in paths}
    check_image_path(options["output"])
    print(*results.values(), sep="\n")
    first, metric = results[paths[0]], options["metric"]
    if options["csv"]:
        check_writable(options["csv"])
        first.to_csv(options["csv"])
    if options["sensitivity"]:
        ax = plots.sensitivity(first, options["sensitivity"], metric)
    else:
        ax = plots.learning_curves(results, metric) if len(results) > 1 else first.plot(metric)
    save_figure(ax, options["output"])


def _read(
    command: Callable[..., Any], args: list[str], flags: dict[str, Flag], usage: str
) -> tuple[list[str], dict[str, Any]]:
    paths, args = split_names(args)
    given = parse(args, flags, f"jrl {command.__name__} {usage}", command.__doc__ or "")
    return paths, {name: flag.default for name, flag in flags.items()} | given


def _open_run(
    command: Callable[..., Any], args: list[str], flags: dict[str, Flag]
) -> tuple[Run, dict[str, Any]]:
    paths, options = _read(command, args, _RUN_FLAGS | flags, "PATH")
    if len(paths) != 1:
        raise ValueError(f"{command.__name__} takes one checkpoint, or one sweep's directory.")
    if holds_sweep(as_path(paths[0])):
        labels = assignments(options["at"] or ())
        return load_results(paths[0]).run(options["seed"], **labels), options
    if options["seed"] or options["at"]:
        raise ValueError(f"--seed and --at choose a run of a sweep, but {paths[0]} is not one.")
    return jrl.storage.load(paths[0]), options


def _key(options: dict[str, Any]) -> jax.Array:
    return jax.random.key(as_int(options["key"], "key", minimum=0))
