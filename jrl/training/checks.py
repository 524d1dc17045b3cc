"""What is refused before a run starts, continues or is saved."""

from typing import Any

import jax
import numpy as np

from jrl.algorithms import Algorithm
from jrl.envs import Env
from jrl.tree import by_path


def check_algorithm(algo: Any) -> None:
    """Refuse anything but an instance of an algorithm."""
    if not isinstance(algo, Algorithm):
        raise ValueError(f"algo must be an algorithm such as jrl.DQN(), not {algo!r}.")


def check_fit(algo: Algorithm[Any], env: Env) -> None:
    """Refuse what cannot make one run on `env`, before anything compiles."""
    check_algorithm(algo)
    algo.check_spec(env.spec)
    for path, value in jax.tree.leaves_with_path(algo):
        if np.ndim(value) > 0:
            raise ValueError(
                f"{path[0].name} has shape {np.shape(value)}, but one run takes one value. "
                "Use jax.vmap for many."
            )


def check_parts(held: dict[str, Any], needed: dict[str, Any]) -> None:
    """Refuse a run whose algorithm or env was replaced by one that its arrays do not fit."""
    for part in (part for part in held if held[part] is not None):
        has, needs = (_outline(part, parts[part]) for parts in (held, needed))
        for path in (path for path in has | needs if has.get(path) != needs.get(path)):
            way_out = (
                "Drop the buffer with run.replace(replay=None)."
                if part == "replay"
                else "num_envs, the networks and the kind of optimizer cannot change during a run."
            )
            raise ValueError(
                f"The run holds {path} as {has.get(path, 'nothing')}, but its settings need "
                f"{needs.get(path, 'nothing')}. {way_out}"
            )


def _outline(part: str, tree: Any) -> dict[str, Any]:
    leaves = by_path({part: tree})
    outline = {path: f"{x.dtype}{list(x.shape)}" for path, x in leaves.items()}
    return outline | ({"replay/window": tree.window} if hasattr(tree, "window") else {})
