"""The classes of jrl's own that are stored, and typed, by their names."""

from typing import Any, ClassVar

from jrl.core.frozen import Settings


class Cataloged(Settings):
    """A family of settings. Its base declares a `_catalog`, which jrl's subclasses enter."""

    _catalog: ClassVar[dict[str, Any]]

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if cls.__module__.startswith("jrl.") and "_catalog" not in vars(cls):
            cls._catalog[cls.__name__] = cls


def is_built_in(value: Any) -> bool:
    """Whether `value` is a wrapper or an add-on whose class is one of jrl's."""
    return isinstance(value, Cataloged) and value._catalog.get(type(value).__name__) is type(value)
