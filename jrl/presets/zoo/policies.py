"""An entry's `policy` and `policy_kwargs`, as encoders and an optimizer."""

import math
from functools import partial
from typing import Any

import optax

from jrl.masks import without_mask
from jrl.networks import ActorCriticEncoderConfig, CNNEncoderConfig, MLPEncoderConfig
from jrl.networks.config import Dims
from jrl.networks.convolution import Filter
from jrl.presets.zoo.options import Options, last_name
from jrl.spaces import Box, Spec
from jrl.spaces.definitions import parts
from jrl.spaces.readings import channels_first, holds_pixels

# PyTorch's layers, whose defaults are those of jrl's functions.
_ACTIVATIONS = "relu", "tanh", "elu", "gelu", "silu", "selu", "mish", "leakyrelu", "sigmoid"
_NATURE = (32, 8, 4), (64, 4, 2), (64, 3, 1)
_ORTHOGONAL = "orthogonal", {"gain": math.sqrt(2)}


class Policy:
    """The networks of an entry. `kwargs` has what is left of its `policy_kwargs`."""

    def __init__(self, options: Options, spec: Spec) -> None:
        self.kwargs, self._spaces = options.table("policy_kwargs"), without_mask(spec.observation)
        self._options, self._name = options, options.take("policy", "MlpPolicy")
        kind = str(self._name).strip().lower()
        self._is_cnn = kind == "cnnpolicy"
        pictures = [x for x in parts(self._spaces) if isinstance(x, Box) and holds_pixels(x)]
        if kind not in ("mlppolicy", "cnnpolicy", "multiinputpolicy"):
            options.lacks(f"policy={self._name}")
        elif kind == "multiinputpolicy" and pictures:
            options.lacks("policy=MultiInputPolicy for pictures", "set an encoder")
        self.kwargs.only("normalize_images", True)

    def for_q(self) -> dict[str, Any]:
        """Return the fields of DQN's network."""
        if not self._is_cnn:
            return {"encoder": self._mlps((64, 64), "relu", "qf")[0]}
        self.kwargs.only("activation_fn", "nn.ReLU")
        return {"encoder": self._cnn(), "head_dims": self.kwargs.take("net_arch") or ()}

    def for_policy_and_value(self) -> dict[str, Any]:
        """Return the fields of PPO's network."""
        init = _ORTHOGONAL if self.kwargs.take("ortho_init", True, bool) else (None, None)
        shared = self.kwargs.take("share_features_extractor", True, bool)
        if self._is_cnn:
            cnn = self._cnn(cnn_kernel_initializer=init[0], cnn_kernel_initializer_config=init[1])
            return {"encoder": ActorCriticEncoderConfig(base_encoder_config=cnn, shared=shared)}
        actor, critic = self._mlps((64, 64), "tanh", "pi", "vf")
        if actor != critic:
            self.kwargs.lacks("net_arch with pi unlike vf")
        fields = "hidden_layer_weights_initializer", "hidden_layer_weights_initializer_config"
        return {"encoder": actor.replace(**dict(zip(fields, init, strict=True)))}

    def for_actor_and_critic(self, widths: tuple[int, ...]) -> dict[str, Any]:
        """Return the fields of an off-policy actor-critic's networks."""
        if self._is_cnn:
            self._options.lacks("policy=CnnPolicy", "set actor_encoder and critic_encoder")
        self.kwargs.take("share_features_extractor")  # An MLP's only flattens.
        actor, critic = self._mlps(widths, "relu", "pi", "qf")
        return {"actor_encoder": actor, "critic_encoder": critic}

    def optimizer(self, default: Any = None, adam_eps: float = 1e-8) -> Any:
        """Return an optax factory. An algorithm's `default` holds unless a class is named."""
        if default is not None and "optimizer_class" not in self.kwargs:
            return default
        name = self.kwargs.take("optimizer_class") or "Adam"
        kind, has_arguments = last_name(name), "optimizer_kwargs" in self.kwargs
        given = self.kwargs.table("optimizer_kwargs")
        eps = given.take("eps", adam_eps if kind == "adam" and not has_arguments else 1e-8, float)
        if kind in ("adam", "adamw"):
            b1, b2 = given.take("betas", (0.9, 0.999), tuple[float, float])
            found = {"b1": (b1, 0.9), "b2": (b2, 0.999), "eps": (eps, 1e-8)}
            arguments = {key: x for key, (x, usual) in found.items() if x != usual}
        elif kind in ("rmsprop", "rmsproptflike"):
            arguments = {"decay": given.take("alpha", 0.99, float), "eps": eps}
            arguments |= {"eps_in_sqrt": False} if kind == "rmsprop" else {"initial_scale": 1.0}
        else:
            self.kwargs.lacks(f"optimizer_class={name}", "set optimizer")
            return optax.adam
        if kind == "adamw":
            arguments["weight_decay"] = given.take("weight_decay", 0.01, float)
        given.only("weight_decay", 0.0)
        factory = getattr(optax, kind.removesuffix("tflike"))
        return partial(factory, **arguments) if arguments else factory

    def _mlps(self, default: Any, activation: str, *sides: str) -> list[MLPEncoderConfig]:
        name = self.kwargs.take("activation_fn", activation)
        if last_name(name) in _ACTIVATIONS:
            activation = last_name(name)
        else:
            self.kwargs.lacks(f"activation_fn={name}")
        arch = self.kwargs.take("net_arch")
        # Before its release 1.8, Stable-Baselines3 had the sides' table in a list.
        if isinstance(arch, list) and len(arch) == 1 and isinstance(arch[0], dict):
            arch = arch[0]
        if not isinstance(arch, dict):
            arch = dict.fromkeys(sides, default if arch is None else arch)
        table = Options(arch, "policy_kwargs.net_arch", self.kwargs)
        widths = [table.take(side, (), Dims) for side in sides]
        if not all(widths):
            self.kwargs.lacks("net_arch with no hidden layer")
        return [
            MLPEncoderConfig(hidden_layer_dims=x or default, hidden_layer_activation=activation)
            for x in widths
        ]

    def _cnn(self, **fields: Any) -> CNNEncoderConfig:
        """Return the network of Mnih et al. (2015)."""
        if not isinstance(self._spaces, Box) or len(shape := self._spaces.shape) != 3:
            raise ValueError("Its policy is CnnPolicy, but the env's observations are no pictures.")
        size = shape[1:] if channels_first(self._spaces) else shape[:2]
        filters = [Filter(n, (k, k), (stride, stride), "valid") for n, k, stride in _NATURE]
        for each in filters:
            size = each.output_size(size)
        if min(size) < 1:
            raise ValueError(f"CnnPolicy needs pictures of 36 by 36 or more, not of shape {shape}.")
        features = self.kwargs.table("features_extractor_kwargs").take("features_dim", 512, int)
        # A kernel as large as its image is a dense layer.
        dense = Filter(features, (size[0], size[1]), (1, 1), "valid")
        return CNNEncoderConfig(cnn_filter_specifiers=[*filters, dense], **fields)
