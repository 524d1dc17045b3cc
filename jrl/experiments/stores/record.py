"""A sweep's `sweep.json`: all that its results depend on."""

import dataclasses
import importlib.metadata
import json
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

from jrl.core.compile_keys import signature
from jrl.core.identity import code_digest, digest, program_digest
from jrl.core.inputs import strong_types
from jrl.envs.env import edition_of, is_on_host, recipe_of, traceable
from jrl.experiments.planning.design import Design
from jrl.experiments.planning.grid import Point
from jrl.experiments.planning.outline import Outline
from jrl.storage.description import describe, difference, versions
from jrl.storage.migrations import upgraded
from jrl.storage.plain import first_difference, holds_own
from jrl.training import stages
from jrl.training.loop import Rounds

Record = dict[str, Any]

_JAX_SETTINGS = (
    "jax_enable_x64",
    "jax_default_prng_impl",
    "jax_threefry_partitionable",
    "jax_random_seed_offset",
)


def create(design: Design) -> Record:
    """Return the record of a new sweep. Its `"points"` are the first of each variant."""
    points = [describe(*variant) for variant in design.variants]
    known = {"points": points, "readings": design.readings, "versions": versions()}
    return _shape(design) | known | {"jax": jax_settings(), "code": code_of(design)}


def upgrade(stored: Record) -> Record:
    """Return a record of any format with the keys of the present one."""
    later: Record = {"floats": {}, "readings": 1, "jax": {}, "code": {}, "start_from": None}
    later |= {"trials": {}, "keep_best": None}
    return later | stored | {"points": list(map(upgraded, stored["points"]))}


def outline_of(stored: Record) -> Outline:
    return Outline(**{field.name: stored[field.name] for field in dataclasses.fields(Outline)})


def jax_settings() -> dict[str, Any]:
    """Return those of JAX's settings that change what a seed learns."""
    # A CPU multiplies float32 in one way only.
    rounding = ("jax_default_matmul_precision",) * (jax.default_backend() != "cpu")
    return {name: getattr(jax.config, name) for name in (*_JAX_SETTINGS, *rounding)}


def conflict(stored: Record, design: Design) -> str | None:
    """Return the first setting in which `design` is not the stored sweep."""
    shape, there = _shape(design), outline_of(stored)

    def compare(*names: str) -> str | None:
        return first_difference({k: stored[k] for k in names}, {k: shape[k] for k in names})

    def differences() -> Iterator[str | None]:
        yield compare("algorithm", "env", "steps")
        if stored["grid"] != shape["grid"]:
            yield f"grid is {stored['grid']} there and {shape['grid']} here"
        _, firsts = np.unique(there.variant(np.arange(there.size)), return_index=True)
        for description, point in zip(stored["points"], firsts.tolist(), strict=True):
            yield difference(description, *design.point(point))
        # Only a value under a label of the user's can have changed unseen.
        for name, values in there.floats.items():
            yield first_difference(values, design.outline.floats.get(name), name)
        yield compare("evaluations", "eval_episodes", "start_from", "keep_best")

    return next(filter(None, differences()), None)


def code_of(design: Design) -> dict[str, str]:
    """Return a hash of each piece of code that is not jrl's, under a name for messages."""
    code: dict[str, list[str]] = defaultdict(list)
    programs: dict[Any, str] = {}
    for variant in design.variants:
        described, env = describe(*variant), variant.env
        if edition := edition_of(env):
            code[f"the environment {env.name}"].append(edition)
        elif type(env.source).__module__.startswith("gymnax."):
            code["gymnax"] = [importlib.metadata.version("gymnax")]
        parts = {"algorithm": described["algo"]} | described["settings"]
        own = {name: value for name, value in parts.items() if holds_own(value)}
        names = [f"{k} {x['$own']}" if "$own" in x else k for k, x in own.items()]
        if own:
            if (program := signature(strong_types(variant))) not in programs:
                programs[program] = _training_digest(variant)
            code[f"the {' or '.join(names)}"].append(programs[program])
    return {name: digest(hashes) for name, hashes in code.items()} | host_code_of(design)


def host_code_of(design: Design) -> dict[str, str]:
    """Return the part of `code_of` for users' host envs, which no compiled program shows."""
    envs = (x.env for x in design.variants if is_on_host(x.env) and recipe_of(x.env) is None)
    return {f"the function that makes {x.name}": code_digest(x.source.factory.func) for x in envs}


def _training_digest(point: Point) -> str:
    def run(algo: Any, env: Any, key: Any, rounds: Rounds) -> Any:
        env = traceable(env)
        loop = stages.advance(algo, env, key, stages.start(algo, env, key, np.float32(1)), rounds)
        return stages.record(algo, env, key, loop, rounds.last, 1)

    rounds = Rounds(*np.zeros(3, np.int32))
    return program_digest(run, *strong_types(point), jax.eval_shape(jax.random.key, 0), rounds)


def _shape(design: Design) -> Record:
    counts = {"evaluations": len(design.plans[0].stops), "eval_episodes": design.episodes}
    outline = {f.name: getattr(design.outline, f.name) for f in dataclasses.fields(Outline)}
    start = {"start_from": design.weights and digest(design.weights)}
    best = {"keep_best": design.keep_best and str(design.keep_best)}
    return json.loads(json.dumps(outline | counts | start | best))
