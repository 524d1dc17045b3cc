"""The way to give a PyTorch library all cores: a process with one thread on each."""

import functools
import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor

import torch


def over_seeds(train, workload):
    """Return a function that calls `train(workload, seed)` for every seed."""
    count = min(os.cpu_count(), workload["seeds"])
    context = multiprocessing.get_context("fork")
    pool = ProcessPoolExecutor(count, context, initializer=torch.set_num_threads, initargs=(1,))
    return lambda: list(pool.map(functools.partial(train, workload), range(workload["seeds"])))
