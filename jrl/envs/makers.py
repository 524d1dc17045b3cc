"""A user's function that makes an env, remembered so that it can be called with other arguments."""

import dataclasses
import functools
import inspect
import re
from collections.abc import Iterable
from typing import Any

from jrl.core.identity import name_of
from jrl.core.inputs import unknown_name
from jrl.envs.env import Env, wrappers_of
from jrl.envs.params import convert_like

# jrl itself gives these.
_RESERVED = "cooperative", "render_mode"
_BY_ANNOTATION = {"int": 0, "float": 0.0, "bool": False}


@dataclasses.dataclass(frozen=True, eq=False)
class Maker:
    """A function, the arguments that it was `given`, and the env that it `made`."""

    function: Any
    given: dict[str, Any]
    made: Env

    @property
    def arguments(self) -> dict[str, Any]:
        """Those that can be changed, with their present values."""
        values = {name: x.default for name, x in parameters(self.function).items()} | self.given
        return {name: value for name, value in values.items() if name not in _RESERVED}

    def rewrap(self, env: Env, fresh: Env) -> list[Any]:
        """Return the wrappers of `env`, with those of `fresh` in place of the function's own."""
        own, new = [*map(id, wrappers_of(self.made))], list(wrappers_of(fresh))
        wrappers, new = ([], new) if own else (new, [])
        for each in wrappers_of(env):
            count = len(new) if [id(each)] == own[-1:] else int(id(each) in own)
            wrappers += new[:count] if id(each) in own else [each]
            new = new[count:]
        return wrappers

    def __reduce__(self) -> Any:
        """A pickled env forgets its function, which may be one that cannot be pickled."""
        return type(None), ()


def maker_of(env: Env) -> Maker | None:
    return env._maker.note


def arguments_of(env: Env) -> dict[str, Any]:
    """Return the arguments of the function that made `env`, if one did."""
    return maker.arguments if (maker := maker_of(env)) else {}


def parameters(function: Any) -> dict[str, inspect.Parameter]:
    """Return the parameters that can be given by name."""
    found = inspect.signature(function).parameters.items()
    return {name: x for name, x in found if x.kind in (x.POSITIONAL_OR_KEYWORD, x.KEYWORD_ONLY)}


def takes_any(function: Any) -> bool:
    """Whether the function has `**kwargs`."""
    return any(x.kind is x.VAR_KEYWORD for x in inspect.signature(function).parameters.values())


def required(function: Any) -> list[str]:
    """Return the parameters that have no default."""
    return [name for name, x in parameters(function).items() if x.default is x.empty]


def bind(function: Any, changes: dict[str, Any]) -> functools.partial[Any]:
    """Return the function with these arguments, once they are known to fit."""
    known, title = parameters(function), name_of(getattr(function, "func", function))
    _check_known(() if takes_any(function) else changes, known, title)
    # A decorator, as of a config library, may supply what the function beneath it needs.
    needed = [] if hasattr(function, "__wrapped__") else required(function)
    for name in (name for name in needed if name not in changes):
        raise ValueError(f"{title} needs its argument {name}: jrl.make({title}, {name}=...).")
    cleaned = {k: _as_meant(x, known[k]) if k in known else x for k, x in changes.items()}
    return functools.partial(function, **cleaned)


def _check_known(names: Iterable[str], known: dict[str, Any], title: str) -> None:
    for name in (name for name in names if name not in known):
        if not known:
            raise ValueError(f"{title} takes no arguments, so it cannot be given {name}.")
        raise unknown_name(name, known, f"argument of {title}")


def _as_meant(value: Any, parameter: inspect.Parameter) -> Any:
    """Read text, as from a command line, where the annotation or the default is a number."""
    like = parameter.default
    if isinstance(value, list) and type(like) is tuple:
        return tuple(value)
    if not isinstance(value, str):
        return value
    words = set(re.findall(r"\w+", str(parameter.annotation))) - {"class", "typing", "Optional"}
    if len(kinds := words - {"None"}) == 1:
        like = _BY_ANNOTATION.get(kinds.pop(), like)
    return convert_like(like, value, parameter.name) if isinstance(like, int | float) else value
