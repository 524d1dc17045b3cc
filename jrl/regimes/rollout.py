"""Learning from rollouts: collect one, learn from it in shuffled batches, and drop it."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jrl.core import mesh
from jrl.envs import Env
from jrl.regimes.parts.loop import Loop, Rounds, repeat
from jrl.regimes.parts.tally import Tally
from jrl.regimes.stepwise import Stepwise
from jrl.transition import Transition
from jrl.updates.shuffle import shuffled

EXPLAINED = "explained_variance"
_POOLED = "advantage", "target"


class FromRollouts(Stepwise):
    """An `OnPolicy`'s round: `n_steps` steps, and `passes` over their rows."""

    @property
    def round_size(self) -> int:
        return self.algo.num_envs * self.algo.n_steps

    def transitions_held(self, env: Env) -> dict[str, int]:
        return {"num_envs or n_steps": self.round_size, "n_epochs": self.algo.n_epochs}

    def start(self, env: Env, key: Array, loop: Loop) -> Loop:
        rollout = jax.eval_shape(_by_env, self._rollout_shapes(env, key, loop))
        episodes = self._of_episodes(env, key, loop)
        _, metrics = jax.eval_shape(self.algo.update, key, loop.state, rollout)
        _, rows = jax.eval_shape(self.algo.prepare, loop.state, rollout)
        explained = {EXPLAINED: 0.0} if _has_advantages(rows) else {}
        return loop.replace(tally=Tally.of(episodes, explained | metrics))

    def round_keys(self, key: Array, learns: bool) -> tuple[Array, Array]:
        keys = jax.random.split(key, 1 + self.algo.passes)
        return jax.random.split(keys[0], self.algo.n_steps), keys[1:]

    def end_round(self, env: Env, keys: Array, loop: Loop, collected: Transition) -> Loop:
        """Learn from the steps `[time, envs]` in a pass for each key, and move the clock on."""
        algo = self.algo
        state, rows = algo.prepare(loop.state, _by_env(collected))
        count, extras = len(rows.terminated), rows.extras
        # A batch is standardised by these, which would else cost a collective at each step.
        pooled = mesh.whole({name: extras[name] for name in _POOLED if name in extras})
        tally = _with_explained_variance(loop.tally, rows.replace(extras=extras | pooled))
        batches, shares = count // algo.samples, 1 if count % mesh.count() else mesh.count()

        def take(chosen: Array) -> Transition:
            """On several devices, each has the `chosen` ones of its own rows."""
            if shares == 1:
                return _take(rows, chosen)
            batch = mesh.on_each(_take, (mesh.ROWS, mesh.WHOLE), mesh.ROWS)(rows, chosen)
            firsts = jnp.arange(0, count, count // shares, dtype=chosen.dtype)
            everyones = mesh.whole(_take(pooled, (firsts[:, None] + chosen[None]).ravel()))
            return batch.replace(extras=batch.extras | everyones)

        def update(batch: tuple[Array, Array], loop: Loop) -> Loop:
            key, chosen = batch
            state, metrics = algo.update(key, loop.state, take(chosen))
            return loop.replace(state=state, tally=loop.tally.add(metrics))

        def epoch(key: Array, loop: Loop) -> Loop:
            keys = jax.random.split(key, 1 + batches)
            order = shuffled(keys[0], count // shares)[: batches * algo.samples // shares]
            return repeat(update, (keys[1:], order.reshape(batches, -1)), loop)

        loop = repeat(epoch, keys, loop.replace(state=state, tally=tally))
        return loop.replace(state=algo.advance(loop.state, self.round_size))

    def run_rounds(self, env: Env, key: Array, loop: Loop, rounds: Rounds) -> Loop:
        """One buffer serves all rounds, where `Stepwise`'s `scan` would clear one for each."""

        def one_round(index: Array, carry: tuple[Loop, Transition]) -> tuple[Loop, Transition]:
            step_keys, keys = self.round_keys(jax.random.fold_in(key, index), learns=True)
            policy = self.behaviour(env, carry[0].state)

            def step(time: Array, carry: tuple[Loop, Transition]) -> tuple[Loop, Transition]:
                loop, taken = self.collect(env, step_keys[time], carry[0], policy)
                return loop, jax.tree.map(partial(_write, time), carry[1], taken)

            loop = carry[0].replace(tally=carry[0].tally.spread())
            loop, rollout = jax.lax.fori_loop(0, self.algo.n_steps, step, (loop, carry[1]))
            loop = loop.replace(tally=loop.tally.joined())
            return self.end_round(env, keys, loop, rollout), rollout

        rollout = jax.tree.map(jnp.zeros_like, self._rollout_shapes(env, key, loop))
        return jax.lax.fori_loop(rounds.first, rounds.last, one_round, (loop, rollout))[0]

    def _of_episodes(self, env: Env, key: Array, loop: Loop) -> list[str]:
        """Return what the history has of the episodes of training."""
        return list(loop.collector.no_metrics(key, env, self.behaviour(env, loop.state)))

    def _rollout_shapes(self, env: Env, key: Array, loop: Loop) -> Transition:
        policy, time = self.behaviour(env, loop.state), self.algo.n_steps
        _, step = jax.eval_shape(lambda: self.collect(env, key, loop, policy))
        return jax.tree.map(lambda x: jax.ShapeDtypeStruct((time, *x.shape), x.dtype), step)


def _has_advantages(rows: Transition) -> bool:
    shapes = [getattr(rows.extras.get(name), "shape", None) for name in ("advantage", "target")]
    return shapes[0] is not None and shapes[0] == shapes[1]


def _with_explained_variance(tally: Tally, rows: Transition) -> Tally:
    """An advantage is the target less the value. Targets that are all equal do not count."""
    if not _has_advantages(rows):
        return tally
    error = rows.extras.get("value_error", rows.extras["advantage"])
    left, whole = jnp.stack([error, rows.extras["target"]]).reshape(2, -1).var(axis=1)
    return tally.add({EXPLAINED: jnp.where(whole > 0, 1 - left / whole, 0)}, whole > 0)


def _take(rows: Any, chosen: Array) -> Any:
    return jax.tree.map(lambda x: x.at[chosen].get(mode="promise_in_bounds"), rows)


def _write(time: Array, rows: Array, row: Array) -> Array:
    return rows.at[time].set(row, mode="promise_in_bounds", wrap_negative_indices=False)


def _by_env(steps: Transition) -> Transition:
    return jax.tree.map(lambda x: x.swapaxes(0, 1), steps)
