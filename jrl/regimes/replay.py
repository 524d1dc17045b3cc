"""Learning from replay: collect into a buffer, then learn from samples of it."""

import dataclasses
from typing import Any, ClassVar

import jax
from jax import Array

from jrl.envs import Env
from jrl.envs.with_data import has_data
from jrl.regimes.parts.collector import Policy
from jrl.regimes.parts.loop import Loop, repeat
from jrl.regimes.parts.tally import Tally
from jrl.regimes.protocol import DataUse
from jrl.regimes.sources import Mixed, Source, added, drawn, stacks_frames
from jrl.regimes.stepwise import Stepwise
from jrl.spaces import Spec


@dataclasses.dataclass(frozen=True)
class FromReplay(Stepwise):
    """An `OffPolicy`'s round: `train_freq` steps, and `gradient_steps` batches from `source`.

    Attributes:
        carries_noise: The policy's carry is only its noise, so warm-up may still play at random.
    """

    data_use: ClassVar[DataUse] = "beside"

    source: Source = dataclasses.field(default_factory=Source)
    carries_noise: bool = False

    @property
    def round_size(self) -> int:
        return self.algo.num_envs * self.algo.train_freq

    @property
    def warmup(self) -> int:
        return max(self.algo.learning_starts, (self.algo.window - 1) * self.algo.num_envs)

    @property
    def gradient_steps(self) -> int:
        """Those that a round has keys for."""
        return self.algo.gradient_steps

    def check(self, env: Env) -> None:
        self.source.check(env)

    def transitions_held(self, env: Env) -> dict[str, int]:
        algo, frames = self.algo, 2 * env.spec.observation.shape[0] - 1 if stacks_frames(env) else 1
        held = {"buffer_size": algo.buffer_size // frames, "batch_size": algo.samples * algo.window}
        # A round's keys are drawn at once, and each takes about as much as a small transition.
        return held | {"train_freq": algo.train_freq, "gradient_steps": self.gradient_steps}

    def start(self, env: Env, key: Array, loop: Loop) -> Loop:
        policy, played = self.behaviour(env, loop.state), self.played(env, loop.state)
        _, step, episodes = jax.eval_shape(lambda: loop.collector.step(key, played, policy))
        loop = loop.replace(replay=self.source.create(self.algo, env, step))
        _, metrics = jax.eval_shape(lambda loop: self._update(env, key, key, loop), loop)
        return loop.replace(tally=Tally.of(episodes, metrics))

    def round_keys(self, key: Array, learns: bool) -> tuple[Array, Array]:
        steps = self.algo.train_freq
        keys = jax.random.split(key, steps + 2 * self.gradient_steps * learns)
        return keys[:steps], keys[steps:]

    def behaviour(self, env: Env, state: Any, random: bool = False) -> Policy:
        policy = super().behaviour(env, state)
        may_carry = self.algo.recurrent or self.carries_noise
        return _randomized(policy, env.spec, may_carry) if random else policy

    def collect(self, env: Env, key: Array, loop: Loop, policy: Policy) -> tuple[Loop, None]:
        loop, transition = super().collect(env, key, loop, policy)
        state = self.algo.observe(loop.state, transition)
        return loop.replace(state=state, replay=added(self.source, loop.replay, transition)), None

    def end_round(self, env: Env, keys: Array, loop: Loop, collected: Any) -> Loop:
        """Move the clock on, and take a gradient step for each two of `keys`."""

        def update(keys: Array, loop: Loop) -> Loop:
            loop, metrics = self._update(env, keys[0], keys[1], loop)
            return loop.replace(tally=loop.tally.add(metrics))

        loop = loop.replace(state=self.algo.advance(loop.state, self.round_size))
        return repeat(update, keys.reshape(-1, 2), loop) if len(keys) else loop

    def _update(self, env: Env, drawing: Array, learning: Array, loop: Loop) -> tuple[Loop, Any]:
        source = Mixed(self.source) if has_data(env) else self.source
        slots, batch = drawn(source, self.algo, env, drawing, loop.state, loop.replay)
        state, metrics = self.algo.update(learning, loop.state, batch)
        replay = source.review(self.algo, loop.replay, slots, metrics)
        return loop.replace(state=state, replay=replay), metrics


def _randomized(policy: Policy, spec: Spec, recurrent: bool) -> Policy:
    """Return a uniformly random policy that keeps the memory of `policy` up to date.

    A policy that records more than a `recurrent` encoder's memory plays itself, since what it
    records may describe its own action.
    """

    def random(key: Array, obs: Any, carry: Any) -> Any:
        decision = policy(key, obs, carry)
        extras = decision.extras
        others = {**extras, "carry": None} if isinstance(extras, dict) else extras
        if jax.tree.leaves(others if recurrent else (extras, decision.carry)):
            return decision
        return decision._replace(action=spec.random_action(key, obs))

    return random
