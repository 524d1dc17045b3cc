"""What all network configs share."""

import dataclasses
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Self

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from jrl.core.fields import Role
from jrl.core.frozen import Settings
from jrl.core.inputs import match_name
from jrl.networks.features import flatten
from jrl.settings import Size, setting
from jrl.spaces.definitions import width

Dims = tuple[Size, ...]


class ModelConfig(Settings):
    """A frozen, hashable description of a network."""

    input_dims: Dims | None = setting(None, "Shape of one input. An algorithm fills it in.")
    always_check_shapes: bool = setting(
        False, "Accepted for RLlib's sake. Shapes are always checked, at no cost under jit."
    )
    _classes: ClassVar[dict[str, Any]] = {}

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if cls.__module__.startswith("jrl.") and "build" in vars(cls) and cls.__name__[0] != "_":
            cls._classes[cls.__name__] = cls

    @property
    def output_dims(self) -> tuple[int, ...]:
        """The shape of one output, without batch axes."""
        raise NotImplementedError

    @property
    def recurrent(self) -> bool:
        """Whether the module is called as `module(x, carry, starts)`."""
        return False

    def build(self, name: str | None = None) -> nn.Module:
        """Return the Flax module. It accepts any leading batch axes."""
        raise NotImplementedError

    def to_dict(self) -> dict[str, Any]:
        """Return every field in plain lists and dicts, with the class's name under `"class"`."""
        fields = {f.name: _plain(getattr(self, f.name)) for f in dataclasses.fields(self)}
        return {"class": type(self).__name__, **fields}

    @classmethod
    def from_dict(cls, fields: Mapping[str, Any]) -> "ModelConfig":
        """Undo `to_dict`. `"class"` may be left out when this is called on the class itself."""
        fields = dict(fields)
        if "class" not in fields and cls is ModelConfig:
            raise ValueError(f'A config\'s dict needs a "class": one of {", ".join(cls._classes)}.')
        name = fields.pop("class", cls.__name__)
        chosen = (
            cls if name == cls.__name__ else cls._classes[match_name(name, cls._classes, "class")]
        )
        return chosen(**fields)

    def _fit(self, spaces: Any) -> Self:
        """Return the config for observations in `spaces`."""
        return self._with_input((width(spaces),))

    def _as_input(self, spaces: Any, obs: Any) -> Any:
        """Return what the module of `_fit(spaces)` reads, keeping the leading axes of `obs`."""
        return flatten(spaces, obs)

    def _batch_shape(self, x: Any) -> tuple[int, ...]:
        return jnp.shape(x)[:-1]

    def _with_input(self, dims: tuple[int, ...]) -> Self:
        if self.input_dims not in (None, dims):
            raise ValueError(
                f"{type(self).__name__} has input_dims {self.input_dims}, but its input has shape "
                f"{dims}. Leave input_dims out to have it filled in."
            )
        return self.replace(input_dims=dims)

    def _check_rank(self, rank: int) -> None:
        if self.input_dims is not None and len(self.input_dims) != rank:
            raise ValueError(
                f"{type(self).__name__} needs input_dims of length {rank}, not {self.input_dims}."
            )

    def _checked(self, x: Any) -> Array:
        """Return `x` as an array, unless its last axes are not `input_dims`."""
        x = jnp.asarray(x)
        if self.input_dims is not None and x.shape[-len(self.input_dims) :] != self.input_dims:
            raise ValueError(
                f"{type(self).__name__} has input_dims {self.input_dims}, "
                f"but was given shape {x.shape}."
            )
        return x


def _plain(value: Any) -> Any:
    if isinstance(value, ModelConfig):
        return value.to_dict()
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    return [_plain(item) for item in value] if isinstance(value, tuple | list) else value


def as_encoder(value: Any, field: str) -> Any:
    """Return a config or a Flax module, from either or from a config's dict."""
    if isinstance(value, Mapping):
        return ModelConfig.from_dict(value)
    if isinstance(value, ModelConfig | nn.Module):
        return value
    raise ValueError(
        f"{field} must be a config from jrl.networks or an instance of a Flax module, "
        f"not {value!r}."
    )


Encoder = Annotated[Any, as_encoder, Role.ENCODER]


def build(encoder: Encoder, name: str | None = None) -> nn.Module:
    """Return a config's module, or a copy of a Flax module, as a child of the calling module."""
    if isinstance(encoder, ModelConfig):
        return encoder.build(name)
    return encoder.copy(name=name)


def fit(encoder: Encoder, spaces: Any) -> Encoder:
    """Fill in a config's input from `spaces`. A Flax module finds out for itself."""
    return encoder._fit(spaces) if isinstance(encoder, ModelConfig) else encoder


def as_input(encoder: Encoder, spaces: Any, obs: Any) -> Any:
    """Return floats for a config's network. A Flax module sees the observation as it is."""
    return encoder._as_input(spaces, obs) if isinstance(encoder, ModelConfig) else obs
