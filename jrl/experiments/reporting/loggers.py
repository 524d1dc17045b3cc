"""Each run's evaluations and settings, sent to TensorBoard or to Weights & Biases."""

import contextlib
import io
import itertools
import json
import math
import re
import struct
import time
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from jrl.core.extras import extra
from jrl.core.files import write_text
from jrl.core.identity import digest
from jrl.core.inputs import as_path
from jrl.experiments.planning.design import Design
from jrl.experiments.planning.outline import RunId
from jrl.experiments.reporting.rendering import Episode
from jrl.storage.description import by_flag, describe

# An open run of W&B holds threads and files, and a sweep may have thousands.
_MOST_OPEN = 64
# The points of the others wait for their run's end, or for this long.
_WAIT_SECONDS = 600
# File systems take names of 255 bytes, and W&B groups of 128 letters.
_LONGEST = 120
_VIDEO = "episode"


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

    def identity(self) -> str:
        """Return what is the same when the run carries on in another process."""
        return digest((self.path, json.dumps(self.settings(), sort_keys=True), self.steps))

    @property
    def steps(self) -> list[int]:
        return self.design.outline.steps_at(self.run[0])


class Logger:
    """A run that comes with its first point is new, and leaves every earlier one as it is."""

    def log(self, entry: Entry, point: dict[str, Any], video: Episode | None = None) -> None:
        values = {k: float(x) for k, x in point.items() if k != "step" and not math.isnan(x)}
        self._write(entry, point["step"], values, video)

    def close(self) -> None:
        """Send what is left."""

    def _write(
        self, entry: Entry, step: int, values: dict[str, Any], video: Episode | None
    ) -> None:
        raise NotImplementedError


class TensorBoard(Logger):
    """A folder of event files for each run.

    Events are appended here, since tensorboardX's writer holds a thread and a file for each run.
    """

    def __init__(self, folder: Any) -> None:
        self._library, self._folder = extra("tensorboardX", "tensorboard"), as_path(folder)
        self._files: dict[tuple[str, ...], Path] = {}
        for path in (x for x in (self._folder, *self._folder.parents) if x.is_file()):
            raise ValueError(f"tensorboard must be a folder, but {path} is a file.")

    def _write(
        self, entry: Entry, step: int, values: dict[str, Any], video: Episode | None
    ) -> None:
        if entry.path not in self._files:
            self._begin(entry, step)
        for name, value in values.items():
            self._append(entry, step=step, summary=self._library.summary.scalar(name, value))
        if video is not None:
            # TensorBoard has no videos, but plays an image that is a GIF.
            _, height, width, _ = video.frames.shape
            image = {"height": height, "width": width, "encoded_image_string": video.as_gif()}
            self._append(entry, step=step, summary={"value": [{"tag": _VIDEO, "image": image}]})

    def _begin(self, entry: Entry, step: int) -> None:
        identity = entry.identity()
        name = f"events.out.tfevents.{time.time_ns() / 1e9:.6f}.{identity}"
        self._files[entry.path] = self._place(entry, identity, step == entry.steps[0]) / name
        self._append(entry, file_version="brain.Event:2")
        # After a kill, a run repeats the points since its last checkpoint. This hides the old ones.
        self._append(entry, step=step, session_log={"status": "START"})
        flat = {
            name: x if isinstance(x, str | int | float) else json.dumps(x)
            for name, x in entry.settings().items()
        }
        for summary in self._library.summary.hparams(flat, {"eval_return": 0})[:2]:
            self._append(entry, summary=summary)

    def _place(self, entry: Entry, identity: str, is_new: bool) -> Path:
        """Return the latest folder of a run that carries on, or else one that nobody has."""
        first, latest = self._folder.joinpath(*map(_as_folder, entry.path)), None
        first.parent.mkdir(parents=True, exist_ok=True)
        for number in itertools.count(1):
            folder = first.with_name(first.name + f" ({number})" * (number > 1))
            if latest and not folder.exists():
                return latest
            with contextlib.suppress(FileExistsError):
                folder.mkdir()
                break
            if not is_new and any(folder.glob(f"*.{identity}")):
                latest = folder
        return folder

    def _append(self, entry: Entry, **fields: Any) -> None:
        event = self._library.proto.event_pb2.Event(wall_time=time.time(), **fields)
        data, checksum = event.SerializeToString(), self._library.record_writer.masked_crc32c
        with self._files[entry.path].open("ab") as file:
            parts = struct.pack("<Q", len(data)), data
            file.write(b"".join(x + struct.pack("<I", checksum(x)) for x in parts))


