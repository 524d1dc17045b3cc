"""Minari's data sets, through Minari. What its format has no place for is in the metadata."""

import re
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jrl.core.extras import extra
from jrl.core.files import new_folder
from jrl.data.log import Log, check_size
from jrl.data.table import Table
from jrl.spaces import Box, Discrete, MultiBinary, Spec, zeros
from jrl.spaces.definitions import Space, counts, is_whole, starts
from jrl.spaces.stored import plain_spec, revive_spec

_OWN = "jrl"
_AGENTS = "agent_rewards"


def folder_of(name: str) -> Path:
    """Return where Minari keeps the data set with this id."""
    return extra("minari.storage", "minari").get_dataset_path(name)


def read_minari(folder: Path) -> tuple[Log, Spec, Any]:
    """Return the rows, their spec, and any returns that are not the sums of their rewards."""
    minari = extra("minari", "minari")
    folder = folder / "data" if (folder / "data").is_dir() else folder
    stored = minari.dataset.minari_storage.MinariStorage.read_raw_metadata(folder)
    if not {"observation_space", "action_space"} <= stored.keys():
        # Minari would import and call whatever the file names as its env.
        raise ValueError(f"{folder} does not state its spaces. Save it with a newer Minari.")
    data, own = minari.MinariDataset(folder), stored.get(_OWN, {})
    spec = Spec(data.observation_space, data.action_space, stored["dataset_id"])
    spec = revive_spec(own["spec"]) if own else spec
    sizes = jax.tree.leaves(jax.eval_shape(lambda: zeros((spec.observation, spec.action))))
    check_size(spec.name, data.total_steps, 2 * sum(x.size * x.dtype.itemsize for x in sizes))

    def rows(episode: Any) -> dict[str, Any]:
        obs, last = jax.tree.map(np.asarray, episode.observations), len(episode) - 1
        return {
            "obs": jax.tree.map(lambda x: x[:-1], obs),
            "next_obs": jax.tree.map(lambda x: x[1:], obs),
            "action": episode.actions,
            "reward": _later(episode.infos[_AGENTS]) if spec.team else episode.rewards,
            "terminated": episode.terminations,
            "truncated": np.logical_or(episode.truncations, np.arange(last + 1) == last),
        }

    episodes = [rows(episode) for episode in data.iterate_episodes() if len(episode)]
    if not episodes:
        raise ValueError(f"{spec.name} has no steps.")
    parts = jax.tree.map(lambda *each: np.concatenate(each), *episodes)
    parts |= {} if own.get("rewarded", True) else {"reward": None}
    # Minari may have added episodes since.
    return Log(parts), spec, own.get("returns") if own.get("steps") == data.total_steps else None


def write_minari(folder: Path, spec: Spec, table: Table, returns: np.ndarray) -> None:
    """Write a new data set, whole or not at all."""
    minari, table = extra("minari", "minari"), jax.device_get(table)
    spaces = _gymnasium(spec.observation), _gymnasium(spec.action)
    last = np.flatnonzero(table.terminated | table.truncated)

    def episode(number: int, first: Any, end: Any) -> Any:
        columns = table.action, table.reward, table.terminated, table.truncated
        action, reward, *flags = jax.tree.map(lambda x: x[first:end], columns)
        obs = jax.tree.map(lambda x: x[first + number : end + number + 1], table.observations)
        fields = {"terminations": flags[0], "truncations": flags[1], "rewards": reward, "infos": {}}
        if spec.team:
            # An info has a row for the reset too.
            infos = {_AGENTS: {g: np.pad(x, ((1, 0), (0, 0))) for g, x in reward.items()}}
            fields |= {"rewards": sum(x.sum(axis=1) for x in reward.values()), "infos": infos}
        return minari.data_collector.EpisodeBuffer(observations=obs, actions=action, **fields)

    name = re.sub(r"[^\w-]+", "_", folder.name)
    own = {"spec": plain_spec(spec), "rewarded": table.rewarded}
    metadata = {
        "dataset_id": name if re.search(r".-v\d+$", name) else f"{name}-v0",
        "minari_version": minari.__version__,
        _OWN: own | {"steps": len(table), "returns": returns.tolist()},
    }
    with new_folder(folder) as draft:
        new = minari.dataset.minari_storage.MinariStorage.new
        storage = new(draft / "data", *spaces, jpeg_encoding=False)
        storage.update_metadata(metadata)
        storage.update_episodes(map(episode, range(len(last)), np.append(0, last + 1), last + 1))


def _later(tree: Any) -> Any:
    return jax.tree.map(lambda x: x[1:], tree)


def _gymnasium(space: Any) -> Any:
    from gymnasium import spaces

    if isinstance(space, dict):
        for key in (key for key in space if not isinstance(key, str) or "/" in key):
            raise ValueError(f"Minari cannot store the key {key!r}. It takes text with no slash.")
        return spaces.Dict({key: _gymnasium(x) for key, x in space.items()})
    if type(space) is tuple:
        return spaces.Tuple(map(_gymnasium, space))
    if not isinstance(space, Space):
        raise ValueError(f"Minari stores dicts and tuples, and no {type(space).__name__}.")
    if isinstance(space, Box):
        dtype = np.dtype(space.dtype)
        bounds: Any = (
            np.broadcast_to(x, space.shape).astype(float) for x in (space.low, space.high)
        )
        if is_whole(space):
            most = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
            bounds = (np.clip(x, *most) for x in bounds)
        low, high = (np.asarray(x, dtype) for x in bounds)
        return spaces.Box(low, high, space.shape, dtype.type)
    if isinstance(space, MultiBinary):
        return spaces.MultiBinary(list(space.shape))
    if isinstance(space, Discrete) and not space.shape:
        return spaces.Discrete(space.n, start=space.start)
    return spaces.MultiDiscrete(counts(space), start=starts(space))
