"""One step between compiled code and a pool of host envs. `envs/mailbox.py` has the idea."""

import functools
import math
from collections.abc import Callable, Hashable
from typing import Any, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jrl.algorithms import Decision
from jrl.core.inputs import strong_types
from jrl.envs import Env
from jrl.envs.env import traceable, wrappers_of
from jrl.envs.mailbox import Mailbox, mailbox_of, with_mailbox
from jrl.spaces import zeros
from jrl.training.collector import Collector, Policy
from jrl.wrappers.randomizing import Randomize
from jrl.wrappers.steps import RepeatAction


class Pool(Protocol):
    """Host envs, in this process or in a worker."""

    def reset(self, seeds: list[int]) -> Any: ...
    def step(self, actions: Any, active: Any) -> Any: ...
    def close(self) -> None: ...


Opener = Callable[[Any], Pool]


def open_here(order: Any) -> Any:
    """Return a pool in this process."""
    from jrl.hosted.pool import Pool

    return Pool(order)


def check_not_traced(env: Env, *inputs: Any) -> None:
    """Refuse a call under `jit` or `vmap`."""
    if any(isinstance(x, jax.core.Tracer) for x in jax.tree.leaves((jnp.add(0, 0), inputs))):
        raise ValueError(
            f"{env.name} steps on the host, so it cannot be used under jit or vmap. Call this "
            "outside them, and use jrl.sweep for many seeds."
        )


class Exchange:
    """A pool of `count` envs, and the calls that one step of the wrapped `env` makes to it."""

    def __init__(self, env: Env, count: int, opener: Opener, factory: Any = None) -> None:
        from jrl.hosted.pool import Order

        layers, source = wrappers_of(env), env.source
        self.calls = _most_calls(env)
        ranges = {
            k: x for each in layers if isinstance(each, Randomize) for k, x in each.ranges.items()
        }
        self.count, self.name = count, env.name
        self.pool = opener(
            Order(factory or source.factory, source.like, count, self.calls > 1, ranges)
        )

    def reset(self, key: Array) -> Any:
        """Begin fresh episodes, and return their first observations."""
        return self.pool.reset(
            (np.asarray(jax.random.bits(key, (self.count,), jnp.uint32)) >> 2).tolist()
        )

    def step(self, ask: Callable[..., Any], asked: Any = None) -> tuple[Decision, list[Any]]:
        """Return the decision and the outcomes.

        `ask(decision, outcomes)` calls `request`, and `asked` is its first result if that is known.
        """
        (decision, actions, calls), outcomes = asked or ask(), list[Any]()
        while True:
            call, calls = len(outcomes), np.asarray(calls)
            if calls.max() > self.calls:
                raise ValueError(
                    f"A wrapper steps {self.name} repeatedly, as only repeat_action can."
                )
            outcomes.append(self.pool.step(jax.tree.map(np.asarray, actions[call]), calls > call))
            if len(outcomes) == self.calls:
                return decision, outcomes
            _, actions, calls = ask(decision, outcomes + outcomes[-1:] * (self.calls - call - 1))

    def close(self) -> None:
        self.pool.close()


def request(
    key: Array,
    env: Env,
    collector: Collector,
    policy: Policy,
    decision: Any = None,
    outcomes: Any = None,
) -> tuple[Decision, list[Any], Array]:
    """Return the decision, and the source's actions and count of calls, given its outcomes."""
    decision = decision or collector.decide(key, policy)
    if not outcomes:
        blank = jax.vmap(lambda _: jax.tree.map(jnp.asarray, env.source.like))(collector.ended)
        outcomes = [blank] * _most_calls(env)
    after = posted(collector, env, outcomes).step(
        key, traceable(env, "steps"), lambda *_: decision
    )[0]
    mailbox = mailbox_of(after.env_state)
    return decision, mailbox.actions, mailbox.calls


def posted(collector: Collector, env: Env, outcomes: list[Any]) -> Collector:
    """Return the collector with the host's outcomes in its mailbox."""
    count, space = len(collector.ended), (env._layers[0].inner if env._layers else env.spec).action
    mailbox = Mailbox(outcomes, [zeros(space, count)] * len(outcomes), jnp.zeros(count, jnp.int32))
    return collector.replace(env_state=with_mailbox(collector.env_state, mailbox))


def emptied(collector: Collector) -> Collector:
    """Undo `posted`."""
    return collector.replace(env_state=with_mailbox(collector.env_state, Mailbox()))


def bound(function: Callable[..., Any], constants: Any, *static: Hashable, **options: Any) -> Any:
    """Return `function(constants, *static, ...)` under `jit`.

    Flattening an algorithm and an env takes longer than a step, so it is done once.
    """
    leaves, structure = jax.tree.flatten(strong_types(constants))
    jitted = _jitted(function, structure, static, tuple(options.items()))
    return functools.partial(jitted, jax.device_put(leaves))


def _most_calls(env: Env) -> int:
    return math.prod(x.times for x in wrappers_of(env) if isinstance(x, RepeatAction))


@functools.lru_cache(64)
def _jitted(function: Any, structure: Any, static: Any, options: Any) -> Any:
    def call(leaves: Any, *arguments: Any) -> Any:
        return function(jax.tree.unflatten(structure, leaves), *static, *arguments)

    call.__name__ = function.__name__
    return jax.jit(call, **dict(options))
