"""The settings of a run that differ from the defaults, and where each came from."""

import functools
from collections.abc import Iterable
from typing import Any, NamedTuple

import jax

from jrl.algorithms import Algorithm
from jrl.core.compile_keys import fingerprint
from jrl.core.frozen import field_types
from jrl.core.identity import name_of
from jrl.envs import Env
from jrl.envs.env import wrappers_of
from jrl.experiments.planning.changes import ENV, configs_of, settings_of


class Base(NamedTuple):
    """What a settings file and flags are put on: its name, its values, and the defaults."""

    source: str
    values: dict[str, Any]
    defaults: dict[str, Any]

    @property
    def changes_env(self) -> bool:
        names = (name for name in self.values if name.startswith(ENV) or name == "wrappers")
        return not all(_same(self.values[name], self.defaults.get(name)) for name in names)


def values_of(algo: Algorithm[Any], env: Env, steps: Any = None) -> dict[str, Any]:
    """Return every setting under its flag's name. An encoder's config is its class and fields."""
    classes = {name: type(config) for name, config in configs_of(algo, env).items()}
    return {"steps": steps} | settings_of(algo, env) | classes | {"wrappers": wrappers_of(env)}


def defaults_of(algo: Algorithm[Any], env: Env) -> dict[str, Any]:
    """Return `values_of` the algorithm's class, for an env as it was named."""
    cls = type(algo)
    # A user's class may have fields with no default.
    needed = {name: getattr(algo, name) for name in field_types(cls) if not hasattr(cls, name)}
    return values_of(cls(**needed), env)


def show(
    base: Base, algo: Algorithm[Any], env: Env, steps: Any, named: dict[str, Iterable[str]]
) -> None:
    """Print what differs from the defaults. `named` has what each source sets, weakest first."""
    sources = {name.lower(): source for source, names in named.items() for name in names}
    values, rows = values_of(algo, env, steps), []
    for name, value in values.items():
        outer, _, inner = name.partition(".")
        source = sources.get(name.lower()) or sources.get(outer.lower())
        default = base.defaults.get(name)
        if inner and values[outer] is not base.defaults.get(outer):
            default = getattr(values[outer], inner, None)
        if source in ("grid", "space"):
            rows += [(name, "varies", source)] * (name.lower() in sources)
        elif not _same(value, default):
            is_kept = _same(value, base.values.get(name, ...))
            rows.append((name, _shown(value), source or (base.source if is_kept else "implied")))
    if jax.process_index() == 0:
        print(f"{type(algo).__name__} on {env.name}, with the defaults but for:")
        widths = [max(len(row[i]) for row in rows) for i in (0, 1)]
        for name, text, source in rows:
            print(f"  {name:{widths[0]}}  {text:{min(widths[1], 24)}}  {source}", flush=True)


def _same(value: Any, other: Any) -> bool:
    return fingerprint(value) == fingerprint(other)


def _shown(value: Any) -> str:
    if isinstance(value, functools.partial):
        return f"{name_of(value.func)}({_shown(value.keywords)})"
    if isinstance(value, dict):
        return ", ".join(f"{name}={_shown(x)}" for name, x in value.items())
    if isinstance(value, tuple | list):
        return f"[{', '.join(map(_shown, value))}]"
    if isinstance(value, float):
        return f"{value:g}"
    return " ".join(str(getattr(value, "__name__", value)).split())
