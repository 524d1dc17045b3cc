"""The commands that read a checkpoint or a sweep's directory."""

from collections.abc import Callable
from typing import Any

import jax

import jrl.diagnosis
import jrl.experiments
import jrl.storage
import jrl.training
from jrl.algorithms import Algorithm
from jrl.cli.flags import Flag, flags_of_env, parse, split_names
from jrl.cli.lists import assignments, count_or_list
from jrl.cli.outputs import check_image_path, check_output, save_figure
from jrl.cli.tracking import TRACK, tracked
from jrl.cli.user_code import env_in, find, instance, is_code
from jrl.core.inputs import as_int, as_path
from jrl.envs import Env, make
from jrl.experiments import load_results, load_study, plots
from jrl.experiments.bookkeeping.directory import check_holds_no_more, holds_sweep
from jrl.experiments.bookkeeping.studies import holds_study
from jrl.experiments.planning.changes import ENV
from jrl.experiments.reporting.rendering import VIDEO, mp4_library
from jrl.experiments.reporting.tables import CSV
from jrl.storage.exporting import expects
from jrl.storage.rebuilding import MissingCodeError
from jrl.training import Run

_RUN_FLAGS = {
    "seed": Flag(None, "Which run of a sweep.", int),
    "at": Flag(None, "Which grid point of a sweep: gamma=0.9 env_gravity=1.6", tuple[str, ...]),
    "best": Flag(False, "The run's best policy, in a sweep that had --keep-best.", bool),
}
_CODE_FLAGS = {
    name: Flag(None, f"If the run's {name} is your own: module:Name.")
    for name in ("algorithm", "env", "encoder", "actor_encoder", "critic_encoder", "optimizer")
}
_PLAY_FLAGS = {
    "key": Flag(0, "The seed of the episodes.", int),
    "sample": Flag(False, "Draw actions as in training, and not greedily.", bool),
}


def evaluate(args: list[str]) -> None:
    """Score a saved run's greedy policy. Flags such as --env-gravity change the environment."""
    flags = _PLAY_FLAGS | {
        "episodes": Flag(None, "Episodes to play: by default 100, or one to a reset seed.", int),
        "reset_seeds": Flag(None, "A count such as 50, or the seeds: 3,4,5.", tuple[str, ...]),
        "track": TRACK,
    }
    run, options = open_run(evaluate, args, flags)
    played = {"key": _key(options), "episodes": options["episodes"]}
    played["env"] = tracked(options["played"], options["track"])
    played["seeds"] = options["reset_seeds"] and count_or_list(options["reset_seeds"])
    metrics = jrl.training.evaluate(run, **played, metrics=True, sample=options["sample"])
    returns = metrics.pop("return")
    print(f"Mean return {returns.mean():.4g} (deviation {returns.std():.3g}, n={len(returns)})")
    for name, values in metrics.items():
        print(f"Mean {name} {values.mean():.4g}")


def render(args: list[str]) -> None:
    """Draw one episode of a saved run as a video. Flags such as --env-gravity change the env."""
    flags = _PLAY_FLAGS | {
        "output": Flag("episode.gif", "The .gif or .mp4 file to write."),
        "reset_seed": Flag(None, "Draw the episode of this reset seed.", int),
        "max_steps": Flag(500, "Cut the episode here.", int),
    }
    run, options = open_run(render, args, flags)
    check_output(options["output"], VIDEO)
    mp4_library(options["output"])
    episode = jrl.experiments.render(
        run,
        key=_key(options),
        seed=options["reset_seed"],
        env=options["played"],
        max_steps=options["max_steps"],
        sample=options["sample"],
    )
    episode.save(options["output"])
    print(f"Wrote {options['output']}")


def export(args: list[str]) -> None:
    """Write a saved run's policy as a file that JAX, or an ONNX runtime, runs without jrl."""
    flags = {"output": Flag("policy.jax", "The .jax or .onnx file to write.")}
    run, options = open_run(export, args, flags)
    jrl.storage.export(options["output"], run)
    print(f"Wrote {options['output']}. {expects(run)}.")


def diagnose(args: list[str]) -> None:
    """Say what is likely wrong with a sweep's runs or a saved one, and draw their vital signs."""
    flags = {name: _RUN_FLAGS[name] for name in ("seed", "at")} | _CODE_FLAGS
    flags |= {"output": Flag("diagnosis.png", "The image to write.")}
    paths, options = _read(diagnose, args, flags, "PATH")
    if len(paths) != 1:
        raise ValueError("diagnose takes one checkpoint, or one sweep's directory.")
    check_image_path(options["output"])
    is_all = holds_sweep(as_path(paths[0])) and options["seed"] is None and not options["at"]
    subject = load_results(paths[0], **_own(options)) if is_all else _chosen(paths[0], options)
    figure: Any = jrl.diagnosis.diagnose(subject).figure
    save_figure(figure.axes[0], options["output"])


