"""What the machine is, and what it can do at best."""

import platform
import re
import time
from pathlib import Path
from statistics import median

import jax
import jax.numpy as jnp

from jrl.experiments.running.placement import cores
from jrl.kernel import status


def hardware():
    """Return a short name, such as "2 cores of AMD EPYC, avx2 kernel"."""
    if jax.default_backend() != "cpu":
        return f"{jax.device_count()} x {jax.devices()[0].device_kind}"
    info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", info.read_text() if info.exists() else "")
    count = "1 core" if cores() == 1 else f"{cores()} cores"
    kernel = status().instructions or "no"
    return f"{count} of {model[1] if model else platform.processor()}, {kernel} kernel"


def peak_flops(size=2048):
    """Return the median rate of a large float32 matrix product."""
    product, matrix = jax.jit(jnp.matmul), jnp.ones((size, size), jnp.float32)
    times = []
    for _ in range(16):
        began = time.perf_counter()
        product(matrix, matrix).block_until_ready()
        times.append(time.perf_counter() - began)
    return 2 * size**3 / median(times[1:])
