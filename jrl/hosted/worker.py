"""A pool in a process of its own, so that several runs' envs step on several cores.

The process is started afresh and is sent the factory by value. It therefore works from notebooks
and from scripts with no main guard, and it closes its envs and ends when its parent does.
"""

import contextlib
import gc
import itertools
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
import traceback
from multiprocessing.connection import Connection
from typing import Any

import cloudpickle

from jrl.hosted.pool import Pool
from jrl.hosted.terms import Order

_CLOSING_SECONDS = 10
# How long a worker whose parent has died may take to close its envs.
_ORPHAN_SECONDS = 2


class Worker:
    """A process that holds pools. One thread at a time may use it, and any may `kill` it."""

    def __init__(self) -> None:
        self._connection, theirs = multiprocessing.Pipe()
        program = f"import {__name__} as worker; worker.serve({theirs.fileno()}, {os.getpid()})"
        with theirs:
            # In a session of its own, Ctrl-C reaches only the parent, which then saves its work.
            self._process = subprocess.Popen(
                [sys.executable, "-c", program, *sys.argv[1:]],
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                start_new_session=True,
                env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "JAX_PLATFORMS": "cpu"},
            )

    def open(self, order: Order) -> "RemotePool":
        """Return a new pool in the process."""
        try:
            pickled = cloudpickle.dumps(order)
        except TypeError as error:
            raise ValueError(
                f"The env's function cannot be sent to a worker process: {error}. Make that object "
                "inside the function."
            ) from error
        return RemotePool(self, self.call(None, "open", pickled))

    def call(self, pool: int | None, method: str, *arguments: Any) -> Any:
        try:
            self._connection.send((pool, method, arguments))
            result, error = self._connection.recv()
        except (EOFError, OSError):
            status = self._process.wait()
            cause = f"signal {signal.Signals(-status).name}" if status < 0 else f"status {status}"
            raise ChildProcessError(
                f"The process that steps the envs died, with {cause}."
            ) from None
        if error is not None:
            raise cloudpickle.loads(error)
        return result

    def close(self) -> None:
        """Close every pool, and end the process and any that its envs started."""
        self._connection.close()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(_CLOSING_SECONDS)
        self.kill()
        self._process.wait()

    def kill(self) -> None:
        """End those processes at once. A call that is under way then fails."""
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)


class RemotePool:
    """The methods of a `Pool`, for one that a worker holds."""

    def __init__(self, worker: Worker, number: int) -> None:
        self._worker, self._number = worker, number

    def reset(self, seeds: list[int]) -> Any:
        return self._worker.call(self._number, "reset", seeds)

    def step(self, actions: Any, active: Any) -> Any:
        return self._worker.call(self._number, "step", actions, active)

    def close(self) -> None:
        with contextlib.suppress(ChildProcessError):
            self._worker.call(self._number, "close")


def serve(descriptor: int, parent: int) -> None:
    """Answer the parent's calls until it hangs up."""
    threading.Thread(target=_end_after, args=[parent], daemon=True).start()
    pools, numbers = dict[int, Pool](), itertools.count()

    def call(number: int | None, method: str, arguments: Any) -> Any:
        if number is None:
            pools[number := next(numbers)] = Pool(cloudpickle.loads(*arguments))
            return number
        if method != "close":
            return getattr(pools[number], method)(*arguments)
        pools.pop(number).close()
        gc.collect()  # Envs and their wrappers often refer to one another.
        return None

    with Connection(descriptor) as connection, contextlib.suppress(EOFError, ConnectionError):
        os.set_inheritable(descriptor, False)
        os.register_at_fork(after_in_child=connection.close)
        while True:
            request = connection.recv()
            try:
                answer: tuple[Any, Any] = call(*request), None
            except Exception as error:
                answer = None, _pickled(error)
            connection.send(answer)
    for pool in pools.values():
        pool.close()
    if os.getppid() != parent:  # No one else is left to end what the envs started.
        sys.stdout.flush()
        os.killpg(0, signal.SIGKILL)


def _end_after(parent: int) -> None:
    """End this process and those that its envs started if `parent` dies, even with an env stuck."""
    while os.getppid() == parent:
        time.sleep(0.2)
    time.sleep(_ORPHAN_SECONDS)
    os.killpg(0, signal.SIGKILL)


def _pickled(error: Exception) -> bytes:
    """Return the error with its traceback as a note, or its text if it would not come back."""
    where = "".join(traceback.format_exception(error))
    error.add_note(f"In the process that steps the envs:\n{where}")
    try:
        return cloudpickle.dumps(cloudpickle.loads(cloudpickle.dumps(error)))
    except Exception:
        return cloudpickle.dumps(RuntimeError(where))