def plot(args: list[str]) -> None:
    """Print the summaries of sweeps or of a comparison, and draw their learning curves."""
    flags = {
        "output": Flag("curves.png", "The image to write."),
        "metric": Flag(None, "What to draw: by default eval_return, or a comparison's metric."),
        "sensitivity": Flag(None, "Draw the final score against this grid axis instead."),
        "csv": Flag(None, "Also write the history to this CSV file."),
    }
    paths, options = _read(plot, args, flags, "DIRECTORY ...")
    if not paths or (len(paths) > 1 and (options["sensitivity"] or options["csv"])):
        raise ValueError("plot takes one or more directories, and with --sensitivity or --csv one.")
    check_image_path(options["output"])
    if options["csv"]:
        check_output(options["csv"], CSV)
    if len(paths) == 1 and holds_study(as_path(paths[0])):
        return _plot_study(load_study(paths[0]), options)
    results = {path: load_results(path) for path in paths}
    print(*results.values(), sep="\n")
    first, metric = results[paths[0]], options["metric"]
    if options["csv"]:
        first.to_csv(options["csv"])
    if options["sensitivity"]:
        ax = plots.sensitivity(first, options["sensitivity"], metric)
    else:
        ax = plots.learning_curves(results, metric) if len(results) > 1 else first.plot(metric)
    save_figure(ax, options["output"])


def _plot_study(study: Any, options: dict[str, Any]) -> None:
    if options["sensitivity"]:
        raise ValueError("--sensitivity needs a sweep with a grid, and not a comparison.")
    if options["metric"]:
        study = study.scored_by(options["metric"])
    print(study)
    if options["csv"]:
        study.to_csv(options["csv"])
    save_figure(study.plot(), options["output"])


def _read(
    command: Callable[..., Any], args: list[str], flags: dict[str, Flag], usage: str
) -> tuple[list[str], dict[str, Any]]:
    paths, args = split_names(args)
    given = parse(args, flags, f"jrl {command.__name__} {usage}", command.__doc__ or "")
    return paths, {name: flag.default for name, flag in flags.items()} | given


def open_run(
    command: Callable[..., Any], args: list[str], flags: dict[str, Flag]
) -> tuple[Run, dict[str, Any]]:
    """Return the run, and the options with the env to play under `"played"`."""
    # Which flags the env has is known only once the run is open.
    starts = [i for i, word in enumerate(args) if word.startswith(("--env-", "--env_"))]
    of_env = [i + j for i in starts for j in range(1 + len(split_names(args[i + 1 :])[0]))]
    of_env = of_env if "key" in flags else []
    others = [word for index, word in enumerate(args) if index not in of_env]
    paths, options = _read(command, others, _RUN_FLAGS | _CODE_FLAGS | flags, "PATH")
    if len(paths) != 1:
        raise ValueError(f"{command.__name__} takes one checkpoint, or one sweep's directory.")
    run = _chosen(paths[0], options)
    usage = f"jrl {command.__name__} PATH"
    changes = parse([args[i] for i in of_env], flags_of_env(run.env), usage, "") if of_env else {}
    played = make(run.env, **{name.removeprefix(ENV): x for name, x in changes.items()})
    return run, options | {"played": played}


def _own(options: dict[str, Any]) -> dict[str, Any]:
    named = {name: options[name] for name in _CODE_FLAGS if options[name]}
    return {"algo" if k == "algorithm" else k: _code(k, text) for k, text in named.items()}


def _chosen(path: str, options: dict[str, Any]) -> Run:
    own, labels = _own(options), assignments(options["at"] or ())
    try:
        return open_path(path, own, options["seed"], labels, options.get("best", False))
    except MissingCodeError as error:
        wanted = (f"--{'algorithm' if x == 'algo' else x} module:Name" for x in error.names)
        raise ValueError(f"The run holds code of your own. Add {' '.join(wanted)}.") from None


def open_for(path: str, algo: Algorithm[Any], env: Env) -> Run:
    """Open a run to start from, with any code that it needs taken from `algo` and `env`."""
    try:
        return open_path(path, {}, None, {})
    except MissingCodeError as error:
        known = vars(algo) | {"algo": type(algo), "env": env}
        return open_path(
            path, {name: known[name] for name in error.names if name in known}, None, {}
        )


def open_path(
    path: str, own: dict[str, Any], seed: Any, labels: dict[str, str], best: bool = False
) -> Run:
    if holds_sweep(as_path(path)):
        results = load_results(path, **own)
        return (results.best_run if best else results.run)(seed, **labels)
    check_holds_no_more(as_path(path))
    if seed or labels or best:
        raise ValueError(f"--seed, --at and --best choose a run of a sweep, but {path} is not one.")
    return jrl.storage.load(path, **own)


def _code(name: str, text: str) -> Any:
    if not is_code(text):
        raise ValueError(f"--{name} must be module:Name, not {text!r}.")
    # An optimizer's factory is used as it is.
    return {"optimizer": find, "env": env_in}.get(name, instance)(text)


def _key(options: dict[str, Any]) -> jax.Array:
    return jax.random.key(as_int(options["key"], "key", minimum=0))
