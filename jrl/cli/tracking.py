"""`--track`: keys of an env's `info` as metrics."""

from collections.abc import Mapping
from typing import Any

from jrl.cli.flags import Flag
from jrl.envs import Env
from jrl.wrappers import track

TRACK = Flag(
    None,
    "Keys of the env's info to report: is_success=last cost=sum. A bare key means last, and "
    "last:0 gives the value of a step that lacks the key.",
    tuple[str, ...],
)


def tracked(env: Env, given: Any) -> Env:
    """Return `env` with the keys of the flag's words, or of a settings file's table, tracked."""
    if given is None:
        return env
    if not isinstance(given, Mapping):
        words = given if isinstance(given, list | tuple) else [given]
        items = (item.strip() for word in words for item in str(word).split(","))
        pairs = [item.partition("=")[::2] for item in items if item]
        given = {key: way or "last" for key, way in pairs}
        if not given or len(given) < len(pairs):
            raise ValueError("--track takes keys of info, each once: is_success=last cost=sum")
    return track(env, **{k: x.split(":") if ":" in str(x) else x for k, x in given.items()})
