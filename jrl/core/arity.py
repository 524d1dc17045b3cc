"""What a user's function can be called with."""

import inspect
from typing import Any


def takes(function: Any, count: int) -> bool:
    """Whether `function` can be called with `count` positional arguments."""
    if not callable(function):
        return False
    try:
        inspect.signature(function).bind(*[None] * count)
    except TypeError:
        return False
    except ValueError:  # Some builtins do not say.
        pass
    return True
