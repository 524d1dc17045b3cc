"""An algorithm and an env from their description, with the code that a user gives again."""

import warnings
from collections.abc import Collection, Iterator
from typing import Any

from jrl.algorithms import ALGORITHMS, Algorithm
from jrl.algorithms.base.addon import Addon, as_addons
from jrl.core.frozen import given_fields, restore
from jrl.core.inputs import match_name, unknown_name
from jrl.data.dataset import Origin
from jrl.envs import Env, make
from jrl.envs.env import cooperative_of, rewrapped, with_rivals, wrappers_of
from jrl.envs.logs import Logs, Parked
from jrl.envs.makers import arguments_of, parameters, takes_any
from jrl.envs.making import is_function
from jrl.envs.with_data import as_dataset, no_env, with_logs
from jrl.spaces.stored import revive_spec
from jrl.storage.description import Description, by_flag, describe, versions
from jrl.storage.migrations.envs import as_stored
from jrl.storage.migrations.spaces import with_stored_spaces
from jrl.storage.plain import (
    OWN,
    first_difference,
    holds_own,
    plain,
    revive,
    revive_params,
    revive_wrapper,
    without_digests,
)
from jrl.training.checks import check_same_inputs
from jrl.training.opponents import described, revived, with_opponents
from jrl.wrappers.seating import as_game

IF_MEANT = "If the change is meant, say so once with jrl.experiments.accept_code on its folder."


class MissingCodeError(ValueError):
    """A run needs a user's objects, under these `names`."""

    def __init__(self, names: list[str]) -> None:
        super().__init__(
            f"The run holds your own {' and '.join(names)}, and a checkpoint stores no code. "
            f"Pass {', '.join(f'{name}=...' for name in names)} to load or load_results."
        )
        self.names = names


def rebuild(
    stored: Description, own: dict[str, Any], varied: Collection[str] = ()
) -> tuple[Algorithm[Any], Env]:
    """Undo `describe`. `own` gives the user's objects by name: `algo`, `env` or a field.

    An algorithm or a field that is not as it was stored is refused. Another env is taken as it is
    given, with a warning, but for the settings that a sweep `varied`.
    """
    needed = _needed(stored, own)
    algo, env = _algorithm(stored, own, needed), _env(stored, own, varied)
    env = as_game(env) if "" in (stored["opponents"] or ()) else env
    given, env = env, _with_wrappers(_with_team(env, stored["cooperative"]), stored["wrappers"])
    env = with_stored_spaces(as_stored(stored, env, only_code=True), stored)
    check_same_inputs(stored["spaces"], stored["observes"], env.spec)
    here = describe(algo, given, stored) | {"env": describe(algo, env, stored)["env"]}
    _check_own_parts(stored, here)
    for note in _notes(stored, here, own, given, varied):
        warnings.warn(f"The run was saved with another {note}.", stacklevel=3)
    if stored["env"] is not None:
        env = env.replace(params=revive_params(env.params, stored["env_params"]))
    env = _with_opponents(env, stored["opponents"], own.get("opponents"))
    return algo, with_logs(env, _logs(stored["data"], own.get("data"), env))


def _with_opponents(env: Env, stored: dict[str, Any] | None, given: Any) -> Env:
    """Others than those stored are taken as they are given, so that a run can meet new ones."""
    if given is None and stored == described(env._rivals):
        return env
    env = with_rivals(env, revived(stored))
    return env if given is None else with_opponents(env, given)


def _logs(stored: dict[str, Any] | None, given: Any, env: Env) -> Logs | None:
    """The data are not read until the run trains on."""
    if stored is None:
        return None
    origin = Origin(stored["digest"], stored["rewarded"], stored["arguments"])
    logs = Logs(None, Parked(origin, stored["rows"]))
    if given is None and env._logs and env._logs.parked == logs.parked:
        return env._logs
    return logs if given is None else logs.given(as_dataset(given), env.spec)


def _needed(stored: Description, own: dict[str, Any]) -> list[str]:
    """Return the names that hold a user's code, once `own` is known to change no setting."""
    settings = stored["settings"]
    others = ["algo", "env", *(name for name in ("data", "opponents") if stored[name])]
    for name in own.keys() - {*others, *settings}:
        raise unknown_name(name, [*others, *settings], "argument")
    parts = settings | {
        "algo": stored["algo"],
        "env": [stored[key] for key in ("env", "env_arguments", "wrappers")],
    }
    needed = [name for name, value in parts.items() if holds_own(value)]
    for name in own.keys() - {*others, *needed}:
        if first_difference(settings[name], plain(own[name], settings[name])):
            raise ValueError(
                f"The run was saved with {name}={settings[name]!r}, and loading changes no "
                f"setting. Afterwards, use run.replace(algo=run.algo.replace({name}=...))."
            )
    in_algo = settings if isinstance(own.get("algo"), Algorithm) else ()
    if missing := [name for name in needed if name not in own and name not in in_algo]:
        raise MissingCodeError(missing)
    return needed