class WeightsAndBiases(Logger):
    """The seeds of a grid point share a group. With a `directory`, a run resumes under its id."""

    def __init__(self, options: Any, directory: Path | None) -> None:
        if not isinstance(options, str | Mapping):
            raise ValueError(f"wandb must be a project or a dict for wandb.init, not {options!r}.")
        self._library, self._directory = extra("wandb", "wandb"), directory
        self._options: dict[str, Any] = (
            {"project": options} if isinstance(options, str) else dict(options)
        )
        for name in self._options.keys() & {"id", "name"}:
            raise ValueError(f"Each run has its own {name}, so wandb cannot set one for all.")
        self._ids: dict[str, str] = {}
        self._open: dict[tuple[str, ...], Any] = {}
        self._waiting: dict[tuple[str, ...], tuple[Entry, float, list[Any]]] = {}

    def close(self) -> None:
        while self._open:
            self._open.popitem()[1].finish()
        for path in list(self._waiting):
            self._send(path).finish()

    def _write(
        self, entry: Entry, step: int, values: dict[str, Any], video: Episode | None
    ) -> None:
        if video is not None:
            values |= {_VIDEO: self._library.Video(io.BytesIO(video.as_gif()), format="gif")}
        path, is_last = entry.path, step == entry.steps[-1]
        _, since, points = self._waiting.setdefault(path, (entry, time.monotonic(), []))
        points.append((step, values))
        if not is_last and (path in self._open or len(self._open) < _MOST_OPEN):
            self._open[path] = self._send(path)
        elif is_last or time.monotonic() > since + _WAIT_SECONDS:
            self._send(path).finish()

    def _send(self, path: tuple[str, ...]) -> Any:
        entry, _, points = self._waiting.pop(path)
        run = self._open.pop(path, None) or self._begin(entry, points[0][0] == entry.steps[0])
        for step, values in points:
            run.log(values, step=step, commit=True)
        return run

    def _begin(self, entry: Entry, is_new: bool) -> Any:
        *names, labels = entry.path if entry.names else (entry.design.outline.title, *entry.path)
        group = " ".join([*names, labels.rpartition(",")[0]]).strip()
        options = {"group": group, "settings": {"quiet": True, "console": "off"}} | self._options
        options["group"] = options["group"] and _shortened(str(options["group"]))
        return self._library.init(
            **options | {"config": entry.settings() | self._options.get("config", {})},
            name=_shortened(" ".join([*names, labels])),
            id=self._id(entry.identity(), is_new),
            resume="allow",
            reinit="create_new",
        )

    def _id(self, identity: str, is_new: bool) -> str:
        """W&B drops the points of steps that a run has had, so a new run needs a new id."""
        file = self._directory and self._directory / "wandb-runs" / identity
        if file and file.exists() and not is_new:
            return file.read_text("utf-8")
        if is_new or identity not in self._ids:
            self._ids[identity] = uuid.uuid4().hex
            if file:
                write_text(file, self._ids[identity])
        return self._ids[identity]


def _as_folder(label: str) -> str:
    """Return a name that any file system takes, and that no other label has."""
    name = re.sub(r'[/\\:*?"<>|\x00-\x1f]|^\.|[. ]$|^$', "_", label)
    return _shortened(name if name == label else f"{name} {digest(label)[:6]}")


def _shortened(text: str) -> str:
    """Keep both ends, since the seed comes last."""
    if len(data := text.encode()) <= _LONGEST:
        return text
    head, tail = (part.decode(errors="ignore") for part in (data[:70], data[-36:]))
    return f"{head}~{digest(text)[:6]}~{tail}"
