"""How time and memory grow: `python -m benchmarks.scaling [AXIS ...]`."""

import os
from statistics import median
from unittest import mock

import jax
from matplotlib import pyplot

import jrl
from benchmarks import report
from benchmarks.arguments import choose
from benchmarks.contenders.with_jrl import algorithm
from benchmarks.machine import hardware
from benchmarks.worker import Worker
from benchmarks.workloads import WORKLOADS, updates
from jrl.training import stages

# For each axis: its workload, its values, and the changes that a value makes.
AXES = {
    "seeds": ("A", [8, 32, 160], lambda n: {"seeds": n, "steps": 6_000}),
    "envs": ("A", [10, 32, 128], lambda n: {"num_envs": n, "seeds": 2, "steps": 1_000 + 4_000 * n}),
    # Enough steps to fill the largest buffer, so that its samples do miss the cache.
    "capacity": (
        "A",
        [10_000, 100_000, 1_000_000],
        lambda n: {"buffer_size": n, "seeds": 2, "steps": 1_200_000, "learning_starts": 1_000_000},
    ),
    "agents": (
        "B",
        [3, 10, 30],
        lambda n: {
            "make": {"N": n},
            "seeds": 2,
            "steps": 1_000 + 60_000 // n,
            "buffer_size": 4_000,
        },
    ),
}


@mock.patch.dict(os.environ, JRL_KERNEL="off")
def update_mflop(name, workload):
    """Return the arithmetic in one update, as XLA counts it. It cannot see into the kernel."""
    algo, env = algorithm(name, workload), jrl.make(workload["env"], **workload.get("make", {}))
    key = jax.random.key(0)
    loop = jax.eval_shape(lambda: stages.start(algo, env, key, 1.0))
    batch = jax.eval_shape(lambda replay: replay.sample(key, algo.samples), loop.replay)
    update = jax.jit(lambda state, batch: algo.update(key, state, batch))
    return update.lower(loop.state, batch).cost_analysis()["flops"] / 1e6


def measure(axis, rounds):
    """Time the axis's values in turn, each in a process of its own."""
    name, values, changes = AXES[axis]
    work = {n: WORKLOADS[name] | changes(n) for n in values}
    workers = {n: Worker("jrl", name, work[n]) for n in values}
    first = {n: workers[n].run() for n in values}
    laps = [{n: workers[n].run() for n in values} for _ in range(rounds)]
    seconds = {n: median(lap[n] for lap in laps) for n in values}
    points = [
        {
            "value": n,
            "mflop_per_update": update_mflop(name, work[n]),
            "us_per_update": 1e6 * seconds[n] / updates(work[n]),
            "times_first": median(lap[n] / lap[values[0]] for lap in laps)
            * updates(work[values[0]])
            / updates(work[n]),
            "compile_seconds": first[n] - seconds[n],
            "peak_memory_mb": workers[n].close(),
        }
        for n in values
    ]
    return {"hardware": hardware(), "points": points}


def publish(measured):
    formats = {
        "value": ",",
        "mflop_per_update": ",.0f",
        "us_per_update": ",.0f",
        "times_first": ".2f",
        "compile_seconds": ".1f",
        "peak_memory_mb": ",.0f",
    }
    rows = [
        [axis, *(format(point[key], spec) for key, spec in formats.items())]
        for axis in measured
        for point in measured[axis]["points"]
    ]
    time, memory = "µs per update", "Memory, MB"
    header = "Axis", "Value", "MFLOP per update", time, "Over the first", "Compiling, s", memory
    report.write_table("performance.md", "scaling", header, rows)
    figure, axes = pyplot.subplots(
        2, len(measured), figsize=(11, 4.4), sharex="col", layout="constrained", squeeze=False
    )
    for row, key, label in zip(
        axes, ("us_per_update", "peak_memory_mb"), (time, memory), strict=True
    ):
        row[0].set_ylabel(label)
        for ax, axis in zip(row, measured, strict=True):
            x, y = ([point[name] for point in measured[axis]["points"]] for name in ("value", key))
            ax.semilogx(x, y, marker="o")
            ax.set_xticks(x, [f"{value:,}" for value in x])
            ax.set(xlabel=axis if key == "peak_memory_mb" else "", ylim=(0, 1.2 * max(y)))
            ax.minorticks_off()
    report.save_figure(figure, "scaling")


def main():
    args = choose(__doc__, AXES, rounds=3)
    publish(report.record("scaling", {axis: measure(axis, args.rounds) for axis in args.names}))


if __name__ == "__main__":
    main()
