"""The baselines of a comparison: players that are scored, and not trained."""

from collections.abc import Iterable
from typing import Any

import jax

from jrl.algorithms import DQN, Algorithm
from jrl.core.identity import name_of
from jrl.core.inputs import match_name
from jrl.envs import Env
from jrl.experiments.planning.criterion import Criterion, check_ranks
from jrl.experiments.planning.tasks import mean_scores
from jrl.storage.description import Description, describe
from jrl.training import Run


def is_random(given: Any) -> bool:
    return isinstance(given, str) and given.strip().lower() == "random"


def is_baseline(given: Any) -> bool:
    """Whether `given` is `"random"`, a function or a run, where an algorithm might stand."""
    is_script = callable(given) and not isinstance(given, type | Algorithm)
    return is_script or is_random(given) or isinstance(given, Run)


def label_of(player: Any) -> str:
    """Return the label of a baseline that was given none."""
    if isinstance(player, Run):
        return f"Trained {type(player.algo).__name__}"
    name = "Random" if is_random(player) else name_of(getattr(player, "func", player))
    return "Script" if name == "<lambda>" else name


def described(env: Env) -> Description:
    """Return the description of a task. It needs an algorithm, and any will do."""
    return describe(DQN(), env) | {"settings": {}, "given": []}


def scored(
    player: Any, env: Env, seeds: Iterable[int], episodes: int, before: dict[str, Any]
) -> dict[str, Any]:
    """Return a baseline's entry of the record, for `seeds` and those of its entry `before`.

    Nothing can show that a script is as it was, so only random play's scores are taken over.
    """
    terms = {"random": is_random(player), "episodes": episodes}
    known = before["scores"] if terms["random"] and terms.items() <= before.items() else {}
    scores = {
        seed: known.get(seed) or mean_scores(player, env, jax.random.key(int(seed)), episodes)
        for seed in dict.fromkeys([*before.get("scores", ()), *map(str, seeds)])
    }
    return terms | {"env": before.get("env") or described(env), "scores": scores}


def criterion_of(text: Any, entry: dict[str, Any], env: Env) -> Criterion:
    """Like `Criterion.read`, for a baseline's entry."""
    (name, sign), names = (
        Criterion.of(text or "eval_return"),
        list(next(iter(entry["scores"].values()))),
    )
    names += [each.replace("eval_", "train_", 1) for each in names]
    name = match_name(name, names, "metric of a baseline")
    check_ranks(name, env)
    return Criterion(name, sign)
