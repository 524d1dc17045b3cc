"""An Atari game, preprocessed by ALE itself."""

from typing import Any

import numpy as np

from jrl.hosted.units import Outcome, Unit


class Atari(Unit):
    """One game on a thread of ALE's, so that the units of a pool step side by side."""

    def __init__(self, game: str, **options: Any) -> None:
        from ale_py.vector_env import AtariVectorEnv

        options |= {"autoreset_mode": "SameStep", "reward_clipping": False}
        super().__init__(AtariVectorEnv(game, 1, num_threads=1, **options))
        self.observation_space = self.env.single_observation_space
        self.action_space = self.env.single_action_space

    def reset(self, seeds: list[int]) -> list[Any]:
        self.obs, info = self.env.reset(seed=seeds[0])
        self.lives = info["lives"][0]
        return [self.obs[0]]

    def send(self, actions: list[Any]) -> None:
        self.env.send(np.array(actions))

    def receive(self) -> list[Outcome]:
        self.obs, reward, terminated, truncated, info = self.env.ale.recv()
        done, before, self.lives = terminated[0] or truncated[0], self.lives, info["lives"][0]
        final = info["final_obs"] if done else self.obs
        info = {"life_lost": not done and self.lives < before}
        return [Outcome(self.obs[0], reward[0], terminated[0], truncated[0], final[0], info)]

    def picture(self) -> Any:
        return self.obs[0, -1, ..., None].repeat(3, axis=2).repeat(4, axis=0).repeat(3, axis=1)
