"""The one off-policy actor-critic, of which DDPG, MADDPG and all their kin are settings."""

from functools import partial
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array
from jax.typing import ArrayLike

from jrl.algorithms.base.algorithm import OffPolicy
from jrl.algorithms.base.state import Decision, Lesson, State
from jrl.algorithms.parts.actors import Actor
from jrl.algorithms.parts.team_view import TeamView
from jrl.distributions import output_size
from jrl.networks.actor_critic import ActorNetwork, build_critic
from jrl.networks.config import Encoder
from jrl.networks.encoders import build_encoder, init_params
from jrl.schedules import Clock
from jrl.settings import Finite, LearningRate, NonNegative, Positive, Size, setting
from jrl.spaces import Box, Spec, zeros
from jrl.spaces.conforming import conform, conform_batch
from jrl.spaces.definitions import parts, width
from jrl.transition import Transition
from jrl.updates import Learner, Team, team_update, temperature_update
from jrl.updates.actors import apply_group
from jrl.updates.discount import discounts
from jrl.updates.learner import Metrics
from jrl.updates.team import Critic, for_each_agent, world_state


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

    actor_encoder: Encoder | None = setting(None, "The actor's encoder: a config or a Flax module.")
    critic_encoder: Encoder | None = setting(
        None, "The critic's encoder: a config or a Flax module."
    )
    actor_learning_rate: LearningRate | None = setting(1e-3, "The actors' step size.")
    critic_learning_rate: LearningRate | None = setting(2e-3, "The critics' step size.")
    use_proper_time_limits: bool = setting(True, "Bootstrap through time limits.")
    logit_penalty: NonNegative = setting(1e-3, "On actors' squared outputs, against saturation.")
    exploration_noise: NonNegative = setting(0.2, "Gaussian noise on deterministic actions.")
    twin: bool = setting(False, "Keep two critics, and bootstrap from the lower.")
    policy_delay: Size = setting(1, "Critic steps for each step of the actors and targets.")
    target_noise: NonNegative | None = setting(None, "Gaussian noise on the next action.")
    target_noise_clip: NonNegative = setting(0.5, "The bound of that noise.")
    soft: bool = setting(False, "Use stochastic actors that are rewarded for entropy, as in SAC.")
    temperature: Positive = setting(0.1, "If soft, the weight on entropy at the start.")
    temperature_rate: NonNegative = setting(1e-3, "The step size of that weight. 0 fixes it.")
    target_entropy: Finite | None = setting(None, "What that weight aims for, for each agent.")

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

    def _actors(self, view: TeamView) -> dict[str, Actor]:
        """Return each group's actor, in the order of the groups."""
        return {group: self._actor(view, group) for group in view.groups}

    def _actor(self, view: TeamView, group: str) -> Actor:
        space = view.agent_action(group)
        encoder = build_encoder(self.actor_encoder, view.agent_observation(group))
        network = ActorNetwork(encoder, output_size(space) if self.soft else width(space))
        noise = self.exploration_noise, self.target_noise, self.target_noise_clip
        return Actor(network, space, self.soft, self.logit_penalty, *noise)

    def _q_function(self, view: TeamView) -> Critic:
        """Return one agent's or the whole team's critic, with a last axis of two if `twin`."""
        apply = build_critic(self.critic_encoder, view.state_spaces()).apply
        apply = jax.vmap(apply, (0, None, None), 1) if self.twin else apply
        return lambda params, state, action: apply(params, view.unwrap(state), view.join(action))

    def initial_state(self, key: Array, spec: Spec, clock: Clock) -> ActorCriticState:
        view, teamwork = TeamView(spec), self._teamwork
        agents = sum(view.groups.values())
        critic_key, *actor_keys = jax.random.split(key, 1 + len(view.groups))
        actors = {}
        for (group, actor), actor_key in zip(self._actors(view).items(), actor_keys, strict=True):
            copies = 1 if teamwork.share_parameters else view.groups[group]
            spaces = view.agent_observation(group)
            actors[group] = _init_copies(actor.network, actor_key, [copies], spaces)
        critic = _init_copies(
            build_critic(self.critic_encoder, view.state_spaces()),
            critic_key,
            [agents] * teamwork.per_agent + [2] * self.twin,
            view.state_spaces(),
            view.join(view.encode(zeros(spec.action, 2))),
        )
        options = {"per_agent": teamwork.per_agent, "actor_targets": not self.soft}
        team = Team.create(actors, critic, **self._optimizers(clock), **options)
        log_temperature = jnp.full(agents, jnp.log(self.temperature), jnp.float32)
        temperature = Learner.create(log_temperature, optax.adam(self.temperature_rate), False)
        return ActorCriticState(
            spec, clock, team, temperature if self.soft else None, jnp.uint32(0)
        )

    def policy(
        self, key: Array, state: ActorCriticState, obs: Any, carry: Any, explore: bool
    ) -> Decision:
        view, choices = TeamView(state.spec), {}
        seen, keys = view.observe(obs)["agents"], jax.random.split(key, len(view.groups))
        for (group, actor), group_key in zip(self._actors(view).items(), keys, strict=True):
            choose, params = partial(actor.choose, explore=explore), state.team.actors[group].params
            choices[group] = apply_group(choose, params, seen[group], group_key)
        return Decision(view.ungrouped(choices))

    def q_values(self, state: ActorCriticState, obs: Any, action: Any) -> Any:
        """Return the critic's values `[batch]` of the environment's `action`, the lower if `twin`.

        Where agents have their own critics or world states, return `{group: [batch, agents]}`.
        """
        view = TeamView(state.spec)
        obs = conform_batch(obs, state.spec.observation, "obs")
        action = conform(action, state.spec.action, jax.tree.leaves(obs)[0].shape[:1], "action")
        q = self._critic(view, state.team.critic.params, view.observe(obs), view.encode(action))
        q = q.min(axis=-1) if self.twin else q
        return q if q.ndim == 1 else view.split(q)

    def learn(
        self, key: Array, state: ActorCriticState, batch: Transition
    ) -> tuple[ActorCriticState, Metrics]:
        view, teamwork = TeamView(state.spec), self._teamwork
        actors, agents = self._actors(view), sum(view.groups.values())
        batch, gamma = self.fold(batch)
        batch = view.transition(batch)
        clock, tau = self.target_step(state.clock)
        key, order_key = jax.random.split(key)
        due = self.policy_delay == 1 or (state.updates + 1) % self.policy_delay == 0
        temperature, critic = state.temperature, partial(self._critic, view)
        discount = discounts(batch, gamma, self.use_proper_time_limits)
        lesson = Lesson(jax.random.fold_in(order_key, 2), state, batch, discount, critic, critic)
        team, metrics = team_update(
            key,
            state.team,
            batch,
            actors={group: actor.sample for group, actor in actors.items()},
            next_actors={group: actor.sample_next for group, actor in actors.items()},
            critic=self._q_function(view),
            **self._optimizers(clock),
            gamma=gamma,
            tau=tau,
            teammate_actions=teamwork.teammate_actions,
            order=jax.random.permutation(order_key, agents) if teamwork.sequential else None,
            twin=self.twin,
            temperature=None if temperature is None else jnp.exp(temperature.params),
            use_proper_time_limits=self.use_proper_time_limits,
            actors_due=due,
            adjust_target=partial(self.adjust_target, lesson),
            extra_loss=partial(self.extra_loss, lesson),
            extra_actor_loss=partial(self.extra_actor_loss, lesson),
        )
        # Scaled so that the mean over all updates is the mean over those that moved the actors.
        metrics["actor_loss"] = metrics["actor_loss"].mean() * self.policy_delay
        entropy = metrics.pop("entropy")
        if temperature is not None:
            target = self._target_entropy(view, batch.obs["agents"])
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

    def _critic(self, view: TeamView, params: Any, obs: Any, action: dict[str, Array]) -> Array:
        """Return the values of observations and actions in the terms of `view`."""
        world, own_state = world_state(obs, view.groups)
        critic = for_each_agent(self._q_function(view), self._teamwork.per_agent, own_state)
        return critic(params, world, action)

    def _target_entropy(self, view: TeamView, obs: dict[str, Any]) -> Any:
        if self.target_entropy is not None:
            return self.target_entropy
        targets = [actor.target_entropy(obs[group]) for group, actor in self._actors(view).items()]
        return jnp.repeat(jnp.array(targets, jnp.float32), np.array(list(view.groups.values())))

    def _optimizers(self, clock: Clock) -> dict[str, Any]:
        return {
            "actor_optimizer": self.transform(self.actor_learning_rate, clock),
            "critic_optimizer": self.transform(self.critic_learning_rate, clock),
        }


def _init_copies(network: Any, key: Array, copies: list[int], *inputs: Any) -> Any:
    """Return params with the leading axes `copies`, each copy from a key of its own."""
    if not copies:
        return init_params(network, key, *inputs)
    keys = jax.random.split(key, copies[0])
    return jax.vmap(lambda key: _init_copies(network, key, copies[1:], *inputs))(keys)
