"""Scripted players of a host env. They are called in Python, between the compiled steps."""

from functools import partial
from typing import Any

import jax
import numpy as np
from jax import Array

from jrl.hosted.chance import Chance
from jrl.spaces import Spec
from jrl.spaces.conforming import conform
from jrl.spaces.definitions import one_agent
from jrl.training.players import ACTION, Script


class Scripts:
    """The scripts among some seats. One agent's group is `""`.

    Attributes:
        seats: The same seats with chance in place of each script, for compiled code.
    """

    def __init__(self, seats: Any, spec: Spec, key: Array) -> None:
        by_group = seats if isinstance(seats, dict) else dict.fromkeys(spec.groups or [""], seats)
        self._functions = {g: x.function for g, x in by_group.items() if isinstance(x, Script)}
        self.seats = seats
        if self._functions:
            others = {g: None if g in self._functions else x for g, x in by_group.items()}
            self.seats = others if isinstance(seats, dict) else None
            self._team, spaces = spec.team, jax.device_get(spec.action)
            self._spaces = {g: one_agent(spaces[g]) if g else spaces for g in self._functions}
            # A script that draws from `np.random` or `random` then follows the key too.
            self._chance = Chance(np.asarray(jax.random.key_data(key)).tolist())

    def __bool__(self) -> bool:
        return bool(self._functions)

    def act(self, key: Array, obs: Any, finished: Any, action: Any) -> Any:
        """Return `action` `[envs]` with the scripts' choices. The dead and done are not asked."""
        (obs, action), going = jax.tree.map(np.array, (obs, action)), ~np.asarray(finished)
        keys = _keys(key, len(going), self._team, tuple(self._functions))
        with self._chance:
            for group in self._functions:
                seen, chosen, asked = obs, action, going
                if group:
                    seen, chosen = obs["agents"][group], action[group]
                    asked = np.logical_and(going[:, None], obs["alive"][group])
                self._fill(group, keys[group], seen, chosen, asked)
        return action

    def _fill(self, group: str, keys: list[Array], seen: Any, chosen: Any, asked: Any) -> None:
        (observed, structure), columns = jax.tree.flatten(seen), jax.tree.leaves(chosen)
        for key, at in zip(keys, np.ndindex(asked.shape), strict=True):
            if asked[at]:
                obs = jax.tree.unflatten(structure, [x[at] for x in observed])
                one = self._functions[group](key, obs)
                one = conform(one, self._spaces[group], (), ACTION, _as_numpy)
                for column, value in zip(columns, jax.tree.leaves(one), strict=True):
                    column[at] = value


@partial(jax.jit, static_argnums=(1, 2, 3))
def _keys(key: Array, envs: int, team: Any, groups: tuple[str, ...]) -> dict[str, list[Array]]:
    """Return the keys that a traced script gets. Lists, since indexing a key is slow."""
    sizes = dict(team)

    def of(group: str) -> list[Array]:
        if not group:
            return list(jax.random.split(key, envs))
        keys = jax.random.split(jax.random.fold_in(key, list(sizes).index(group)), envs)
        return list(jax.vmap(lambda x: jax.random.split(x, sizes[group]))(keys).ravel())

    return {group: of(group) for group in groups}


def _as_numpy(value: Any, shape: tuple[int, ...], dtype: Any, name: str) -> np.ndarray:
    array = np.asarray(value)
    if array.dtype.kind not in "biuf":
        raise ValueError(f"{name} must be numbers, not {value!r}.")
    if [n for n in array.shape if n != 1] != [n for n in shape if n != 1]:
        raise ValueError(f"{name} has shape {array.shape}, but {shape} is expected.")
    return array.reshape(shape)