def _algorithm(stored: Description, own: dict[str, Any], needed: list[str]) -> Algorithm[Any]:
    settings = stored["settings"]
    cls = own.get("algo") or ALGORITHMS[match_name(stored["algo"], ALGORITHMS, "algorithm")]
    if isinstance(cls, Algorithm):
        own = {name: getattr(cls, name) for name in needed if name in settings} | own
        cls = type(cls)
    values = {name: own.get(name, revive(value)) for name, value in settings.items()}
    if "addons" in needed:
        values["addons"] = _with_stored_floats(values["addons"], settings["addons"])
    return restore(cls, values, stored["given"])


def _with_stored_floats(given: Any, stored: list[Any]) -> list[Addon]:
    """A user's add-ons supply their code. Their floats, which a sweep may vary, are as stored."""
    addons = list(as_addons(given, "addons"))
    for index, (addon, saved) in enumerate(zip(addons, stored, strict=False)):
        fields = saved.get("fields", saved)
        addons[index] = addon.replace(**{k: fields[k] for k in addon._traced if k in fields})
    return addons


def _env(stored: Description, own: dict[str, Any], varied: Collection[str]) -> Env:
    made_with = {k: x for k, x in stored.get("made_with", {}).items() if not holds_own(x)}
    if isinstance(env := own.get("env"), Env):
        swept = (name for name in arguments_of(env) if f"env_{name}" in varied)
        return make(env, **{name: made_with[name] for name in swept if name in made_with})
    if stored["env"] is None and "env" not in own:
        if spec := stored["data"]["spec"]:
            return no_env(revive_spec(spec))
        if "data" not in own:
            raise MissingCodeError(["data"])
        return no_env(as_dataset(own["data"]).spec)
    source, arguments = (
        (own["env"], {}) if "env" in own else (stored["env"], stored["env_arguments"])
    )
    if is_function(source):
        # What the caller has bound is meant, unless the sweep varied it.
        bound = [k for k in getattr(source, "keywords", ()) if f"env_{k}" not in varied]
        taken = made_with if takes_any(source) else parameters(source)
        arguments = {k: x for k, x in made_with.items() if k in taken and k not in bound}
        arguments |= {} if stored["cooperative"] is None else {"cooperative": stored["cooperative"]}
    return make(source, **arguments)


def _with_team(env: Env, cooperative: bool | None) -> Env:
    is_known = cooperative is not None and cooperative_of(env) is not None
    return make(env, cooperative=cooperative) if is_known else env


def _with_wrappers(env: Env, stored: list[Any]) -> Env:
    """Return `env` in the stored wrappers. Those that hold a user's code come from `env` itself."""
    own = [wrapper for wrapper in wrappers_of(env) if holds_own(plain(wrapper))]
    needed = [each.get("class") or each[OWN] for each in stored if holds_own(each)]
    if len(own) < len(needed):
        raise ValueError(
            f"The run's env is wrapped in {' and '.join(needed)}, with your own code, and a "
            "checkpoint stores no code. Pass env= with its wrappers."
        )
    return rewrapped(env, [own.pop(0) if holds_own(x) else revive_wrapper(x) for x in stored])


def _check_own_parts(stored: Description, here: Description) -> None:
    """Refuse an algorithm, encoder or optimizer that is not the one that was stored."""
    if stored.get("accepted"):
        return
    # A digest takes in the insides of the libraries' functions, such as an initializer's.
    then, now = stored.get("versions", {}), versions()
    has_digests = all(then.get(name) == now[name] for name in ("jax", "flax", "optax"))
    parts = [x["settings"] | {"algo": x["algo"]} for x in (stored, here)]
    for name in (name for name in parts[0] if name == "algo" or holds_own(parts[0][name])):
        pair = [each.get(name, "left out") for each in parts]
        # Stored outputs tell better than a name, since a class may have been renamed.
        is_probed = "outputs" in stored and name != "optimizer"
        if is_probed or not has_digests:
            pair = [without_digests(each, names=not is_probed) for each in pair]
        if found := first_difference(pair[0], pair[1], name):
            raise ValueError(
                f"The run was saved with another {name}: {found}. Pass it as it was. {IF_MEANT}"
            )


def _notes(
    stored: Description, here: Description, own: dict[str, Any], env: Env, varied: Collection[str]
) -> Iterator[str]:
    """Yield where the given env differs, and which given settings are not taken."""
    there_by_flag, here_by_flag = by_flag(stored), by_flag(here)
    for name in ["env"] * ("env" in own and stored["env"] is not None) + ["wrappers"] * bool(
        here["wrappers"]
    ):
        if found := first_difference(there_by_flag[name], here_by_flag[name], name):
            yield f"{name}: {found}. Its policy is as it was saved, and now plays the env given"
    # A class or a bare env only supplies code. An instance or an `Env` has settings to lose.
    names = [f"env_{name}" for name in stored["env_arguments"] | here["env_arguments"]]
    if isinstance(own.get("env"), Env | tuple):
        names = [
            name
            for name in here_by_flag
            if name.startswith("env_") and name not in here["settings"]
        ]
    if isinstance(given := own.get("algo"), Algorithm):
        here_by_flag |= describe(given, env, stored)["settings"]
        names += [
            name
            for name in given_fields(given)
            if name in here_by_flag and not holds_own(there_by_flag.get(name))
        ]
    for name in (name for name in names if name not in varied):
        there, now = (each.get(name, "left out") for each in (there_by_flag, here_by_flag))
        if found := first_difference(there, now, name):
            yield f"setting: {found}. Its settings and env params come back as they were saved"
