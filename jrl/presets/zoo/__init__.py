"""The settings files of RL Baselines3 Zoo. Nothing in them is executed or imported."""

from pathlib import Path
from typing import Any

from jrl.algorithms import ALGORITHMS
from jrl.core.inputs import match_name
from jrl.envs import make
from jrl.presets.entry import Budgeted
from jrl.presets.zoo.algorithms import READERS
from jrl.presets.zoo.files import choose_entry, read_entries
from jrl.presets.zoo.options import Options
from jrl.presets.zoo.tasks import task_of


class FromZoo(Budgeted):
    """The pair `(algo, steps)`, with its `env` and the name of the file's `entry`."""

    entry: str


def from_zoo(algorithm: str, env: Any, path: str | Path, entry: str | None = None) -> FromZoo:
    """Return `(algo, steps)` as a YAML file of RL Baselines3 Zoo sets them for a task.

    What the file leaves out has Stable-Baselines3's default, and what jrl lacks is refused by name.
    Train on the pair's attribute `env`, which has the file's `env_kwargs` and `frame_stack`.

    Args:
        algorithm: `"dqn"`, `"qrdqn"`, `"ppo"`, `"a2c"`, `"ddpg"`, `"td3"`, `"sac"` or `"tqc"`.
        env: Anything that `jrl.make` accepts.
        path: Such as the zoo's `dqn.yml`, or the `config.yml` beside an agent that it trained.
        entry: The entry to read. Left out, it is the env's own, or else `atari` or `default`.
    """
    name, env = match_name(algorithm, ALGORITHMS, "algorithm"), make(env)
    if name not in READERS:
        raise ValueError(f"jrl reads the zoo's files for {', '.join(READERS)}, but not for {name}.")
    entries = read_entries(path)
    # The files of related algorithms have the same keys, so nothing else would show the slip.
    if (stem := Path(path).stem.lower()) in ALGORITHMS and stem != name:
        raise ValueError(f"{path} is named for {stem}, not {name}. If it is meant, rename a copy.")
    entry = choose_entry(entries, env.name, entry, path)
    try:
        options = Options(entries[entry])
        steps, env = options.steps(), task_of(options, env)
        settings = READERS[name](options, env.spec)
        options.check_all_read(name)
        found = FromZoo((ALGORITHMS[name](**settings), steps))
    except ValueError as error:
        raise ValueError(f"{entry} in {path}: {error}") from None
    found.env, found.entry = env, entry
    return found
