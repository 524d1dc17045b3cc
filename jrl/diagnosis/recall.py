"""Whether an env has state that its observations hide, and that their past would reveal."""

import itertools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jrl.core.programs import shelved
from jrl.kernel.layers import dense
from jrl.kernel.steps import clipped_adam
from jrl.networks.features import flatten
from jrl.spaces import Spec
from jrl.spaces.definitions import width
from jrl.transition import Transition
from jrl.updates import Learner

# Wider observations are too many for a small model to learn from a few thousand steps.
WIDEST = 128
_HIDDEN, _UPDATES, _BATCH = (64, 64), 1_500, 128


class Hidden(NamedTuple):
    """The shares of something's variance that the present explains, and that the past does too."""

    what: str
    by_present: float
    with_past: float


def hidden_state(spec: Spec, steps: Transition, real: np.ndarray) -> Hidden | None:
    """Fit what follows a step with and without the steps before, and compare on other episodes.

    `steps` are `[episodes, time]`, and count where they are `real`.
    """
    if width(spec.observation) > WIDEST or real.sum(axis=1).max() < 2:
        return None
    present, past, later = _columns(spec, steps, real)
    if not all(np.isfinite(x).all() for x in (present, past, later)):
        return None
    held_out = np.nonzero(real)[0] % 4 == 0
    inputs, targets = _standardized(np.concatenate([present, past], 1)), _standardized(later)
    shown = np.stack([np.arange(inputs.shape[1]) < n for n in (present.shape[1], inputs.shape[1])])
    parts = (x[rows] for rows in (~held_out, held_out) for x in (inputs, targets))
    x, y, *test = parts
    # Drawn on the host, since JAX's generator would double the time to compile.
    random, widths = np.random.default_rng(0), (x.shape[1], *_HIDDEN, y.shape[1])
    layers = [
        (random.normal(0, m**-0.5, (m, n)).astype(np.float32), np.zeros(n, np.float32))
        for m, n in itertools.pairwise(widths)
    ]
    batches = random.integers(len(x), size=(_UPDATES, _BATCH), dtype=np.int32)
    errors = np.array(
        [_errors(layers, batches, x * each, y, test[0] * each, test[1]) for each in shown[:, None]]
    )
    variance = test[1].var(axis=0)
    blind, knowing = np.minimum(errors / np.maximum(variance, 1e-9), 1)
    # A column that hardly varies in the held-out episodes is a rare event, and proves nothing.
    revealed = (variance > 0.3) & (blind > 0.3) & (knowing < 0.25 * blind)
    if not revealed.any():
        return None
    best = int(np.argmax(np.where(revealed, blind - knowing, 0)))
    what = f"the next change of the observation's entry {best - 1}" if best else "the reward"
    return Hidden(what, 1 - blind[best], 1 - knowing[best])


def _columns(spec: Spec, steps: Transition, real: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return each step's present, a summary of its past, and what follows, as `[rows, width]`."""
    spaces = spec.observation, spec.observation, spec.action, spec.reward
    values = steps.obs, steps.next_obs, steps.action, steps.reward
    flat = jax.jit(lambda values: list(map(flatten, spaces, values)))(values)
    obs, next_obs, action, reward = (np.asarray(x, float) for x in flat)
    change, count = next_obs - obs, np.arange(1, obs.shape[1] + 1)[None, :, None]
    before = (np.pad(x[:, :-1], ((0, 0), (1, 0), (0, 0))) for x in (change, action))
    past = *before, np.broadcast_to(obs[:, :1], obs.shape), obs.cumsum(axis=1) / count
    groups = (obs, action), past, (reward.sum(axis=2, keepdims=True), change)
    return tuple(np.concatenate([x[real] for x in each], axis=1) for each in groups)


def _standardized(x: np.ndarray) -> np.ndarray:
    # What varies by rounding alone counts as constant.
    deviation = np.maximum(x.std(axis=0), 1e-4 * np.abs(x).max(axis=0) + 1e-30)
    return ((x - x.mean(axis=0)) / deviation).astype(np.float32)


@shelved
def _errors(layers: Any, batches: Array, x: Array, y: Array, test_x: Array, test_y: Array) -> Array:
    """Fit an MLP on those rows of `x` and `y`, and return the test's squared errors `[targets]`."""

    def errors(layers: Any, x: Array, y: Array) -> Array:
        for kernel, bias in layers[:-1]:
            x = dense([x], kernel, bias, "relu")
        return jnp.square(dense([x], *layers[-1]) - y).mean(axis=0)

    def update(learner: Learner, turn: tuple[Array, Array]) -> tuple[Learner, None]:
        rows, optimizer = turn[0], clipped_adam(turn[1], None)
        step = learner.minimize(lambda p: (errors(p, x[rows], y[rows]).sum(), {}), optimizer)
        return step[0], None

    rates = jnp.asarray(np.linspace(5e-3, 0, _UPDATES, dtype=np.float32))
    learner = Learner.create(layers, clipped_adam(0.0, None), target=False)
    return errors(jax.lax.scan(update, learner, (batches, rates))[0].params, test_x, test_y)
