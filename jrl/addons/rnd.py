"""Exploration by a bonus for what is new."""

from typing import Any

import jax
import jax.numpy as jnp
import optax
from flax import struct
from jax import Array

from jrl.algorithms import Addon, Context, Moments
from jrl.networks import Encoder
from jrl.settings import NonNegative, Positive, Size, setting
from jrl.spaces import zeros
from jrl.transition import Transition
from jrl.updates import Learner


class RNDState(struct.PyTreeNode):
    """The random network, its predictor, and the moments of their inputs and of the error."""

    random: Any
    predictor: Learner
    inputs: Any
    errors: Moments


class RND(Addon):
    """Random network distillation (Burda et al., 2019).

    A predictor learns to imitate a fixed random network, and its error on the next observation is
    added to the reward. From replay, the bonus is that of the present predictor.
    """

    scale: NonNegative = setting(0.1, "The bonus for an error of the usual size, as a reward.")
    learning_rate: Positive = setting(1e-3, "The predictor's step size.")
    features: Size = setting(32, "The outputs of the two networks.")
    encoder: Encoder | None = setting(None, "Their encoder: a config or a Flax module.")

    def initial_state(self, key: Array, context: Context) -> RNDState:
        random, own = map(context.network(self.encoder, self.features).init, jax.random.split(key))
        predictor = Learner.create(own, optax.adam(self.learning_rate), target=False)
        inputs = jax.tree.map(lambda x: Moments.create(x.shape), zeros(context.spaces))
        return RNDState(random, predictor, inputs, Moments.create(()))

    def observe(self, context: Context, rows: Transition) -> RNDState:
        world, own = context.world(rows.next_obs), context.own
        own = own.replace(inputs=jax.tree.map(lambda x, each: each.add(x), world, own.inputs))
        error = self._error(context._replace(own=own), own.predictor.params, rows)
        return own.replace(errors=own.errors.add(error))

    def reward(self, context: Context, rows: Transition) -> Any:
        error = self._error(context, context.own.predictor.params, rows)
        return context.paid(rows.reward, self._bonus(context.own, error))

    def learn(self, key: Array, context: Context, rows: Transition) -> tuple[RNDState, Any]:
        def loss(params: Any) -> tuple[Array, Any]:
            error = self._error(context, params, rows)
            return rows.mean(error), {"bonus": self._bonus(context.own, error).mean()}

        predictor, metrics = context.own.predictor.minimize(loss, optax.adam(self.learning_rate))
        shown = {"novelty_loss": metrics["loss"], "novelty_bonus": metrics["bonus"]}
        return context.own.replace(predictor=predictor), shown

    def _error(self, context: Context, params: Any, rows: Transition) -> Array:
        network, own = context.network(self.encoder, self.features), context.own
        world = jax.tree.map(
            lambda x, y: y.standardize(x), context.world(rows.next_obs), own.inputs
        )
        predicted, actual = (network.step(each, world).outputs for each in (params, own.random))
        return jnp.square(predicted - actual).mean(axis=-1)

    def _bonus(self, own: RNDState, error: Array) -> Array:
        """The usual size is that of all fresh steps so far, so the bonus fades as all is seen."""
        return self.scale * error / jnp.hypot(own.errors.mean, own.errors.deviation)
