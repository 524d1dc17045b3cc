"""The entries of the history that tell how learning goes, measured at evaluations."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jrl.algorithms import Algorithm
from jrl.algorithms.base.state import Appraisal
from jrl.networks.activity import dormant
from jrl.regimes.parts.outcome import Outcome


def vitals(algo: Algorithm[Any], state: Any, outcome: Outcome, length: Array) -> dict[str, Array]:
    """Return those that apply, from episodes of that `length` `[episodes]`."""
    signs = {}
    if outcome.at_bounds is not None:
        signs["saturated_actions"] = outcome.at_bounds.sum() / length.sum(dtype=jnp.float32)
    ends = jax.tree.map(lambda *x: jnp.concatenate(x), outcome.first, outcome.last)
    if (appraisal := appraised(algo, state, ends)) is None:
        return signs
    first, last = jnp.split(appraisal.value.astype(jnp.float32), 2)
    # What an episode would have earned past its time limit is known only by prediction.
    rest = jnp.where(appraisal.bootstraps & (outcome.discount > 0), outcome.discount * last, 0)
    value, gap = jnp.stack([first, first - outcome.earned - rest]).mean(axis=1)
    signs |= {"predicted_value": value, "value_gap": gap}
    if layers := dormant(appraisal.activity):
        signs["dormant_units"] = jnp.concatenate([x.ravel() for x in layers]).mean(dtype="float32")
    return signs


def appraised(algo: Algorithm[Any], state: Any, obs: Any) -> Appraisal | None:
    """Return what the networks make of the env's `obs` `[batch]`, if the algorithm can tell."""
    own = set[str]()
    for cls in type(algo).__mro__:
        if "appraise" in vars(cls):
            break
        own |= set() if cls.__module__.startswith("jrl.") else vars(cls).keys()
    # A subclass that learns and acts in its own way may have other networks than it inherits.
    if "learn" in own and own & {"policy", "network", "initial_state"}:
        return None
    return algo.appraise(state.replace(observations=None), state.normalized(obs))
