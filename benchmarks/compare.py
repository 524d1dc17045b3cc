"""Time jrl beside its peers: `python -m benchmarks.compare [WORKLOAD ...]`."""

import argparse
import json
import time
from statistics import median

import jax
import jax.numpy as jnp

from benchmarks.worker import Worker
from benchmarks.workloads import WORKLOADS, updates


def peak_flops(size=2048):
    """Return the median rate of a large float32 matrix product."""
    product, matrix = jax.jit(jnp.matmul), jnp.ones((size, size), jnp.float32)
    times = []
    for _ in range(8):
        began = time.perf_counter()
        product(matrix, matrix).block_until_ready()
        times.append(time.perf_counter() - began)
    return 2 * size**3 / median(times[1:])


def compare(name, rounds):
    """Run the contenders in turn, `rounds` times after a first run that also compiles."""
    workload = WORKLOADS[name]
    workers = {each: Worker(each, name, workload) for each in workload["contenders"]}
    first = {each: worker.run()["seconds"] for each, worker in workers.items()}
    runs, peaks = {each: [] for each in workers}, []
    for _ in range(rounds):
        peaks.append(peak_flops())
        for each, worker in workers.items():
            runs[each].append(worker.run())
    report = {"title": workload["title"], "peak_gflops": median(peaks) / 1e9, "contenders": {}}
    count = updates(workload) * workload["seeds"]
    for each, worker in workers.items():
        worker.close()
        seconds = [run["seconds"] for run in runs[each]]
        ratios = [own / run["seconds"] for own, run in zip(seconds, runs["jrl"], strict=True)]
        report["contenders"][each] = {
            "seconds": seconds,
            "us_per_update": 1e6 * median(seconds) / count,
            "times_jrl": median(ratios),
            "share_of_peak": count * workload["flop_per_update"] / median(seconds) / median(peaks),
            "compile_seconds": first[each] - median(seconds),
            "peak_memory_mb": runs[each][-1]["peak_memory_mb"],
        }
    return report


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=list(WORKLOADS))
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    print(json.dumps({name: compare(name, args.rounds) for name in args.workloads}, indent=2))


if __name__ == "__main__":
    main()
