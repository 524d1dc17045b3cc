"""SBX, with a process on each core."""

import functools
import os

from benchmarks.contenders.processes import over_seeds
from benchmarks.contenders.with_sb3 import sac


@functools.cache
def model(seed, **workload):
    """Return the same model each time, since a new one would be compiled again."""
    os.sched_setaffinity(0, [sorted(os.sched_getaffinity(0))[seed]])
    from sbx import SAC

    return sac(SAC, workload, seed)


def train(workload, seed):
    plain = {name: x for name, x in workload.items() if name != "contenders"}
    model(seed, **plain | {"hidden": tuple(workload["hidden"])}).learn(workload["steps"])


def prepare(name, workload):
    return over_seeds(train, workload)
