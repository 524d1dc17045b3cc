"""How far the work in a directory has come."""

from pathlib import Path
from typing import NamedTuple

from jrl.core.inputs import as_path
from jrl.experiments.bookkeeping import directory as directories
from jrl.experiments.bookkeeping import jobs
from jrl.experiments.bookkeeping.record import outline_of
from jrl.experiments.planning.search import RUNNING
from jrl.storage import records


class Sweep(NamedTuple):
    """The runs of one sweep, and the share of all their steps that its checkpoints hold."""

    finished: int
    runs: int
    share: float


class Status(NamedTuple):
    """What `status` returns.

    Attributes:
        sweeps: By their folders within the directory.
        trials: A search's trials that have ended, or None.
        job: The id and the state of the latest job that was submitted, or None.
    """

    directory: Path
    sweeps: dict[str, Sweep]
    trials: int | None
    job: tuple[str, str] | None

    def __repr__(self) -> str:
        logs = self.directory / jobs.FOLDER
        lines = ["Job {}: {}. Its logs are in {}".format(*self.job, logs)] if self.job else []
        lines += [] if self.trials is None else [f"Trials that have ended: {self.trials}"]
        lines += [
            f"{self.directory / name}: {x.finished} of {x.runs} runs, {x.share:.0%} of the steps"
            for name, x in self.sweeps.items()
        ]
        return "\n".join(lines)


def status(directory: str | Path) -> Status:
    """Read the progress of a sweep, a comparison or a search, from any process and at any time."""
    folder = as_path(directory)
    places = (
        path.parent
        for depth in range(4)
        for path in folder.glob("*/" * depth + directories.SETTINGS)
    )
    sweeps = {str(x.relative_to(folder)): _of_sweep(x) for x in sorted(places)}
    trials = None
    if (path := folder / directories.SEARCH).exists():
        trials = sum(
            x["state"] != RUNNING for batch in records.read(path)["batches"] for x in batch
        )
    if (job := jobs.state_of(folder)) is None and not sweeps and trials is None:
        raise FileNotFoundError(f"{folder} holds no sweep, comparison, search or job.")
    return Status(folder, sweeps, trials, job)


def _of_sweep(folder: Path) -> Sweep:
    stored, store = directories.read(folder)
    outline, begun = outline_of(stored), store.progress.values()
    runs, steps = outline.size * len(outline.seeds), sum(min(x.steps, outline.steps) for x in begun)
    return Sweep(sum(x.finished for x in begun), runs, steps / (runs * outline.steps))
