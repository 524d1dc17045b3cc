"""What an entry says of the env."""

from typing import Any

from jrl.envs import Env, make
from jrl.envs.env import given_keywords
from jrl.presets.zoo.options import Options, last_name
from jrl.wrappers import stack_frames

# With these, jrl's games are the zoo's NoFrameskip-v4 under its AtariWrapper.
_ATARI = {"episodic_life": True, "repeat_action_probability": 0.0}
_ATARI_FRAMES = 4


def task_of(options: Options, env: Env) -> Env:
    """Return `env` with the entry's keywords, less those that it was given, and its frames."""
    keywords, frames = options.table("env_kwargs").rest(), options.take("frame_stack", 1, int)
    wrappers = options.take("env_wrapper") or []
    for wrapper in wrappers if isinstance(wrappers, list) else [wrappers]:
        if last_name(wrapper) != "atariwrapper":
            options.lacks(f"env_wrapper {_name_of(wrapper)}", "wrap the env yourself")
        elif not env.name.startswith("atari/"):
            options.lacks("env_wrapper AtariWrapper", "name the game as atari/Pong, which has it")
        else:
            keywords = _ATARI | keywords
    if env.name.startswith("atari/"):
        if frames not in (1, _ATARI_FRAMES):
            options.lacks(f"frame_stack={frames}", f"its games stack {_ATARI_FRAMES}")
        frames = 1
    given = given_keywords(env)
    keywords = {name: x for name, x in keywords.items() if name not in given}
    env = make(env, **keywords) if keywords else env
    return env if frames == 1 else stack_frames(env, frames)


def _name_of(wrapper: Any) -> str:
    """A wrapper with arguments is a table under its name."""
    return ", ".join(map(str, wrapper)) if isinstance(wrapper, dict) else str(wrapper)
