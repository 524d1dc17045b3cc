"""Packages that only some users need."""

import importlib
import sys
from typing import Any


def extra(module: str, name: str) -> Any:
    """Import a module of the extra `name`."""
    streams = sys.stdout, sys.stderr
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise ValueError(
            f"This needs the package {error.name}: pip install 'jrl-jax[{name}]'"
        ) from None
    finally:
        # JaxMARL replaces them as it loads, after which a notebook would show nothing printed.
        sys.stdout, sys.stderr = streams
