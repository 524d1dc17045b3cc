"""The stages of a run, compiled for one lane."""

import dataclasses
import functools
from collections.abc import Callable, Hashable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Self

import jax
import numpy as np

from jrl.experiments.placement import Lane, cores
from jrl.training import stages
from jrl.training.loop import Rounds

# Each core has runs of its own, so splitting one matrix product over cores only adds waiting.
_CPU_OPTIONS = {"xla_cpu_multi_thread_eigen": False}
# A program holds a thousand memory maps or two, and Linux aborts a process that has 65,530.
_KEPT = 12


@dataclasses.dataclass(frozen=True)
class Program:
    """`training.stages` as executables. Each takes `(algo, env, key)` first, as one argument."""

    start: Callable[..., Any]
    advance: Callable[..., Any]
    record: Callable[..., Any]

    @classmethod
    def compile(cls, inputs: Mapping[Lane, Any], episodes: int) -> dict[Lane, Self]:
        """Trace on this thread, where the caller's JAX settings hold, and compile on others."""
        pool, count, futures = ThreadPoolExecutor(cores()), np.int32(0), {}
        try:
            jitted = _recent(tuple(inputs), episodes, signature(list(inputs.values())))
            for lane, example in inputs.items():
                start, advance, record = jitted[lane]
                starting = start.lower(example, np.float32(0))
                loop = starting.out_info
                futures[lane] = (
                    pool.submit(starting.compile),
                    pool.submit(advance.lower(example, loop, Rounds(count, count, count)).compile),
                    pool.submit(record.lower(example, loop.state, loop.tally, count).compile),
                )
            return {lane: cls(*(each.result() for each in futures[lane])) for lane in futures}
        finally:
            pool.shutdown(wait=False, cancel_futures=True)


def signature(inputs: Any) -> Hashable:
    """Return what two pytrees of inputs have in common if they share a compilation."""
    leaves, structure = jax.tree.flatten(inputs)
    return structure, tuple((x.shape, x.dtype) for x in leaves)


@functools.lru_cache(_KEPT)
def _recent(lanes: tuple[Lane, ...], episodes: int, signature: Hashable) -> dict[Lane, Any]:
    """Return functions of their own for each signature, since compiled code lives as they do."""
    return {lane: _jitted(lane, episodes) for lane in lanes}


def _jitted(lane: Lane, episodes: int) -> tuple[Any, Any, Any]:
    def start(inputs: Any, steps: Any) -> Any:
        algo, env, key = inputs
        return stages.start(algo, env, key, steps)

    def advance(inputs: Any, loop: Any, rounds: Rounds) -> Any:
        algo, env, key = inputs
        return stages.advance(algo, env, key, loop, rounds)

    def record(inputs: Any, state: Any, tally: Any, rounds: Any) -> Any:
        algo, env, key = inputs
        return stages.record(algo, env, key, state, tally, rounds, episodes)

    def jit(stage: Callable[..., Any], in_axes: tuple[int | None, ...], **options: Any) -> Any:
        sharding = jax.sharding.SingleDeviceSharding(lane.device)
        return jax.jit(
            stage if lane.width is None else jax.vmap(stage, in_axes),
            in_shardings=sharding,
            out_shardings=sharding,
            compiler_options=_CPU_OPTIONS if lane.width is None else None,
            **options,
        )

    return (
        jit(start, (0, None)),
        jit(advance, (0, 0, None), donate_argnums=1),
        jit(record, (0, 0, 0, None)),
    )
