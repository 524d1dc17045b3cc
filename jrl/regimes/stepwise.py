"""A way of training whose rounds can be taken apart, as an env that steps in Python needs."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jrl.envs import Env
from jrl.envs.env import with_rivals
from jrl.regimes.parts.blocks import each_round, one_by_one
from jrl.regimes.parts.collector import Collector, Policy, policy_of
from jrl.regimes.parts.loop import Loop, Rounds, scan
from jrl.regimes.protocol import Regime


class Stepwise(Regime):
    """A round is some steps of `algo.num_envs` envs under one policy, and then learning.

    A subclass writes `round_size`, `start`, `round_keys` and `end_round`. For an env in JAX,
    `run_rounds` joins the parts. For one in Python, the host calls them between the env's steps.
    """

    def reset(self, env: Env, key: Array, state: Any) -> Collector:
        policy = self.behaviour(env, state)
        return Collector.create(key, self.played(env, state), policy, self.algo.num_envs)

    def played(self, env: Env, state: Any) -> Env:
        """Return `env` with the opponents of training, which evaluations need not have."""
        if not env._rivals:
            return env
        rivals = {group: lineup.in_training() for group, lineup in env._rivals.items()}
        for addon in self.algo.addons:
            rivals |= addon._rivals(self.algo, state, env)
        return with_rivals(env, rivals)

    def round_keys(self, key: Array, learns: bool) -> tuple[Array, Array]:
        """Split a round's key into one for each step of the envs, and those for `end_round`."""
        raise NotImplementedError

    def behaviour(self, env: Env, state: Any, random: bool = False) -> Policy:
        """Return the policy that collects. It may be `random` while an untrained run warms up."""
        return policy_of(self.algo, state, explore=True)

    def collect(self, env: Env, key: Array, loop: Loop, policy: Policy) -> tuple[Loop, Any]:
        """Call `loop.collect` once, and return the loop and what `end_round` needs of the step."""
        return loop.collect(
            key, self.played(env, loop.state), policy, self.algo.shaping(loop.state)
        )

    def end_round(self, env: Env, keys: Array, loop: Loop, collected: Any) -> Loop:
        """Learn from what was `collected` `[time, ...]`, tally metrics, and move the clock on."""
        raise NotImplementedError

    def run_rounds(self, env: Env, key: Array, loop: Loop, rounds: Rounds) -> Loop:
        def keys_of(learns: bool, index: Array) -> tuple[Array, Array]:
            return self.round_keys(jax.random.fold_in(key, index), learns)

        def one_round(learns: bool, keys: tuple[Array, Array], loop: Loop) -> Loop:
            policy = self.behaviour(env, loop.state, random=not (learns or rounds.refill))
            loop = loop.replace(tally=loop.tally.spread())
            loop, steps = scan(
                lambda loop, key: self.collect(env, key, loop, policy), loop, keys[0]
            )
            return self.end_round(env, keys[1], loop.replace(tally=loop.tally.joined()), steps)

        def parts(learns: bool) -> tuple[Any, Any]:
            return partial(keys_of, learns), partial(one_round, learns)

        # Two loops rather than one with a `cond`, which under `vmap` copies the buffer each step.
        warm = jnp.clip(rounds.warm, rounds.first, rounds.last)
        loop = one_by_one(*parts(False), rounds.first, warm, loop)
        return each_round(*parts(True), warm, rounds.last, loop)
