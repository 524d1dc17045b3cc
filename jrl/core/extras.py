"""Packages that only some users need."""

import contextlib
import importlib
import io
from typing import Any


def extra(module: str, name: str) -> Any:
    """Import a module of the extra `name`, without what it prints as it loads."""
    try:
        with contextlib.redirect_stdout(io.StringIO()):
            return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise ValueError(
            f"This needs the package {error.name}: pip install 'jrl-jax[{name}]'"
        ) from None
