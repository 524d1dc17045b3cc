"""Each run's evaluations and settings, sent to TensorBoard or to Weights & Biases."""

import json
import math
import re
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from jrl.core.extras import extra
from jrl.core.identity import digest
from jrl.core.inputs import as_path
from jrl.experiments.planning.design import Design
from jrl.experiments.planning.outline import RunId
from jrl.storage.description import by_flag, describe

# An open run holds a thread and a file, and a sweep may have thousands.
_MOST_OPEN = 64


class Entry(NamedTuple):
    """One run, under the `names` that its sweep has in a study."""

    names: tuple[str, ...]
    design: Design
    run: RunId

    @property
    def path(self) -> tuple[str, ...]:
        labels = self.design.outline.labels(self.run[0]) | {"seed": self.run[1]}
        return *self.names, ",".join(f"{name}={label}" for name, label in labels.items())

    def settings(self) -> dict[str, Any]:
        outline, described = self.design.outline, describe(*self.design.point(self.run[0]))
        known = {"algorithm": outline.algorithm, "seed": self.run[1], "steps": outline.steps}
        return known | by_flag(described) | {"env": outline.env}


class Logger:
    """Opens a run at its first point, and closes it at its last."""

    def __init__(self) -> None:
        self._open: dict[tuple[str, ...], Any] = {}

    def log(self, entry: Entry, point: dict[str, Any]) -> None:
        path, step = entry.path, point["step"]
        handle = self._open[path] = self._open.pop(path, None) or self._begin(entry, step)
        values = {k: float(x) for k, x in point.items() if k != "step" and not math.isnan(x)}
        self._write(handle, step, values)
        if step == entry.design.outline.steps_at(entry.run[0])[-1]:
            self._end(self._open.pop(path))
        elif len(self._open) > _MOST_OPEN:
            self._end(self._open.pop(next(iter(self._open))))

    def close(self) -> None:
        while self._open:
            self._end(self._open.popitem()[1])

    def _begin(self, entry: Entry, step: int) -> Any:
        raise NotImplementedError

    def _write(self, handle: Any, step: int, values: dict[str, float]) -> None:
        raise NotImplementedError

    def _end(self, handle: Any) -> None:
        raise NotImplementedError


class TensorBoard(Logger):
    """A folder of event files for each run."""

    def __init__(self, folder: Any) -> None:
        super().__init__()
        self._library, self._folder = extra("tensorboardX", "tensorboard"), as_path(folder)
        for path in (x for x in (self._folder, *self._folder.parents) if x.is_file()):
            raise ValueError(f"tensorboard must be a folder, but {path} is a file.")

    def _begin(self, entry: Entry, step: int) -> Any:
        folder = self._folder.joinpath(*(re.sub(r"[/\\]|^\.", "_", x) for x in entry.path))
        # After a kill, a run repeats the points since its last checkpoint.
        writer = self._library.SummaryWriter(
            str(folder), purge_step=step if folder.exists() else None
        )
        flat = {
            name: x if isinstance(x, str | int | float) else json.dumps(x)
            for name, x in entry.settings().items()
        }
        for summary in self._library.summary.hparams(flat, {"eval_return": 0})[:2]:
            writer.file_writer.add_summary(summary)
        return writer

    def _write(self, handle: Any, step: int, values: dict[str, float]) -> None:
        for name, value in values.items():
            handle.add_scalar(name, value, step)
        handle.flush()

    def _end(self, handle: Any) -> None:
        handle.close()


class WeightsAndBiases(Logger):
    """The seeds of a grid point share a group. With a `directory`, a run resumes under its id."""

    def __init__(self, options: Any, directory: Path | None) -> None:
        super().__init__()
        if not isinstance(options, str | Mapping):
            raise ValueError(f"wandb must be a project or a dict for wandb.init, not {options!r}.")
        self._library, self._source = extra("wandb", "wandb"), str(directory or uuid.uuid4())
        self._options: dict[str, Any] = (
            {"project": options} if isinstance(options, str) else dict(options)
        )
        for name in self._options.keys() & {"id", "name"}:
            raise ValueError(f"Each run has its own {name}, so wandb cannot set one for all.")

    def _begin(self, entry: Entry, step: int) -> Any:
        *names, labels = entry.path if entry.names else (entry.design.outline.title, *entry.path)
        group = " ".join([*names, labels.rpartition(",")[0]]).strip()
        options = {"group": group, "settings": {"quiet": True, "console": "off"}} | self._options
        return self._library.init(
            **options | {"config": entry.settings() | self._options.get("config", {})},
            name=" ".join([*names, labels]),
            id=digest((self._source, entry.path)),
            resume="allow",
            reinit="create_new",
        )

    def _write(self, handle: Any, step: int, values: dict[str, float]) -> None:
        handle.log(values, step=step, commit=True)

    def _end(self, handle: Any) -> None:
        handle.finish()
