"""The hashes by which release 0.2 knew edited code. Release 0.1 had none."""

import copy
import importlib.metadata
from typing import Any

from jrl.core.identity import code_digest, digest
from jrl.envs import Env
from jrl.envs.env import edition_of, is_on_host, recipe_of
from jrl.envs.foreign import Foreign
from jrl.envs.making import with_source
from jrl.storage.migrations.corrections import has_one_flag


def edit_by_hashes(stored: dict[str, Any], envs: list[Env]) -> str | None:
    """Return how `envs` differ from the hashes in a sweep's record that has no fingerprint.

    Its hashes of a user's encoder or algorithm took in that release's own training, and are void.
    So is that of a five-value env, which took in its way of telling a time limit.
    """
    name, now = envs[0].name, {}
    is_same_jax = stored["versions"].get("jax") == importlib.metadata.version("jax")
    if is_on_host(envs[0]):
        if recipe_of(envs[0]) is None:
            now[f"the function that makes {name}"] = code_digest(envs[-1].source.factory.func)
    elif is_same_jax and not has_one_flag(envs[0]):
        own = [_in_default_precision(env) for env in envs if edition_of(env)]
        now[f"the environment {name}"] = digest(list(map(edition_of, own)))
    return next(
        (f"{k} has other code" for k in now if stored["code"].get(k, now[k]) != now[k]), None
    )


def _in_default_precision(env: Env) -> Env:
    """The programs that were hashed did not ask for float32 in a simulator's matrix products."""
    if not isinstance(env.source, Foreign):
        return env
    source = copy.copy(env.source)
    methods = {
        name: method.__wrapped__
        for name in ("reset_env", "step_env")
        if hasattr(method := getattr(type(source), name), "__wrapped__")
    }
    source.__class__ = type(type(source).__name__, (type(source),), methods)
    return with_source(env, source)
