"""One step between compiled code and a pool of host envs. `envs/mailbox.py` has the idea."""

import functools
import threading
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jrl.algorithms import Decision
from jrl.core.inputs import strong_types
from jrl.core.programs import is_traced
from jrl.core.signals import interruptible
from jrl.envs import Env
from jrl.envs.env import traceable, wrappers_of
from jrl.envs.mailbox import Mailbox, mailbox_of, with_mailbox
from jrl.hosted.terms import Order
from jrl.kernel.draws import lower
from jrl.regimes.parts.collector import Collector, Policy
from jrl.spaces import zeros
from jrl.training.relay.line import Line, line_to
from jrl.wrappers.randomizing import Randomize
from jrl.wrappers.steps import repeats_of
from jrl.wrappers.tracking import tracked_on_the_host


class Pool(Protocol):
    """Host envs, in this process or in a worker."""

    def reset(self, seeds: list[int]) -> Any: ...
    def step(self, actions: Any, active: Any) -> Any: ...
    def close(self) -> None: ...


Opener = Callable[[Any], Pool]

# Lanes would each compile the same program, at the same time.
_compiling = threading.Lock()


def open_here(order: Any) -> Any:
    """Return a pool in this process."""
    from jrl.hosted.pool import Pool

    return Pool(order)


def check_not_traced(env: Env, *inputs: Any) -> None:
    """Refuse a call under `jit` or `vmap`."""
    if is_traced(inputs):
        raise ValueError(
            f"{env.name} steps on the host, so it cannot be used under jit or vmap. Call this "
            "outside them, and use jrl.sweep for many seeds."
        )


class Request(NamedTuple):
    """The policy's decision, the action of each call to the source, and their count `[envs]`."""

    decision: Decision
    actions: list[Any]
    calls: Array


class Exchange:
    """A pool of `count` envs, and the calls that one step of the wrapped `env` makes to it.

    Attributes:
        line: What a compiled loop of steps fetches from, or None if each step is a program.
    """

    def __init__(
        self, env: Env, count: int, opener: Opener, key: Array | None = None, factory: Any = None
    ) -> None:
        """`key` seeds what the envs' constructors draw."""
        randomized = (each for each in wrappers_of(env) if isinstance(each, Randomize))
        self.count, self.name, self.calls = count, env.name, repeats_of(env)
        actions = jax.eval_shape(lambda: _no_actions(env, count))
        order = Order(
            factory or env.source.factory,
            env.source.blank,
            env.source.terms,
            count,
            jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), actions),
            seed=0 if key is None else _seeds(jax.random.fold_in(key, 1), 1)[0],
            alone=self.calls > 1,
            ranges={name: x for each in randomized for name, x in each.ranges.items()},
            tracked=tracked_on_the_host(env),
        )
        with interruptible():
            self.pool = opener(order)
        is_on_cpu = key is not None and all(x.platform == "cpu" for x in key.devices())
        self.line: Line | None = line_to(self.pool) if is_on_cpu and self.calls == 1 else None

    def reset(self, key: Array, seeds: Any = None) -> Any:
        """Begin the episodes of `seeds` or else of `key`, and return their first observations."""
        seeds = _seeds(key, self.count) if seeds is None else seeds.tolist()
        with interruptible():
            return self.pool.reset(seeds)

    def step(self, asked: Request, again: Callable[[list[Any]], Request]) -> list[Any]:
        """Return the outcome of each call. `again(outcomes)` asks anew with those known so far."""
        if self.line and (late := self.line.late):
            self.line.late = None
            return [late]
        (_, actions, calls), outcomes = asked, list[Any]()
        while True:
            call, counts = len(outcomes), np.asarray(calls)
            if counts.max() > self.calls:
                raise ValueError(
                    f"A wrapper steps {self.name} repeatedly, as only repeat_action can."
                )
            action = jax.tree.map(np.asarray, actions[call])
            with interruptible():
                outcomes.append(self.pool.step(action, counts > call))
            if len(outcomes) == self.calls:
                return outcomes
            _, actions, calls = again(outcomes + outcomes[-1:] * (self.calls - call - 1))

    def close(self) -> None:
        self.pool.close()


def request(
    key: Array,
    env: Env,
    collector: Collector,
    policy: Policy,
    decision: Any = None,
    outcomes: Any = None,
) -> Request:
    """Return what a step asks of the source, given the outcomes of its calls."""
    decision = decision or collector.decide(key, policy)
    outcomes = outcomes or blank_outcomes(env, collector)
    after = posted(collector, env, outcomes).step(
        key, traceable(env, "steps"), lambda *_: decision
    )[0]
    mailbox = mailbox_of(after.env_state)
    return Request(decision, mailbox.actions, mailbox.calls)


def blank_outcomes(env: Env, collector: Collector) -> list[Any]:
    """Return zeros in place of the host's answer."""
    blank = jax.vmap(lambda _: jax.tree.map(jnp.asarray, env.source.blank))(collector.ended)
    return [blank] * repeats_of(env)


def posted(collector: Collector, env: Env, outcomes: list[Any]) -> Collector:
    """Return the collector with the host's outcomes in its mailbox."""
    count = len(collector.ended)
    actions = [_no_actions(env, count)] * len(outcomes)
    mailbox = Mailbox(outcomes, actions, jnp.zeros(count, jnp.int32))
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
    leaves, compiled = jax.device_put(leaves), list[Any]()

    def call(*arguments: Any) -> Any:
        if not compiled:
            with _compiling:
                compiled.append(lower(jitted.trace(leaves, *arguments)).compile())
        return compiled[0](leaves, *arguments)

    return call


def _no_actions(env: Env, count: int) -> Any:
    return zeros((env._layers[0].inner if env._layers else env.spec).action, count)


def _seeds(key: Array, count: int) -> list[int]:
    return (np.asarray(jax.random.bits(key, (count,), jnp.uint32)) >> 2).tolist()


@functools.lru_cache(64)
def _jitted(function: Any, structure: Any, static: Any, options: Any) -> Any:
    def call(leaves: Any, *arguments: Any) -> Any:
        return function(jax.tree.unflatten(structure, leaves), *static, *arguments)

    call.__name__ = function.__name__
    return jax.jit(call, **dict(options))
