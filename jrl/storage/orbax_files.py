"""Host arrays to and from Orbax's files. Importing this takes a moment, so it is done on demand."""

import asyncio
from pathlib import Path
from typing import Any

import jax
import numpy as np
import orbax.checkpoint as ocp
import tensorstore
from etils import epath


def write(folder: Path, arrays: dict[str, np.ndarray]) -> None:
    handler = _handler()
    handler.save(epath.Path(folder), args=ocp.args.PyTreeSave(arrays))
    handler.finalize(epath.Path(folder))


def read(folder: Path) -> dict[str, np.ndarray]:
    return _handler().restore(epath.Path(folder))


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
            shapes = {"global_shape": value.shape, "local_shape": value.shape, "dtype": value.dtype}
            spec = ocp.type_handlers.get_json_tspec_write(
                info, **shapes, use_ocdbt=True, process_index=jax.process_index()
            )
            options = {"context": info.ts_context, "transaction": transaction}
            await (await tensorstore.open(spec, dtype=value.dtype, create=True, **options)).write(
                value
            )

        await asyncio.gather(*map(write_one, values, infos))
        await transaction.commit_async()
        return []
