"""Learning a game by playing every seat: with a search, or from rollouts."""

import dataclasses
from collections.abc import Callable
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from jax import Array

from jrl.core import mesh
from jrl.envs import Env
from jrl.envs.env import with_rivals, wrappers_of
from jrl.envs.games.game import SEAT
from jrl.networks.memory import merge_time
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
        def play(games: Any, keys: Array) -> tuple[Any, dict[str, Any], Array, Array]:
            def move(games: Any, key: Array) -> tuple[Any, Transition]:
                return self._move(env, mesh.own_key(key), loop.state, games)

            games, rollout = jax.lax.scan(move, games, keys)
            rows = {"obs": rollout.obs, "policy": rollout.extras["policy"]}
            rows["target"] = self.algo.targets(rollout)
            return games, *merge_time((rows, rollout.extras["length"], rollout.done))

        def update(key: Array, loop: Loop) -> Loop:
            state, metrics = self._update(env, key, loop)
            return loop.replace(state=state, tally=loop.tally.add(metrics))

        moves = self.algo.n_steps
        keys = jax.random.split(key, moves + self.algo.gradient_steps)
        each = mesh.on_each(play, (mesh.ROWS, mesh.WHOLE), mesh.ROWS)
        games, rows, lengths, ended = each(loop.collector, keys[:moves])
        tally = loop.tally.add({"train_length": lengths.sum(where=ended)}, ended.sum())
        loop = Loop(loop.state, games, loop.replay.add(rows), tally)
        return repeat(update, keys[moves:], loop), {}

    def _move(self, env: Env, key: Array, state: Any, games: Any) -> tuple[Any, Transition]:
        game, count, keys = env.source, len(games.time), jax.random.split(key, 4)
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

        def draw(drawing: Array, turning: Array, replay: Replay) -> tuple[Any, Array, Array]:
            rows = replay.at(replay.draw(mesh.own_key(drawing), share)[0])
            keys = jax.random.split(mesh.own_key(turning), share)
            return *jax.vmap(turned)(keys, rows["obs"], rows["policy"]), rows["target"]

        count, (drawing, turning, learning) = self.algo.batch_size, jax.random.split(key, 3)
        share, layouts = count // mesh.count(), (mesh.WHOLE, mesh.WHOLE, loop.replay.by_envs())
        obs, policy, target = mesh.on_each(draw, layouts, mesh.ROWS)(drawing, turning, loop.replay)
        # A position is a whole episode of its own, whose targets are known.
        blank = zeros((env.spec.action, env.spec.reward), count)
        extras = {"policy": policy, "target": target}
        batch = Transition(obs, blank[0], blank[1], obs, jnp.ones(count, bool), extras=extras)
        return self.algo.update(learning, loop.state, batch)
