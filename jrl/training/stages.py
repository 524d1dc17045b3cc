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

from jrl.algorithms import Algorithm
from jrl.core.garbage import collected_later
from jrl.core.inputs import strong_types
from jrl.envs import Env
from jrl.envs.env import traceable
from jrl.envs.with_data import is_playable, sketched
from jrl.regimes.parts import blame
from jrl.regimes.parts.blame import NAN_SOURCE, Culprit
from jrl.regimes.parts.collector import Policy
from jrl.regimes.parts.episodes import WATCH, Episodes
from jrl.regimes.parts.loop import Loop, Rounds
from jrl.regimes.parts.outcome import Outcome
from jrl.regimes.parts.tally import Tally
from jrl.regimes.rollout import EXPLAINED
from jrl.training.transfer import Weights, with_weights
from jrl.training.vitals import vitals

_NETWORKS, _RESETS, _TRAINING, _EVALUATION = range(4)


def start(
    algo: Algorithm[Any], env: Env, key: Array, steps: ArrayLike, weights: Weights | None = None
) -> Loop:
    """Return the loop before its first round."""
    env = traceable(env)
    state = algo.init(jax.random.fold_in(key, _NETWORKS), env.spec, steps)
    state = state if weights is None else with_weights(state, weights)
    regime = algo.regime()
    collector = regime.reset(env, jax.random.fold_in(key, _RESETS), state)
    return regime.start(env, key, Loop(state, collector, None, Tally.create([])))


def advance(algo: Algorithm[Any], env: Env, key: Array, loop: Loop, rounds: Rounds) -> Loop:
    """Return the loop after `rounds`."""
    return algo.regime().run_rounds(env, training_key(key), loop, rounds)


def record(
    algo: Algorithm[Any], env: Env, key: Array, loop: Loop, rounds: Array, episodes: int
) -> tuple[Tally, dict[str, Array]]:
    """Evaluate. Return an empty tally, and one point of the history."""
    key, policy = evaluation_key(key, rounds), evaluated(algo, loop.state)
    played = Episodes.begin(key, env, policy, episodes, watcher=watcher(algo, loop.state))
    return summarize(algo, env, key, loop, played.play(key, env, policy).report)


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


def evaluated(algo: Algorithm[Any], state: Any) -> Policy:
    """Return the policy that plays an evaluation's episodes."""
    return algo.regime().evaluation.policy(algo, state)


def watcher(algo: Algorithm[Any], state: Any) -> Any:
    """Return what makes the notes that `summarize` needs of an evaluation's episodes."""
    return jax.tree_util.Partial(Outcome.begin, algo._discount(state))


def summarize(
    algo: Algorithm[Any], env: Env, key: Array, loop: Loop, report: dict[str, Any]
) -> tuple[Tally, dict[str, Array]]:
    """Return what `record` does, from the report of the episodes that were played with `key`."""
    metrics = {name: x for name, x in report.items() if name != WATCH}
    returns, outcome, tally = metrics["return"], report[WATCH], loop.tally
    # The episodes have drawn on the key's first two children.
    own = jax.random.fold_in(key, 2)
    scores = algo.regime().measures(env, jax.random.fold_in(key, 3), loop.state)
    if is_playable(env):
        played = algo.regime().evaluation.scores(algo, env, own, loop.state, metrics)
        scores = _named(played, tally) | scores
    # The spec's bounds may be infinite, and what an env reports says nothing of learning.
    reported = {f"train_{name}" for name in metrics if name != "return"}
    # These may overflow in a run that is sound.
    reported |= {name for name in tally.totals if name.endswith(("grad_norm", EXPLAINED))}
    learning = {name: x for name, x in tally.totals.items() if name not in reported}
    watched = jax.tree.leaves((loop.state.replace(spec=None), learning, returns))
    # Joined first, since a kernel for each leaf would take long to compile.
    floats = (leaf for leaf in watched if jnp.issubdtype(leaf.dtype, jnp.inexact))
    finite = jnp.isfinite(jnp.concatenate([leaf.ravel() for leaf in floats])).all()
    culprit = blame.either(tally.culprit, outcome.culprit.max().astype(jnp.float32))
    culprit = blame.either(culprit, jnp.where(finite, 0, jnp.float32(Culprit.NETWORK)))
    signs = vitals(algo, loop.state, outcome, metrics["length"]) if is_playable(env) else {}
    point = {**scores, **signs, **tally.means(), NAN_SOURCE: culprit, "diverged": ~finite}
    return Tally.create(tally.totals), point


@collected_later()
def loop_shapes(algo: Algorithm[Any], env: Env, key: Any) -> Loop:
    """Return the shapes and dtypes of what `start` makes."""
    return jax.eval_shape(start, *strong_types((algo, sketched(env))), key, np.float32(1))


def metric_names(algo: Algorithm[Any], env: Env) -> list[str]:
    """Return the names that a run's history will have, without `step` and those about NaN."""

    def point(algo: Algorithm[Any], env: Env, key: Array, loop: Loop) -> dict[str, Array]:
        policy = evaluated(algo, loop.state)
        played = Episodes.begin(key, traceable(env), policy, 1, watcher=watcher(algo, loop.state))
        return summarize(algo, env, key, loop, played.report)[1]

    inputs = *strong_types((algo, sketched(env))), jax.eval_shape(jax.random.key, 0)
    names = jax.eval_shape(point, *inputs, loop_shapes(*inputs))
    return [name for name in names if name not in ("diverged", NAN_SOURCE)]


def _named(scores: dict[str, Any], tally: Tally) -> dict[str, Array]:
    """Return an evaluation's scores as the history has them."""
    if "return" not in scores:
        raise ValueError(f'An evaluation must score a "return", but this one has {list(scores)}.')
    for name, x in scores.items():
        if jnp.ndim(x):
            raise ValueError(f"The score {name!r} has shape {jnp.shape(x)}. Make it a scalar.")
        if f"eval_{name}" in tally.totals:
            raise ValueError(f"The history has 'eval_{name}' twice. Rename that metric of learn.")
    return {f"eval_{name}": jnp.asarray(x, jnp.float32) for name, x in scores.items()}
