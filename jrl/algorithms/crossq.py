"""SAC with batch renormalisation in place of target networks."""

from typing import Any, ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from jrl.algorithms.parts.optimizers import takes
from jrl.algorithms.parts.practice import Practice
from jrl.algorithms.sac import SAC
from jrl.losses import td_target
from jrl.masks import without_mask
from jrl.networks.defaults import default_encoder
from jrl.networks.encoders import build_encoder
from jrl.networks.heads import CriticNetwork
from jrl.networks.renorm import renormalized
from jrl.settings import Chance, Count, Size, fixed, setting
from jrl.updates import Sample, Team
from jrl.updates.critic import regress
from jrl.updates.learner import Metrics


class CrossQ(SAC):
    """SAC with no target networks (Bhatt et al., 2024).

    An actor's MLP, and the MLP in which a critic reads the action, get batch renormalisation of
    their input and after each layer.
    """

    takes_memory: ClassVar[bool] = False
    _has_targets: ClassVar[bool] = False
    _for_factory: ClassVar[tuple[str, ...]] = ("weight_decay", "b1")

    policy_delay: Size = setting(3, "Critic steps for each step of the actor.")
    b1: Chance | None = setting(0.5, "Adam's first momentum, for any factory that takes b1.")
    renorm_warmup: Count = setting(100_000, "A network's first steps, with plain batch norm.")
    tau, target_update_interval, sequence_length, burn_in = fixed(1.0, None, 2, 0)

    def _fit_critics(self, practice: Practice, later: Sample, bonus: Array) -> tuple[Team, Metrics]:
        """Present and next pairs are one batch, so that its statistics are those of both."""
        batch, critics = practice.batch, practice.critics
        pairs = (batch.obs, batch.action), (batch.next_obs, later.action)
        both = jax.tree.map(lambda *halves: jnp.concatenate(halves), *pairs)

        def loss(outputs: Array) -> tuple[Array, Metrics]:
            q, next_q = jnp.split(outputs, 2)
            target = td_target(practice.reward, practice.discount, next_q.min(axis=-1) + bonus)
            return regress(batch, q, practice.adjusted(target), "mse")

        return practice.fit_critics(
            loss, lambda params: critics.run(critics.network, params, both, None, learning=True)
        )

    @classmethod
    def _implied(cls, given: dict[str, Any]) -> dict[str, Any]:
        has_momentum = takes(given.get("optimizer", cls.optimizer), "b1")
        return super()._implied(given) | ({} if has_momentum else {"b1": None})

    def _critic(self, spaces: Any) -> CriticNetwork:
        critic = super()._critic(spaces)
        return critic.clone(body=renormalized(critic.body, self.renorm_warmup))

    def _actor_encoder(self, spaces: Any) -> nn.Module:
        encoder = self.actor_encoder or default_encoder(without_mask(spaces))
        return build_encoder(renormalized(encoder, self.renorm_warmup), spaces)
