"""The one off-policy actor-critic, of which DDPG, MADDPG and all their kin are settings."""

from functools import partial
from typing import Any, ClassVar, Literal, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array
from jax.typing import ArrayLike

from jrl.algorithms.base.algorithm import OffPolicy
from jrl.algorithms.base.state import Decision, Lesson, State, inner, read
from jrl.algorithms.parts.actors import Actor
from jrl.algorithms.parts.critics import Critics
from jrl.algorithms.parts.sequences import Sequences, remember, window_of, windows_in_batch
from jrl.algorithms.parts.team_networks import TeamNetworks
from jrl.algorithms.parts.team_view import TeamView
from jrl.distributions import output_size
from jrl.networks.actor_critic import ActorNetwork, build_critic
from jrl.networks.config import Encoder
from jrl.networks.encoders import build_encoder
from jrl.networks.modes import collections_of
from jrl.networks.recurrent import memory_like
from jrl.schedules import Clock
from jrl.settings import (
    Chance,
    Count,
    Finite,
    LearningRate,
    NonNegative,
    Plural,
    Positive,
    Size,
    setting,
)
from jrl.spaces import Box, Spec
from jrl.spaces.conforming import conform
from jrl.spaces.definitions import parts, width
from jrl.transition import Transition
from jrl.updates import Learner, Team, team_update, temperature_update
from jrl.updates.discount import discounts
from jrl.updates.learner import Metrics


class ActorCriticState(State):
    """The team's learners, each agent's log temperature if `soft`, and the count of updates."""

    team: Team
    temperature: Learner | None
    updates: Array


class Teamwork(NamedTuple):
    """The choices that only arise with several agents."""

    per_agent: bool = False
    share_parameters: bool = False
    sequential: bool = False
    teammate_actions: Literal["buffer", "policy"] = "buffer"


