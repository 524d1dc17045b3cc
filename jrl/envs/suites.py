"""Other people's suites. Each is an extra, whose adapter is imported at its first use."""

import importlib.util
from typing import Any, NamedTuple

import jax

from jrl.core.extras import extra


class Suite(NamedTuple):
    """The adapter's module, which has `names` and `construct`, and the package that it needs.

    The `extra` that installs it is by default named as the suite is.
    """

    adapter: str
    package: str
    extra: str = ""


SUITES = {
    "gymnasium": Suite("from_gymnasium", "gymnasium"),
    "atari": Suite("from_ale", "ale_py"),
    "playground": Suite("from_playground", "mujoco_playground"),
    "jumanji": Suite("from_jumanji", "jumanji"),
    "craftax": Suite("from_craftax", "craftax"),
    "pgx": Suite("from_pgx", "pgx", "games"),
}


def adapter(suite: str) -> Any:
    """Return the suite's module, or say how to install it."""
    # Inside `jit`, a suite's constants would become tracers that outlive their trace.
    with jax.ensure_compile_time_eval():
        return extra(f"jrl.envs.adapters.{SUITES[suite].adapter}", SUITES[suite].extra or suite)


def is_installed(suite: str) -> bool:
    return importlib.util.find_spec(SUITES[suite].package) is not None


def suite_of(name: str) -> str | None:
    """Return the suite of a name such as `atari/Pong`."""
    prefix, slash, _ = name.strip().lower().partition("/")
    return prefix if slash and prefix in SUITES else None
