"""One encoder for an actor and a critic, shared or copied."""

from typing import Any, Self

import flax.linen as nn

from jrl.networks.config import Encoder, ModelConfig, as_input, build, fit
from jrl.networks.memory import is_recurrent
from jrl.networks.modes import call
from jrl.settings import REQUIRED, setting


class ActorCriticEncoderConfig(ModelConfig):
    """Returns `{"actor": features, "critic": features}`, each `[..., *output_dims]`.

    With a recurrent base it is recurrent too. Its carry is the base's if `shared`, and otherwise
    has one under each of those keys.
    """

    base_encoder_config: Encoder = setting(REQUIRED, "The encoder: a config or a Flax module.")
    shared: bool = setting(True, "Use one encoder for both, rather than a copy for each.")
    inference_only: bool = setting(False, "Build the actor's side only.")

    def validate(self) -> None:
        if isinstance(self._base, ActorCriticEncoderConfig):
            raise ValueError("base_encoder_config cannot be an ActorCriticEncoderConfig itself.")

    @property
    def output_dims(self) -> tuple[int, ...]:
        return self._base.output_dims

    @property
    def recurrent(self) -> bool:
        return is_recurrent(self.base_encoder_config)

    def build(self, name: str | None = None) -> nn.Module:
        return Pair(self, name=name)

    @property
    def _base(self) -> Encoder:
        base = self.base_encoder_config
        fills = self.input_dims is not None and isinstance(base, ModelConfig)
        return base._with_input(self.input_dims) if fills else base

    def _fit(self, spaces: Any) -> Self:
        return self.replace(base_encoder_config=fit(self._base, spaces))

    def _as_input(self, spaces: Any, obs: Any) -> Any:
        return as_input(self.base_encoder_config, spaces, obs)


class Pair(nn.Module):
    """The module that `ActorCriticEncoderConfig` builds."""

    config: ActorCriticEncoderConfig

    @property
    def recurrent(self) -> bool:
        return self.config.recurrent

    @nn.compact
    def __call__(self, x: Any, carry: Any = None, starts: Any = None) -> Any:
        def encode(name: str, carry: Any) -> tuple[Any, Any]:
            encoder = build(self.config._base, name)
            return call(encoder, x, carry, starts) if self.recurrent else (call(encoder, x), None)

        sides = ("actor",) if self.config.inference_only else ("actor", "critic")
        if self.config.shared:
            features, carry = encode("shared", carry)
            outputs = dict.fromkeys(sides, features)
        else:
            results = {side: encode(side, carry and carry[side]) for side in sides}
            outputs, carry = ({side: results[side][i] for side in sides} for i in range(2))
        return (outputs, carry) if self.recurrent else outputs
