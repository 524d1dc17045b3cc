"""The scores of docs/offline.md: `python -m benchmarks.offline [ROW ...]`."""

import functools
from pathlib import Path
from statistics import median

import jax
import numpy as np

import jrl
from benchmarks import report
from benchmarks.arguments import choose
from benchmarks.machine import hardware
from benchmarks.worker import Worker
from jrl.experiments.statistics import iqm
from jrl.networks import MLPEncoderConfig

RUNS = Path(__file__).parent.parent / "runs" / "offline"
SEEDS, KEY, EPISODES = range(10, 18), jax.random.key(0), 50
WIDE = MLPEncoderConfig(hidden_layer_dims=(128, 128))
HOPPER = {
    "actor_encoder": WIDE,
    "critic_encoder": WIDE.replace(hidden_layer_use_layernorm=True),
    "actor_learning_rate": 1e-3,
    "critic_learning_rate": 1e-3,
    "linear_lr_decay": True,
}
# Each side has the best of the settings that were tried. Without data, more updates do harm.
ALONE = jrl.SAC(num_envs=1, learning_starts=100, gradient_steps=16, tau=0.02)
MIXED = ALONE.replace(gradient_steps=32, tau=0.03, learning_starts=0)


@functools.cache
def pendulum():
    return jrl.collect("random", env="Pendulum-v1", key=KEY, steps=100_000), "Pendulum-v1"


@functools.cache
def cartpole():
    algo, steps = jrl.preset("ppo", "CartPole-v1")
    expert = jrl.train(algo, "CartPole-v1", key=KEY, steps=steps)
    return jrl.collect(expert, key=KEY, steps=25_000, sample=True), "CartPole-v1"


class HalfTrainedError(Exception):
    pass


@functools.cache
def hopper():
    """PPO, stopped at the first evaluation with a quarter to a half of what it can earn."""
    env, folder = "gymnasium/Hopper-v5", RUNS / "hopper-v0"

    def stop(labels, point):
        if 875 < point["eval_return"] < 1_750:
            raise HalfTrainedError

    if not folder.exists():
        sizes = {"num_envs": 8, "n_steps": 256, "batch_size": 64, "n_epochs": 10}
        algo = jrl.PPO(
            learning_rate=3e-4, normalize_observations=True, normalize_rewards=True, **sizes
        )
        try:
            jrl.train(
                algo, env, key=KEY, steps=409_600, evaluations=100, eval_episodes=8, callback=stop
            )
        except HalfTrainedError as end:
            jrl.collect(end.run, key=KEY, steps=1_000_000, sample=True).save(folder)
    return jrl.Dataset.load(folder), env


ROWS = {
    "cartpole-bc": ("CartPole, an expert", cartpole, jrl.BC(), 5_000),
    "pendulum-bc": ("Pendulum, random play", pendulum, jrl.BC(), 5_000),
    "pendulum-td3bc": ("", pendulum, jrl.TD3BC(), 30_000),
    "pendulum-td3bc-1000": ("", pendulum, jrl.TD3BC(alpha=1000), 30_000),
    "pendulum-implicitq": ("", pendulum, jrl.ImplicitQ(), 30_000),
    "pendulum-cql": ("", pendulum, jrl.CQL(), 10_000),
    "hopper-bc": (
        "Hopper, half-trained",
        hopper,
        jrl.BC(encoder=WIDE, linear_lr_decay=True),
        100_000,
    ),
    "hopper-td3bc": ("", hopper, jrl.TD3BC(**HOPPER), 100_000),
    "hopper-implicitq": ("", hopper, jrl.ImplicitQ(**HOPPER), 100_000),
}


def measure(source, algo, steps):
    data, env = source()
    options = {"steps": steps, "seeds": SEEDS, "eval_episodes": EPISODES, "evaluations": 1}
    results = jrl.sweep(algo, data, eval_env=env, **options)
    estimates = [jrl.estimate_return(results.run(seed=seed), key=KEY) for seed in SEEDS]
    return {
        "data": float(data.returns[:-1].mean()),
        "return": results.history["eval_return"].values[:, -1].tolist(),
        "estimate": np.array(estimates).tolist(),
    }


def row(title, algo, steps, found):
    name = type(algo).__name__ + (f", alpha={algo.alpha:g}" if "alpha" in repr(algo) else "")
    scores, estimates = np.array(found["return"]), np.array(found["estimate"])
    figures = steps, iqm(scores), scores.min(), iqm(estimates), np.abs(estimates - scores).mean()
    return [title and f"{title}: {found['data']:,.0f}", name, *(f"{x:,.0f}" for x in figures)]


def scores(name):
    found = report.record("offline", {name: measure(*ROWS[name][1:])})
    rows = [row(x[0], *x[2:], found[key]) for key, x in ROWS.items() if key in found]
    header = ["Data, and its return", "Algorithm", "Updates", "Return", "Worst seed"]
    report.write_table("offline.md", "offline", [*header, "Estimate", "Its mean error"], rows)


def mixed(data=None):
    """Return the env steps by which the IQM reaches -170, without and with the data."""
    options = {"seeds": SEEDS, "eval_episodes": 100}
    needed = []
    for algo, each, points in (ALONE, None, 20), (MIXED, data or pendulum()[0], 8):
        budget = {"steps": 100 * points, "evaluations": points}
        curves = jrl.sweep(algo, "Pendulum-v1", data=each, **budget, **options).scores()
        is_there = np.array([iqm(x) for x in curves.values.T]) >= -170
        needed.append(int(curves.step[is_there][0]))
    return needed


def speed(rounds=5):
    """Time an update of TD3+BC in turns, with one thread's worth of work."""
    work = {"updates": 3_000, "batch_size": 256, "hidden": [64, 64], "obs": 11, "action": 3}
    workers = {name: Worker(name, "td3bc", work) for name in ("jrl_offline", "d3rlpy")}
    turns = [[1e6 * x.run() / work["updates"] for x in workers.values()] for _ in range(rounds + 1)]
    for worker in workers.values():
        worker.close()
    micros = [median(x) for x in zip(*turns[1:], strict=True)]
    ratio = median(theirs / ours for ours, theirs in turns[1:])
    header = "jrl, µs", "d3rlpy, µs", "Ratio", "Machine"
    rows = [[*(f"{x:,.0f}" for x in (*micros, ratio)), hardware()]]
    report.write_table("offline.md", "speed", header, rows)


if __name__ == "__main__":
    for name in choose(__doc__, [*ROWS, "mixed", "speed"]).names:
        if name == "mixed":
            header = "Env steps without the data", "With them"
            report.write_table("offline.md", "mixed", header, [[f"{x:,}" for x in mixed()]])
        else:
            speed() if name == "speed" else scores(name)
