"""What earlier releases learned otherwise, and no later one can learn again.

Each case ends the sentence "It was begun by jrl 0.2, which ...".
"""

import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from jrl.algorithms import HAPPO, Algorithm
from jrl.envs import Env
from jrl.envs.adapters.from_gymnax import has_finite_horizon
from jrl.envs.env import is_on_host
from jrl.storage.migrations.formats import RELEASES


def check_learns_alike(
    directory: Path, stored: dict[str, Any], algo: Algorithm[Any] | None, env: Env
) -> None:
    """Refuse more work beside that with the description `stored`, on `env` as that knew it.

    Without an `algo`, only the task has to be the same.
    """
    for note in corrections(algo, env, stored["edition"]):
        raise ValueError(
            f"{directory} was begun by jrl {RELEASES[stored['edition']]}, which {note}. New work "
            "would learn otherwise, so choose another directory for it. What is there still opens."
        )


def corrections(algo: Algorithm[Any] | None, env: Env, edition: int) -> Iterator[str]:
    """Yield what the release of that edition did otherwise with these settings."""
    of_algorithm = () if algo is None else _of_algorithm(algo, env, edition)
    return itertools.chain(_of_env(env, edition), of_algorithm)


def has_one_flag(env: Env) -> bool:
    """Whether it is a user's env whose `step` gives five values."""
    # It imports gymnax, which starts the JAX backend.
    from jrl.envs.adapters.from_old_gymnax import FromOldGymnax

    return type(env.source) is FromOldGymnax


def _of_algorithm(algo: Algorithm[Any], env: Env, edition: int) -> Iterator[str]:
    if edition <= 1:
        if getattr(algo, "normalize_rewards", False):
            yield "clipped normalised rewards"
        if getattr(algo, "normalize_advantage", False):
            yield "magnified advantages that were only noise"
        if getattr(algo, "prioritized_replay", False) and hasattr(algo, "actor_encoder"):
            yield "left importance weights out of the actors' loss"
    if edition <= 2:
        if env.spec.team and "alive" in env.spec.observation:
            yield "learned from what dead agents see"
        if isinstance(algo, HAPPO) and algo.share_parameters:
            yield "took HAPPO's ratios to the rollout's policy"


def _of_env(env: Env, edition: int) -> Iterator[str]:
    if edition <= 1 and has_finite_horizon(env.source):
        yield f"bootstrapped past the last step of {env.name}"
    if edition <= 2:
        if is_on_host(env):
            yield from _of_python_env(env)
        elif env.spec.literal and env.spec.team:
            yield f"paid each agent of {env.name} the whole of its team's reward"
        elif env.spec.literal:
            yield f"dropped the wrappers of {env.name}"
        elif has_one_flag(env):
            yield f"could take the time limit of {env.name} for a true end"


def _of_python_env(env: Env) -> Iterator[str]:
    if env.source.stacks_frames:
        yield f"did not press fire after a lost life in {env.name}"
    if env.spec.literal:
        yield f"left to {env.name} its normalising, its clipping or a mask that came late"
    if env.source.terms.scored:
        yield f"scored {env.name} by the rewards that its wrappers pay for learning"
    if env.source.terms.reseeded:
        yield f"let {env.name} forget its seed"
