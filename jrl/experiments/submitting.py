"""Sweeps, comparisons and searches as jobs of Slurm, through submitit."""

import inspect
import math
import os
import re
import signal
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import jax

from jrl.core import rehearsal
from jrl.core.extras import extra
from jrl.core.inputs import as_int, as_path, as_switch
from jrl.experiments.bookkeeping import jobs
from jrl.experiments.comparing import compare
from jrl.experiments.reporting.status import status
from jrl.experiments.sweeping import sweep
from jrl.experiments.tuning import tune

MINUTES = 240
# A job that meets its time limit is queued again so often. Pre-emptions are not counted.
MOST_TIME_LIMITS = 100
# The options that submitit itself must know of. It writes the others into the script unread.
_COUNTS = "nodes", "ntasks_per_node", "signal_delay_s"
_ITS_OWN = "array", "error", "ntasks", "open_mode", "output", "signal"


class Job:
    """What `submit` returns. The job outlives it, and the process that made it.

    Attributes:
        id: Slurm's.
        directory: Where the work goes, with the job's logs in the folder `slurm`.
    """

    def __init__(self, job: Any, directory: Path, reopen: Callable[[], Any]) -> None:
        self.id, self.directory, self._job, self._reopen = job.job_id, directory, job, reopen

    def done(self) -> bool:
        """Whether it has ended, well or not."""
        return bool(self._job.done())

    def result(self) -> Any:
        """Wait for its end, and return what the call would have. Raise the job's error, if any."""
        self._job.results()
        return self._reopen()

    def cancel(self) -> None:
        """End it. The same `submit` then carries on from the last checkpoint."""
        self._job.cancel()

    def __repr__(self) -> str:
        return repr(status(self.directory))


def submit(
    call: Callable[..., Any],
    *arguments: Any,
    slurm: Mapping[str, Any] | None = None,
    **options: Any,
) -> Job:
    """Check `call(*arguments, **options)` here, and queue it as one job of Slurm.

    When it is pre-empted or near its time limit, the job writes a checkpoint and queues itself
    again. Its tasks share the runs.

    Args:
        call: `jrl.sweep`, `jrl.compare` or `jrl.tune`.
        arguments, options: Those of the call, with a `directory` that the nodes can reach.
        slurm: Options of `sbatch`, such as `{"partition": "gpu", "time": "8:00:00", "nodes": 2}`.
            `time` is 4 hours if left out. `setup` has shell lines to run first. With
            `"local": True` the job runs on this machine, with no Slurm.
    """
    if call not in (sweep, compare, tune):
        raise ValueError(f"submit takes jrl.sweep, jrl.compare or jrl.tune first, not {call!r}.")
    inspect.signature(call).bind(*arguments, **options)
    if options.get("directory") is None:
        raise ValueError("A job leaves its work in a directory, so give one that its nodes reach.")
    options["directory"] = directory = as_path(options["directory"]).resolve()
    submitit, (is_local, parameters) = extra("submitit", "slurm"), _read(slurm or {})
    # Here there is nobody to listen, and there may be other devices.
    theirs = "devices", "callback", "tensorboard", "wandb", "videos"
    here = {name: x for name, x in options.items() if name not in theirs} | {"progress": False}
    rehearsal.rehearse(lambda: call(*arguments, **here))
    work = _Work(extra("cloudpickle", "slurm").dumps((call, arguments, options)), is_local)
    kind = submitit.LocalExecutor if is_local else submitit.SlurmExecutor
    try:
        executor = kind(directory / jobs.FOLDER, max_num_timeout=MOST_TIME_LIMITS)
        executor.update_parameters(**parameters)
        job = executor.submit(work)
    except RuntimeError as error:
        raise ValueError(f"The job could not be queued. {error}") from error
    jobs.note(directory, job.job_id, is_local)
    return Job(job, directory, lambda: call(*arguments, **here))


