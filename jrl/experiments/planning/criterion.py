"""The metric by which runs are ranked."""

from collections.abc import Iterable
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np

from jrl.algorithms import Algorithm
from jrl.core.inputs import match_name
from jrl.core.programs import holds_tracers
from jrl.envs import Env
from jrl.training import stages
from jrl.training.players import seat
from jrl.training.scoring import played_metrics

# Enough for a sum that can vary to do so.
_EPISODES = 32
SCORES = "-eval_exploitability", "eval_return", "estimated_return", "-holdout_loss"
"""Where no metric is named, runs are ranked by the first of these that they have."""


class Criterion(NamedTuple):
    """A metric of the history, and -1 as its `sign` if less of it is better."""

    metric: str
    sign: int = 1

    @classmethod
    def of(cls, text: Any) -> Self:
        """Read `"eval_return"`, or `"-loss"` for the lowest."""
        if not isinstance(text, str):
            raise ValueError(f'A metric must be a name such as "eval_return", not {text!r}.')
        name = text.strip().removeprefix("-")
        return cls(name, 1 if name == text.strip() else -1)

    @classmethod
    def among(cls, text: Any, names: Iterable[Any], kind: str = "metric") -> Self:
        """Like `of`, for one of these metrics. None is the first of `SCORES` among them."""
        names = list(map(str, names))
        if text is None:
            text = next((x for x in SCORES if x.removeprefix("-") in names), "eval_return")
        name, sign = cls.of(text)
        return cls(match_name(name, names, kind), sign)

    @classmethod
    def read(cls, text: Any, algo: Algorithm[Any], env: Env) -> Self:
        """Like `of`, for one of the metrics that this pair has and that can rank its runs."""
        kind = f"metric of {type(algo).__name__} on {env.name}"
        found = cls.among(text, stages.metric_names(algo, env), kind)
        check_ranks(found.metric, env)
        return found

    def merit(self, history: dict[str, Any]) -> Any:
        """Return a number for each point that is higher if it is better, and -inf if it is void."""
        value = history[self.metric]
        xp = jnp if isinstance(value, jax.Array) else np
        value = self.sign * xp.asarray(value)
        return xp.where(xp.isnan(value) | xp.asarray(history["diverged"]), -np.inf, value)

    def __str__(self) -> str:
        return "-" * (self.sign < 0) + self.metric


def check_ranks(metric: str, env: Env) -> None:
    """Refuse a sum of returns in which one agent's gain is another's loss."""
    groups = list(env.spec.groups)
    sums = {"eval_return": groups, "train_return": groups}
    sums |= {f"eval_return_{group}": [group] for group in groups}
    if not groups or env.spec.cooperative or metric not in sums or holds_tracers(env):
        return
    with jax.core.eval_context():  # `evolve` may be under `jit`.
        played = played_metrics(*seat("random", env, False), jax.random.key(0), _EPISODES)
        returns = jax.device_get(played["return"])

    def cancels(among: list[str]) -> bool:
        each = np.concatenate([returns[group] for group in among], axis=1)
        return bool(np.ptp(each.sum(axis=1)) < 1e-4 * np.ptp(each))

    if cancels(sums[metric]):
        others = [f"eval_return_{group}" for group in groups if not cancels([group])]
        way_out = " or ".join(others) or "one that jrl.wrappers.track gathers"
        raise ValueError(
            f"{metric} cannot rank runs on {env.name}, where the agents' returns always have the "
            f"same sum. Name another metric: {way_out}."
        )
