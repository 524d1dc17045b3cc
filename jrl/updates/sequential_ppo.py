"""HAPPO's update: PPO for one agent after another."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.typing import ArrayLike

from jrl.core.inputs import as_int
from jrl.distributions import distribution
from jrl.masks import action_mask
from jrl.transition import Transition, share
from jrl.updates.groups import first_agents, in_turns, put, take
from jrl.updates.learner import Learner, Metrics
from jrl.updates.ppo import PPOBatch, normalized, ppo_update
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
) -> tuple[dict[str, Learner], Metrics]:
    """Let each agent take all its PPO steps in turn (Kuba et al., 2022).

    The ratio of an agent's probabilities after and before its turn multiplies the advantages of
    those that follow.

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

    Returns:
        The learners, and the means of `ppo_update`'s metrics for each agent, `[agents]`.
    """

    def steps_of(group: str) -> Transition:
        obs, action, log_prob, advantage, target = jax.tree.map(jnp.asarray, batch[group])
        weight = jnp.float32(alive[group]) if alive else jnp.ones(target.shape)
        extras = {"log_prob": log_prob, "advantage": advantage, "target": target, "weight": weight}
        return Transition(obs, action, None, None, None, extras=extras)

    def step(group: str, learner: Learner, own: Transition, _: Array) -> Any:
        old, weight = own.extras, own.extras["weight"]
        return ppo_update(
            learner,
            PPOBatch(own.obs, own.action, old["log_prob"], old["advantage"], old["target"]),
            apply=lambda params, obs: (actors[group](params, obs), None),
            optimizer=optimizer,
            clip_range=clip_range,
            ent_coef=ent_coef,
            normalize_advantage=False,
            weight=share(weight, weight.mean()),
            space=spaces[group],
        )

    def log_prob(group: str, params: Any, own: Transition) -> Array:
        outputs = actors[group](params, own.obs)
        return distribution(spaces[group], outputs, action_mask(own.obs)).log_prob(own.action)

    steps, rows = {g: steps_of(g) for g in actors}, len(batch[next(iter(actors))].target)
    size = rows if batch_size is None else as_int(batch_size, "batch_size", minimum=1, limit=rows)
    turns = Turns(step, log_prob, as_int(n_epochs, "n_epochs", 1), size, normalize_advantage)
    return turns.take(key, learners, steps, order)


class Turns(NamedTuple):
    """HAPPO's turns. A row may be one step, or a sequence with a further axis.

    Attributes:
        step: `step(group, learner, rows, key)` gives one agent's learner and metrics.
        log_prob: `log_prob(group, params, rows)` gives that of its actions.
        batch_size: The rows of one step.
    """

    step: Callable[..., tuple[Learner, Metrics]]
    log_prob: Callable[[str, Any, Transition], Array]
    n_epochs: int
    batch_size: int
    normalize_advantage: bool

    def take(self, key: Array, learners: Any, steps: dict[str, Transition], order: Array) -> Any:
        """Return the learners and metrics `[agents]`, from each group's `[rows, agents, ...]`.

        Their extras hold `"advantage"`, `"target"`, and a `"weight"` that is 0 for the dead.
        """
        weights = {group: own.extras["weight"] for group, own in steps.items()}
        firsts = first_agents(weights)

        def turn(group: str, member: Array, before: Any) -> tuple[Any, Metrics]:
            learners, factor = before
            own = jax.tree.map(lambda x: x[:, 0], take(steps[group], member, axis=1))
            advantage, weight = own.extras["advantage"], own.extras["weight"]
            if self.normalize_advantage:
                advantage = normalized(advantage, own.extras["target"], weight)
            own = own.replace(extras=own.extras | {"advantage": factor * advantage})
            # With shared params, every member's turn moves the one copy.
            old = jax.tree.map(lambda x: x[0], take(learners[group], member))
            keys = jax.random.split(jax.random.fold_in(key, firsts[group] + member))
            step = partial(self.step, group)
            new, metrics = in_epochs(keys, step, old, own, self.n_epochs, self.batch_size)
            gain = self.log_prob(group, new.params, own) - self.log_prob(group, old.params, own)
            moved = {group: put(learners[group], jax.tree.map(lambda x: x[None], new), member)}
            return (learners | moved, factor * jnp.where(weight, jnp.exp(gain), 1)), metrics

        start = dict(learners), jnp.ones_like(next(iter(weights.values()))[:, 0])
        (learners, _), metrics = in_turns(turn, start, order, firsts)
        return learners, metrics


def in_epochs(keys: Any, step: Any, value: Any, rows: Any, n_epochs: int, size: int) -> Any:
    """Apply `step(value, some rows, key) -> (value, metrics)` in shuffled passes. Average those.

    Of the two `keys`, the first shuffles.
    """
    count, (shuffle_key, step_key) = len(jax.tree.leaves(rows)[0]), keys
    orders = jax.vmap(partial(shuffled, count=count))(jax.random.split(shuffle_key, n_epochs))
    chosen = orders[:, : count // size * size].reshape(-1, size)

    def one(value: Any, inputs: tuple[Array, Array]) -> Any:
        return step(value, jax.tree.map(lambda x: x[inputs[0]], rows), inputs[1])

    value, metrics = jax.lax.scan(one, value, (chosen, jax.random.split(step_key, len(chosen))))
    return value, jax.tree.map(jnp.mean, metrics)