class ActorCritic(OffPolicy[ActorCriticState]):
    """Actors that climb a learned Q function. Noise is in units of half the action range."""

    takes_memory: ClassVar[bool] = True
    _has_targets: ClassVar[bool] = True

    actor_encoder: Encoder | None = setting(None, "The actor's encoder: a config or a Flax module.")
    critic_encoder: Encoder | None = setting(
        None, "The critic's encoder. Left out, it has memory if the actor's has."
    )
    actor_learning_rate: LearningRate | None = setting(1e-3, "The actors' step size.")
    critic_learning_rate: LearningRate | None = setting(2e-3, "The critics' step size.")
    use_proper_time_limits: bool = setting(True, "Bootstrap through time limits.")
    logit_penalty: NonNegative = setting(1e-3, "On actors' squared outputs, against saturation.")
    exploration_noise: NonNegative = setting(0.2, "Gaussian noise on deterministic actions.")
    twin: bool = setting(False, "Keep two critics, and bootstrap from the lower.")
    critic_dropout: Chance | None = setting(
        None, "Dropout in the layers that read the action, for targets and actors too, as in DroQ."
    )
    policy_delay: Size = setting(1, "Critic steps for each step of the actors and targets.")
    target_noise: NonNegative | None = setting(None, "Gaussian noise on the next action.")
    target_noise_clip: NonNegative = setting(0.5, "The bound of that noise.")
    soft: bool = setting(False, "Use stochastic actors that are rewarded for entropy, as in SAC.")
    temperature: Positive = setting(0.1, "If soft, the weight on entropy at the start.")
    temperature_rate: NonNegative = setting(1e-3, "The step size of that weight. 0 fixes it.")
    target_entropy: Finite | None = setting(None, "What that weight aims for, for each agent.")
    sequence_length: Plural = setting(16, "With memory, the steps of a sequence that are learned.")
    burn_in: Count = setting(4, "With memory, the steps before those that only refresh the carry.")

    @property
    def _teamwork(self) -> Teamwork:
        return Teamwork()

    def validate(self) -> None:
        super().validate()
        if self.soft and self.target_noise is not None:
            raise ValueError("target_noise excludes soft, whose next action is already random.")
        if self.policy_delay > 1 and self.target_update_interval is not None:
            raise ValueError(
                "target_update_interval excludes policy_delay, which sets when the targets move."
            )

    def check_spec(self, spec: Spec) -> None:
        super().check_spec(spec)
        view = TeamView(spec)
        view.state_spaces()
        for space in parts(spec.action):
            if isinstance(space, Box) and not space.bounded:
                raise ValueError(
                    f"{type(self).__name__} scales its actions to their bounds, but {spec.name} "
                    f"has the unbounded {space}. Give its action_space finite bounds."
                )

    @property
    def window(self) -> int:
        return window_of(self)

    @property
    def samples(self) -> int:
        return windows_in_batch(self)

    def initial_state(self, key: Array, spec: Spec, clock: Clock) -> ActorCriticState:
        networks, teamwork = self._networks(spec, key), self._teamwork
        actors, critic = networks.init(key, teamwork.share_parameters)
        team = Team.create(
            actors,
            critic,
            **self._optimizers(clock),
            per_agent=teamwork.per_agent,
            actor_targets=self._has_targets and not self.soft,
            critic_target=self._has_targets,
            collections=collections_of(critic, *actors.values()),
        )
        log_temperature = jnp.full(networks.view.agents, jnp.log(self.temperature), jnp.float32)
        temperature = Learner.create(log_temperature, optax.adam(self.temperature_rate), False)
        return ActorCriticState(
            spec, clock, team, temperature if self.soft else None, jnp.uint32(0)
        )

    def policy(
        self, key: Array, state: ActorCriticState, obs: Any, carry: Any, explore: bool
    ) -> Decision:
        action, after = self._networks(state.spec, key).act(key, state.team, explore, obs, carry)
        return Decision(action, after, remember(carry, after) or None)

    def q_values(self, state: ActorCriticState, obs: Any, action: Any, carry: Any = None) -> Any:
        """Return the critic's values `[batch]` of the environment's `action`, the lower if `twin`.

        Where agents have their own critics or world states, return `{group: [batch, agents]}`.
        A critic's memory is in the `carry` of an `act` that explores.
        """
        obs, networks = read(state, obs), self._networks(inner(state).spec, jax.random.key(0))
        action = conform(action, state.spec.action, jax.tree.leaves(obs)[0].shape[:1], "action")
        view = networks.view
        obs = networks.recalled(view.observe(obs), carry)
        q = networks.critics.values(state.team.critic.params, obs, view.encode(action))
        q = self._one_value(q)
        return q if q.ndim == 1 else view.split(q)

    def learn(
        self, key: Array, state: ActorCriticState, batch: Transition
    ) -> tuple[ActorCriticState, Metrics]:
        networks, teamwork = self._networks(state.spec, key), self._teamwork
        actors, critics, agents = networks.actors, networks.critics, networks.view.agents
        gamma: Any
        if self.recurrent:
            sequences = Sequences(batch, self.burn_in, self.n_step, self.gamma)
            batch, gamma = networks.rows(key, state.team, sequences), sequences.gamma
        else:
            batch, gamma = self.fold(batch)
            batch = networks.view.transition(batch)
        clock, tau = self.target_step(state.clock)
        key, order_key = jax.random.split(key)
        due = self.policy_delay == 1 or (state.updates + 1) % self.policy_delay == 0
        temperature, critic = state.temperature, critics.values
        discount = discounts(batch, gamma, self.use_proper_time_limits)
        lesson = Lesson(jax.random.fold_in(order_key, 2), state, batch, discount, critic, critic)
        team, metrics = team_update(
            key,
            state.team,
            batch,
            actors={group: actor.sample for group, actor in actors.items()},
            next_actors={group: actor.sample_next for group, actor in actors.items()},
            train_actors={group: actor.train for group, actor in actors.items()},
            critic=critics.one,
            train_critic=critics.train,
            **self._optimizers(clock),
            gamma=gamma,
            tau=tau,
            teammate_actions=teamwork.teammate_actions,
            order=jax.random.permutation(order_key, agents) if teamwork.sequential else None,
            **self._critic_rule(),
            temperature=None if temperature is None else jnp.exp(temperature.params),
            use_proper_time_limits=self.use_proper_time_limits,
            actors_due=due,
            adjust_target=partial(self.adjust_target, lesson),
            extra_loss=partial(self.extra_loss, lesson),
            extra_actor_loss=partial(self.extra_actor_loss, lesson),
        )
        if self.recurrent:
            metrics["td_error"] = sequences.by_window(metrics["td_error"])
        # Scaled so that the mean over all updates is the mean over those that moved the actors.
        metrics["actor_loss"] = metrics["actor_loss"].mean() * self.policy_delay
        entropy = metrics.pop("entropy")
        if temperature is not None:
            target = self._target_entropy(networks, batch.obs["agents"])
            if batch.weight is not None:
                target *= batch.weight.mean()  # As the rows' entropies are weighted.
            optimizer = optax.adam(self.temperature_rate)
            tuned = temperature_update(temperature, entropy, target, optimizer=optimizer)
            temperature = jax.tree.map(partial(jnp.where, due), tuned, temperature)
            metrics["entropy"] = entropy.mean() * self.policy_delay
            metrics["temperature"] = jnp.exp(tuned.params).mean()
        return ActorCriticState(state.spec, clock, team, temperature, state.updates + 1), metrics

    def adjust_target(self, lesson: Lesson, target: Array) -> Array:
        """Return what the critic regresses on, given the usual `[batch, agents or 1]`."""
        return target

    def extra_loss(self, lesson: Lesson, params: Any) -> tuple[ArrayLike, Metrics]:
        """Return a scalar to add to the loss of the critic's `params`, and metrics."""
        return 0.0, {}

    def extra_actor_loss(self, lesson: Lesson, action: dict[str, Array]) -> Array:
        """Return `[batch]` to add to an actor's loss, for the joint `action` that it tries."""
        return jnp.zeros_like(lesson.discount)

    def _critic_rule(self) -> dict[str, Any]:
        """Return the arguments of `team_update` that say how critics learn and are followed."""
        return {"twin": self.twin}

    def _one_value(self, outputs: Array) -> Array:
        return outputs.min(axis=-1) if self.twin else outputs

    def _networks(self, spec: Spec, key: Array) -> TeamNetworks:
        view = TeamView(spec)
        actors = {group: self._actor(view, group) for group in view.groups}
        return TeamNetworks(view, actors, self._critics(view, key))

    def _critics(self, view: TeamView, key: Array) -> Critics:
        encoder = self.critic_encoder or memory_like(self.actor_encoder)
        network = build_critic(encoder, view.state_spaces()).clone(dropout=self.critic_dropout)
        return Critics(network, view, 2 if self.twin else None, self._teamwork.per_agent, key)

    def _actor_encoder(self, spaces: Any) -> nn.Module:
        return build_encoder(self.actor_encoder, spaces)

    def _actor(self, view: TeamView, group: str) -> Actor:
        space = view.agent_action(group)
        encoder = self._actor_encoder(view.agent_observation(group))
        network = ActorNetwork(encoder, output_size(space) if self.soft else width(space))
        noise = self.exploration_noise, self.target_noise, self.target_noise_clip
        return Actor(network, space, self.soft, self.logit_penalty, *noise)

    def _target_entropy(self, networks: TeamNetworks, obs: dict[str, Any]) -> Any:
        if self.target_entropy is not None:
            return self.target_entropy
        targets = [actor.target_entropy(obs[group]) for group, actor in networks.actors.items()]
        sizes = np.array(list(networks.view.groups.values()))
        return jnp.repeat(jnp.array(targets, jnp.float32), sizes)

    def _optimizers(self, clock: Clock) -> dict[str, Any]:
        return {
            "actor_optimizer": self.transform(self.actor_learning_rate, clock),
            "critic_optimizer": self.transform(self.critic_learning_rate, clock),
        }
