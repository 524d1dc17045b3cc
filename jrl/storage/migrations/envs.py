"""An env as it was taken in when work on it was stored.

Up to release 0.2 every env was taken literally, and a team's `cooperative` was not noted.
"""

import copy
import itertools
import warnings
from typing import Any

from gymnasium.spaces import Discrete

from jrl.core.identity import digest
from jrl.envs import Env
from jrl.envs.env import cooperative_of, is_on_host
from jrl.envs.foreign import Foreign
from jrl.envs.mailbox import HostSource
from jrl.envs.making import literally, with_source


def as_stored(stored: dict[str, Any], env: Env, only_code: bool = False) -> Env:
    """Return `env` as the work with the description `stored` knew it.

    With `only_code`, the caller has said nothing of `cooperative`.
    """
    if stored["literal"] is None:
        known = _as_release_0_2_knew(stored["env"], env, only_code)
    else:
        known = literally(env) if stored["literal"] else env
    if env.spec.standardized and not known.spec.standardized:
        warnings.warn(
            f"The policy was trained on what NormalizeObservation made of {env.name}, and depends "
            "on that wrapper's statistics, which were not stored. It goes on with the wrapper as "
            "it is. Train afresh for a policy that evaluates and exports as it learned.",
            stacklevel=5,
        )
    return _with_spaces_as_used(stored["env"], known)


def _as_release_0_2_knew(noted: Any, env: Env, only_code: bool) -> Env:
    """`noted` is the env's name, or has the digest of a user's own."""
    if isinstance(noted, str) or not isinstance(env.source, Foreign):
        return literally(env) if is_on_host(env) else env
    literal = literally(env)
    options = [literal.source, env.source]
    # Left out, it was False for every JaxMARL object, and is now what the game is.
    is_unknown = only_code or (literal is not env and not is_on_host(env))
    if is_unknown and (said := cooperative_of(env)) is not None:
        options += [source.declaring(not said) for source in options]
    found = next((x for x in options if _with_digest(x, noted)), literal.source)
    if found is env.source or found is literal.source:
        return env if found is env.source else literal
    return with_source(env, found)


def _with_spaces_as_used(noted: Any, env: Env) -> Env:
    source = not isinstance(noted, str) and is_on_host(env) and _with_digest(env.source, noted)
    return with_source(env, source) if source and source is not env.source else env


def _with_digest(source: Any, noted: dict[str, Any]) -> Any:
    """Return `source` as it has the noted digest, or None.

    That of release 0.2 shows which spaces a Python env had itself seeded, drawn from or printed.
    """
    if digest(source) == noted["digest"]:
        return source
    if isinstance(source, HostSource):
        other, either = copy.copy(source), [(a, b) for a in (False, True) for b in (False, True)]
        layouts = source._spaces, _in_first_order(copy.deepcopy(source._spaces))
        for each in itertools.product(layouts, either, either):
            other._spaces, other.seeded, other.printed = each
            if digest(other) == noted["digest"]:
                return other
    return None


def _in_first_order(spaces: Any) -> Any:
    """Put each `Discrete`'s attributes in the order of Gymnasium 1.2.0, which a digest shows."""
    for space in spaces.values() if isinstance(spaces, dict) else spaces:
        _in_first_order(getattr(space, "spaces", ()))
        for name in ("dtype", "_np_random") if isinstance(space, Discrete) else ():
            space.__dict__[name] = space.__dict__.pop(name)
    return spaces
