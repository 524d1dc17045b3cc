"""Atari games by name, through ale-py."""

import functools
from typing import Any

import jax.numpy as jnp
from ale_py import roms

from jrl.core.inputs import as_int, match_name, unknown_name
from jrl.envs.adapters.from_gymnasium import inspected
from jrl.envs.mailbox import HostSource
from jrl.envs.params import convert_like
from jrl.hosted.atari import Atari

# The protocol of Machado et al. (2018), with the usual clipping for learning.
_OF_ALE = {
    "repeat_action_probability": 0.25,
    "full_action_space": False,
    "noop_max": 30,
    "max_num_frames_per_episode": 108_000,
}
_OF_LEARNING = {"clip_rewards": True, "episodic_life": False}
# Replay has room for the first frames of episodes that last 32 steps on average.
_FEWEST_FRAMES = 200


class Game(HostSource):
    """Steps pay the game's own score, and an episode is a whole game."""

    stacks_frames = True

    def for_learning(self, reward: Any, terminated: Any, info: dict[str, Any]) -> tuple[Any, Any]:
        """Return the reward and the flag that the transition holds."""
        reward = jnp.clip(reward, -1, 1) if self.keywords["clip_rewards"] else reward
        return reward, terminated | (self.keywords["episodic_life"] & (info["life_lost"] != 0))


def names() -> list[str]:
    return list(_roms())


def construct(name: str, changes: dict[str, Any]) -> tuple[HostSource, dict[str, Any]]:
    """Return the source, and the keywords that it took."""
    name, known = match_name(name, _roms(), "Atari game"), _OF_ALE | _OF_LEARNING
    for key in changes.keys() - known:
        raise unknown_name(key, known, f"atari/{name} argument")
    taken = {key: convert_like(known[key], value, key) for key, value in changes.items()}
    options = {key: taken.get(key, default) for key, default in _OF_ALE.items()}
    as_int(
        options["max_num_frames_per_episode"], "max_num_frames_per_episode", minimum=_FEWEST_FRAMES
    )
    factory = functools.partial(Atari, _roms()[name], **options)
    return Game(factory, f"atari/{name}", inspected(factory()), known | taken), taken


def _roms() -> dict[str, str]:
    return {rom.title().replace("_", ""): rom for rom in roms.get_all_rom_ids()}
