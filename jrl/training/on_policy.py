"""The on-policy loop: collect a rollout, then learn from it in shuffled batches."""

from typing import Any

import jax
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
    keys = round_keys(algo, key, 0)[0]
    rollout = jax.eval_shape(lambda: _by_env(_rollout(algo, env, keys, loop)[1]))
    episodes = collector.no_metrics(key, env, policy_of(algo, state, explore=True))
    _, metrics = jax.eval_shape(algo.update, key, state, rollout)
    return loop.replace(tally=Tally.of(episodes, metrics))


def run_rounds(algo: OnPolicy[Any], env: Env, key: Array, loop: Loop, rounds: Rounds) -> Loop:
    """Run `rounds`, all of which learn."""

    def one_round(index: Array, loop: Loop) -> Loop:
        step_keys, keys = round_keys(algo, key, index)
        return end_round(algo, keys, *_rollout(algo, env, step_keys, loop))

    return jax.lax.fori_loop(rounds.first, rounds.last, one_round, loop)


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


def _rollout(algo: OnPolicy[Any], env: Env, keys: Array, loop: Loop) -> tuple[Loop, Transition]:
    policy = behaviour(algo, env, loop.state)
    return jax.lax.scan(lambda loop, key: collect(algo, env, key, loop, policy), loop, keys)


def _by_env(steps: Transition) -> Transition:
    return jax.tree.map(lambda x: x.swapaxes(0, 1), steps)
