"""What searching costs and finds: `python -m benchmarks.searching [NAME ...]`."""

import functools
import tempfile
from statistics import median

import jax
import numpy as np

import jrl
from benchmarks import report
from benchmarks.arguments import choose
from benchmarks.costs import timed
from jrl.experiments.statistics import iqm

ENVS = "CartPole-v1", "Acrobot-v1"
ALGO = jrl.DQN(buffer_size=20_000)
SPACE = {
    "learning_rate": {"low": 1e-5, "high": 3e-2, "log": True},
    "gamma": {"low": 0.9, "high": 0.999},
    "tau": {"low": 1e-3, "high": 0.5, "log": True},
    "exploration_final_eps": {"low": 0.0, "high": 0.3},
}
STEPS, RUNS, FRESH, REPEATS, GENERATIONS = 20_480, 32, range(100, 132), 5, 10
QUIET = {"steps": STEPS, "seeds": 1, "progress": False}


def overhead():
    """No trial is stopped, and each has one seed, so that batches wait for one another most."""
    grid = {"learning_rate": np.geomspace(1e-5, 3e-2, 8), "gamma": np.linspace(0.9, 0.999, 8)}
    space = {name: SPACE[name] for name in grid}
    task = ALGO, "CartPole-v1"
    both = (
        functools.partial(
            jrl.tune, *task, space=space, finalists=1, fresh_seeds=1, stop_early=False, **QUIET
        ),
        functools.partial(jrl.sweep, *task, grid=grid, evaluations=4, **QUIET),
    )
    both[0](trials=1)
    ratio = median(timed(both[0]) / timed(both[1]) for _ in range(3))
    return f"{ratio:.2f} times as long"


def at_random(env, seed):
    options = {"sampler": "random", "stop_early": False, "trials": RUNS, "sampler_seed": seed}
    tuned = jrl.tune(ALGO, env, space=SPACE, **options, **QUIET)
    return on_fresh_seeds(env, [tuned.settings])


def tuned(env, seed):
    """Search with as many batches of trials as stay within the budget."""
    quarters = []

    def count(labels, point):
        quarters.extend([1] * ("trial" in labels and labels["seed"] == 0))

    with tempfile.TemporaryDirectory() as folder:
        options = {"sampler_seed": seed, "callback": count, "directory": folder}
        search, trials = functools.partial(jrl.tune, ALGO, env, space=SPACE, **options, **QUIET), 0
        while len(quarters) <= 4 * RUNS:
            search(trials=(trials := trials + 8), finalists=1, fresh_seeds=[99])
    found = jrl.tune(ALGO, env, space=SPACE, trials=trials - 8, sampler_seed=seed, **QUIET)
    return on_fresh_seeds(env, [found.settings])


@functools.cache
def population_of(env, seed):
    options = {"steps": STEPS, "size": RUNS, "generations": GENERATIONS}
    found = jrl.evolve(ALGO, env, key=jax.random.key(seed), space=SPACE, **options)
    return found.replace(runs=None)


def evolved(env, seed, checked=True):
    population = population_of(env, seed)
    found = population.advice(jax.random.key(seed)).schedule if checked else population.schedule
    schedule = [{k: float(x[i]) for k, x in found.items()} for i in range(GENERATIONS)]
    return on_fresh_seeds(env, schedule)


def best_member(env, seed):
    """The one policy that `evolve` trained, on episodes that did not choose it."""
    return float(jrl.evaluate(population_of(env, seed).best, key=jax.random.key(FRESH[0])).mean())


def on_fresh_seeds(env, schedule):
    """Return the IQM of runs that follow `schedule`, which has the settings of equal parts."""
    chunk = {"steps": STEPS // len(schedule), "evaluations": 1, "eval_episodes": 1}

    def score(key):
        run = jrl.train(ALGO.replace(**schedule[0]), env, key=key, total_steps=STEPS, **chunk)
        for settings in schedule[1:]:
            run = jrl.resume(run.replace(algo=ALGO.replace(**settings)), **chunk)
        return jrl.evaluate(run, key=key).mean()

    return iqm(jax.vmap(score)(jax.vmap(jax.random.key)(np.array(FRESH))))


def reach():
    methods = {"Random search": at_random, "`tune`": tuned, "`evolve`'s `advice`": evolved}
    methods["`evolve`'s `schedule`, unchecked"] = functools.partial(evolved, checked=False)
    methods["`evolve`'s `best`, as it is"] = best_member
    rows = {"Defaults": {env: [on_fresh_seeds(env, [{}])] for env in ENVS}}
    for name, method in methods.items():
        rows[name] = {env: [method(env, seed) for seed in range(REPEATS)] for env in ENVS}
    return rows


def publish(measured):
    def cell(scores):
        return f"{median(scores):.0f}" + f" ({min(scores):.0f} to {max(scores):.0f})" * (
            len(scores) > 1
        )

    if "reach" in measured:
        rows = [[name, *map(cell, x.values())] for name, x in measured["reach"].items()]
        report.write_table("tuning.md", "reach", ["Method", *ENVS], rows)
    if "overhead" in measured:
        row = "64 trials over floats, beside a grid of 64 points", measured["overhead"]
        report.write_table("tuning.md", "overhead", ["Measure", "Result"], [row])


def main():
    parts = {"overhead": overhead, "reach": reach}
    names = choose(__doc__, parts).names
    publish(report.record("searching", {name: parts[name]() for name in names}))


if __name__ == "__main__":
    main()
