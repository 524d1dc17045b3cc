"""The pure stages of a run: start it, advance it, and record a point of its history.

Under `jit` or `vmap` they are joined into one program. Otherwise the host calls them, so that it
can stop. All randomness comes from the run's key and the round's number, so the way in which a run
is cut into calls cannot change what it learns.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jrl.algorithms import Algorithm, OffPolicy, OnPolicy
from jrl.core.inputs import strong_types
from jrl.envs import Env
from jrl.envs.env import traceable
from jrl.training import off_policy, on_policy
from jrl.training.collector import Collector, policy_of
from jrl.training.evaluation import Episodes, by_group, totals
from jrl.training.loop import Loop, Rounds
from jrl.training.tally import Tally
from jrl.training.transfer import Weights, with_weights

_NETWORKS, _RESETS, _TRAINING, _EVALUATION = range(4)


def start(
    algo: Algorithm[Any], env: Env, key: Array, steps: ArrayLike, weights: Weights | None = None
) -> Loop:
    """Return the loop before its first round."""
    env = traceable(env)
    state = algo.init(jax.random.fold_in(key, _NETWORKS), env.spec, steps)
    state = state if weights is None else with_weights(state, weights)
    policy = policy_of(algo, state, explore=True)
    collector = Collector.create(jax.random.fold_in(key, _RESETS), env, policy, algo.num_envs)
    return driver(algo).start(algo, env, key, state, collector)


def advance(algo: Algorithm[Any], env: Env, key: Array, loop: Loop, rounds: Rounds) -> Loop:
    """Return the loop after `rounds`."""
    return driver(algo).run_rounds(algo, env, training_key(key), loop, rounds)


def record(
    algo: Algorithm[Any], env: Env, key: Array, loop: Loop, rounds: Array, episodes: int
) -> tuple[Tally, dict[str, Array]]:
    """Evaluate the greedy policy. Return an empty tally, and one point of the history."""
    key, policy = evaluation_key(key, rounds), policy_of(algo, loop.state, explore=False)
    played = Episodes.begin(key, env, policy, episodes).play(key, env, policy)
    return summarize(loop, played.metrics)


def stretch(
    algo: Algorithm[Any], env: Env, key: Array, loop: Loop, rounds: Rounds, episodes: int
) -> tuple[Loop, dict[str, Array]]:
    """Return the loop after `rounds`, and the point of the history that they end with."""
    loop = advance(algo, env, key, loop, rounds)
    tally, point = record(algo, env, key, loop, rounds.last, episodes)
    return loop.replace(tally=tally), point


def training_key(key: Array) -> Array:
    """Return the key from which the rounds' keys come."""
    return jax.random.fold_in(key, _TRAINING)


def reset_key(key: Array, rounds: Any) -> Array:
    """Return the key of a host env's episodes that begin afresh after `rounds` rounds."""
    return jax.random.fold_in(jax.random.fold_in(key, _RESETS), rounds)


def evaluation_key(key: Array, rounds: Array) -> Array:
    """Return the key of the episodes that are played after `rounds` rounds."""
    return jax.random.fold_in(jax.random.fold_in(key, _EVALUATION), rounds)


def summarize(loop: Loop, metrics: dict[str, Any]) -> tuple[Tally, dict[str, Array]]:
    """Return what `record` does, from the metrics of episodes that are over."""
    returns, tally = metrics["return"], loop.tally
    scores = {f"eval_{name}": x.mean(dtype=jnp.float32) for name, x in totals(metrics).items()}
    groups = {f"eval_return_{group}": value.mean() for group, value in by_group(returns).items()}
    # The spec's bounds may be infinite, and what an env reports says nothing of learning.
    reported = {f"train_{name}" for name in metrics if name != "return"}
    learning = {name: x for name, x in tally.totals.items() if name not in reported}
    watched = jax.tree.leaves((loop.state.replace(spec=None), learning, returns))
    # Joined first, since a kernel for each leaf would take long to compile.
    floats = (leaf for leaf in watched if jnp.issubdtype(leaf.dtype, jnp.inexact))
    finite = jnp.isfinite(jnp.concatenate([leaf.ravel() for leaf in floats])).all()
    point = {**scores, **groups, **tally.means(), "diverged": ~finite}
    return Tally.create(tally.totals), point


def loop_shapes(algo: Algorithm[Any], env: Env, key: Any) -> Loop:
    """Return the shapes and dtypes of what `start` makes."""
    return jax.eval_shape(start, *strong_types((algo, env)), key, np.float32(1))


def driver(algo: Algorithm[Any]) -> Any:
    """Return the module that holds the algorithm's kind of loop."""
    if isinstance(algo, OffPolicy):
        return off_policy
    if isinstance(algo, OnPolicy):
        return on_policy
    raise ValueError(f"{type(algo).__name__} must subclass OffPolicy or OnPolicy to be trained.")
