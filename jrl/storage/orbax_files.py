"""Host arrays to and from Orbax's files. Importing this takes a moment, so it is done on demand."""

import asyncio
import re
import shutil
import tempfile
import threading
from pathlib import Path
from typing import Any

import jax
import numpy as np
import orbax.checkpoint as ocp
import tensorstore
from etils import epath

from jrl.storage.migrations.formats import stray_indices

# Orbax numbers its operations with global counters.
_LOCK = threading.Lock()
_INDEX = "manifest.ocdbt"
# Orbax reads a path as a pattern or a URL, so files under any other go through a copy.
_PLAIN_PATH = re.compile(r"[\w/ .,=+@-]+")


def write(folder: Path, arrays: dict[str, np.ndarray]) -> None:
    def save(to: Path) -> None:
        with _LOCK:
            _handler().save(epath.Path(to), args=ocp.args.PyTreeSave(arrays))

    if _PLAIN_PATH.fullmatch(str(folder := folder.resolve())):
        return save(folder)
    with tempfile.TemporaryDirectory() as scratch:
        save(Path(scratch))
        _copy(Path(scratch), folder)


def read(folder: Path) -> dict[str, np.ndarray]:
    def restore(source: Path) -> Any:
        with _LOCK:
            return _handler().restore(epath.Path(source))

    if _PLAIN_PATH.fullmatch(str(folder := folder.resolve())) and (folder / _INDEX).exists():
        return restore(folder)
    with tempfile.TemporaryDirectory() as scratch:
        for source in [folder] if (folder / _INDEX).exists() else [*stray_indices(folder), folder]:
            _copy(source, Path(scratch))
        return restore(Path(scratch))


def _copy(source: Path, target: Path) -> None:
    """Copy the contents only: `copytree` would make the copy of a read-only folder read-only."""
    for file in (path for path in source.rglob("*") if path.is_file()):
        (copy := target / file.relative_to(source)).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, copy)


def _handler() -> Any:
    # Each host has runs of its own, so it saves alone and waits for no other.
    host = jax.process_index()
    options = ocp.options.MultiprocessingOptions(primary_host=host, active_processes={host})
    # Without a handler for jax.Array, which goes unused, Orbax logs a warning at every save.
    handlers = (np.ndarray, _OnEveryHost()), (jax.Array, ocp.type_handlers.ArrayHandler())
    registry = ocp.type_handlers.create_type_handler_registry(*handlers)
    return ocp.PyTreeCheckpointHandler(
        multiprocessing_options=options, type_handler_registry=registry
    )


class _OnEveryHost(ocp.type_handlers.NumpyHandler):
    """Orbax takes a NumPy array to be the same on all hosts, and writes it on the first only."""

    async def serialize(self, values: Any, infos: Any, args: Any = None) -> list[Any]:
        transaction = tensorstore.Transaction()

        async def write_one(value: np.ndarray, info: Any) -> None:
            files = {"driver": "file", "path": f"{info.parent_dir}/"}
            spec = {
                "driver": "zarr",
                "kvstore": {"driver": "ocdbt", "base": files, "path": info.name},
                "metadata": {"compressor": {"id": "zstd"}},
                "store_data_equal_to_fill_value": True,
            }
            options = {"context": info.ts_context, "transaction": transaction, "create": True}
            store = await tensorstore.open(spec, dtype=value.dtype, shape=value.shape, **options)
            await store.write(value)

        await asyncio.gather(*map(write_one, values, infos))
        await transaction.commit_async()
        return []
