"""Proximal policy optimisation for teams, with critics that see the world state."""

from functools import partial
from typing import Any, Literal

import jax
import jax.numpy as jnp
from jax import Array

from jrl.algorithms.ippo import IPPO, joined
from jrl.algorithms.parts.agents import Agents
from jrl.algorithms.parts.recall import Recalled
from jrl.algorithms.parts.team_view import TeamView, check_cooperative
from jrl.settings import setting
from jrl.spaces import Spec
from jrl.transition import Transition
from jrl.updates import sequential_ppo_update
from jrl.updates.learner import Metrics
from jrl.updates.shuffle import shuffled


class MAPPO(IPPO):
    """Multi-agent PPO: local actors and central critics (Yu et al., 2022)."""

    critic: Literal["per_agent", "shared"] = setting(
        "per_agent", "A value for each agent, or one for a cooperative team."
    )

    def check_spec(self, spec: Spec) -> None:
        super().check_spec(spec)
        if self.critic == "shared":
            check_cooperative('critic="shared"', spec, 'critic="per_agent"')
        else:
            TeamView(spec).state_spaces()

    @property
    def _critic_kind(self) -> Literal["own", "per_agent", "shared"]:
        return self.critic


class HAPPO(MAPPO):
    """Heterogeneous-agent PPO: one critic, and actors that take turns (Kuba et al., 2022).

    An agent takes all its epochs before the next begins, so one `update` is on a whole rollout.
    """

    critic: Literal["per_agent", "shared"] = "shared"
    share_parameters: bool = False

    def check_spec(self, spec: Spec) -> None:
        if spec.team:
            check_cooperative(type(self).__name__, spec, "IPPO, MAPPO or IQL")
        super().check_spec(spec)

    @property
    def samples(self) -> int:
        return self.num_envs * self.n_steps // self._length

    @property
    def passes(self) -> int:
        return 1

    def learn(self, key: Array, state: Any, batch: Transition) -> tuple[Any, Metrics]:
        critic_key, order_key, actor_key = jax.random.split(key, 3)
        count, actors, view = len(batch.done), Agents.of(self, state.spec), TeamView(state.spec)
        size = min(self.batch_size // self._length, count)

        def critic_step(state: Any, inputs: tuple[Array, Array]) -> tuple[Any, Metrics]:
            return self._learn_values(inputs[0], state, jax.tree.map(lambda x: x[inputs[1]], batch))

        def batches(key: Array) -> Array:
            return shuffled(key, count)[: count // size * size]

        chosen = jax.vmap(batches)(jax.random.split(critic_key, self.n_epochs)).reshape(-1, size)
        keys = jax.random.split(jax.random.fold_in(critic_key, self.n_epochs), len(chosen))
        state, critic_metrics = jax.lax.scan(critic_step, state, (keys, chosen))

        def train(group: str, params: Any, obs: Any, key: Array) -> Any:
            return actors.one(group, params, self._recut(obs), key, learning=True)[::2]

        def act(group: str, params: Any, obs: Any) -> Array:
            return actors.one(group, params, self._recut(obs), actor_key).outputs

        def extra_loss(group: str, rows: Any, params: Any) -> Any:
            rows = rows._replace(obs=self._recut(rows.obs))
            return self._extra_loss(actor_key, state, group, rows, params)

        rows, alive = self._actor_rows(state, batch)
        moved, metrics = sequential_ppo_update(
            actor_key,
            state.actors,
            rows,
            jax.random.permutation(order_key, view.agents),
            actors={group: partial(act, group) for group in view.groups},
            train_actors={group: partial(train, group) for group in view.groups},
            spaces={group: view.agent_action(group) for group in view.groups},
            optimizer=self.transform(self.learning_rate, state.clock),
            n_epochs=self.n_epochs,
            batch_size=size * self._length,
            clip_range=self.clip_range,
            ent_coef=self._entropy_weight(state.clock),
            normalize_advantage=self.normalize_advantage,
            alive=alive,
            sequence_length=self._length,
            extra_loss=extra_loss,
        )
        return state.replace(actors=moved), joined(
            *jax.tree.map(jnp.mean, (metrics, critic_metrics))
        )

    @property
    def _length(self) -> int:
        return self.sequence_length if self.recurrent else 1

    def _recut(self, inputs: Any) -> Any:
        """Return one agent's inputs as the sequences that a batch has left of them."""
        if not isinstance(seen := inputs["observation"], Recalled):
            return inputs
        shape = len(seen.starts) // self._length, self._length
        return inputs | {"observation": seen.replace(shape=shape)}
