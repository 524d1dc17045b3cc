"""SAC with batch renormalisation in place of target networks."""

from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

import flax.linen as nn
from jax import Array

from jrl.algorithms.ddpg import SAC
from jrl.algorithms.parts.critics import Critics
from jrl.algorithms.parts.optimizers import takes
from jrl.algorithms.parts.team_view import TeamView
from jrl.core.fields import known
from jrl.masks import without_mask
from jrl.networks.defaults import default_encoder
from jrl.networks.encoders import build_encoder
from jrl.networks.renorm import renormalized
from jrl.settings import Chance, Count, Rate, Size, setting
from jrl.updates import crossq_update


class CrossQ(SAC):
    """SAC with no target networks (Bhatt et al., 2024).

    An actor's MLP, and the MLP in which a critic reads the action, get batch renormalisation of
    their input and after each layer.
    """

    takes_memory: ClassVar[bool] = False
    _has_targets: ClassVar[bool] = False
    _for_factory: ClassVar[tuple[str, ...]] = ("weight_decay", "b1")

    policy_delay: Size = setting(3, "Critic steps for each step of the actor.")
    tau: Rate = setting(1.0, "Always 1, since the networks are their own targets.")
    b1: Chance | None = setting(0.5, "Adam's first momentum, for any factory that takes b1.")
    renorm_warmup: Count = setting(100_000, "A network's first steps, with plain batch norm.")

    @classmethod
    def _implied(cls, given: dict[str, Any]) -> dict[str, Any]:
        has_momentum = takes(given.get("optimizer", cls.optimizer), "b1")
        return super()._implied(given) | ({} if has_momentum else {"b1": None})

    def validate(self) -> None:
        if known(self.tau != 1) or self.target_update_interval is not None:
            raise ValueError(
                "CrossQ has no target networks. Leave tau and target_update_interval out."
            )
        super().validate()

    def _critic_rule(self) -> dict[str, Any]:
        return {"twin": self.twin, "critic_step": partial(crossq_update, twin=self.twin)}

    def _critics(self, view: TeamView, key: Array) -> Critics:
        critics = super()._critics(view, key)
        body = renormalized(critics.network.body, self.renorm_warmup)
        return replace(critics, network=critics.network.clone(body=body))

    def _actor_encoder(self, spaces: Any) -> nn.Module:
        encoder = self.actor_encoder or default_encoder(without_mask(spaces))
        return build_encoder(renormalized(encoder, self.renorm_warmup), spaces)
