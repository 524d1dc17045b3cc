"""NPZ and HDF5 files of flat arrays, as D4RL, d3rlpy and imitation write them."""

import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np
from flax.traverse_util import unflatten_dict

from jrl.core.extras import extra
from jrl.data.log import Log, bytes_of_row, check_size
from jrl.data.naming import assign


def read_npz(file: Path, chosen: dict[str, Any]) -> Log:
    """A name such as `obs/goal` is a part of a dict."""
    if not zipfile.is_zipfile(file):
        raise ValueError(f"{file.name} is not a whole NPZ file.")
    with np.load(file, allow_pickle=False) as archive:
        headers = {name: _header(archive.zip, name) for name in archive.files}
        log = _read(file, headers, archive.__getitem__, chosen)
        if "indices" in headers and len(log.parts.get("terminated", ())) == len(
            last := np.append(archive["indices"], len(log.parts["action"])).astype(int) - 1
        ):
            # imitation splits its arrays into episodes there, and has one flag for each.
            done, terminated = np.zeros((2, last[-1] + 1), bool)
            done[last], terminated[last] = True, log.parts["terminated"]
            log.parts |= {"done": done, "terminated": terminated}
    return log


def read_hdf5(file: Path, chosen: dict[str, Any]) -> Log:
    """A group is a dict."""
    h5py, headers = extra("h5py", "data"), {}
    if not h5py.is_hdf5(file):
        raise ValueError(f"{file.name} is not an HDF5 file.")
    with h5py.File(file, "r") as archive:
        if "episode_0" in archive:
            raise ValueError(f"{file.name} is a part of a Minari data set. Load its folder.")
        if "num_episodes" in archive and "observations_0" in archive:
            return _by_episode(file, archive)
        archive.visititems(lambda name, x: headers.update({name: x} if hasattr(x, "shape") else {}))
        return _read(file, headers, lambda name: archive[name][()], chosen)


def _read(file: Path, headers: dict[str, Any], read: Callable[[str], Any], chosen: Any) -> Log:
    names = [name for name, x in headers.items() if x.shape]
    tops = list(dict.fromkeys(name.partition("/")[0] for name in names))
    roles = assign(list(dict.fromkeys(tops + names)), chosen, file.name, spread=False)

    def below(top: str) -> list[str]:
        return [name for name in names if f"{name}/".startswith(f"{top}/")]

    used = {name: headers[name] for top in jax.tree.leaves(roles) for name in below(top)}
    for name in (name for name, x in used.items() if x.dtype.hasobject):
        raise ValueError(
            f"{name} in {file.name} holds Python objects, and jrl unpickles nothing. Save numbers."
        )
    rows = headers[below(jax.tree.leaves(roles["action"])[0])[0]].shape[0]
    check_size(file.name, rows, bytes_of_row(used.values()))

    def part(tops: list[str]) -> Any:
        if len(tops) > 1:
            return np.column_stack([read(name) for name in tops])
        if tops[0] in names:
            return read(tops[0])
        inner = {name.removeprefix(f"{tops[0]}/"): read(name) for name in below(tops[0])}
        return unflatten_dict(inner, sep="/")

    return Log(jax.tree.map(part, roles, is_leaf=lambda x: isinstance(x, list)))


def _by_episode(file: Path, archive: Any) -> Log:
    """Read what d3rlpy 2 dumps."""
    episodes = range(archive["num_episodes"][()])
    names = {"obs": "observations", "action": "actions", "reward": "rewards"}
    arrays = {role: [archive[f"{name}_{i}"] for i in episodes] for role, name in names.items()}
    last = np.cumsum([len(x) for x in arrays["action"]]) - 1
    check_size(file.name, last[-1] + 1, bytes_of_row(x[0] for x in arrays.values()))
    done, terminated = np.zeros((2, last[-1] + 1), bool)
    done[last], terminated[last] = True, [archive[f"terminated_{i}"][()] for i in episodes]
    parts = {role: np.concatenate([x[()] for x in each]) for role, each in arrays.items()}
    return Log(parts | {"done": done, "terminated": terminated})


def _header(archive: Any, name: str) -> Any:
    """Return an array's shape and dtype, as an array that takes no memory."""
    with archive.open(f"{name}.npy") as stream:
        is_first = np.lib.format.read_magic(stream) == (1, 0)
        formats = np.lib.format.read_array_header_2_0, np.lib.format.read_array_header_1_0
        shape, _, dtype = formats[is_first](stream)
    return np.broadcast_to(np.empty((), dtype), shape)
