"""`jrl tune`."""

from typing import Any

import jax

import jrl.experiments
from jrl.cli.cluster import submitted
from jrl.cli.compare import per_task, tasks_in
from jrl.cli.flags import Flag, parse, takes_list
from jrl.cli.in_force import show
from jrl.cli.lists import assignments, axis_values
from jrl.cli.logs import DATA_FLAGS
from jrl.cli.opponents import OPPONENTS, read_opponents
from jrl.cli.outputs import check_image_path, check_output, save_figure
from jrl.cli.setup import BASE_FLAGS, FIRST_FLAGS, SHARED_FLAGS, WORDS, merged, read_line, set_up
from jrl.cli.train import check_not_varied
from jrl.experiments.planning.changes import changed_algorithm
from jrl.experiments.planning.space import usual_space
from jrl.experiments.reporting.tables import CSV, as_csv

_TUNE_FLAGS = SHARED_FLAGS | {
    "space": Flag(None, "Ranges and choices: learning_rate=1e-4:1e-2:log batch_size=64,128", WORDS),
    "trials": Flag(64, "The number of trials, with the start.", int),
    "seeds": Flag(3, "The seeds of each trial: a count such as 3, or 3,4,5.", WORDS),
    "finalists": Flag(4, "The best trials, which get more seeds.", int),
    "fresh_seeds": Flag(None, "Where the winner meets the start. By default 16 to 64.", WORDS),
    "metric": Flag(
        None, "What to raise in place of eval_return, or as --metric=-loss to lower.", WORDS
    ),
    "references": Flag(None, "For several tasks, what counts as 0 and 1: TASK=LOW:HIGH", WORDS),
    "sampler": Flag("tpe", "tpe or random."),
    "opponents": OPPONENTS,
    "sampler_seed": Flag(0, "The sampler's seed.", int),
    "batch": Flag(8, "Trials that are chosen at once and train together.", int),
    "stop_early": Flag(True, "Stop weak trials at a quarter and at half of their steps."),
}
_FILE_FLAGS = {
    "plot": Flag(None, "Write the search's progress to this image file."),
    "effects": Flag(None, "Write each setting's effect to this image file."),
    "csv": Flag(None, "Write the trials to this CSV file."),
}


def tune(args: list[str]) -> None:
    """Search an algorithm's settings, on one environment or several.

    Without --space, its main settings are searched around their values. What is not searched
    is set as for train. On several environments no preset applies.
    """
    line = read_line(args)
    from_file = [*filter(None, [line.stored.pop("algorithm", None)]), *tasks_in(line.stored)]
    names: list[str] = line.names or from_file
    names = names and [names[0], *line.logged.sources(names[1:])]
    if len(names) < 2 and not line.asks_for_help:
        raise ValueError("tune takes an algorithm and environments: jrl tune dqn CartPole-v1")
    name, *sources = names + ["dqn", "CartPole-v1"][len(names) :]
    setups = [set_up(name, source, line, preset=len(names) == 2) for source in sources]
    algo, env, steps, of_pair, rest, base = setups[0]
    if base.source.startswith("zoo") and len({each.base.source for each in setups}) > 1:
        raise ValueError("One search has one set of settings. Choose them with --zoo-entry.")
    tune_flags = {
        "steps": Flag(steps, "Transitions of each run, or TASK=STEPS.", WORDS)
    } | _TUNE_FLAGS
    flags = tune_flags | _FILE_FLAGS | DATA_FLAGS | FIRST_FLAGS | BASE_FLAGS | of_pair
    typed = per_task(parse(rest.args, flags, "jrl tune ALGORITHM ENV ...", tune.__doc__ or ""))
    if "space" in typed:
        typed["space"] = {
            k: _dimension(k, x, flags) for k, x in assignments(typed["space"]).items()
        }
    given = merged(rest.stored, typed, flags)
    check_not_varied(given.get("space", {}), line.args, flags, "in the space")

    plot, effects, csv = (given.pop(flag, None) for flag in _FILE_FLAGS)
    options: dict[str, Any] = {"steps": steps}
    options |= {flag: given.pop(flag) for flag in tune_flags if flag in given}
    for path in (path for path in (plot, effects) if path is not None):
        check_image_path(path)
    if csv is not None:
        check_output(csv, CSV)
    envs = [setup.env for setup in setups]
    algo = changed_algorithm(algo, env, given)
    show(
        base,
        algo,
        env,
        options["steps"],
        line.sources | {"space": options.get("space") or usual_space(algo)},
    )
    options = read_opponents(options)
    if submitted(jrl.experiments.tune, (algo, envs), options, [plot, effects, csv]):
        return
    tuned = jrl.experiments.tune(algo, envs, **options)
    if jax.process_index() == 0:
        print(tuned)
        for path, draw in (plot, tuned.plot), (effects, tuned.plot_effects):
            if path is not None:
                save_figure(draw(), path)
        if csv is not None:
            as_csv(tuned.trials.reset_index(), csv)
            print(f"Wrote {csv}")


def _dimension(name: str, text: str, flags: dict[str, Flag]) -> Any:
    """Read `LOW:HIGH`, `LOW:HIGH:log`, `LOW:HIGH:STEP`, or a list of choices."""
    if ":" not in text or text.startswith(("[", "(", "{")):
        return axis_values(name, text, takes_list(flags, name))
    low, high, *more = (part.strip() for part in text.split(":"))
    if len(more) > 1:
        raise ValueError(f"The range of {name} must be LOW:HIGH, with :log or :STEP after it.")
    how = (
        {"log": True} if "".join(more).lower() == "log" else dict(zip(["step"], more, strict=False))
    )
    return {"low": low, "high": high} | how
