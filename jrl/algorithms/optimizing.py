"""The settings that choose an optimizer, which all built-in algorithms share."""

import inspect
from typing import Annotated, Any

import jax
import jax.numpy as jnp
import optax

from jrl.algorithms.base import Algorithm, S
from jrl.inputs import match_name
from jrl.schedules import Clock, linear_decay
from jrl.settings import Limit, NonNegative, field_types, setting

OPTIMIZERS = (
    "adabelief", "adadelta", "adafactor", "adagrad", "adam", "adamax", "adamw", "amsgrad", "lamb",
    "lion", "nadam", "nadamw", "radam", "rmsprop", "sgd", "yogi",
)  # fmt: skip


def _clean(value: Any, field: str) -> Any:
    if isinstance(value, str):
        return getattr(optax, match_name(value, OPTIMIZERS, field))
    if not callable(value) and not _is_built(value):
        raise ValueError(f"{field} must be a name, an optax factory or a transform, not {value!r}.")
    return value


def _is_built(optimizer: Any) -> bool:
    return isinstance(optimizer, optax.GradientTransformation)


def _clipping(limit: float) -> optax.GradientTransformation:
    """Clip by the global norm. Optax alone cannot mix a float32 limit with bfloat16 gradients."""
    clip = optax.clip_by_global_norm(limit)

    def update(grads: Any, _: Any) -> Any:
        wide = jax.tree.map(lambda g: g.astype(jnp.promote_types(g.dtype, jnp.float32)), grads)
        clipped, _ = clip.update(wide, optax.EmptyState())
        return jax.tree.map(lambda new, g: new.astype(g.dtype), clipped, grads)

    return optax.stateless(update)


Optimizer = Annotated[Any, _clean]


class Optimizing(Algorithm[S]):
    """An algorithm that learns by gradient steps. Its rates are the fields `*learning_rate`."""

    optimizer: Optimizer = setting(
        optax.adam,
        "An optax factory such as optax.adamw or its name, called with the learning rate; "
        "or a built transform, which brings its own rate.",
    )
    weight_decay: NonNegative | None = setting(None, "Passed to the optimizer's factory, if set.")
    max_grad_norm: Limit | None = setting(10.0, "Clip the gradient to this global norm.")
    linear_lr_decay: bool = setting(False, "Lower the learning rates linearly over the run.")

    @classmethod
    def _derive(cls, given: dict[str, Any]) -> dict[str, Any]:
        derived = super()._derive(given)
        if not _is_built(given.get("optimizer", cls.optimizer)):
            return derived
        for name in (*cls._rates(), "weight_decay", "linear_lr_decay"):
            if given.get(name) is not None and given[name] is not False:
                raise ValueError(
                    f"{name} would be ignored, because optimizer is a built transform. Leave "
                    f"{name} out, or pass a factory such as optimizer=optax.adamw."
                )
        return derived | dict.fromkeys(cls._rates())

    def validate(self) -> None:
        super().validate()
        if _is_built(self.optimizer):
            return
        for name in self._rates():
            if getattr(self, name) is None:
                raise ValueError(f"{name} must be a number unless optimizer is a built transform.")
        try:
            inspect.signature(self.optimizer).bind(1.0, **self._arguments())
        except TypeError as error:
            call = ", ".join(["learning_rate", *(f"{name}=..." for name in self._arguments())])
            raise ValueError(
                f"optimizer cannot be called as optimizer({call}): {error}. "
                "Pass a factory that can, such as optax.adamw."
            ) from None

    def transform(self, learning_rate: Any, clock: Clock) -> optax.GradientTransformation:
        """Return gradient clipping followed by the optimizer, at the rate for `clock`."""
        optimizer = self.optimizer
        if self.linear_lr_decay:
            learning_rate = linear_decay(learning_rate, clock.length)(jnp.maximum(clock.now - 1, 0))
        if not _is_built(optimizer):
            optimizer = optimizer(learning_rate, **self._arguments())
        if self.max_grad_norm is None:
            return optax.chain(optax.identity(), optimizer)
        return optax.chain(_clipping(self.max_grad_norm), optimizer)

    def _arguments(self) -> dict[str, Any]:
        return {} if self.weight_decay is None else {"weight_decay": self.weight_decay}

    @classmethod
    def _rates(cls) -> list[str]:
        return [name for name in field_types(cls) if name.endswith("learning_rate")]
