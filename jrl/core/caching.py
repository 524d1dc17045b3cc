"""Keeping compiled programs for later processes."""

import os
from pathlib import Path

import jax
from jax.experimental.compilation_cache import compilation_cache

from jrl.core.inputs import as_path


def keep_compiled(directory: str | Path | None = None) -> None:
    """Keep all that JAX compiles from now on, so that a later process only has to load it.

    Args:
        directory: By default, `JAX_COMPILATION_CACHE_DIR` if that is set, or else `~/.cache/jrl`,
            which the `jrl` command uses too.
    """
    if directory is None:
        home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        folder = os.environ.get("JAX_COMPILATION_CACHE_DIR") or str(home / "jrl")
    else:
        folder = str(as_path(directory))
    jax.config.update("jax_compilation_cache_dir", folder)
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    # JAX decides at its first compilation whether there is a cache.
    compilation_cache.reset_cache()
