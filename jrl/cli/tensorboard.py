"""A sweep's evaluations as TensorBoard's event files, with a folder for each run."""

import math
import re
from typing import Any

from jrl.core.inputs import as_path


class TensorBoard:
    """A callback for `sweep`."""

    def __init__(self, folder: str) -> None:
        try:
            from tensorboardX import SummaryWriter
        except ModuleNotFoundError:
            raise ValueError("--tensorboard needs tensorboardX: pip install tensorboardX") from None
        self._folder, self._open = as_path(folder), SummaryWriter
        self._folder.mkdir(parents=True, exist_ok=True)
        self._writers: dict[str, Any] = {}

    def __call__(self, labels: dict[str, Any], point: dict[str, Any]) -> None:
        name = re.sub(r"[/\\]", "_", ",".join(f"{key}={value}" for key, value in labels.items()))
        writer = self._writers.pop(name, None) or self._open(str(self._folder / name))
        self._writers[name] = writer
        for metric, value in point.items():
            if metric != "step" and not math.isnan(value):
                writer.add_scalar(metric, float(value), point["step"])
        # Each writer holds a thread and a file, and a sweep may have thousands of runs.
        if len(self._writers) > 64:
            self._writers.pop(next(iter(self._writers))).close()

    def close(self) -> None:
        while self._writers:
            self._writers.popitem()[1].close()
