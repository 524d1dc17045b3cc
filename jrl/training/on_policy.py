"""The on-policy loop: collect a rollout, then learn from it in shuffled batches."""

from typing import Any

import jax
from jax import Array

from jrl.algorithms import OnPolicy, State
from jrl.envs import Env
from jrl.training.collector import Collector, policy_of
from jrl.training.loop import Loop, Rounds, repeat
from jrl.training.tally import Tally
from jrl.transition import Transition
from jrl.updates.shuffle import shuffled


def round_size(algo: OnPolicy[Any]) -> int:
    """Return the transitions in one round."""
    return algo.num_envs * algo.n_steps


def warmup(algo: OnPolicy[Any]) -> int:
    """Return the transitions before the first round that learns."""
    return 0


def transitions_held(algo: OnPolicy[Any]) -> dict[str, int]:
    """Return the numbers of transitions that are in memory at once, by the fields that set them."""
    return {"num_envs or n_steps": round_size(algo), "n_epochs": algo.n_epochs}


def start(algo: OnPolicy[Any], env: Env, key: Array, state: State, collector: Collector) -> Loop:
    """Return a loop before its first rollout."""
    loop = Loop(state, collector, None, Tally.create([]))
    rollout = jax.eval_shape(lambda: _collect(algo, env, key, loop)[1])
    episodes = collector.no_metrics(key, env, policy_of(algo, state, explore=True))
    _, metrics = jax.eval_shape(algo.update, key, state, rollout)
    return loop.replace(tally=Tally.of(episodes, metrics))


def run_rounds(algo: OnPolicy[Any], env: Env, key: Array, loop: Loop, rounds: Rounds) -> Loop:
    """Run `rounds`, all of which learn."""

    def one_round(index: Array, loop: Loop) -> Loop:
        keys = jax.random.split(jax.random.fold_in(key, index), 1 + algo.passes)
        loop, rollout = _collect(algo, env, keys[0], loop)
        state, rows = algo.prepare(loop.state, rollout)
        count = len(rows.terminated)
        batches = count // algo.samples

        def update(batch: tuple[Array, Array], loop: Loop) -> Loop:
            key, chosen = batch
            take = jax.tree.map(lambda x: x.at[chosen].get(mode="promise_in_bounds"), rows)
            state, metrics = algo.update(key, loop.state, take)
            return loop.replace(state=state, tally=loop.tally.add(metrics))

        def epoch(key: Array, loop: Loop) -> Loop:
            keys = jax.random.split(key, 1 + batches)
            order = shuffled(keys[0], count)[: batches * algo.samples]
            return repeat(update, (keys[1:], order.reshape(batches, -1)), loop)

        loop = repeat(epoch, keys[1:], loop.replace(state=state))
        return loop.replace(state=algo.advance(loop.state, round_size(algo)))

    return jax.lax.fori_loop(rounds.first, rounds.last, one_round, loop)


def _collect(algo: OnPolicy[Any], env: Env, key: Array, loop: Loop) -> tuple[Loop, Transition]:
    """Return a rollout `[envs, time]`."""
    policy = policy_of(algo, loop.state, explore=True)
    keys = jax.random.split(key, algo.n_steps)
    shaping = algo.shaping(loop.state)
    loop, steps = jax.lax.scan(
        lambda loop, key: loop.collect(key, env, policy, shaping), loop, keys
    )
    return loop, jax.tree.map(lambda x: x.swapaxes(0, 1), steps)
