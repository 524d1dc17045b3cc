"""RLlib's policy-and-value MLP."""

from typing import Any

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from jrl.core.fields import clean
from jrl.networks.activations import Activation
from jrl.networks.config import Dims
from jrl.networks.dense import DenseLayer
from jrl.networks.initializers import SMALL_KERNEL
from jrl.networks.mlp import with_free_log_std
from jrl.settings import Size


class FullyConnectedNetwork(nn.Module):
    """From observations `[batch, ...]`, flattened, to `([batch, num_outputs], values [batch])`.

    Attributes:
        num_outputs: The policy's width. With None, the last features are the output.
        fcnet_hiddens: Width of each hidden layer.
        fcnet_activation: Their activation.
        no_final_linear: The last hidden layer takes the output's width, and is the output.
        vf_share_layers: Read the value from the policy's features, not from a stack of its own.
        free_log_std: The second half of `num_outputs` is a free parameter vector.
    """

    num_outputs: Size | None = None
    fcnet_hiddens: Dims = (256, 256)
    fcnet_activation: Activation = "tanh"
    no_final_linear: bool = False
    vf_share_layers: bool = False
    free_log_std: bool = False

    def __post_init__(self) -> None:
        for name, hint in FIELDS.items():
            object.__setattr__(self, name, clean(getattr(self, name), hint, name))
        if self.free_log_std and (self.num_outputs or 0) % 2:
            raise ValueError(f"free_log_std needs an even num_outputs, not {self.num_outputs}.")
        super().__post_init__()

    @nn.compact
    def __call__(self, obs: Any) -> tuple[Array, Array]:
        obs = jnp.asarray(obs, jnp.float32).reshape(len(obs), -1)
        width = self.num_outputs and self.num_outputs // (1 + self.free_log_std)
        is_hidden = self.no_final_linear and width is not None
        widths = (*self.fcnet_hiddens[:-1], width) if is_hidden else self.fcnet_hiddens
        outputs = features = self._stack("hidden", widths, obs)
        if width is not None:
            if not is_hidden:
                outputs = DenseLayer("output", width, kernel_init=SMALL_KERNEL)(features)
            outputs = with_free_log_std(self, outputs) if self.free_log_std else outputs
        if not self.vf_share_layers:
            features = self._stack("value_hidden", self.fcnet_hiddens, obs)
        return outputs, DenseLayer("value", 1)(features)[:, 0]

    @nn.nowrap
    def _stack(self, name: str, widths: Any, x: Array) -> Array:
        for index, width in enumerate(widths):
            x = DenseLayer(f"{name}_{index}", width, self.fcnet_activation)(x)
        return x


FIELDS: dict[str, Any] = {
    name: hint
    for name, hint in FullyConnectedNetwork.__annotations__.items()
    if name not in ("parent", "name")
}
