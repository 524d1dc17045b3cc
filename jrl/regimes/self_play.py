"""Learning a game by playing every seat: with a search, or from rollouts."""

import dataclasses
from collections.abc import Callable
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from jax import Array

from jrl.envs import Env
from jrl.envs.env import with_rivals, wrappers_of
from jrl.envs.games.game import SEAT
from jrl.regimes.parts.loop import Loop, repeat
from jrl.regimes.parts.tally import Tally
from jrl.regimes.protocol import Regime
from jrl.regimes.rollout import FromRollouts
from jrl.replay import Replay
from jrl.spaces import zeros
from jrl.transition import Transition
from jrl.wrappers.seating import SELF_PLAY, Seated, unseated


class SelfPlay(FromRollouts):
    """Rollouts with a step for each move, whose `info` has its `"seat"` and all `"rewards"`."""

    takes_opponents: ClassVar[bool] = False

    def check(self, env: Env) -> None:
        unseated(env)

    def played(self, env: Env, state: Any) -> Env:
        return with_rivals(env, SELF_PLAY)

    def _of_episodes(self, env: Env, key: Array, loop: Loop) -> list[str]:
        """The seats' returns cancel, so they say nothing."""
        return ["length"]


@dataclasses.dataclass(frozen=True)
class FromSearch(Regime):
    """A round is `n_steps` searched moves in `num_envs` games, and then `gradient_steps` batches.

    A game that ends begins again at once. Each position is learned in a random one of its
    symmetries.
    """

    takes_opponents: ClassVar[bool] = False

    check_game: Callable[[Any, str], None]

    @property
    def round_size(self) -> int:
        return self.algo.num_envs * self.algo.n_steps

    def check(self, env: Env) -> None:
        self.check_game(env.source, env.name)
        if not isinstance(wrappers_of(env)[-1], Seated):
            raise ValueError(f"A search of {env.name} would not see its wrappers. Leave them out.")

    def transitions_held(self, env: Env) -> dict[str, int]:
        algo = self.algo
        held = {"buffer_size": algo.buffer_size, "batch_size": algo.batch_size}
        return held | {
            "num_envs or n_steps": self.round_size,
            "num_envs or simulations": algo.num_envs * algo.simulations,
        }

    def reset(self, env: Env, key: Array, state: Any) -> Any:
        keys = jax.random.split(key, self.algo.num_envs)
        return jax.vmap(env.source.reset, (0, None))(keys, env.params)[1]

    def start(self, env: Env, key: Array, loop: Loop) -> Loop:
        obs, value = zeros((env.spec.observation, env.spec.reward), self.round_size)
        row = {"obs": obs, "policy": obs["action_mask"].astype(jnp.float32), "target": value}
        loop = loop.replace(replay=Replay.create(row, self.algo.buffer_size))
        _, metrics = jax.eval_shape(lambda loop: self._update(env, key, loop), loop)
        return loop.replace(tally=Tally.of(["length"], metrics))

    def one_round(self, env: Env, key: Array, loop: Loop) -> tuple[Loop, dict[str, Array]]:
        def move(games: Any, key: Array) -> tuple[Any, Transition]:
            return self._move(env, key, loop.state, games)

        def update(key: Array, loop: Loop) -> Loop:
            state, metrics = self._update(env, key, loop)
            return loop.replace(state=state, tally=loop.tally.add(metrics))

        keys, moves = (
            jax.random.split(key, self.algo.n_steps + self.algo.gradient_steps),
            self.algo.n_steps,
        )
        games, rollout = jax.lax.scan(move, loop.collector, keys[:moves])
        rows = {
            "obs": rollout.obs,
            "policy": rollout.extras["policy"],
            "target": self.algo.targets(rollout),
        }
        replay = loop.replay.add(jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:]), rows))
        lengths = {"train_length": rollout.extras["length"].sum(where=rollout.done)}
        loop = Loop(loop.state, games, replay, loop.tally.add(lengths, rollout.done.sum()))
        return repeat(update, keys[moves:], loop), {}

    def _move(self, env: Env, key: Array, state: Any, games: Any) -> tuple[Any, Transition]:
        game, count, keys = env.source, self.algo.num_envs, jax.random.split(key, 4)
        obs, seat = jax.vmap(game.view)(games.position), jax.vmap(game.turn)(games.position)
        found = self.algo.searched(keys[0], state, game, games.position, explore=True)
        was_random = jax.random.uniform(keys[1], (count,)) < self.algo.random_moves
        action = jnp.where(was_random, env.spec.random_action(keys[2], obs), found.action)
        step = jax.vmap(game.step, (0, 0, 0, None))
        seen, after, rewards, *ends, _ = step(
            jax.random.split(keys[3], count), games, action, env.params
        )
        extras = {"policy": found.policy, "value": found.value, "was_random": was_random}
        extras |= {"keeps_turn": seen[SEAT] == seat, "length": games.time + 1}
        reward = rewards[jnp.arange(count), seat]
        return after, Transition(obs, action, reward, None, ends[0], ends[1], extras)

    def _update(self, env: Env, key: Array, loop: Loop) -> tuple[Any, dict[str, Array]]:
        def turned(key: Array, obs: Any, policy: Array) -> tuple[Any, Array]:
            seen = obs["observation"]
            masks, policies = (env.source.symmetries(seen, x) for x in (obs["action_mask"], policy))
            views = [(*x, own[1]) for x, own in zip(masks, policies, strict=True)]
            choice = jax.random.randint(key, (), 0, len(views))
            seen, mask, policy = jax.tree.map(lambda *x: jax.lax.select_n(choice, *x), *views)
            return {"observation": seen, "action_mask": mask}, policy

        count, (drawing, turning, learning) = self.algo.batch_size, jax.random.split(key, 3)
        rows = loop.replay.at(loop.replay.draw(drawing, count)[0])
        obs, policy = jax.vmap(turned)(
            jax.random.split(turning, count), rows["obs"], rows["policy"]
        )
        # A position is a whole episode of its own, whose targets are known.
        blank, extras = (
            zeros((env.spec.action, env.spec.reward), count),
            {"policy": policy, "target": rows["target"]},
        )
        batch = Transition(obs, blank[0], blank[1], obs, jnp.ones(count, bool), extras=extras)
        return self.algo.update(learning, loop.state, batch)
