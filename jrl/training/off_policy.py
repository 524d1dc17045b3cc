"""The off-policy loop: collect into replay, then learn from samples of it."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jrl.algorithms import Decision, OffPolicy, State
from jrl.envs import Env
from jrl.envs.env import is_on_host, wrappers_of
from jrl.replay import PrioritizedReplay, Replay
from jrl.replay.frames import FrameReplay
from jrl.spaces import Spec
from jrl.training.blocks import each_round, one_by_one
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
    sizes = step, algo.buffer_size, algo.window
    replay: Any = (
        FrameReplay.create(*sizes, buffer) if stacks_frames(env) else buffer.create(*sizes)
    )
    batch = jax.eval_shape(lambda replay: replay.sample(key, algo.samples), replay)
    _, metrics = jax.eval_shape(algo.update, key, state, batch)
    if algo.prioritized_replay and "td_error" not in metrics:
        raise ValueError(f'prioritized_replay needs a "td_error" from {type(algo).__name__}.learn.')
    return Loop(state, collector, replay, Tally.of(episodes, metrics))


def run_rounds(algo: OffPolicy[Any], env: Env, key: Array, loop: Loop, rounds: Rounds) -> Loop:
    """Run `rounds`, of which the early ones only fill replay."""

    def one_round(learns: bool, keys: tuple[Array, Array], loop: Loop) -> Loop:
        policy = behaviour(algo, env, loop.state, random=not (learns or rounds.refill))
        loop = repeat(lambda key, loop: collect(algo, env, key, loop, policy)[0], keys[0], loop)
        return end_round(algo, keys[1], loop, None)

    def parts(learns: bool) -> tuple[Any, Any]:
        return partial(round_keys, algo, key, learns=learns), partial(one_round, learns)

    # Two loops rather than one with a `cond`, which under `vmap` copies the buffer at every step.
    warm = jnp.clip(rounds.warm, rounds.first, rounds.last)
    loop = one_by_one(*parts(False), rounds.first, warm, loop)
    return each_round(*parts(True), warm, rounds.last, loop)


def round_keys(algo: OffPolicy[Any], key: Array, index: Any, learns: bool) -> tuple[Array, Array]:
    """Return a round's key for each step, and its keys for learning."""
    count = algo.train_freq + 2 * algo.gradient_steps * learns
    keys = jax.random.split(jax.random.fold_in(key, index), count)
    return keys[: algo.train_freq], keys[algo.train_freq :]


def behaviour(algo: OffPolicy[Any], env: Env, state: State, random: bool) -> Policy:
    """Return the policy that collects."""
    policy = policy_of(algo, state, explore=True)
    return _randomized(policy, env.spec, algo.recurrent) if random else policy


def collect(
    algo: OffPolicy[Any], env: Env, key: Array, loop: Loop, policy: Policy
) -> tuple[Loop, None]:
    """Take one step into replay."""
    loop, transition = loop.collect(key, env, policy, algo.shaping(loop.state))
    state = algo.observe(loop.state, transition.obs)
    return loop.replace(state=state, replay=loop.replay.add(transition)), None


def end_round(algo: OffPolicy[Any], keys: Array, loop: Loop, collected: Any) -> Loop:
    """Move the clock on, and take a gradient step for each two of `keys`."""

    def update(keys: Array, loop: Loop) -> Loop:
        replay, beta = loop.replay, algo.importance_exponent(loop.state.clock)
        slots, weight = replay.draw(keys[0], algo.samples, beta)
        state, metrics = algo.update(keys[1], loop.state, replay.read(slots).replace(weight=weight))
        if "td_error" in metrics:
            replay = replay.prioritize(slots, algo.priorities(metrics["td_error"]))
        return loop.replace(state=state, replay=replay, tally=loop.tally.add(metrics))

    loop = loop.replace(state=algo.advance(loop.state, round_size(algo)))
    return repeat(update, keys.reshape(-1, 2), loop) if len(keys) else loop


def stacks_frames(env: Env) -> bool:
    """Whether replay can keep each frame of the observations once."""
    is_stack = is_on_host(env) and env.source.stacks_frames
    return is_stack and all(wrapper._keeps_frames for wrapper in wrappers_of(env))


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
