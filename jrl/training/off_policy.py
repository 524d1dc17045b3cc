"""The off-policy loop: collect into replay, then learn from samples of it."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jrl.algorithms import Decision, OffPolicy, State
from jrl.envs import Env
from jrl.replay import PrioritizedReplay, Replay
from jrl.spaces import Spec
from jrl.training.collector import Collector, Policy, policy_of
from jrl.training.loop import Loop, Rounds, repeat
from jrl.training.tally import Tally


def round_size(algo: OffPolicy[Any]) -> int:
    """Return the transitions in one round."""
    return algo.num_envs * algo.train_freq


def warmup(algo: OffPolicy[Any]) -> int:
    """Return the transitions that replay takes in before the first round that learns."""
    return max(algo.learning_starts, (algo.window - 1) * algo.num_envs)


def transitions_held(algo: OffPolicy[Any]) -> dict[str, int]:
    """Return the numbers of transitions that are in memory at once, by the fields that set them."""
    # A round's keys are drawn at once, and each takes about as much as a small transition.
    keys = {"train_freq": algo.train_freq, "gradient_steps": algo.gradient_steps}
    return {"buffer_size": algo.buffer_size, "batch_size": algo.samples * algo.window} | keys


def start(algo: OffPolicy[Any], env: Env, key: Array, state: State, collector: Collector) -> Loop:
    """Return a loop with an empty replay buffer."""
    policy = policy_of(algo, state, explore=True)
    _, step, episodes = jax.eval_shape(lambda: collector.step(key, env, policy))
    buffer = PrioritizedReplay if algo.prioritized_replay else Replay
    replay = buffer.create(step, algo.buffer_size, algo.window)
    batch = jax.eval_shape(lambda: replay.sample(key, algo.samples))
    _, metrics = jax.eval_shape(algo.update, key, state, batch)
    if algo.prioritized_replay and "td_error" not in metrics:
        raise ValueError(f'prioritized_replay needs a "td_error" from {type(algo).__name__}.learn.')
    return Loop(state, collector, replay, Tally.of(episodes, metrics))


def run_rounds(algo: OffPolicy[Any], env: Env, key: Array, loop: Loop, rounds: Rounds) -> Loop:
    """Run `rounds`, of which the early ones only fill replay."""

    def collect(keys: Array, loop: Loop, policy: Policy) -> Loop:
        def step(key: Array, loop: Loop) -> Loop:
            loop, transition = loop.collect(key, env, policy, algo.shaping(loop.state))
            state = algo.observe(loop.state, transition.obs)
            return loop.replace(state=state, replay=loop.replay.add(transition))

        loop = repeat(step, keys, loop)
        return loop.replace(state=algo.advance(loop.state, round_size(algo)))

    def update(keys: Array, loop: Loop) -> Loop:
        replay, beta = loop.replay, algo.importance_exponent(loop.state.clock)
        slots, weight = replay.draw(keys[0], algo.samples, beta)
        state, metrics = algo.update(keys[1], loop.state, replay.read(slots).replace(weight=weight))
        if "td_error" in metrics:
            replay = replay.prioritize(slots, algo.priorities(metrics["td_error"]))
        return loop.replace(state=state, replay=replay, tally=loop.tally.add(metrics))

    def fill_round(index: Array, loop: Loop) -> Loop:
        keys = jax.random.split(jax.random.fold_in(key, index), algo.train_freq)
        policy = policy_of(algo, loop.state, explore=True)
        return collect(
            keys, loop, policy if rounds.refill else _randomized(policy, env.spec, algo.recurrent)
        )

    def learn_round(index: Array, loop: Loop) -> Loop:
        count = algo.train_freq + 2 * algo.gradient_steps
        keys = jax.random.split(jax.random.fold_in(key, index), count)
        loop = collect(keys[: algo.train_freq], loop, policy_of(algo, loop.state, explore=True))
        return repeat(update, keys[algo.train_freq :].reshape(-1, 2), loop)

    # Two loops rather than one with a `cond`, which under `vmap` copies the buffer at every step.
    warm = jnp.clip(rounds.warm, rounds.first, rounds.last)
    loop = jax.lax.fori_loop(rounds.first, warm, fill_round, loop)
    return jax.lax.fori_loop(warm, rounds.last, learn_round, loop)


def _randomized(policy: Policy, spec: Spec, recurrent: bool) -> Policy:
    """Return a uniformly random policy that keeps the memory of `policy` up to date.

    A policy that records more than a `recurrent` encoder's memory plays itself, since what it
    records may describe its own action.
    """

    def random(key: Array, obs: Any, carry: Any) -> Decision:
        decision = policy(key, obs, carry)
        extras = decision.extras
        others = {**extras, "carry": None} if isinstance(extras, dict) else extras
        if jax.tree.leaves(others if recurrent else (extras, decision.carry)):
            return decision
        return decision._replace(action=spec.random_action(key, obs))

    return random
