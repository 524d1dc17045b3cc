"""The way to give a PyTorch library all cores: a process with one thread on each."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import torch


def over_seeds(train, workload):
    """Return a function that calls `train(workload, seed)` for every seed, each in its process."""
    context, seeds = multiprocessing.get_context("fork"), range(workload["seeds"])
    pools = [ProcessPoolExecutor(1, context, torch.set_num_threads, (1,)) for _ in seeds]

    def run():
        for future in [pools[seed].submit(train, workload, seed) for seed in seeds]:
            future.result()

    return run
