"""Settings that go through `jit` and `vmap`."""

from typing import Any, ClassVar, Self

import jax

from jrl.core.compile_keys import Static
from jrl.core.fields import Role, plain_type
from jrl.core.frozen import Settings, field_types, fields_with, given_fields, left_out


class TracedSettings(Settings):
    """Settings that are a pytree. The float fields are its leaves, and all others are static."""

    _traced: ClassVar[tuple[str, ...]]

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        hints = field_types(cls)
        floats = (name for name in hints if plain_type(hints[name]) is float)
        cls._traced = *floats, *fields_with(Role.TRACED, cls)
        jax.tree_util.register_pytree_with_keys(cls, cls._flatten, cls._unflatten)

    def _flatten(self) -> tuple[list[tuple[Any, Any]], Static[dict[str, Any]]]:
        if "_static" not in vars(self):
            names = [name for name in field_types(type(self)) if name not in self._traced]
            fields = {name: vars(self)[name] for name in names}
            vars(self)["_static"] = Static(fields, note=self._pinned())
        leaves = [(jax.tree_util.GetAttrKey(name), getattr(self, name)) for name in self._traced]
        return leaves, vars(self)["_static"]

    def _pinned(self) -> tuple[str, ...]:
        """Return the given names, less the floats whose values show that they were given.

        Those names would reach other settings, through the traces that they share.
        """
        unset, values = left_out(self), vars(self)
        plain = {k for k in self._traced if type(values[k]) is float and values[k] != unset[k]}
        return tuple(name for name in given_fields(self) if name not in plain)

    @classmethod
    def _unflatten(cls, static: Static[dict[str, Any]], leaves: Any) -> Self:
        # No checks: JAX also passes placeholders, such as `in_axes`, through here.
        settings = object.__new__(cls)
        vars(settings).update(static.value, _static=static, _given=static.note)
        vars(settings).update(zip(cls._traced, leaves, strict=True))
        return settings
