"""All that defines a run but its key, as JSON."""

import dataclasses
import importlib.metadata
from typing import Any

from jrl.algorithms import ALGORITHMS, Algorithm
from jrl.core.frozen import given_fields
from jrl.core.identity import digest
from jrl.envs import Env
from jrl.envs.env import cooperative_of, recipe_of, wrappers_of
from jrl.envs.makers import maker_of
from jrl.envs.with_data import is_playable
from jrl.spaces.readings import kinds_of, marks_of, sizes_of
from jrl.spaces.stored import plain_spec
from jrl.storage.migrations.formats import FORMAT
from jrl.storage.plain import (
    OWN,
    first_difference,
    plain,
    plain_fields,
    plain_params,
    without_digests,
)
from jrl.training.opponents import described

Description = dict[str, Any]


def describe(algo: Algorithm[Any], env: Env, like: Description | None = None) -> Description:
    """Return the description, without the fields that `like` lacks and that have their defaults."""
    cls, like = type(algo), like or {}
    name, arguments = recipe_of(env) or (_unnamed(env), {})
    defaults = env.source.default_params if like else None
    # For `rebuild` alone. What they do to the env is in its digest or its recipe.
    given = plain(maker.given) if (maker := maker_of(env)) else None
    return {
        "algo": cls.__name__ if cls in ALGORITHMS.values() else {OWN: cls.__name__},
        "settings": plain_fields(algo, like.get("settings")),
        "given": list(given_fields(algo)),
        "env": name,
        "env_arguments": plain(arguments),
        "env_params": plain_params(env.params, defaults, like.get("env_params")),
        "wrappers": plain(wrappers_of(env), like.get("wrappers")),
        "spaces": sizes_of(env.spec),
        "observes": kinds_of(env.spec.observation),
        "readings": marks_of(env.spec),
        "literal": env.spec.literal,
        "cooperative": None if like and like["cooperative"] is None else cooperative_of(env),
        "data": _data(env),
        "opponents": described(env._rivals),
        "edition": FORMAT,
        **({"made_with": given} if given else {}),
    }


def _unnamed(env: Env) -> dict[str, str] | None:
    return {OWN: env.name, "digest": digest(env.source)} if is_playable(env) else None


def _data(env: Env) -> dict[str, Any] | None:
    """Return which data the run learns from. With no env, their spaces are all that there is."""
    if env._logs is None or (parked := env._logs.parked) is None:
        return None
    spec = None if is_playable(env) else plain_spec(env.spec)
    return {"rows": parked.rows, **dataclasses.asdict(parked.origin), "spec": spec}


def difference(
    stored: Description, algo: Algorithm[Any], env: Env, digests: bool = True
) -> str | None:
    """Return the first setting in which `algo` or `env` differs from what is `stored`.

    Without `digests`, what a user's objects hold beside their fields is left to the caller.
    """

    def compared(description: Description) -> dict[str, Any]:
        parts = () if digests else ("env", "wrappers", "settings")
        return by_flag(description | {k: without_digests(description[k]) for k in parts})

    return first_difference(compared(stored), compared(describe(algo, env, stored)))


def by_flag(description: Description) -> dict[str, Any]:
    """Return the settings under the names that a user gives them."""
    params = description["env_params"]
    of_env = description["env_arguments"] | (
        params if isinstance(params, dict) else {"params": params}
    )
    if description["cooperative"] is not None:
        of_env["cooperative"] = description["cooperative"]
    named = {f"env_{name}": value for name, value in of_env.items()}
    data = description["data"]
    named["data"] = data and f"{data['rows']:,} transitions with the digest {data['digest']}"
    return (
        {key: description[key] for key in ("env", "opponents", "wrappers")}
        | named
        | description["settings"]
    )


def versions() -> dict[str, str]:
    """Return the versions of the packages that a result depends on."""
    names = "jrl-jax", "jax", "jaxlib", "flax", "optax", "gymnax", "orbax-checkpoint", "numpy"
    return {name: importlib.metadata.version(name) for name in names}
