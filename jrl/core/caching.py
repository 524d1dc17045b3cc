"""Keeping compiled programs for later processes."""

import contextlib
import os
from pathlib import Path

import jax
from jax.experimental.compilation_cache import compilation_cache

from jrl.core.inputs import as_path

MOST_BYTES = 500_000_000


def keep_compiled(directory: str | Path | None = None) -> None:
    """Keep all that JAX compiles from now on, so that a later process only has to load it.

    Beyond 500 MB, or `JAX_COMPILATION_CACHE_MAX_SIZE` bytes, what was used longest ago goes.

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
    if jax.config.values["jax_compilation_cache_max_size"] < 0:
        jax.config.update("jax_compilation_cache_max_size", MOST_BYTES)
    # JAX's eviction fails on a program that was kept with no limit, as that has no time of use.
    with contextlib.suppress(OSError):
        for program in Path(folder).glob("*-cache"):
            program.with_name(program.name.removesuffix("cache") + "atime").touch()
    # JAX decides at its first compilation whether there is a cache.
    compilation_cache.reset_cache()
