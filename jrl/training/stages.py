"""The three pure stages of a run: start it, advance it, and record a point of its history.

`train` joins them into one program. `sweep` calls them from the host, so that it can show
progress and stop. All randomness comes from the run's key and the round's number, so the way in
which a run is cut into calls cannot change what it learns.
"""

import dataclasses
from typing import Any, Self

import jax
import jax.numpy as jnp
from jax import Array

from jrl.algorithms import Algorithm, OffPolicy, OnPolicy
from jrl.envs import Env
from jrl.inputs import as_int
from jrl.training import off_policy, on_policy
from jrl.training.collector import Collector, policy_of
from jrl.training.evaluation import by_group, play, total
from jrl.training.loop import Loop, Rounds
from jrl.training.tally import Tally

MAX_ROUNDS = 2**31 - 1

_NETWORKS, _RESETS, _TRAINING, _EVALUATION = range(4)


@dataclasses.dataclass(frozen=True)
class Plan:
    """A run's budget, in rounds of collecting and learning.

    Attributes:
        round_size: Transitions in one round.
        warm: The first round that learns.
        stops: The number of rounds done at each evaluation.
    """

    round_size: int
    warm: int
    stops: tuple[int, ...]

    @classmethod
    def create(cls, algo: Algorithm[Any], steps: int, evaluations: int, done: int = 0) -> Self:
        """Spread evaluations evenly over the `steps` after round `done`, at most one to a round."""
        driver = _driver(algo)
        size = driver.round_size(algo)
        rounds = -(-steps // size)
        if done + rounds > MAX_ROUNDS:
            raise ValueError(
                f"steps={steps:,} needs {rounds:,} rounds of {size} transitions, but the limit is "
                f"{MAX_ROUNDS:,}. Raise num_envs."
            )
        points = min(as_int(evaluations, "evaluations", minimum=1), rounds)
        stops = tuple(done - (-rounds * point // points) for point in range(1, points + 1))
        return cls(size, driver.warmup_rounds(algo), stops)

    @property
    def steps(self) -> list[int]:
        """The number of transitions done at each evaluation."""
        return [stop * self.round_size for stop in self.stops]


def start(algo: Algorithm[Any], env: Env, key: Array, steps: Array) -> Loop:
    """Return the loop before its first round."""
    state = algo.init(jax.random.fold_in(key, _NETWORKS), env.spec, steps)
    policy = policy_of(algo, state, explore=True)
    collector = Collector.create(jax.random.fold_in(key, _RESETS), env, policy, algo.num_envs)
    return _driver(algo).start(algo, env, key, state, collector)


def advance(algo: Algorithm[Any], env: Env, key: Array, loop: Loop, rounds: Rounds) -> Loop:
    """Return the loop after `rounds`."""
    return _driver(algo).run_rounds(algo, env, jax.random.fold_in(key, _TRAINING), loop, rounds)


def record(
    algo: Algorithm[Any],
    env: Env,
    key: Array,
    state: Any,
    tally: Tally,
    rounds: Array,
    episodes: int,
) -> tuple[Tally, dict[str, Array]]:
    """Evaluate the greedy policy. Return an empty tally, and one point of the history."""
    key = jax.random.fold_in(jax.random.fold_in(key, _EVALUATION), rounds)
    returns = play(key, env, policy_of(algo, state, explore=False), episodes)
    # The spec is left out because its bounds may be infinite.
    watched = jax.tree.leaves((state.replace(spec=None), tally, returns))
    finite = jnp.array([jnp.isfinite(leaf).all() for leaf in watched]).all()
    groups = {f"eval_return_{group}": value.mean() for group, value in by_group(returns).items()}
    point = {"eval_return": total(returns).mean(), **groups, **tally.means(), "diverged": ~finite}
    return Tally.create(tally.totals), point


def _driver(algo: Algorithm[Any]) -> Any:
    """Return the module that holds the algorithm's kind of loop."""
    if isinstance(algo, OffPolicy):
        return off_policy
    if isinstance(algo, OnPolicy):
        return on_policy
    raise ValueError(f"{type(algo).__name__} must subclass OffPolicy or OnPolicy to be trained.")
