"""Tracked keys of `info`, in the steps that lack them."""

from typing import Any

import numpy as np


class Gaps:
    """Fills one env's `info` so that a step which lacks a key has no say in its episode's number.

    Args:
        tracked: For each key, a way, or a way and the value of a step that lacks the key.
    """

    def __init__(self, tracked: dict[str, Any]) -> None:
        self._tracked, self._latest = tracked, dict[str, Any]()

    def fill(self, info: dict[str, Any], done: bool) -> dict[str, Any]:
        self._latest |= {name: info[name] for name in self._tracked if name in info}
        missing = [name for name in self._tracked if name not in info]
        info = info | {name: self._stand_in(name, info, done) for name in missing}
        if done:
            self._latest = {}
        return info

    def _stand_in(self, name: str, info: dict[str, Any], done: bool) -> Any:
        way = self._tracked[name]
        if not isinstance(way, str):
            return way[1]
        if way == "mean" or (done and name not in self._latest):
            when = "a step" if way == "mean" else "a whole episode"
            raise ValueError(
                f"{name} is tracked, but the env's info lacked it in {when}. It has {list(info)}. "
                f'If a step without it stands for a value, declare that: {name}=("{way}", 0).'
            )
        return {"last": self._latest.get(name, 0), "sum": 0, "max": -np.inf}[way]
