"""An Atari game, preprocessed by ALE itself."""

from typing import Any

import numpy as np

from jrl.hosted.terms import LIFE_LOST, SCORE, Outcome
from jrl.hosted.units import Unit

_FIRE = 1
# One press may be lost to sticky actions.
_PRESSES = 2


class Atari(Unit):
    """One game on a thread of ALE's, so that the units of a pool step side by side.

    After a lost life fire is pressed, as at the start, since some games wait for that without end.
    """

    scored = True

    def __init__(self, game: str, clip_rewards: bool, episodic_life: bool, **options: Any) -> None:
        from ale_py.vector_env import AtariVectorEnv

        options |= {"autoreset_mode": "SameStep", "reward_clipping": False}
        super().__init__(AtariVectorEnv(game, 1, num_threads=1, **options))
        self.observation_space = self.env.single_observation_space
        self.action_space = self.env.single_action_space
        self._clips, self._has_lives = clip_rewards, episodic_life
        self._for_a_life = _PRESSES * (self.env.ale.get_action_set()[_FIRE].name == "FIRE")
        # ALE's own press at the start lasts one frame, which sticks to the no-op before it.
        self._for_a_game = self._for_a_life * (options["repeat_action_probability"] > 0)

    def reset(self, seed: int | None) -> list[Any]:
        self.obs, info = self.env.reset(seed=seed)
        self._lives, self._presses = info["lives"][0], self._for_a_game
        return [self.obs[0]]

    def send(self, actions: list[Any]) -> None:
        self.env.send(np.array([_FIRE] if self._presses > 0 else actions))

    def receive(self) -> list[Outcome]:
        self.obs, (score,), (terminated,), (truncated,), info = self.env.ale.recv()
        done, before, self._lives = terminated or truncated, self._lives, info["lives"][0]
        final, lost = info["final_obs"] if done else self.obs, not done and self._lives < before
        self._presses = (
            self._for_a_game if done else self._for_a_life if lost else self._presses - 1
        )
        reward = np.clip(score, -1, 1) if self._clips else score
        info = {"life_lost": lost, SCORE: score, LIFE_LOST: lost and self._has_lives}
        return [Outcome(self.obs[0], reward, terminated, truncated, final[0], info)]

    def picture(self) -> Any:
        return self.obs[0, -1, ..., None].repeat(3, axis=2).repeat(4, axis=0).repeat(3, axis=1)
