"""A user's algorithm, env or encoder, named as `module:Name`.

Only what the user types, on the command line or in a settings file, is ever imported.
"""

import functools
import importlib
import os
import re
import sys
from typing import Any

import flax.linen as nn

from jrl.algorithms import Algorithm
from jrl.core.arity import takes
from jrl.core.inputs import unknown_name
from jrl.envs import Env
from jrl.envs.making import is_function, is_host_env
from jrl.networks import ModelConfig

_NAME = re.compile(r"[\w.]+:[\w.]+")


def is_code(text: Any) -> bool:
    """Whether `text` has the form `module:Name`."""
    return isinstance(text, str) and bool(_NAME.fullmatch(text))


def find(text: str) -> Any:
    """Return the named object. The module may lie in the working directory."""
    module_name, _, path = text.partition(":")
    module_name = module_name.removesuffix(".py")
    if os.getcwd() not in sys.path:
        sys.path.insert(0, os.getcwd())
    try:
        found = importlib.import_module(module_name)
    except ModuleNotFoundError as error:
        raise ValueError(f"{text} cannot be imported: {error}.") from None
    if (first := path.partition(".")[0]) not in vars(found):
        raise unknown_name(first, (k for k in vars(found) if k[0] != "_"), f"name in {module_name}")
    return functools.reduce(getattr, path.split("."), found)


def is_script(found: Any) -> bool:
    """Whether `found` is a player: a function that needs `(key, obs)`."""
    return is_function(found) and takes(found, 2) and not takes(found, 0)


def env_in(text: str) -> Any:
    """Return the named env, or the function that makes it, whose arguments can then be flags."""
    found = find(text)
    return found if is_function(found) and takes(found, 0) else instance(text)


def instance(text: str) -> Any:
    """Return the named object or, if it is a class or a function, what calling it gives."""
    found = find(text)
    if isinstance(found, Algorithm | Env | ModelConfig | nn.Module) or not callable(found):
        return found
    if is_script(found) and not isinstance(found, type):
        return found
    try:
        made = found()
    except TypeError as error:
        raise ValueError(
            f"{text} cannot be called with no arguments: {error}. Name an instance instead."
        ) from error
    if not is_host_env(made):
        return made
    # A run makes as many of these as it needs.
    made.close()
    return found
