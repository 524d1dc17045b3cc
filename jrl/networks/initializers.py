"""Initializers by their JAX, PyTorch or Keras names, with those libraries' arguments."""

import inspect
from collections.abc import Callable, Mapping
from functools import partial
from typing import Annotated, Any

import jax
import jax.numpy as jnp
from jax.nn import initializers as init
from jax.nn.initializers import Initializer

from jrl.core.inputs import unknown_name

# PyTorch's default, which the settings that people bring from other libraries were tuned with.
DEFAULT_KERNEL = init.variance_scaling(1 / 3, "fan_in", "uniform")
# For a policy's last layer, so that it starts close to uniform.
SMALL_KERNEL = init.variance_scaling(1e-4, "fan_in", "uniform")


def _xavier(distribution: Any, gain: float = 1.0) -> Initializer:
    return init.variance_scaling(gain**2, "fan_avg", distribution)


def _kaiming(
    distribution: Any, a: float = 0.0, mode: Any = "fan_in", nonlinearity: str = "leaky_relu"
) -> Initializer:
    squared_gains = {"leaky_relu": 2 / (1 + a**2), "relu": 2, "tanh": 25 / 9, "selu": 9 / 16}
    squared_gains |= {"linear": 1, "sigmoid": 1}
    return init.variance_scaling(squared_gains[nonlinearity], mode, distribution)


def _shifted(inner: Initializer, offset: float) -> Initializer:
    return lambda key, shape, dtype=jnp.float32, out_sharding=None: (
        offset + inner(key, shape, dtype)
    )


def _truncated(mean: float, std: float, low: float, high: float) -> Initializer:
    return _shifted(init.truncated_normal(std, lower=low, upper=high), mean)


_PYTORCH: dict[str, Callable[..., Initializer]] = {
    "xavier_normal_": partial(_xavier, "normal"),
    "xavier_uniform_": partial(_xavier, "uniform"),
    "kaiming_normal_": partial(_kaiming, "normal"),
    "kaiming_uniform_": partial(_kaiming, "uniform"),
    "orthogonal_": lambda gain=1.0: init.orthogonal(gain),
    "normal_": lambda mean=0.0, std=1.0: _shifted(init.normal(std), mean),
    "uniform_": lambda a=0.0, b=1.0: _shifted(init.uniform(b - a), a),
    "trunc_normal_": lambda mean=0.0, std=1.0, a=-2.0, b=2.0: _truncated(
        mean, std, (a - mean) / std, (b - mean) / std
    ),
    "constant_": lambda val: init.constant(val),
    "zeros_": lambda: init.zeros,
    "ones_": lambda: init.ones,
}
_SCALED = [
    f"{f}_{d}"
    for f in ("glorot", "xavier", "he", "kaiming", "lecun")
    for d in ("normal", "uniform")
]
_JAX_AND_KERAS: dict[str, Callable[..., Initializer]] = {
    **{name: getattr(init, name) for name in (*_SCALED, "normal", "uniform", "delta_orthogonal")},
    "variance_scaling": lambda scale=1.0, mode="fan_in", distribution="truncated_normal": (
        init.variance_scaling(scale, mode, distribution.removeprefix("untruncated_"))
    ),
    "orthogonal": lambda scale=1.0, gain=1.0: init.orthogonal(scale * gain),
    "random_normal": lambda mean=0.0, stddev=0.05: _shifted(init.normal(stddev), mean),
    "random_uniform": lambda minval=-0.05, maxval=0.05: _PYTORCH["uniform_"](minval, maxval),
    "truncated_normal": lambda mean=0.0, stddev=0.05, lower=-2.0, upper=2.0: _truncated(
        mean, stddev, lower, upper
    ),
    "constant": lambda value=0.0: init.constant(value),
    "zeros": lambda: init.zeros,
    "ones": lambda: init.ones,
}
_FACTORIES = _PYTORCH | _JAX_AND_KERAS


def _clean_initializer(value: Any, field: str) -> Any:
    if value is None or callable(value):
        return value
    # Keras spells "he_normal" as "HeNormal".
    spellings = {name.replace("_", ""): name for name in _JAX_AND_KERAS}
    name = spellings.get(str(value).lower(), str(value).lower())
    if name not in _FACTORIES:
        raise unknown_name(value, _FACTORIES, field)
    return name


def _clean_arguments(value: Any, field: str) -> dict[str, Any] | None:
    if value is not None and not isinstance(value, Mapping):
        raise ValueError(f"{field} must be a dict of keyword arguments, not {value!r}.")
    return dict(sorted(value.items())) if value else None


InitializerName = Annotated[Any, _clean_initializer]
InitializerArguments = Annotated[Any, _clean_arguments]


def initializer(config: Any, field: str, default: Initializer) -> Initializer:
    """Return the initializer that `config` describes in `field` and `<field>_config`."""
    chosen, arguments = getattr(config, field), getattr(config, f"{field}_config") or {}
    if chosen is None:
        if arguments:
            raise ValueError(f"{field}_config is set, but {field} is not.")
        return default
    if callable(chosen) and not _is_factory(chosen):
        return partial(chosen, **arguments)
    try:
        made = (chosen if callable(chosen) else _FACTORIES[chosen])(**arguments)
        rank = 1 if "bias" in field else 4 if "kernel" in field else 2
        jax.eval_shape(lambda: made(jax.random.key(0), (3,) * rank, jnp.float32))
    except (TypeError, KeyError, ValueError) as error:
        raise ValueError(
            f"{field}={chosen!r} fails with {field}_config={arguments}: {error}"
        ) from None
    return made


def _is_factory(function: Callable[..., Any]) -> bool:
    """Tell `jax.nn.initializers.orthogonal` from the `init(key, shape, dtype)` that it returns."""
    return getattr(init, getattr(function, "__name__", ""), None) is function and (
        "shape" not in inspect.signature(function).parameters
    )
