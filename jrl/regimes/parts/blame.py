"""Where the first NaN or infinity came from. Soon after, it is everywhere."""

import enum
from collections.abc import Iterable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jrl.transition import Transition

NAN_SOURCE = "nan_source"
_TEN = np.int32(10)


class Culprit(enum.IntEnum):
    """The values of a history's `"nan_source"`, which is 0 while all is finite."""

    OBSERVATION = 1
    REWARD = 2
    NETWORK = 3
    ACTOR = 4
    CRITIC = 5

    def __str__(self) -> str:
        owner = "the env's" if self <= Culprit.REWARD else "the"
        return f"{owner} {self.name.lower()}"


def in_step(step: Transition) -> Array:
    """Return the culprit of any number of steps. What came earlier in a step spoils the rest."""
    return first_of(
        (Culprit.OBSERVATION, step.obs),
        (Culprit.ACTOR, step.action),
        (Culprit.OBSERVATION, step.next_obs),
        (Culprit.REWARD, step.reward),
    )


def in_update(metrics: Mapping[str, Any]) -> Array:
    """Return the culprit of a gradient step."""
    # The gradient of an actor that climbs a critic, and has finite outputs, comes from the critic.
    outputs = metrics.get("actor_outputs")
    return first_of(
        (Culprit.ACTOR, outputs),
        (Culprit.CRITIC, metrics.get("critic_grad_norm")),
        (Culprit.ACTOR if outputs is None else Culprit.CRITIC, metrics.get("actor_grad_norm")),
        (Culprit.NETWORK, (metrics.get("grad_norm"), metrics.get("loss"))),
    )


def first_of(*suspects: tuple[Culprit, Any]) -> Array:
    """Return the first whose pytree has a value that is not finite, or 0."""
    # The culprit is the last digit of a rank, so that one reduction finds it.
    ranks = [
        jnp.where(jnp.isfinite(x), 0, jnp.int32(10 * (len(suspects) - place) + culprit)).ravel()
        for place, (culprit, tree) in enumerate(suspects)
        for x in jax.tree.leaves(tree)
        if jnp.issubdtype(jnp.result_type(x), jnp.inexact)
    ]
    return jax.lax.rem(jnp.concatenate(ranks).max(initial=0), _TEN) if ranks else jnp.int32(0)


def either(earlier: Array, later: Array) -> Array:
    """Return the `earlier` culprit, if there is one."""
    return jnp.where(earlier != 0, earlier, later)


def culprit_in(history: Mapping[str, Iterable[Any]]) -> Culprit | None:
    """Return a run's first culprit. The histories of earlier releases name none."""
    for code, diverged in zip(history.get(NAN_SOURCE, ()), history["diverged"], strict=False):
        if code > 0:
            return Culprit(int(code))
        if diverged:
            break
    return None
