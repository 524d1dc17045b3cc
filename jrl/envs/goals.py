"""What a goal env would have paid for another goal, and whether it would have ended."""

import contextlib
import functools
import inspect
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jrl.core.compile_keys import Static
from jrl.envs.env import Env, is_on_host, wrappers_of
from jrl.spaces.definitions import show

ACHIEVED, DESIRED = "achieved_goal", "desired_goal"
REWARD, TERMINATED = "compute_reward", "compute_terminated"


def check_goals(env: Env) -> None:
    """Refuse an env whose steps cannot be judged again under another goal."""
    seen = env.spec.observation
    if not (isinstance(seen, Mapping) and {ACHIEVED, DESIRED} <= seen.keys()):
        raise ValueError(
            f"hindsight needs observations with the keys {ACHIEVED!r} and {DESIRED!r}, but "
            f"{env.name} has {show(seen)}."
        )
    changing = [type(x).__name__ for x in wrappers_of(env) if not x._keeps_goals]
    if is_on_host(env) and env.source.terms.scored:
        changing.append("a wrapper")
    for name in changing:
        raise ValueError(
            f"hindsight asks {env.name}'s {REWARD} for rewards, but {name} changes its rewards or "
            "its goals. Leave that out, or make the change inside the env."
        )
    if REWARD not in _methods(env):
        raise ValueError(f"hindsight needs {env.name}.{REWARD}({ACHIEVED}, {DESIRED}, info).")


def judged(env: Env, achieved: Any, desired: Any, info: Any) -> tuple[Array, Array]:
    """Return rewards and terminations `[rows]`. An env with no `compute_terminated` gives none."""
    rows, methods = len(jax.tree.leaves(achieved)[0]), _methods(env)

    def ask(name: str, dtype: Any) -> Array:
        if is_on_host(env):
            answer = functools.partial(methods[name], dtype=dtype)
            shape = jax.ShapeDtypeStruct((rows,), dtype)
            return jax.pure_callback(
                answer, shape, achieved, desired, info, vmap_method="sequential"
            )
        return jax.vmap(functools.partial(one, name))(achieved, desired, info).astype(dtype)

    def one(name: str, achieved: Any, desired: Any, info: Any) -> Array:
        return jnp.reshape(_call(methods[name], achieved, desired, info or {}, env.params), ())

    ends = ask(TERMINATED, bool) if TERMINATED in methods else jnp.zeros(rows, bool)
    return ask(REWARD, np.float32), ends


def says_when_it_ends(env: Env) -> bool:
    return TERMINATED in _methods(env)


def _call(method: Any, achieved: Any, desired: Any, info: Any, params: Any) -> Any:
    """After the goals, an argument named `params` gets those, and any other gets `info`."""
    names = list(inspect.signature(method).parameters)[2:]
    return method(achieved, desired, *(params if name == "params" else info for name in names))


def _methods(env: Env) -> dict[str, Any]:
    if is_on_host(env):
        return _on_host(env._source)
    return {k: getattr(env.source, k) for k in (REWARD, TERMINATED) if hasattr(env.source, k)}


@functools.lru_cache(maxsize=8)
def _on_host(source: Static[Any]) -> dict[str, "_Asked"]:
    """The methods of one more copy of the env, which never steps."""
    with contextlib.closing(source.value.factory()) as made:
        one = made.env_fns[0]() if hasattr(made, "env_fns") else made
        names = (name for name in (REWARD, TERMINATED) if one.has_wrapper_attr(name))
        return {name: _Asked(one.get_wrapper_attr(name)) for name in names}


class _Asked:
    """A NumPy method for rows of goals. Some take many rows at once, and others only seem to."""

    def __init__(self, method: Any) -> None:
        self._method = method
        self._takes_rows: bool | None = None

    def __call__(self, achieved: Any, desired: Any, info: Any, dtype: Any) -> np.ndarray:
        achieved, desired, info = jax.tree.map(np.asarray, (achieved, desired, info or {}))
        rows = range(len(jax.tree.leaves(achieved)[0]))
        infos = np.array([{k: x[row] for k, x in info.items()} for row in rows], object)
        if self._takes_rows:
            return np.asarray(self._method(achieved, desired, infos), dtype).ravel()
        each = (self._method(_row(achieved, i), _row(desired, i), infos[i]) for i in rows)
        answers = np.array(list(each), dtype).ravel()
        if self._takes_rows is None:
            self._takes_rows = self._agrees(answers, achieved, desired, infos)
        return answers

    def _agrees(self, answers: np.ndarray, *arguments: Any) -> bool:
        try:
            together = np.asarray(self._method(*arguments), answers.dtype).ravel()
        except (ValueError, TypeError, IndexError, AttributeError):
            return False
        return together.shape == answers.shape and np.allclose(together, answers)


def _row(tree: Any, row: int) -> Any:
    return tree[row] if isinstance(tree, np.ndarray) else jax.tree.map(lambda x: x[row], tree)
