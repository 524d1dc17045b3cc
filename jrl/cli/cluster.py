"""`--slurm` and `jrl status`."""

import shlex
from collections.abc import Callable
from typing import Any

import jrl.experiments
from jrl.cli.flags import Flag, parse, split_names
from jrl.cli.lists import assignments

SLURM = Flag(
    None, "Queue it as a job, with sbatch's options: partition=gpu time=8:00:00", tuple[str, ...]
)


def submitted(
    call: Callable[..., Any], arguments: Any, options: dict[str, Any], files: Any
) -> bool:
    """Queue the call if `options` say so. `files` are those that were asked of its results."""
    if (slurm := options.pop("slurm", None)) is None:
        return False
    if any(files):
        raise ValueError(
            "A job draws no figures or tables. Once it has ended, ask for them by the same command "
            "without --slurm."
        )
    if not isinstance(slurm, dict):
        switches = {word: True for word in slurm if "=" not in word}
        slurm = assignments(word for word in slurm if "=" in word) | switches
    job = jrl.experiments.submit(call, *arguments, slurm=slurm, **options)
    print(f"Submitted job {job.id}. For its progress: jrl status {shlex.quote(str(job.directory))}")
    return True


def status(args: list[str]) -> None:
    """Show how far the work in a directory has come, and the state of its job."""
    paths, rest = split_names(args)
    parse(rest, {}, "jrl status DIRECTORY ...", status.__doc__ or "")
    if not paths:
        raise ValueError("status takes the directory of a sweep, a comparison or a search.")
    print(*map(jrl.experiments.status, paths), sep="\n")
