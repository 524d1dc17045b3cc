"""What tells the code behind a sweep from an edited one.

No one kind of evidence finds every edit, and each holds only while something else stays the same:

    program     the lowered program, for one version of the libraries and JAX's settings
    behaviour   an env's short seeded run, for one kind of device and JAX's settings
    code        the bytecode that is the user's, for one version of Python
    values      the plain values that this code reads, and a Python env's attributes
"""

import contextlib
import json
import sys
import weakref
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

from jrl.core.compile_keys import signature
from jrl.core.identity import digest, program_digest
from jrl.core.inputs import strong_types
from jrl.core.own_code import Reach
from jrl.envs import Env
from jrl.envs.env import edition_of, is_on_host, traceable, wrappers_of
from jrl.envs.with_data import sketched, with_logs
from jrl.experiments.bookkeeping import behaviour
from jrl.experiments.planning.design import Design
from jrl.experiments.planning.grid import Point
from jrl.regimes.parts.loop import Rounds
from jrl.spaces import zeros
from jrl.storage.description import describe, versions
from jrl.storage.plain import holds_own
from jrl.training import stages

Fingerprint = dict[str, Any]
"""JSON: evidence of the `"env"` and the `"algorithm"`, and what it was taken `"under"`."""
Evidence = dict[str, Any]

# Of a grid's envs, this many are played. A JAX env takes a compilation.
PLAYED = 3
# An env that is not deterministic may do the same twice by chance, but not this many times over.
LOOKS = 6

_JAX_SETTINGS = (
    "jax_enable_x64",
    "jax_default_prng_impl",
    "jax_threefry_partitionable",
    "jax_random_seed_offset",
)

_taken: weakref.WeakKeyDictionary[Design, Fingerprint] = weakref.WeakKeyDictionary()


def fingerprint(design: Design) -> Fingerprint:
    """Return the evidence of what the design's code does. It is taken once for each design."""
    if design not in _taken:
        parts = {"env": _of_envs(design), "algorithm": _of_algorithms(design)}
        _taken[design] = json.loads(json.dumps(parts | {"under": _conditions()}))
    return _taken[design]


def first_edit(stored: Fingerprint, design: Design, only_env: bool = False) -> str | None:
    """Return how the design's code differs from that behind `stored`, or None if it does not."""
    if not stored:
        return None
    now = fingerprint(design)
    holds = {kind for kind, x in now["under"].items() if stored["under"].get(kind) == x}
    envs, env = _envs_of(design), now["env"]
    for _ in range(LOOKS):
        found = _edit(stored["env"], env, holds)
        if found is None or not is_on_host(envs[0]):
            break
        # A value that differs between two looks is chance, and must not be named as the edit.
        again = _of_envs(design)
        env = again | {"values": dict(sorted(env["values"].items() & again["values"].items()))}
    if found is not None:
        return f"the environment {envs[0].name} {found}"
    found = None if only_env else _edit(stored["algorithm"], now["algorithm"], holds)
    return found and f"the {now['algorithm']['name']} {found}"


def renewed(stored: Fingerprint, design: Design) -> Fingerprint:
    """Return `stored`, or today's where there is none or an upgrade has made some of it void."""
    return stored if stored.get("under") == _conditions() else fingerprint(design)


def jax_settings() -> dict[str, Any]:
    """Return those of JAX's settings that change what a seed learns."""
    # A CPU multiplies float32 in one way only.
    rounding = ("jax_default_matmul_precision",) * (jax.default_backend() != "cpu")
    return {name: getattr(jax.config, name) for name in (*_JAX_SETTINGS, *rounding)}


def _conditions() -> dict[str, str]:
    numbers = jax.default_backend(), str(jax_settings())
    precision = jax.config.values["jax_default_matmul_precision"]
    return {
        "program": digest((versions(), numbers, str(precision))),
        "behaviour": digest(numbers),
        "code": sys.implementation.cache_tag,
        "values": "always",
    }


