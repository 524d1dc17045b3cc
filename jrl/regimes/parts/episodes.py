"""Playing whole episodes without learning."""

from functools import partial
from typing import Any, Self

import jax
import jax.numpy as jnp
from flax import struct
from jax import Array
from jax.typing import ArrayLike

from jrl.core.inputs import as_int
from jrl.envs import Env
from jrl.regimes.parts.collector import Collector, Policy
from jrl.wrappers.seating import RIVAL

MAX_EPISODES = 10_000_000
# Ends the episodes of an env that has no time limit of its own.
FALLBACK_TIME_LIMIT = 100_000
# Envs write "no limit" as the largest int32, give or take one.
NO_LIMIT = 2**31 - 2
# The steps of one call from the host, which hears Ctrl-C between two calls.
STRETCH = 1_000
# An accelerator waits for the host to learn whether all are over, so it asks only this often.
_UNWATCHED = 20
# The key of the watch in `Episodes.report`. No tracked metric has such a name.
WATCH = ""


class Episodes(struct.PyTreeNode):
    """Fresh episodes that are played side by side, with `Collector.step`'s metrics of each.

    Attributes:
        watch: None, or further notes: a pytree `[episodes, ...]` that `begin` has from
            `watcher(spec, collector)`, and each step from its `after(spec, step, time, finished)`.
    """

    time: Array
    collector: Collector
    finished: Array
    metrics: dict[str, Any]
    watch: Any = None

    @classmethod
    def begin(
        cls,
        key: Array,
        env: Env,
        policy: Policy,
        count: int,
        first: Any = None,
        watcher: Any = None,
    ) -> Self:
        """Return episodes at their first step."""
        collector = Collector.create(jax.random.split(key)[0], env, policy, count, first)
        metrics = collector.no_metrics(key, env, policy)
        watch = watcher and watcher(env.spec, collector)
        return cls(jnp.int32(0), collector, jnp.zeros(count, bool), metrics, watch)

    @classmethod
    def whole(cls, key: Array, env: Env, policy: Policy, count: int) -> Self:
        """Return `count` episodes that have been played to their ends."""
        return cls.begin(key, env, policy, count).play(key, env, policy)

    @property
    def report(self) -> dict[str, Any]:
        """The metrics, with any watch under `WATCH`."""
        return self.metrics if self.watch is None else self.metrics | {WATCH: self.watch}

    def over(self, env: Env) -> Array:
        """Whether all have ended."""
        return self.finished.all() | (self.time >= time_limit(env))

    def play(self, key: Array, env: Env, policy: Policy, until: ArrayLike = NO_LIMIT) -> Self:
        """Play on with the `key` of `begin`, until all are over or the time is `until`."""
        step = jax.jit(lambda now: now.step(key, env, policy))

        def several(now: Self) -> Self:
            return jax.lax.fori_loop(0, _UNWATCHED, lambda _, now: step(now), now)

        return jax.lax.while_loop(
            lambda now: ~now.over(env) & (now.time < until),
            lambda now: jax.lax.platform_dependent(now, cpu=step, default=several),
            self,
        )

    def step(self, key: Array, env: Env, policy: Policy) -> Self:
        """Take the step that is due, with the `key` of `begin`."""
        collector, step, metrics = self.collector.step(self.step_key(key), env, policy)
        metrics = jax.tree.map(partial(jax.vmap(jnp.where), self.finished), self.metrics, metrics)
        watch = self.watch and self.watch.after(env.spec, step, self.time, self.finished)
        return type(self)(self.time + 1, collector, self.finished | collector.ended, metrics, watch)

    def step_key(self, key: Array) -> Array:
        """Return the key for the next step."""
        return jax.random.fold_in(jax.random.split(key)[1], self.time)


def time_limit(env: Env) -> Array:
    """Return the steps after which an episode that nothing has ended is cut."""
    own = getattr(env.params, "max_steps_in_episode", 0)
    return jnp.maximum(jnp.where(own < NO_LIMIT, own, 0), FALLBACK_TIME_LIMIT)


def as_episodes(value: Any, name: str) -> int:
    """Return a number of episodes that can be played side by side."""
    return as_int(value, name, minimum=1, limit=MAX_EPISODES)


def by_group(returns: Any) -> dict[str, Array]:
    """Sum a team's returns over each group's agents. One agent has no groups."""
    return {g: x.sum(axis=1) for g, x in returns.items()} if isinstance(returns, dict) else {}


def totals(metrics: dict[str, Any]) -> dict[str, Array]:
    """Return `[episodes]` of each metric, with a team's return summed over its agents."""
    groups = list(by_group(metrics["return"]).values())
    metrics = {name: x for name, x in metrics.items() if name != RIVAL}
    return metrics | ({"return": jnp.stack(groups).sum(axis=0)} if groups else {})
