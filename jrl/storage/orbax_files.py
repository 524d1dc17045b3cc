"""Host arrays to and from Orbax's files. Importing this takes a moment, so it is done on demand."""

import asyncio
import contextlib
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np
import orbax.checkpoint as ocp
import tensorstore
from etils import epath

# Orbax numbers its operations with global counters.
_LOCK = threading.Lock()


def write(folder: Path, arrays: dict[str, np.ndarray]) -> None:
    with _LOCK, _scratch() as scratch:
        (link := scratch / "arrays").symlink_to(folder)
        _handler().save(epath.Path(link), args=ocp.args.PyTreeSave(arrays))


def read(folder: Path) -> dict[str, np.ndarray]:
    # Under a path with a bracket, release 0.1 left the index in its process's folder.
    entries = {path.name: path for path in [*folder.glob("ocdbt.process_*/*"), *folder.iterdir()]}
    with _LOCK, _scratch() as scratch:
        for name, path in entries.items():
            (scratch / name).symlink_to(path)
        return _handler().restore(epath.Path(scratch))


@contextlib.contextmanager
def _scratch() -> Iterator[Path]:
    """Yield a folder for links. Orbax reads a path as a pattern or a URL, so it sees no user's."""
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)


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
