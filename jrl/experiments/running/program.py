"""The stages of a run, compiled for one lane."""

import dataclasses
import functools
from collections.abc import Callable, Hashable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any, Self

import jax
import numpy as np

from jrl.core import mesh as meshes
from jrl.core.compile_keys import signature
from jrl.core.garbage import collected_later
from jrl.core.programs import KEPT
from jrl.envs.with_data import with_logs
from jrl.experiments.running.placement import Lane, cores
from jrl.kernel.draws import lower
from jrl.regimes.parts.loop import Loop, Rounds
from jrl.training import course, spreading, stages
from jrl.training.transfer import Weights

# Each core has runs of its own, so splitting one matrix product over cores only adds waiting.
# The lower level compiles up to three times as fast, and what it makes of small loops is no slower.
_CPU_OPTIONS = {"xla_cpu_multi_thread_eigen": False, "xla_backend_optimization_level": 1}
# XLA's older emitters, which JAX 0.11 drops, compile twice as fast. They do not vectorise a change
# in place, such as an optimizer's, so they suit all stages but the one that learns.
_OLDER = {"xla_cpu_use_fusion_emitters": False} if jax.__version_info__ < (0, 11) else {}


@dataclasses.dataclass(frozen=True)
class Program:
    """`training.stages` as executables. Each takes `(algo, env, seed)` first, as one argument.

    An evaluation is `begin`, and then `play` until it says that the episodes are over.
    """

    start: Any
    advance: Any
    begin: Any
    play: Any

    @classmethod
    def compile(
        cls,
        inputs: Mapping[Lane, Any],
        episodes: int,
        weights: Weights | None,
        refill: bool,
        meanwhile: Callable[[], None],
    ) -> dict[Lane, Self]:
        """Trace on this thread, where the caller's JAX settings hold, and compile on others.

        `meanwhile` is called now and then, while this thread waits.
        """
        pool, count = ThreadPoolExecutor(cores()), np.int32(0)
        futures: dict[Lane, dict[str, Future[Any]]] = {lane: {} for lane in inputs}

        @collected_later()
        def submit(lane: Lane, name: str, stage: Any, *arguments: Any) -> Any:
            is_split = lane.mesh is not None and name in ("start", "advance")
            own = inputs[lane] if is_split or lane.mesh is None else meshes.nearest(inputs[lane])
            traced = stage.trace(own, *arguments)
            lowered = traced.lower() if is_split else lower(traced)
            futures[lane][name] = pool.submit(lowered.compile)
            return traced.out_info

        try:
            jitted = _recent(tuple(inputs), episodes, signature([*inputs.values(), weights]))
            for lane, (start, advance, begin, play) in jitted.items():
                # The longest to compile goes first, while the others are still being traced.
                loop = start.eval_shape(inputs[lane], np.float32(0), weights)
                submit(
                    lane,
                    "advance",
                    advance,
                    _laid_out(loop, lane),
                    Rounds(count, count, count, refill),
                )
                loop = jax.tree.map(lambda x: x.update(sharding=None), loop) if lane.mesh else loop
                played = submit(lane, "begin", begin, loop.state, count)
                submit(lane, "play", play, loop.replace(collector=None, replay=None), count, played)
                submit(lane, "start", start, np.float32(0), weights)
            while wait([x for named in futures.values() for x in named.values()], 0.1).not_done:
                meanwhile()
            return {
                lane: cls(**{name: each.result() for name, each in named.items()})
                for lane, named in futures.items()
            }
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def peak_bytes(self) -> int:
        """Return the most memory that the lane's runs take, by the compiler's own count."""
        start, advance, begin, play = (x.memory_analysis() for x in vars(self).values())
        evaluating = (
            begin.output_size_in_bytes + play.output_size_in_bytes + play.temp_size_in_bytes
        )
        scratch = max(start.temp_size_in_bytes, advance.temp_size_in_bytes, evaluating)
        return advance.argument_size_in_bytes + scratch


def _laid_out(loop: Loop, lane: Lane) -> Loop:
    if lane.mesh is None:
        return loop
    shardings = meshes.shardings(lane.mesh, spreading.layout(loop, lane.mesh))
    return jax.tree.map(lambda x, sharding: x.update(sharding=sharding), loop, shardings)


@functools.lru_cache(KEPT)
def _recent(lanes: tuple[Lane, ...], episodes: int, signature: Hashable) -> dict[Lane, Any]:
    """Return functions of their own for each signature, since compiled code lives as they do."""
    return {lane: _jitted(lane, episodes) for lane in lanes}


def _jitted(lane: Lane, episodes: int) -> tuple[Any, ...]:
    def start(inputs: Any, steps: Any, weights: Weights | None) -> Loop:
        return spreading.held(stages.start(*course.with_key(inputs), steps, weights), lane.mesh)

    def jit(
        stage: Callable[..., Any], in_axes: tuple[int | None, ...], learns: bool = False
    ) -> Any:
        options = _CPU_OPTIONS if learns else _CPU_OPTIONS | _OLDER
        sharding = jax.sharding.SingleDeviceSharding(lane.device)
        return jax.jit(
            stage if lane.width is None else _side_by_side(stage, in_axes),
            in_shardings=sharding,
            out_shardings=sharding,
            compiler_options=options if lane.width is None else course.ONE_DEVICE,
            donate_argnums=1 if learns else (),
        )

    advance = functools.partial(course.advance, mesh=lane.mesh)
    if lane.mesh is None:
        training = jit(start, (0, None, None)), jit(advance, (0, 0, None), learns=True)
    else:
        training = jax.jit(start), jax.jit(advance, donate_argnums=1, compiler_options=_CPU_OPTIONS)
    return (
        *training,
        jit(functools.partial(course.begin, episodes=episodes), (0, 0, None)),
        jit(functools.partial(course.play), (0, 0, None, 0)),
    )


def _side_by_side(stage: Callable[..., Any], in_axes: tuple[int | None, ...]) -> Any:
    """Return `stage` under `vmap`, with one data set for all runs."""

    def call(inputs: Any, *rest: Any) -> Any:
        algo, env, seed = inputs

        def one(own: Any, *rest: Any) -> Any:
            return stage((own[0], with_logs(own[1], env._logs), own[2]), *rest)

        return jax.vmap(one, in_axes)((algo, with_logs(env, None), seed), *rest)

    return call