def _edit(stored: Evidence, now: Evidence, holds: set[str]) -> str | None:
    def changed(kind: str) -> Iterator[str]:
        there, here = stored.get(kind, {}) if kind in holds else {}, now.get(kind, {})
        return (name for name in here if there.get(name, here[name]) != here[name])

    if "behaviour" in holds:
        for there, here in zip(stored.get("behaviour", ()), now.get("behaviour", ()), strict=False):
            if channel := behaviour.difference(there, here):
                return f"gives other {channel} for the same seeds and actions"
    programs = {each.get("program") for each in (stored, now)}
    has_programs = "program" in holds and None not in programs
    if has_programs and len(programs) == 1 and now.get("program_is_all"):
        return None
    for name in changed("values"):
        return f"reads another value of {name}"
    for name in changed("code"):
        return f"has other code in {name}"
    return "compiles to another program" if has_programs and len(programs) > 1 else None


def _envs_of(design: Design) -> list[Env]:
    """Return each of the design's envs once."""
    envs = {id(variant.env): with_logs(variant.env, None) for variant in design.variants}.values()
    return list({signature(strong_types(env)): env for env in envs}.values())


def _of_envs(design: Design) -> Evidence:
    envs = _envs_of(design)
    if is_on_host(envs[0]):
        return _of_python_envs(envs)
    evidence: Evidence = {"behaviour": list(map(behaviour.in_jax, envs[:PLAYED]))}
    if not (own := [env for env in envs if edition_of(env)]):
        return evidence
    reach = Reach({"env": [env.source for env in own], "wrapper": list(map(wrappers_of, own))})
    programs = list(map(behaviour.program_of, own))
    # What a callback does in Python is not in the program.
    is_all = not any("callback" in program for program in programs)
    evidence |= {"program": digest(programs), "program_is_all": is_all}
    return evidence | {"code": reach.code, "values": reach.values}


def _of_python_envs(envs: list[Env]) -> Evidence:
    """What differs before and after playing is the env's state or chance, and no setting."""

    def reach() -> Reach:
        with behaviour.seeded(), contextlib.ExitStack() as stack:
            made = [stack.enter_context(contextlib.closing(x.source.factory())) for x in played]
            factories = [env.source.factory for env in envs]
            return Reach({"env": made, "make": factories, "wrapper": list(map(wrappers_of, envs))})

    played = envs[:PLAYED]
    before, seen, after = reach(), list(map(behaviour.on_host, played)), reach()
    values = dict(sorted(before.values.items() & after.values.items()))
    return {"behaviour": seen, "code": after.code, "values": values}


def _of_algorithms(design: Design) -> Evidence:
    programs: dict[Any, str] = {}
    own: dict[str, list[Any]] = {}
    for variant in design.variants:
        described = describe(*variant)
        parts = {
            k: getattr(variant.algo, k) for k, x in described["settings"].items() if holds_own(x)
        }
        parts |= {"algorithm": type(variant.algo)} if holds_own(described["algo"]) else {}
        for name, part in parts.items():
            own.setdefault(name, []).append(part)
        if parts and (program := signature(strong_types(variant))) not in programs:
            programs[program] = _training_digest(variant)
    if not own:
        return {}
    # The code counts beside the program, which JAX may have traced before an edit in this process.
    reach, name = Reach(own), " or ".join(own)
    evidence = {"name": name, "program": digest(list(programs.values()))}
    return evidence | {"code": reach.code, "values": reach.values}


def _training_digest(point: Point) -> str:
    def play(algo: Any, env: Any, key: Any, rounds: Rounds) -> Any:
        env = traceable(env)
        loop = stages.advance(algo, env, key, stages.start(algo, env, key, np.float32(1)), rounds)
        return loop, algo.act(key, loop.state, zeros(env.spec.observation, 1))

    inputs, rounds = strong_types((point.algo, sketched(point.env))), Rounds(*np.zeros(3, np.int32))
    return program_digest(play, *inputs, jax.eval_shape(jax.random.key, 0), rounds)
