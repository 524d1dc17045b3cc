"""A Gymnasium vector env, in any of its reset modes."""

from typing import Any

import numpy as np
from gymnasium import vector

from jrl.hosted.units import Masks, Outcome, Unit, as_action, blank, kept, row_of


class Vector(Unit):
    """Uses all its envs if each can begin an episode while the others wait, and else the first.

    With `alone` it uses only the first in any case, so that the env can sit out a step.
    """

    def __init__(self, env: Any, alone: bool) -> None:
        super().__init__(env)
        mode = vector.AutoresetMode(env.metadata.get("autoreset_mode", "NextStep"))
        if isinstance(env, vector.SyncVectorEnv):
            # Its own reset may overwrite the last observation of an env that reuses an array.
            env.autoreset_mode = mode = vector.AutoresetMode.DISABLED
        self.resets_itself = mode is vector.AutoresetMode.SAME_STEP
        self.resets_some = (
            mode is vector.AutoresetMode.DISABLED
            or isinstance(env.unwrapped, vector.SyncVectorEnv | vector.AsyncVectorEnv)
            or type(env.unwrapped).__module__.startswith("ale_py.")
        )
        self.size = env.num_envs if not alone and (self.resets_itself or self.resets_some) else 1
        self.action_space = env.single_action_space

    def reset(self, seeds: list[int]) -> list[Any]:
        obs, info = self.env.reset(seed=seeds[0])
        self.masked = Masks(self.env.single_observation_space, _info_of(info, 0))
        self.observation_space = self.masked.space
        return [self.masked(row_of(obs, i), _info_of(info, i)) for i in range(self.size)]

    def receive(self) -> list[Outcome]:
        env, space = self.env, self.action_space
        actions = [*self.actions, *[blank(space)] * (env.num_envs - self.size)]
        empty = vector.utils.create_empty_array(space, env.num_envs)
        joined = vector.utils.concatenate(space, [as_action(space, x) for x in actions], empty)
        obs, reward, terminated, truncated, info = result = env.step(joined)
        done = np.logical_or(terminated, truncated)
        last, last_info = obs, info
        if not self.resets_itself and (done.any() if self.resets_some else done[0]):
            last, reward, terminated, truncated, last_info = kept(result)
            obs, info = env.reset(options={"reset_mask": done} if self.resets_some else None)

        def outcome(i: int) -> Outcome:
            final, final_info = row_of(last, i), _info_of(last_info, i)
            if self.resets_itself and done[i]:
                final, final_info = info["final_obs"][i], _info_of(info.get("final_info", info), i)
            final = self.masked(final, final_info)
            first = self.masked(row_of(obs, i), _info_of(info, i)) if done[i] else final
            return Outcome(first, reward[i], terminated[i], truncated[i], final, final_info)

        return [outcome(i) for i in range(self.size)]

    def picture(self) -> Any:
        pictures = super().picture()
        return None if pictures is None else pictures[0]


def _info_of(info: dict[str, Any], index: int) -> dict[str, Any]:
    """Return one env's info. Beside each key, `_key` says which envs gave it."""
    return {
        name: value[index]
        for name, value in info.items()
        if isinstance(value, np.ndarray) and (f"_{name}" not in info or info[f"_{name}"][index])
    }
