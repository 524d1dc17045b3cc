"""An env together with a data set, or a data set in place of an env."""

import dataclasses
from typing import Any

import jax

from jrl.core.compile_keys import Static
from jrl.core.programs import holds_tracers
from jrl.data.dataset import Dataset
from jrl.data.table import Table
from jrl.envs.env import Env
from jrl.envs.logs import Logs, NoEnv
from jrl.spaces import Spec


def no_env(spec: Spec) -> Env:
    """Return what stands for the env of a run that has none."""
    if holds_tracers(spec):
        # The source is static, and needs no bounds.
        return Env((), spec, Static(NoEnv(jax.tree.map(lambda _: 0, spec))))
    return Env((), spec, Static(NoEnv(spec)))


def is_playable(env: Env) -> bool:
    """Whether there is an env at all."""
    return not isinstance(env.source, NoEnv)


def has_data(env: Env) -> bool:
    return env._logs is not None


def as_dataset(data: Any) -> Dataset:
    if not isinstance(data, Dataset):
        raise ValueError(f"data must be a jrl.Dataset, as from jrl.Dataset.load, not {data!r}.")
    return data


def with_data(env: Env, data: Any) -> Env:
    """Return `env` for runs that learn from `data` too."""
    return with_logs(env, Logs.of(as_dataset(data)._for(env.spec)))


def with_logs(env: Env, logs: Logs | None) -> Env:
    return env if logs is env._logs else dataclasses.replace(env, _logs=logs)


def found(env: Env) -> Env:
    """Return `env` with its data at hand, if a checkpoint only knew their file."""
    return with_logs(env, env._logs and env._logs.found(env.spec))


def attached(env: Env) -> Env:
    """Return `env` as compiled stages take it."""
    return with_logs(env, env._logs and env._logs.attached(env.spec))


def sketched(env: Env) -> Env:
    """Return `env` with blank data, for tracing where only shapes count."""
    return with_logs(env, env._logs and Logs(Table.sketch(env.spec, env._logs.rewarded), None))


def parked(env: Env) -> Env:
    """Return `env` with no arrays of its data among its leaves."""
    return with_logs(env, env._logs and env._logs.replace(table=None))


def table_of(env: Env) -> Table:
    """Return the arrays of the data, inside a stage."""
    if env._logs is None or env._logs.table is None:
        raise ValueError(f"No data set is attached to {env.name}. Train with jrl.train or sweep.")
    return env._logs.table
