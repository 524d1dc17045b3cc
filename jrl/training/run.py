"""One training run as a pure function, and what it returns."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array

from jrl.algorithms import Algorithm
from jrl.envs import Env, make
from jrl.inputs import as_int, as_key, strong_types
from jrl.training import stages
from jrl.training.checks import check_fit, check_parts
from jrl.training.collector import Collector
from jrl.training.loop import Loop, Rounds
from jrl.training.stages import Plan

EVALUATIONS = 20
EVAL_EPISODES = 32


class Run(struct.PyTreeNode):
    """A trained agent and how it got there. A pytree, so `vmap` stacks many.

    Attributes:
        algo, env, key: What the run was started with.
        state: What was learned, for `algo.act` and `algo.update`.
        history: Arrays `[evaluations]`, whose last point is the final policy: `"step"`,
            `"eval_return"`, `"diverged"`, and the means since the point before of
            `"train_return"` and of the algorithm's metrics, such as `"loss"`.
        collector: The training environments in mid-episode.
        replay: The replay buffer, or None.
        steps: The exact number of transitions that the run took.
    """

    algo: Algorithm[Any]
    env: Env
    key: Array
    state: Any
    history: dict[str, Array]
    collector: Collector | None
    replay: Any
    steps: int = struct.field(pytree_node=False)

    def __repr__(self) -> str:
        return f"Run({self.algo!r}, {self.env.name}, steps={self.steps:_})"


def train(
    algo: Algorithm[Any],
    env: Any,
    *,
    key: Array,
    steps: int,
    evaluations: int = EVALUATIONS,
    eval_episodes: int = EVAL_EPISODES,
) -> Run:
    """Train one agent in one compiled program, with no trip to the host.

    It goes through `jit` and `vmap`, over `key`, the float fields of `algo` and `env.params`.

    Args:
        algo: An algorithm, such as `jrl.DQN()`.
        env: Anything that `jrl.make` accepts.
        key: The source of all randomness.
        steps: Environment transitions, rounded up to a whole round of collection.
        evaluations: Points in the history, evenly spaced, and at most one to a round.
        eval_episodes: Greedy episodes behind each point.
    """
    env, key, steps = make(env), as_key(key), as_int(steps, "steps", minimum=1)
    check_fit(algo, env)
    plan = Plan.create(algo, steps, evaluations)
    episodes = as_int(eval_episodes, "eval_episodes", minimum=1)
    counts = np.float32(steps), np.int32(plan.warm), np.array((0, *plan.stops), np.int32)
    loop, history = _train(*strong_types((algo, env)), key, {}, *counts, episodes)
    return as_run(algo, env, key, loop, history, plan.steps, plan.steps[-1])


def resume(
    run: Run, *, steps: int, evaluations: int = EVALUATIONS, eval_episodes: int = EVAL_EPISODES
) -> Run:
    """Train `run` for `steps` more transitions, and return it with a longer history.

    Like `train` it is pure. Past the run's first `steps`, schedules hold their last values. A
    run that has no replay buffer first plays `learning_starts` transitions into a new one.
    """
    check_single(run)
    if run.collector is None:
        raise ValueError("This run was saved with policy_only=True, so it cannot train on.")
    steps = as_int(steps, "steps", minimum=1)
    done = run.steps // Plan.create(run.algo, steps, evaluations).round_size
    plan = Plan.create(run.algo, steps, evaluations, done)
    episodes = as_int(eval_episodes, "eval_episodes", minimum=1)
    kept = {"state": run.state, "collector": run.collector}
    kept |= {} if run.replay is None else {"replay": run.replay}
    warm = min(plan.warm + done * (run.replay is None), stages.MAX_ROUNDS)
    counts = np.float32(steps), np.int32(warm), np.array((done, *plan.stops), np.int32)
    loop, history = _train(*strong_types((run.algo, run.env)), run.key, kept, *counts, episodes)
    later = as_run(run.algo, run.env, run.key, loop, history, plan.steps, plan.steps[-1])
    history = {
        name: jnp.append(run.history.get(name, x[:0]), x) for name, x in later.history.items()
    }
    return later.replace(history=history | {"diverged": jnp.cumsum(history["diverged"]) > 0})


def as_run(
    algo: Algorithm[Any],
    env: Env,
    key: Array,
    loop: Loop,
    history: dict[str, Any],
    evaluated_at: list[int],
    steps: int,
) -> Run:
    """Return the run that `loop` amounts to after `steps` transitions."""
    # Past int32 only a float can keep rising. `Run.steps` stays exact.
    step = np.array(evaluated_at, np.int32 if steps < 2**31 else np.float32)
    history = {"step": jax.device_put(step), **history}
    return Run(algo, env, key, loop.state, history, loop.collector, loop.replay, steps)


def check_single(run: Run) -> None:
    """Refuse anything but one run."""
    if not isinstance(run, Run):
        raise ValueError(
            f"run must be a Run, such as results.run(seed=0), not {type(run).__name__}."
        )
    if run.key.ndim > 0:
        raise ValueError(f"run holds {run.key.size} stacked runs. Use jax.vmap over them.")


@functools.partial(jax.jit, static_argnames="episodes")
def _train(
    algo: Algorithm[Any],
    env: Env,
    key: Array,
    kept: dict[str, Any],
    steps: Array,
    warm: Array,
    stops: Array,
    episodes: int,
) -> tuple[Loop, dict[str, Array]]:
    def stretch(loop: Loop, bounds: tuple[Array, Array]) -> tuple[Loop, dict[str, Array]]:
        first, last = bounds
        rounds = Rounds(first, warm, last, refill="state" in kept and "replay" not in kept)
        loop = stages.advance(algo, env, key, loop, rounds)
        tally, point = stages.record(algo, env, key, loop.state, loop.tally, last, episodes)
        return loop.replace(tally=tally), point

    fresh = stages.start(algo, env, key, steps)
    check_parts(kept, vars(fresh))
    loop, history = jax.lax.scan(stretch, fresh.replace(**kept), (stops[:-1], stops[1:]))
    return loop, history | {"diverged": jnp.cumsum(history["diverged"]) > 0}
