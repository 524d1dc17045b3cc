"""What an env declares of itself."""

from typing import Any


def name_of_env(env: Any) -> str:
    return str(getattr(env, "name", type(env).__name__))
