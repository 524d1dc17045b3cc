"""What all kinds of host env have in common."""

from typing import Any

from jrl.hosted.chance import Chance
from jrl.hosted.terms import LIFE_LOST, Outcome
from jrl.hosted.views import View

# Under this key, a reset's `info` says that the task's episode went on beneath the wrappers.
GOES_ON = "episode_goes_on"


class Unit:
    """One object of the user's, which holds `size` envs that reset themselves.

    Attributes:
        observation_space, action_space: Gymnasium's, for one env. A team's are by group.
        groups: A team's groups and their sizes.
        seats: The players of a game that take turns.
        scored: It reports a `SCORE` with no wrapper to ask for one.
        views: What each group sees. One agent's group is `""`.
        cores: The objects beneath all wrappers, which no other unit may have.
    """

    size = 1
    seats = 0
    scored = False
    groups: dict[str, int] | None = None
    observation_space: Any
    action_space: Any
    views: dict[str, View]
    chance: Chance

    def __init__(self, env: Any) -> None:
        self.env, self.cores = env, [getattr(env, "unwrapped", env)]

    def reset(self, seed: int | None) -> list[Any]:
        """Begin an episode in each env, with fresh randomness unless `seed` is None."""
        raise NotImplementedError

    def send(self, actions: list[Any]) -> None:
        """Begin a step. A unit with threads of its own may work on it until `receive`."""
        self.actions = actions

    def receive(self) -> list[Outcome]:
        """Finish the step. The arrays may be the env's own, which its next call can overwrite."""
        raise NotImplementedError

    def picture(self) -> Any:
        """Return the first env as uint8 `[height, width, 3]`, or None if it does not draw."""
        return self.env.render() if getattr(self.env, "render_mode", None) == "rgb_array" else None

    def settings(self) -> dict[str, float]:
        """Return the env's numbers that `wrappers.randomize` may draw."""
        return {}

    def close(self) -> None:
        self.env.close()


def restarted(last: Outcome, obs: Any, info: dict[str, Any]) -> Outcome:
    """Return the step that ended an episode, with the `obs` and `info` of the reset after it."""
    if info.get(GOES_ON) and last.terminated and not last.truncated:
        return last._replace(obs=obs, terminated=False, info=last.info | {LIFE_LOST: True})
    return last._replace(obs=obs)


def checked(result: Any, length: int, method: str) -> Any:
    """Return the `result` of an env's method, once it is known to be in Gymnasium's form."""
    if not isinstance(result, tuple) or len(result) != length:
        form = "obs, info" if length == 2 else "obs, reward, terminated, truncated, info"
        raise ValueError(f"The env's {method} must return ({form}), as in Gymnasium 1.")
    return result
