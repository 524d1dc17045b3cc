"""`jrl train`."""

from typing import Any

import jax

from jrl.algorithms.base.algorithm import Algorithm
from jrl.cli.cluster import submitted
from jrl.cli.flags import Flag, parse, parse_known, takes_list
from jrl.cli.in_force import show
from jrl.cli.lists import assignments, axis_values
from jrl.cli.logs import DATA_FLAGS
from jrl.cli.opponents import OPPONENTS, read_opponents
from jrl.cli.outputs import check_image_path, save_figure
from jrl.cli.settings_file import overridden
from jrl.cli.setup import (
    BASE_FLAGS,
    FIRST_FLAGS,
    KEEP_BEST,
    KEEP_REPLAY,
    SHARED_FLAGS,
    VIDEOS,
    WORDS,
    Line,
    merged,
    read_line,
    set_up,
)
from jrl.cli.stored import open_for
from jrl.cli.user_code import is_code
from jrl.experiments import sweep
from jrl.experiments.planning.changes import changed_algorithm
from jrl.training.run import EVALUATIONS
from jrl.training.transfer import network_fields

_SWEEP_FLAGS = SHARED_FLAGS | {
    "grid": Flag(None, "Axes to vary: gamma=0.9,0.99 env_gravity=9.8,1.6", WORDS),
    "evaluations": Flag(EVALUATIONS, "Points in the learning curve.", int),
    "keep_best": KEEP_BEST,
    "keep_replay": KEEP_REPLAY,
    "videos": VIDEOS,
    "opponents": OPPONENTS,
    "devices": Flag(None, "Split each run over this many devices, or over all."),
}
_FILE_FLAGS = {
    "plot": Flag(None, "Write the learning curve to this image file."),
    "start_from": Flag(None, "Begin with the networks of this checkpoint, or sweep of one run."),
}


def train(args: list[str]) -> None:
    """Train an algorithm on an environment, over several seeds.

    The defaults are those of the preset for the pair, if there is one, or of the work in
    --directory. --no-preset and --zoo take their place. An algorithm, an environment or an encoder
    of your own is named as module:Name.
    """
    line = read_line(args)
    from_file = [line.stored.pop(name) for name in ("algorithm", "env") if name in line.stored]
    names = line.names or from_file
    names = names and [names[0], *line.logged.sources(names[1:])]
    if len(names) != 2 and not line.asks_for_help:
        raise ValueError("train takes an algorithm and an environment: jrl train dqn CartPole-v1")
    name, source = [*names, *["dqn", "CartPole-v1"][len(names) :]][:2]
    algo, env, steps, of_pair, rest, base = set_up(name, source, line, preset=len(names) > 1)
    sweep_flags = {
        "steps": Flag(steps, "Transitions of each run, or offline its updates.", int)
    } | _SWEEP_FLAGS
    flags = sweep_flags | _FILE_FLAGS | DATA_FLAGS | FIRST_FLAGS | BASE_FLAGS | of_pair
    typed = parse(rest.args, flags, "jrl train ALGORITHM ENV", train.__doc__ or "")
    if "grid" in typed:
        axes = assignments(typed["grid"]).items()
        typed["grid"] = {k: axis_values(k, text, takes_list(flags, k)) for k, text in axes}
    given = merged(rest.stored, typed, flags)
    check_not_varied(given.get("grid"), line.args, flags, "an axis of the grid")

    plot, start = (given.pop(flag, None) for flag in _FILE_FLAGS)
    options: dict[str, Any] = {"steps": steps}
    options |= {flag: given.pop(flag) for flag in sweep_flags if flag in given}
    algo = changed_algorithm(algo, env, given)
    if plot is not None:
        check_image_path(plot)
    taken: list[str] = []
    if start is not None:
        options["start_from"] = run = open_for(start, algo, env)
        taken = [] if is_code(name) else _of_networks(run.algo, algo, line)
        algo = algo.replace(**{field: getattr(run.algo, field) for field in taken})
    varied = {"grid": options.get("grid") or ()}
    show(base, algo, env, options["steps"], {"--start-from": taken} | line.sources | varied)
    if submitted(sweep, (algo, env), options := read_opponents(options), [plot]):
        return
    results = sweep(algo, env, **options)
    if jax.process_index() == 0:
        print(results)
        if plot is not None:
            save_figure(results.plot(), plot)


def _of_networks(trained: Algorithm[Any], algo: Algorithm[Any], line: Line) -> list[str]:
    """A preset's networks could not take the weights, so they give way. Those of `line` do not."""
    return [field for field in network_fields(algo, trained) if field not in line.text]


def check_not_varied(varied: Any, words: list[str], flags: dict[str, Flag], what: str) -> None:
    """Refuse a flag that a grid or a space would override."""
    names = overridden(flags, varied if isinstance(varied, dict) else ())
    for name in parse_known(words, {name: flags[name] for name in names})[0]:
        raise ValueError(f"{name} is both a flag and {what}. Leave out one of them.")
