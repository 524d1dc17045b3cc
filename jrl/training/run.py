"""What training returns, and how far it has come."""

import dataclasses
from typing import Any

import jax
import numpy as np
from flax import struct
from jax import Array

from jrl.algorithms import Algorithm
from jrl.core.inputs import strong_types
from jrl.envs import Env
from jrl.envs.making import literally
from jrl.envs.with_data import parked
from jrl.regimes.parts.collector import Collector
from jrl.regimes.parts.loop import Loop
from jrl.spaces.readings import Marks, marks_of, with_marks
from jrl.training.checks import check_same_spaces
from jrl.training.plan import Ledger, Position, round_size
from jrl.training.transfer import Weights, check_same_policy, check_weights, inheriting, weights_of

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
    _ledger: Ledger | None = struct.field(pytree_node=False, default=None)

    def __repr__(self) -> str:
        return f"Run({self.algo!r}, {self.env.name}, steps={self.steps:_})"


def ledger_of(run: Run) -> Ledger:
    """Return the run's ledger. One that a user put together has had rounds of one size."""
    return run._ledger or Ledger(round_size(run.algo))


def position_of(run: Run) -> Position:
    """Return how far `run` has come, and how much of that its replay has seen."""
    position = ledger_of(run).at(run.steps)
    if run.replay is None:
        return position._replace(stored=0, trained=True) if run.algo.regime().warmup else position
    size, (rows, envs) = run.replay.size, run.replay.shape
    # A buffer may have been put in by hand.
    is_known = not isinstance(size, jax.core.Tracer) and np.ndim(size) == 0
    if is_known and int(size) < rows and int(size) * envs < position.stored:
        return position._replace(stored=int(size) * envs, trained=True)
    return position


def transferred(run: Run, algo: Algorithm[Any], env: Env) -> tuple[Env, Weights]:
    """Return `env` as the run's networks read it, and their weights, once all is known to fit."""
    if not isinstance(run, Run):
        raise ValueError(f"start_from must be a Run, such as jrl.load(path), not {run!r}.")
    check_single(run)
    env = as_played(env, run.state)
    check_same_spaces(run.state.spec, env.spec)
    env, weights = as_trained(env, run.state), strong_types(weights_of(run.state))
    handed, in_part = run.algo._handed_to(algo, weights)
    check_weights(handed, algo, env, in_part)
    check_same_policy(weights, run.algo, algo, env.spec)
    return env, handed


def starting_from(run: Run | None, algo: Algorithm[Any]) -> Algorithm[Any]:
    """Return `algo` with the run's encoders and normaliser, unless it names its own."""
    is_pair = isinstance(run, Run) and isinstance(algo, Algorithm)
    return inheriting(algo, run.algo) if is_pair else algo  # type: ignore[union-attr]


def as_played(env: Env, state: Any) -> Env:
    """Return `env` taken literally, if that is how `state` was trained."""
    return literally(env) if state.spec.literal else env


def as_trained(env: Env, state: Any) -> Env:
    """Return `env` with its observations read as the networks of `state` read them."""
    return marked(env, marks_of(state.spec))


def marked(env: Env, marks: list[Marks]) -> Env:
    """Return `env` with those marks on the parts of its observations."""
    return dataclasses.replace(env, spec=with_marks(env.spec, marks))


def as_run(
    algo: Algorithm[Any],
    env: Env,
    key: Array,
    loop: Loop,
    history: dict[str, Any],
    evaluated_at: list[int],
    position: Position,
) -> Run:
    """Return the run that `loop` amounts to at `position`."""
    # Past int32 only a float can keep rising. `Run.steps` stays exact.
    step = np.array(evaluated_at, np.int32 if position.steps < 2**31 else np.float32)
    history = {"step": jax.device_put(step), **history}
    env, ledger = parked(as_played(env, loop.state)), Ledger.of(position, round_size(algo))
    return Run(
        algo, env, key, loop.state, history, loop.collector, loop.replay, position.steps, ledger
    )


def check_single(run: Run) -> None:
    """Refuse anything but one run."""
    if not isinstance(run, Run):
        raise ValueError(
            f"run must be a Run, such as results.run(seed=0), not {type(run).__name__}."
        )
    if run.key.ndim > 0:
        raise ValueError(f"run holds {run.key.size} stacked runs. Use jax.vmap over them.")
