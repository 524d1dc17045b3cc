"""Learning from a data set alone."""

from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from jax import Array

from jrl.envs import Env
from jrl.envs.with_data import is_playable, table_of
from jrl.regimes.parts.logged import as_if_played, with_moments
from jrl.regimes.parts.loop import Loop
from jrl.regimes.protocol import DataUse, Regime
from jrl.transition import Transition

# The batches behind each point's loss on held-out episodes.
HELD_OUT_BATCHES = 16


class FromData(Regime):
    """A round is one update, on windows of the episodes that the algorithm's `holdout` leaves."""

    data_use: ClassVar[DataUse] = "alone"

    @property
    def round_size(self) -> int:
        return 1

    def transitions_held(self, env: Env) -> dict[str, int]:
        return {"batch_size": self.algo.samples * self.algo.window}

    def start(self, env: Env, key: Array, loop: Loop) -> Loop:
        state = with_moments(loop.state, table_of(env))
        return super().start(env, key, loop.replace(state=state))

    def one_round(self, env: Env, key: Array, loop: Loop) -> tuple[Loop, dict[str, Array]]:
        drawing, learning = jax.random.split(key)
        batch = self._draw(env, drawing, loop.state, 0, table_of(env).kept(self.algo.holdout))
        state, metrics = self.algo.update(learning, loop.state, batch)
        return loop.replace(state=state), metrics

    def measures(self, env: Env, key: Array, state: Any) -> dict[str, Array]:
        """The loss on held-out episodes, NaN if there are none. With no env, the estimates too."""
        first, last = table_of(env).kept(self.algo.holdout), len(table_of(env))

        def metrics(key: Array) -> dict[str, Array]:
            found = self.algo.update(key, state, self._draw(env, key, state, first, last))[1]
            return {name: x for name, x in found.items() if name == "loss"}

        # The same batches at every point, so that the curve moves only with the policy.
        each = jax.lax.map(metrics, jax.random.split(jax.random.key(0), HELD_OUT_BATCHES))
        held = {f"holdout_{k}": jnp.where(first < last, x.mean(), jnp.nan) for k, x in each.items()}
        return held if is_playable(env) else held | self.algo._estimates(key, state, table_of(env))

    def _draw(self, env: Env, key: Array, state: Any, first: Any, last: Any) -> Transition:
        windows = table_of(env).windows(key, self.algo.samples, self.algo.window, first, last)
        return as_if_played(self.algo, state, windows)