class _Work:
    """A job's task. Its call stays pickled until then, since arrays would start JAX too early."""

    def __init__(self, call: bytes, is_local: bool) -> None:
        self.call, self.is_local, self.path = call, is_local, list(map(os.path.abspath, sys.path))

    def __call__(self) -> None:
        requeue: Any = signal.getsignal(signal.SIGUSR2)
        warned: list[int] = []

        def stop(number: int, frame: Any) -> None:
            warned.append(number)
            signal.raise_signal(signal.SIGINT)

        # As after Ctrl-C, the checkpoint is written first. submitit would queue the job at once.
        signal.signal(signal.SIGINT, signal.default_int_handler)
        signal.signal(signal.SIGUSR2, stop)
        try:
            self._join_the_others()
            sys.path[:0] = [x for x in self.path if x not in sys.path]
            call, arguments, options = extra("cloudpickle", "slurm").loads(self.call)
            call(*arguments, **options)
        except KeyboardInterrupt:
            if not warned:
                raise
            requeue(signal.SIGUSR2, None)  # It returns on all tasks but the first.
            sys.exit(-1)

    def checkpoint(self) -> Any:
        """What submitit queues again: the same call, which carries on from its directory."""
        return extra("submitit", "slurm").helpers.DelayedSubmission(self)

    def _join_the_others(self) -> None:
        job = extra("submitit", "slurm").JobEnvironment()
        if job.num_tasks == 1:
            return
        port = 20_000 + int(re.sub(r"\D", "", job.job_id)) % 10_000
        address = f"{'127.0.0.1' if self.is_local else job.hostnames[0]}:{port}"
        jax.distributed.initialize(
            address,
            job.num_tasks,
            job.global_rank,
            # A node's one task has all its accelerators, and several have one each.
            local_device_ids=[job.local_rank] if job.num_tasks > job.num_nodes else None,
            cluster_detection_method="deactivate",
            coordinator_bind_address=address if self.is_local else None,
        )


def _read(slurm: Mapping[str, Any]) -> tuple[bool, dict[str, Any]]:
    """Return whether the job is local, and its executor's parameters."""
    if not isinstance(slurm, Mapping):
        raise ValueError(f'slurm must be like {{"partition": "gpu", "time": 120}}, not {slurm!r}.')
    given = {str(k).strip().lstrip("-").lower().replace("-", "_"): x for k, x in slurm.items()}
    for name in given.keys() & _ITS_OWN:
        raise ValueError(
            f"submit sets {name} itself. For more tasks, give nodes or ntasks_per_node."
        )
    is_local, minutes = (
        as_switch(given.pop("local", False), "local"),
        _minutes(given.pop("time", MINUTES)),
    )
    own: dict[str, Any] = {k: as_int(given.pop(k), k, minimum=1) for k in _COUNTS if k in given}
    setup = given.pop("setup", [])
    own |= {"setup": [setup] if isinstance(setup, str) else list(setup)}
    if 60 * minutes <= (delay := own.setdefault("signal_delay_s", 90)):
        raise ValueError(
            f"A job stops {delay} seconds before its time is up, so give it more time."
        )
    if is_local:
        return True, own | {"timeout_min": minutes, "tasks_per_node": own.get("ntasks_per_node", 1)}
    named = {"job_name": str(given.pop("job_name", "jrl")), "time": minutes}
    return False, own | named | {"additional_parameters": {"requeue": True} | given}


def _minutes(time: Any) -> int:
    """Read Slurm's M, M:S, H:M:S, D-H, D-H:M or D-H:M:S."""
    if not (found := re.fullmatch(r"(?:(\d+)-)?(\d+(?::\d+){0,2})", str(time).strip())):
        return as_int(time, "time, in minutes or as 8:00:00,", minimum=1)
    parts = list(map(int, found[2].split(":")))
    units = (60, 1, 1 / 60) if found[1] or len(parts) == 3 else (1, 1 / 60)
    return 1_440 * int(found[1] or 0) + math.ceil(
        sum(x * y for x, y in zip(parts, units, strict=False))
    )
