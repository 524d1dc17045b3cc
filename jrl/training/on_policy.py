"""The on-policy loop: collect a rollout, then learn from it in shuffled batches."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jrl.algorithms import OnPolicy, State
from jrl.envs import Env
from jrl.training.collector import Collector, Policy, policy_of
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
    rollout = jax.eval_shape(_by_env, _rollout_shapes(algo, env, key, loop))
    episodes = collector.no_metrics(key, env, policy_of(algo, state, explore=True))
    _, metrics = jax.eval_shape(algo.update, key, state, rollout)
    return loop.replace(tally=Tally.of(episodes, metrics))


def run_rounds(algo: OnPolicy[Any], env: Env, key: Array, loop: Loop, rounds: Rounds) -> Loop:
    """Run `rounds`, all of which learn."""

    def one_round(index: Array, carry: tuple[Loop, Transition]) -> tuple[Loop, Transition]:
        step_keys, keys = round_keys(algo, key, index)
        policy = behaviour(algo, env, carry[0].state)

        def step(time: Array, carry: tuple[Loop, Transition]) -> tuple[Loop, Transition]:
            loop, taken = collect(algo, env, step_keys[time], carry[0], policy)
            return loop, jax.tree.map(partial(_write, time), carry[1], taken)

        loop, rollout = jax.lax.fori_loop(0, algo.n_steps, step, carry)
        return end_round(algo, keys, loop, rollout), rollout

    # One buffer serves all rounds, where a `scan` would clear a new one for each.
    rollout = jax.tree.map(jnp.zeros_like, _rollout_shapes(algo, env, key, loop))
    return jax.lax.fori_loop(rounds.first, rounds.last, one_round, (loop, rollout))[0]


def round_keys(
    algo: OnPolicy[Any], key: Array, index: Any, learns: bool = True
) -> tuple[Array, Array]:
    """Return a round's key for each step, and for each pass."""
    keys = jax.random.split(jax.random.fold_in(key, index), 1 + algo.passes)
    return jax.random.split(keys[0], algo.n_steps), keys[1:]


def behaviour(algo: OnPolicy[Any], env: Env, state: State, random: bool = False) -> Policy:
    """Return the policy that collects, which is never a random one."""
    return policy_of(algo, state, explore=True)


def collect(
    algo: OnPolicy[Any], env: Env, key: Array, loop: Loop, policy: Policy
) -> tuple[Loop, Transition]:
    """Take one step, for the rollout."""
    return loop.collect(key, env, policy, algo.shaping(loop.state))


def end_round(algo: OnPolicy[Any], keys: Array, loop: Loop, collected: Transition) -> Loop:
    """Learn from the steps `[time, envs]` in a pass for each key, and move the clock on."""
    state, rows = algo.prepare(loop.state, _by_env(collected))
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

    loop = repeat(epoch, keys, loop.replace(state=state))
    return loop.replace(state=algo.advance(loop.state, round_size(algo)))


def _rollout_shapes(algo: OnPolicy[Any], env: Env, key: Array, loop: Loop) -> Transition:
    _, step = jax.eval_shape(
        lambda: collect(algo, env, key, loop, behaviour(algo, env, loop.state))
    )
    return jax.tree.map(lambda x: jax.ShapeDtypeStruct((algo.n_steps, *x.shape), x.dtype), step)


def _write(time: Array, rows: Array, row: Array) -> Array:
    return rows.at[time].set(row, mode="promise_in_bounds", wrap_negative_indices=False)


def _by_env(steps: Transition) -> Transition:
    return jax.tree.map(lambda x: x.swapaxes(0, 1), steps)
