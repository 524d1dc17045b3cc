"""The costs of single parts: `python -m benchmarks.costs [NAME ...]`."""

import functools
import os
import subprocess
import sys
import tempfile
import time
from statistics import median
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np

import jrl
from benchmarks import report
from benchmarks.arguments import choose
from benchmarks.contenders.with_jrl import algorithm
from benchmarks.machine import peak_flops
from benchmarks.worker import ROOT, Worker, release
from benchmarks.workloads import CRAFTAX, SMAX, WORKLOADS
from jrl.experiments.bookkeeping.disk import DiskStore
from jrl.experiments.running.placement import cores
from jrl.replay import PrioritizedReplay


def timed(function):
    began = time.perf_counter()
    jax.block_until_ready(function())
    return time.perf_counter() - began


def priorities():
    """Add 16 steps to a full buffer, draw and read 128, and give those new priorities."""
    step, length = jnp.zeros((16, 12)), 500

    def full(capacity):
        replay = PrioritizedReplay.create(step, capacity)
        return jax.lax.fori_loop(0, capacity // 16, lambda _, replay: replay.add(step + 1), replay)

    def cycles(replay, key):
        def cycle(replay, key):
            replay = replay.add(step)
            slots, weight = replay.draw(key, 128)
            error = replay.read(slots).sum(axis=(1, 2)) * weight + jax.random.uniform(key, (128,))
            return replay.prioritize(slots, error), None

        return jax.lax.scan(cycle, replay, jax.random.split(key, length))[0]

    rows = {}
    for runs in 1, 8:
        keys = jax.random.split(jax.random.key(0), runs)
        work = jax.jit(jax.vmap(cycles) if runs > 1 else cycles, donate_argnums=0)
        buffers = {n: jax.jit(full, static_argnums=0)(n) for n in (10_000, 1_000_000)}
        if runs > 1:
            buffers = jax.tree.map(lambda x, runs=runs: jnp.stack([x] * runs), buffers)
        laps = {n: [] for n in buffers}
        for n in list(buffers) * 6:
            began = time.perf_counter()
            buffers[n] = jax.block_until_ready(work(buffers[n], keys if runs > 1 else keys[0]))
            laps[n].append(1e6 * (time.perf_counter() - began) / length / runs)
        small, large = (median(laps[n][1:]) for n in buffers)
        label = "Prioritised replay at 10,000 and 1,000,000" + f", under a vmap of {runs}" * (
            runs > 1
        )
        rows[label] = f"{small:.0f} and {large:.0f} µs a cycle: {large / small:.2f} times"
    return rows


def many_runs():
    """Short runs of workload A, each count in a process of its own."""

    def sweep(seeds, steps):
        worker = Worker("jrl", "A", WORKLOADS["A"] | {"seeds": seeds, "steps": steps})
        worker.run()
        return f"{1e3 * worker.run() / seeds:.1f} ms a run, {worker.close():,.0f} MB"

    sizes = (100, 3_000), (1_024, 3_000), (100, 30_000)
    return {f"{seeds:,} runs of {steps:,} steps": sweep(seeds, steps) for seeds, steps in sizes}


def checkpoints():
    """The share of all cores' time that a sweep with a directory spends on writing it."""
    flush, seconds = DiskStore.flush, []
    sweep = functools.partial(jrl.sweep, jrl.DQN(), "CartPole-v1", progress=False)
    sweep(steps=2_000)

    def timed_flush(store):
        seconds.append(timed(lambda: flush(store)))

    with (
        tempfile.TemporaryDirectory() as folder,
        mock.patch.object(DiskStore, "flush", timed_flush),
    ):
        whole = timed(lambda: sweep(steps=1_000_000, directory=folder))
    # The last write holds up every core.
    share = (sum(seconds[:-1]) / min(cores(), 8) + seconds[-1]) / whole
    label = "Checkpoints of 8 default DQN runs of 1,000,000 steps"
    return {label: f"{len(seconds)} in {whole:.0f} s, taking {share:.1%} of the time"}


def in_turns(name, workload, other):
    """Return the median seconds of jrl and of `other`, and of the machine's peak rate."""
    workers = [Worker(each, name, workload) for each in ("jrl", other)]
    laps = [[*(worker.run() for worker in workers), peak_flops()] for _ in range(4)]
    for worker in workers:
        worker.close()
    return np.median(laps[1:], axis=0)


def memory():
    """MAPPO with JaxMARL's settings for SMAX. Only the products of its networks count as work."""
    whole, env, peak = in_turns("smax", SMAX, "env_alone")
    algo, spec = algorithm("smax", SMAX), jrl.make(SMAX["env"]).spec
    state = jax.eval_shape(lambda: algo.init(jax.random.key(0), spec, 1))
    params = [x.params for x in (*state.actors.values(), *state.critics.values())]
    weights = sum(x.size for x in jrl.tree.by_path(params, "*kernel").values())
    # One pass to act, and in each epoch one forward and two backward.
    passes = (1 + 3 * SMAX["n_epochs"]) * sum(spec.groups.values()) * SMAX["steps"] * SMAX["seeds"]
    share = 2 * weights * passes / (whole - env) / peak
    label = "MAPPO with memory on smax/3m"
    return {
        label: f"{share:.0%} of peak without the env, which takes {env / whole:.0%} of the time"
    }


def resets():
    whole, without, _ = in_turns("craftax", CRAFTAX, "no_resets")
    return {"Resets in PPO on Craftax-Classic": f"{1 - without / whole:.0%} of the time"}


def vitals():
    rows = {}
    for name in "A", "PPO":
        workers = [Worker(each, name, WORKLOADS[name]) for each in ("jrl", "no_vitals")]
        laps = np.array([[worker.run() for worker in workers] for _ in range(10)][1:])
        for worker in workers:
            worker.close()
        low, middle, high = np.quantile(laps[:, 0] / laps[:, 1] - 1, [0.25, 0.5, 0.75])
        rows[f"Vital signs in workload {name}"] = (
            f"{middle:.1%} more time (quartiles {low:.1%} and {high:.1%})"
        )
    return rows


def first_sweep(algo, env, root, cache=None):
    """Return the seconds of a new process that makes one short sweep with the jrl in `root`."""
    keep = f"jrl.keep_compiled({cache!r}); " if cache else ""
    call = f"jrl.sweep(jrl.{algo}(), {env!r}, steps=10_000, seeds=2, progress=False)"
    line = [sys.executable, "-c", f"import jrl; {keep}{call}"]
    variables = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}
    return timed(lambda: subprocess.run(line, check=True, cwd=root, env=variables).returncode)


def cold_starts():
    rows = {}
    for algo, env in ("DQN", "CartPole-v1"), ("MADDPG", "mpe/simple_spread"):
        with tempfile.TemporaryDirectory() as cache:
            ways = (ROOT,), (release(),), (ROOT, cache)
            # The first round fills the cache, and writes Python's bytecode.
            laps = np.array([[first_sweep(algo, env, *way) for way in ways] for _ in range(4)][1:])
        (fresh, _, kept), gain = np.median(laps, axis=0), np.median(laps[:, 1] / laps[:, 0])
        rows[f"A new process, to the end of a short sweep of {algo}"] = (
            f"{fresh:.1f} s, {gain:.2f} times as fast as 0.2; {kept:.1f} s with `keep_compiled`"
        )
    return rows


def main():
    functions = priorities, many_runs, checkpoints, memory, resets, vitals, cold_starts
    parts = {part.__name__: part for part in functions}
    names = choose(__doc__, parts).names
    measured = report.record("costs", {name: parts[name]() for name in names})
    rows = [row for part in measured.values() for row in part.items()]
    report.write_table("performance.md", "costs", ["Measure", "Result"], rows)


if __name__ == "__main__":
    main()
