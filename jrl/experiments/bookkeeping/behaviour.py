"""What an env does on a short seeded run of random actions, as a few numbers for each step."""

import contextlib
import random
import time
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

from jrl.core.inputs import strong_types
from jrl.envs import Env
from jrl.envs.env import rewrapped
from jrl.spaces import Spec
from jrl.training.relay.exchange import Exchange, open_here

Behaviour = dict[str, list[float]]

# Physics magnifies rounding, so the run is short, and in JAX it is wide instead.
STEPS = 24
ENVS = 8
TOLERANCE = 1e-3
# A slow Python env is known by the steps that it takes in this time.
HOST_SECONDS = 1.0

_CHANNELS = "observations", "rewards", "terminations", "truncations"


def program_of(env: Env) -> str:
    """Return the text of the program that plays a JAX env."""
    return str(_play.trace(strong_types(env)).lower(lowering_platforms=("cpu",)).as_text())


def in_jax(env: Env) -> Behaviour:
    """Return the behaviour of a JAX env."""
    *channels, _ = jax.device_get(_play(strong_types(env)))
    return _summary([jax.tree.map(lambda x, t=t: x[t], channels) for t in range(STEPS)])


def on_host(env: Env) -> Behaviour:
    """Return the behaviour of a Python env, without what differs between two runs of it."""
    first, second = (_summary(_play_on_host(rewrapped(env, []))) for _ in range(2))
    return {name: x for name, x in first.items() if _is_close(x, second.get(name, []))}


def difference(stored: Behaviour, now: Behaviour) -> str | None:
    """Return the first channel that both know, and in which they differ."""
    return next((k for k in now if k in stored and not _is_close(stored[k], now[k])), None)


@contextlib.contextmanager
def seeded() -> Iterator[None]:
    """Seed the global generators that a Python env may draw from, and put them back afterwards."""
    before = random.getstate(), np.random.get_state()
    random.seed(0)
    np.random.seed(0)
    try:
        yield
    finally:
        random.setstate(before[0])
        np.random.set_state(before[1])


_random_action = jax.jit(Spec.random_action)


@jax.jit
def _play(env: Env) -> Any:
    def advance(now: Any, key: jax.Array) -> Any:
        (obs, state), keys = now, jax.random.split(key, 1 + ENVS)
        action = _random_action(env.spec, keys[0], obs)
        step, info = jax.vmap(env.step_with_info)(keys[1:], state, action)
        # With `info`, the program shows the code behind tracked metrics and shaped rewards too.
        seen = step.next_obs, step.reward, step.terminated, step.truncated, info
        return (step.obs, step.state), seen

    keys = jax.random.split(jax.random.key(0), ENVS + STEPS)
    return jax.lax.scan(advance, jax.vmap(env.reset)(keys[:ENVS]), keys[ENVS:])[1]


def _play_on_host(env: Env) -> list[Any]:
    steps: list[Any] = []
    # An env that fails will do so in training too, which reports that and keeps the work so far.
    with (
        seeded(),
        contextlib.closing(Exchange(env, 1, open_here)) as exchange,
        contextlib.suppress(Exception),
    ):
        obs, spent = exchange.reset(jax.random.key(0)), 0.0
        while len(steps) < STEPS and spent < HOST_SECONDS:
            action = jax.device_get(_random_action(env.spec, jax.random.key(len(steps)), obs))
            began = time.monotonic()
            outcome = exchange.pool.step(action, np.ones(1, bool))
            obs, spent = outcome[0], spent + time.monotonic() - began
            steps.append(jax.tree.map(np.array, outcome[:4]))
    return steps


def _summary(steps: list[Any]) -> Behaviour:
    """Each entry has a weight of its own, so that a swap of two shows."""
    sums: Behaviour = defaultdict(list)
    for step in steps:
        for name, tree in zip(_CHANNELS, step, strict=True):
            flat = np.hstack([np.ravel(x).astype(np.float64) for x in jax.tree.leaves(tree)])
            weights = 2 + np.sin(np.arange(flat.size))
            sums[name].append(float(f"{np.mean(weights * flat):.6g}"))
    return dict(sums)


def _is_close(first: list[float], second: list[float]) -> bool:
    one, other = (np.array(x[: min(len(first), len(second))]) for x in (first, second))
    scale = np.abs(one[np.isfinite(one)]).max(initial=0)
    return np.allclose(one, other, rtol=0, atol=TOLERANCE * scale + 1e-6, equal_nan=True)
