"""HAPPO's update: PPO for one agent after another."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.typing import ArrayLike

from jrl.core.inputs import as_int
from jrl.distributions import distribution
from jrl.masks import action_mask
from jrl.updates.groups import first_agents, in_turns, put, take
from jrl.updates.learner import Learner, Metrics, TrainApply
from jrl.updates.ppo import PPOBatch, ppo_update, standardized, without_noise
from jrl.updates.shuffle import shuffled


def sequential_ppo_update(
    key: Array,
    learners: dict[str, Learner],
    batch: Mapping[str, PPOBatch],
    order: Array,
    *,
    actors: Mapping[str, Callable[[Any, Any], Array]],
    spaces: Mapping[str, Any],
    optimizer: optax.GradientTransformation,
    n_epochs: int = 1,
    batch_size: int | None = None,
    clip_range: ArrayLike = 0.2,
    ent_coef: ArrayLike = 0.0,
    normalize_advantage: bool = True,
    alive: Mapping[str, Array] | None = None,
    sequence_length: int = 1,
    train_actors: Mapping[str, TrainApply] | None = None,
    extra_loss: Callable[[str, PPOBatch, Any], tuple[Any, Metrics]] | None = None,
) -> tuple[dict[str, Learner], Metrics]:
    """Let each agent take all its PPO steps in turn (Kuba et al., 2022).

    After its turn, an agent's new-over-old probability ratio multiplies the advantages of those
    that follow.

    Args:
        key: For shuffling.
        learners: Each group's learner, with params `[copies, ...]` and a `stacked` optimizer.
        batch: Each group's whole rollout, with leaves `[rows, agents, ...]`.
        order: A permutation of the agents' numbers, which run through the groups of `actors`.
        actors: Each group's `apply(params, obs) -> outputs`, for one agent.
        spaces: One agent's action space for each group, as `ppo_update` takes it.
        optimizer: The transform for one agent.
        n_epochs, batch_size: Each agent's passes, and the rows in one of its steps. None is all.
        clip_range, ent_coef: As in `ppo_update`.
        normalize_advantage: Standardise each agent's advantages, before any ratio multiplies them.
        alive: `{group: [rows, agents]}`. A dead agent learns nothing, and its ratio is 1.
        sequence_length: Runs of this many rows stay together, for actors with memory.
        train_actors: Used in place of `actors` under the gradient. Each takes a key last, and
            also returns its new collections.
        extra_loss: `extra_loss(group, rows, params) -> (scalar, metrics)`, added to a step's loss.

    Returns:
        The learners, and the means of `ppo_update`'s metrics for each agent, `[agents]`.
    """
    batch = {group: PPOBatch(*jax.tree.map(jnp.asarray, batch[group])) for group in actors}
    firsts = first_agents({group: each.advantage for group, each in batch.items()}, actors)
    rows, epochs = len(batch[next(iter(actors))].advantage), as_int(n_epochs, "n_epochs", minimum=1)
    size = rows if batch_size is None else as_int(batch_size, "batch_size", minimum=1, limit=rows)

    def batches(key: Array) -> Array:
        runs = shuffled(key, rows // sequence_length)[:, None] * sequence_length
        chosen = (runs + jnp.arange(sequence_length, dtype=runs.dtype)[None]).ravel()
        return chosen[: rows // size * size].reshape(-1, size)

    def turn(group: str, member: Array, before: Any) -> tuple[Any, Metrics]:
        (learners, factor), actor = before, actors[group]
        train = train_actors[group] if train_actors else lambda p, obs, _: (actor(p, obs), {})
        living = jnp.ones(batch[group].advantage.shape) if alive is None else alive[group]
        whole = batch[group], jnp.asarray(living, jnp.float32)
        own, living = jax.tree.map(lambda x: x[:, 0], take(whole, member, axis=1))
        if normalize_advantage:
            advantage = standardized(without_noise(own, living).advantage, own.target, living)
            own = own._replace(advantage=advantage)
        own = own._replace(advantage=factor * own.advantage)

        def step(learner: Learner, inputs: tuple[Array, Array]) -> tuple[Learner, Metrics]:
            some, weight = jax.tree.map(lambda x: x[inputs[0]], (own, living))
            return actor_update(
                learner,
                some,
                weight,
                lambda params, obs: train(params, obs, inputs[1]),
                optimizer=optimizer,
                space=spaces[group],
                clip_range=clip_range,
                ent_coef=ent_coef,
                normalize_advantage=False,
                extra_loss=extra_loss and partial(extra_loss, group, some),
            )

        shuffle_key, step_key = jax.random.split(jax.random.fold_in(key, firsts[group] + member))
        chosen = jax.vmap(batches)(jax.random.split(shuffle_key, epochs)).reshape(-1, size)
        # With shared params, every member's turn moves the one copy.
        learner = jax.tree.map(lambda x: x[0], take(learners[group], member))
        learner, metrics = jax.lax.scan(
            step, learner, (chosen, jax.random.split(step_key, len(chosen)))
        )
        policy = distribution(spaces[group], actor(learner.params, own.obs), action_mask(own.obs))
        ratio = jnp.where(living, jnp.exp(policy.log_prob(own.action) - own.log_prob), 1)
        moved = put(learners[group], jax.tree.map(lambda x: x[None], learner), member)
        return (learners | {group: moved}, factor * ratio), jax.tree.map(jnp.mean, metrics)

    (learners, _), metrics = in_turns(
        turn, (dict(learners), jnp.ones(rows, jnp.float32)), order, firsts
    )
    return learners, metrics


def actor_update(
    learner: Learner, batch: PPOBatch, alive: Array, train_apply: TrainApply, **options: Any
) -> tuple[Learner, Metrics]:
    """Take `ppo_update`'s step for an actor with no value, on the rows in which it is `alive`."""

    def with_no_value(params: Any, obs: Any) -> tuple[Any, Any]:
        outputs, collections = train_apply(params, obs)
        return (outputs, None), collections

    def apply(params: Any, obs: Any) -> Any:
        return with_no_value(params, obs)[0]

    weight = alive / jnp.maximum(alive.mean(), 1e-30)
    return ppo_update(
        learner, batch, apply=apply, train_apply=with_no_value, weight=weight, **options
    )
