"""A pool in a process of its own, so that several runs' envs step on several cores.

The process is started afresh and is sent the factory by value. It therefore works from notebooks
and from scripts with no main guard, and it closes its envs and ends when its parent does.

A step's arrays lie in shared memory, and only the pool's number goes there and back through pipes.
Each side sleeps on its pipe: that frees its core for the other, and wakes it if the other dies.
"""

import contextlib
import gc
import itertools
import multiprocessing
import os
import select
import signal
import struct
import subprocess
import sys
import threading
import time
import traceback
from multiprocessing.connection import Connection
from typing import Any, NoReturn

import cloudpickle
import numpy as np

from jrl.hosted.board import Board, board_in, nameless_file
from jrl.hosted.chance import lend
from jrl.hosted.pool import Pool
from jrl.hosted.terms import Order, Outcome
from jrl.hosted.values import each_leaf

_CLOSING_SECONDS = 10
# How long a worker whose parent has died may take to close its envs.
_ORPHAN_SECONDS = 2
_NUMBER = struct.Struct("i")
# In place of a pool's number, this says that a pickle follows.
_PICKLED = -1


class Worker:
    """A process that holds pools. One thread at a time may use it, and any may `kill` it."""

    def __init__(self) -> None:
        requests, self._requests = multiprocessing.Pipe(duplex=False)
        self._replies, replies = multiprocessing.Pipe(duplex=False)
        self._memory, self._poll = nameless_file(), select.poll()
        self._poll.register(self._replies, select.POLLIN)
        theirs = requests.fileno(), replies.fileno(), self._memory.fileno()
        program = f"import {__name__} as worker; worker.serve(*{theirs}, {os.getpid()})"
        with requests, replies:
            # In a session of its own, Ctrl-C reaches only the parent, which then saves its work.
            self._process = subprocess.Popen(
                [sys.executable, "-c", program, *sys.argv[1:]],
                pass_fds=theirs,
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
        board = board_in(self._memory.fileno(), order)
        return RemotePool(self, self.call(None, "open", pickled), board)

    def call(self, pool: int | None, method: str, *arguments: Any) -> Any:
        self.send(_PICKLED, (pool, method, arguments))
        return self.receive()

    def send(self, number: int, message: Any = None) -> None:
        """Ask for a step of the pool with that number, or for what `message` says."""
        try:
            _send(self._requests, number, message)
        except OSError:
            self._raise_death()

    def has_replied(self, seconds: float) -> bool:
        """Wait up to that long, and return whether `receive` would then end at once."""
        return bool(self._poll.poll(1000 * seconds))

    def receive(self) -> Any:
        """Return the result of what was sent, or raise its error."""
        try:
            result, error = _receive(self._replies)[1] or (None, None)
        except (EOFError, OSError):
            self._raise_death()
        if error is not None:
            raise cloudpickle.loads(error)
        return result

    def close(self) -> None:
        """Close every pool, and end the process and any that its envs started."""
        for each in self._requests, self._replies, self._memory:
            each.close()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(_CLOSING_SECONDS)
        self.kill()
        self._process.wait()

    def kill(self) -> None:
        """End those processes at once. A call that is under way then fails."""
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)

    def _raise_death(self) -> NoReturn:
        status = self._process.wait()
        cause = f"signal {signal.Signals(-status).name}" if status < 0 else f"status {status}"
        raise ChildProcessError(f"The process that steps the envs died, with {cause}.") from None


class RemotePool:
    """The methods of a `Pool`, for one that a worker holds. Its steps cross on the `board`."""

    def __init__(self, worker: Worker, number: int, board: Board) -> None:
        self.worker, self.number, self.board = worker, number, board

    def reset(self, seeds: list[int]) -> Any:
        return self.worker.call(self.number, "reset", seeds)

    def step(self, actions: Any, active: Any) -> Outcome:
        each_leaf(np.copyto, self.board[:2], (actions, active))
        self.worker.send(self.number)
        return self.outcome()

    def outcome(self) -> Outcome:
        """Wait for the step that is under way, and return a copy of its outcome."""
        self.worker.receive()
        return Outcome(*each_leaf(np.ndarray.copy, self.board.outcome))

    def close(self) -> None:
        with contextlib.suppress(ChildProcessError):
            self.worker.call(self.number, "close")


def serve(reading: int, writing: int, memory: int, parent: int) -> None:
    """Answer the parent's calls until it hangs up."""
    threading.Thread(target=_end_after, args=[parent], daemon=True).start()
    pools, boards, numbers = dict[int, Pool](), dict[int, Board](), itertools.count()

    def call(number: int | None, method: str, arguments: Any) -> Any:
        if number is None:
            order, number = cloudpickle.loads(*arguments), next(numbers)
            pools[number], boards[number] = Pool(order), board_in(memory, order)
            return number
        if method != "close":
            return getattr(pools[number], method)(*arguments)
        del boards[number]
        pools.pop(number).close()
        gc.collect()  # Envs and their wrappers often refer to one another.
        return None

    requests, replies = Connection(reading, writable=False), Connection(writing, readable=False)
    with requests, replies, contextlib.suppress(EOFError, ConnectionError):
        for each in requests, replies:
            os.set_inheritable(each.fileno(), False)
            os.register_at_fork(after_in_child=each.close)
        os.set_inheritable(memory, False)
        while True:
            number, request = _receive(requests)
            answer: Any = None
            lend(number != _PICKLED)
            try:
                if number == _PICKLED:
                    answer = call(*request), None
                else:
                    pools[number].step(*boards[number])
            except Exception as error:
                number, answer = _PICKLED, (None, _pickled(error))
            _send(replies, number, answer)
    for pool in pools.values():
        pool.close()
    if os.getppid() != parent:  # No one else is left to end what the envs started.
        sys.stdout.flush()
        os.killpg(0, signal.SIGKILL)


def _send(connection: Connection, number: int, message: Any) -> None:
    os.write(connection.fileno(), _NUMBER.pack(number))
    if number == _PICKLED:
        connection.send(message)


def _receive(connection: Connection) -> tuple[int, Any]:
    # A pipe never splits so short a write.
    if not (word := os.read(connection.fileno(), _NUMBER.size)):
        raise EOFError
    (number,) = _NUMBER.unpack(word)
    return number, connection.recv() if number == _PICKLED else None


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
