"""What a point of the history measures."""

from typing import Any

import jax.numpy as jnp
from jax import Array

from jrl.envs import Env
from jrl.regimes.parts.collector import Policy, policy_of
from jrl.regimes.parts.episodes import by_group, totals
from jrl.wrappers.seating import RIVAL


class Evaluation:
    """The means over `eval_episodes` episodes of the greedy policy.

    The loop plays the episodes, so that it can stop among them, and on an env of any kind.
    """

    def policy(self, algo: Any, state: Any) -> Policy:
        """Return who plays: `policy(key, obs, carry)`, which gives a `Decision`."""
        return policy_of(algo, state, explore=False)

    def scores(
        self, algo: Any, env: Env, key: Array, state: Any, episodes: dict[str, Any]
    ) -> dict[str, Array]:
        """Return scalars, with a `"return"` among them. The history has each as `eval_<name>`.

        `episodes` has the `"return"`, the `"length"` and each tracked metric as `[episodes]`. A
        team's return is `{group: [episodes, agents]}`.
        """
        means = {name: x.mean(dtype=jnp.float32) for name, x in totals(episodes).items()}
        means |= {f"return_{k}": x.mean() for k, x in by_group(episodes["return"]).items()}
        # Against several opponents, there is also the return against each.
        if len(lineups := list((env._rivals or {}).values())) == 1 < len(lineups[0].names):
            for number, label in enumerate(lineups[0].labels):
                met = episodes[RIVAL] == number
                means[f"return_{label}"] = totals(episodes)["return"].mean(where=met)
        return means
