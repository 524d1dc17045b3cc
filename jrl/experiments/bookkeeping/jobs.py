"""Which job of a cluster a directory was last given to."""

import pickletools
from pathlib import Path

from jrl.core.extras import extra
from jrl.storage import records

FOLDER = "slurm"
_RECORD = "job.json"


def note(directory: Path, job_id: str, is_local: bool) -> None:
    records.write(directory / FOLDER / _RECORD, {"id": job_id, "local": is_local})


def state_of(directory: Path) -> tuple[str, str] | None:
    """Return the job's id and its state. Before its end, only Slurm's accounting knows that."""
    if not (path := directory / FOLDER / _RECORD).exists():
        return None
    submitit, record = extra("submitit", "slurm"), records.read(path)
    job = (submitit.LocalJob if record["local"] else submitit.SlurmJob)(path.parent, record["id"])
    if job.paths.result_pickle.exists():
        return record["id"], "completed" if _succeeded(job.paths.result_pickle) else "failed"
    state = "unknown" if record["local"] else job.state.lower()
    return record["id"], "not ended" if state == "unknown" else state


def _succeeded(result: Path) -> bool:
    """The first text in submitit's pickle says so. Loading it could run another person's code."""
    with result.open("rb") as file:
        return next(x for _, x, _ in pickletools.genops(file) if isinstance(x, str)) == "success"
