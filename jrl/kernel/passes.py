"""The passes of a layer.

The derivative of "value" is "push", which `grad` transposes into "pull". The kernel runs "value"
and "pull". Forward-mode and higher derivatives come from the layer's formula.

| Pass | Operands | Results |
|---|---|---|
| value | x, weights, bias | y |
| push | those, y, and the tangents of the `moving` ones | y's tangent |
| pull | those, y, and y's gradient | the gradients of the `moving` ones |
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.interpreters import ad

from jrl.core import mesh
from jrl.kernel.formulas import ACTIVATIONS, Layer
from jrl.kernel.library import LAYER
from jrl.kernel.primitive import Operation, moving_of


@dataclass(frozen=True)
class Pass(Operation):
    """One pass of `layer`. Its arguments at the places `moving` have derivatives."""

    layer: Layer
    kind: Literal["value", "push", "pull"] = "value"
    moving: tuple[int, ...] = ()

    def shapes(self, *operands: Any) -> list[tuple[int, ...]]:
        """Each member of the stacks has a gradient of its own."""
        members = np.broadcast_shapes(*(x.shape[:-2] for x in operands))
        if self.kind == "pull":
            return [(*members, *operands[place].shape[-2:]) for place in self.moving]
        return [(*members, operands[0].shape[-2], self.layer.width(operands[1].shape[-1]))]

    def by_formula(self, *operands: Array) -> list[Array]:
        arguments, derivatives, shapes = operands[:3], operands[4:], self.shapes(*operands)

        def function(*moving: Array) -> Array:
            return self.layer(*(dict(enumerate(arguments)) | self._places(moving)).values())

        def spread(x: Array) -> Array:
            return jnp.broadcast_to(x, (*shapes[0][:-2], *x.shape[-2:]))

        if self.kind == "value":
            return [function()]
        moving = tuple(spread(arguments[place]) for place in self.moving)
        if self.kind == "push":
            return [jax.jvp(function, moving, tuple(map(spread, derivatives)))[1]]
        return list(jax.vjp(function, *moving)[1](spread(derivatives[0])))

    def by_kernel(self, *operands: Array) -> list[Array]:
        layer, shapes = self.layer, self.shapes(*operands)
        if self.kind == "push":
            return self.by_formula(*operands)
        if self.kind == "pull":
            # The kernel counts the members by y, and skips a gradient that has no room.
            y = jnp.broadcast_to(operands[3], (*shapes[0][:-2], *operands[3].shape[-2:]))
            operands = *operands[:3], y, operands[4]
            shapes = [self._places(shapes).get(place, (0,)) for place in range(3)]
        results = jax.ffi.ffi_call(LAYER, [jax.ShapeDtypeStruct(s, jnp.float32) for s in shapes])(
            *operands,
            activation=np.int32(list(ACTIVATIONS).index(layer.activation)),
            epsilon=np.float32(layer.epsilon),
            instructions=self.instructions,
            layer=layer.kind,
            window=np.array(layer.window or [0], np.int64),
        )
        return [results[place] for place in self.moving or (0,)]

    def on_devices(self, *operands: Array) -> list[Array]:
        """Each device takes some rows, and so has a term of each param's gradient."""
        rows = operands[0].shape[-2]
        if mesh.count() == 1 or rows % mesh.count() or self.kind == "push":
            return super().on_devices(*operands)
        has_rows = [place != 1 and x.shape[-2] == rows for place, x in enumerate(operands)]
        split = jax.P(*[None] * (operands[0].ndim - 2), mesh.AXIS)
        are_terms = [not has_rows[place] for place in self.moving] or [False]

        def own(*operands: Array) -> list[Array]:
            pairs = zip(self.by_kernel(*operands), are_terms, strict=True)
            return [x[None] if is_term else x for x, is_term in pairs]

        inputs = tuple(split if each else mesh.WHOLE for each in has_rows)
        results = mesh.on_each(own, inputs, [mesh.ROWS if x else split for x in are_terms])
        # Summed outside, where XLA joins the sums of all layers in one collective.
        pairs = zip(results(*operands), are_terms, strict=True)
        return [x.sum(axis=0) if is_term else x for x, is_term in pairs]

    def batch(self, operands: Any, axes: Any) -> tuple[list[Array], list[int]]:
        (x, *others), (axis, *other_axes) = operands, axes
        if self.kind == "value" and other_axes == [None, None] and others[1].shape[-2] == 1:
            # More inputs for the same params are more rows, of one product and one gradient.
            x = jnp.moveaxis(x, axis, -3)
            (y,) = self(jax.lax.collapse(x, x.ndim - 3, x.ndim - 1), *others)
            return [y.reshape(*y.shape[:-2], *x.shape[-3:-1], y.shape[-1])], [x.ndim - 3]
        pairs = zip(operands, axes, strict=True)
        results = self(*(x[None] if at is None else jnp.moveaxis(x, at, 0) for x, at in pairs))
        return results, [0] * len(results)

    def jvp(self, operands: Any, tangents: Any) -> tuple[list[Array], list[Array]]:
        if self.kind != "value":
            return super().jvp(operands, tangents)
        y, moving = self(*operands), moving_of(tangents)
        return y, replace(self, kind="push", moving=tuple(moving))(*operands, *y, *moving.values())

    def transpose(self, gradients: Any, *operands: Any) -> list[Any]:
        other = replace(self, kind="pull" if self.kind == "push" else "push")
        results = other(*operands[:4], *map(ad.instantiate_zeros, gradients))

        def summed(result: Array, operand: Any) -> Array | None:
            if not ad.is_undefined_primal(operand):
                return None
            shared = [axis for axis, n in enumerate(operand.aval.shape) if n != result.shape[axis]]
            return result.sum(shared, keepdims=True) if shared else result

        return [None] * 4 + list(map(summed, results, operands[4:]))

    def _places(self, values: Sequence[Any]) -> dict[int, Any]:
        return dict(zip(self.moving, values, strict=True))
