"""Atari games by name, through ale-py."""

import functools
from typing import Any

from ale_py import roms

from jrl.core.inputs import as_int, match_name, unknown_name
from jrl.envs.mailbox import HostSource
from jrl.envs.params import convert_like
from jrl.hosted.atari import Atari
from jrl.hosted.inspecting import inspected

_OF_LEARNING = {"clip_rewards": True, "episodic_life": False}
# The protocol of Machado et al. (2018), with the usual clipping for learning.
_KEYWORDS = {
    "repeat_action_probability": 0.25,
    "full_action_space": False,
    "noop_max": 30,
    "max_num_frames_per_episode": 108_000,
    **_OF_LEARNING,
}
# Replay has room for the first frames of episodes that last 32 steps on average.
_FEWEST_FRAMES = 200


class Game(HostSource):
    """An episode is a whole game, whose observations are stacks of frames."""

    stacks_frames = True
    # ALE seeds its own spaces.
    seeded = True, True

    def _jrl_identity(self) -> dict[str, Any]:
        """The keywords for learning count once, under `keywords`."""
        factory: Any = self.factory
        of_ale = {k: x for k, x in factory.keywords.items() if k not in _OF_LEARNING}
        game = functools.partial(factory.func, *factory.args, **of_ale)
        return super()._jrl_identity() | {"factory": game}


def names() -> list[str]:
    return list(_roms())


def construct(name: str, changes: dict[str, Any]) -> tuple[HostSource, dict[str, Any]]:
    """Return the source, and the keywords that it took."""
    name, known = match_name(name, _roms(), "Atari game"), _KEYWORDS
    for key in changes.keys() - known:
        raise unknown_name(key, known, f"atari/{name} argument")
    taken = {key: convert_like(known[key], value, key) for key, value in changes.items()}
    options: dict[str, Any] = known | taken
    as_int(
        options["max_num_frames_per_episode"], "max_num_frames_per_episode", minimum=_FEWEST_FRAMES
    )
    factory = functools.partial(Atari, _roms()[name], **options)
    return Game(factory, f"atari/{name}", inspected(factory, factory()), options), taken


def _roms() -> dict[str, str]:
    return {rom.title().replace("_", ""): rom for rom in roms.get_all_rom_ids()}
