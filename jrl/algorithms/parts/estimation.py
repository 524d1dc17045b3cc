"""Fitted Q evaluation: a policy's return, estimated from a data set that others played.

A return is not discounted, and ends at the time limit. The critic therefore has a value for each
of several horizons, and each bootstraps partly from itself and partly from the next shorter one
(De Asis et al., 2020). With few of them, a horizon is random but has the right mean.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from jrl.algorithms.parts.normalizers import ObservationNormalizer
from jrl.algorithms.parts.team_view import TeamView
from jrl.data.table import Table
from jrl.kernel.steps import clipped_adam
from jrl.masks import without_mask
from jrl.networks import MLPEncoderConfig
from jrl.networks.calls import FlaxNetwork
from jrl.networks.heads import build_critic
from jrl.spaces import Box, Spec
from jrl.spaces.definitions import parts, width
from jrl.spaces.readings import is_picture
from jrl.transition import Transition, team_total
from jrl.updates import Learner

HORIZONS, BATCH, RATE, TAU = 64, 128, 3e-3, 0.1
# The rows behind the moments of observations, and the starts that the estimate is the mean of.
_ROWS = 4_096
_BODY = MLPEncoderConfig(hidden_layer_dims=(64, 64), hidden_layer_use_layernorm=True)


def reads_pictures(spec: Spec) -> bool:
    return any(map(is_picture, parts(spec.observation)))


def estimated_return(algo: Any, key: Array, state: Any, table: Table, updates: int) -> Array:
    """Return the greedy policy's mean return from the data's starts, up to their longest length."""
    view, (first_key, rows_key, key) = TeamView(state.spec), jax.random.split(key, 3)
    some = table.windows(rows_key, _ROWS, 1, 0, len(table))
    normalized = ObservationNormalizer.create(state.spec, integers=True).add(some.obs, {})
    spaces = normalized.seen(state.spec).observation
    inputs = without_mask(spaces), Box(-np.inf, np.inf, (width(view.actions),))
    module = build_critic(None if reads_pictures(state.spec) else _BODY, inputs[0])
    critic = FlaxNetwork(module.clone(quantiles=HORIZONS), inputs)

    lengths = jnp.diff(table.ends, prepend=0)
    # With fewer steps than horizons, the later ones only repeat the last that counts.
    used = jnp.minimum(lengths.max(), HORIZONS)
    stride = lengths.max() / used
    steps = stride * jnp.arange(1, HORIZONS + 1)[None]
    rewards, may_end = team_total(table.reward), table.terminated.any()
    low, high = (
        jnp.where(may_end, f(x, 0), x)
        for f, x in [(jnp.minimum, rewards.min()), (jnp.maximum, rewards.max())]
    )
    # Outputs of about -1..1 then span the values that can be.
    middle, radius = steps * (high + low) / 2, steps * jnp.maximum(high - low, 1e-30) / 2

    def outputs(params: Any, obs: Any, action: Any) -> Array:
        seen = without_mask(normalized(obs)), view.joined(view.encode(action))
        return critic.step(params, seen).outputs

    def values(params: Any, key: Array, obs: Any) -> Array:
        return middle + radius * jnp.clip(
            outputs(params, obs, algo.act(key, state, obs).action), -1, 1
        )

    def update(learner: Learner, index: Array) -> tuple[Learner, None]:
        drawing, acting = jax.random.split(jax.random.fold_in(key, index))
        batch: Transition = table.take(jax.random.randint(drawing, (BATCH,), 0, len(table)))
        later = values(learner.target_params, acting, batch.next_obs)
        shorter = jnp.pad(later[:, :-1], ((0, 0), (1, 0)))
        later = jnp.where(batch.terminated[:, None], 0, later + (shorter - later) / stride)
        target = (team_total(batch.reward)[:, None] + later - middle) / radius

        def loss(params: Any) -> tuple[Array, Any]:
            return optax.l2_loss(outputs(params, batch.obs, batch.action), target).mean(), {}

        optimizer = clipped_adam(RATE * (1 - index / updates), None)
        return learner.minimize(loss, optimizer)[0].move_target(TAU), None

    learner = Learner.create(critic.init(first_key), clipped_adam(RATE, None))
    learner, _ = jax.lax.scan(update, learner, jnp.arange(updates))
    # The episodes are in a shuffled order.
    starts = table.take(table.order[(table.ends - lengths)[:_ROWS]]).obs
    return values(learner.params, key, starts)[:, used - 1].mean()
