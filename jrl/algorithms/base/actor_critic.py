"""What DDPG, SAC, MADDPG and their kin share: their networks, and how they act."""

from functools import partial
from operator import attrgetter
from typing import Any, ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jrl.algorithms.base.off_policy import Remembering
from jrl.algorithms.base.state import Appraisal, Decision, Lesson, State, decided, read
from jrl.algorithms.parts.actors import Actor, check_bounded
from jrl.algorithms.parts.agents import Agents, params_of
from jrl.algorithms.parts.practice import Networks, Practice
from jrl.algorithms.parts.steps import Reader, as_windows
from jrl.algorithms.parts.team_view import SOLO, TeamView, split
from jrl.distributions import output_size
from jrl.networks import Encoder, build_encoder
from jrl.networks.calls import WATCHED, Ensemble, FlaxNetwork
from jrl.networks.heads import CriticNetwork, Headed, actor_head, build_critic
from jrl.networks.recurrent import memory_like
from jrl.schedules import Clock
from jrl.settings import Chance, LearningRate, NonNegative, Size, setting
from jrl.spaces import Box, Spec
from jrl.spaces.conforming import conform
from jrl.spaces.definitions import width
from jrl.spaces.spec import keys_of
from jrl.transition import Transition
from jrl.updates import Learner, Team
from jrl.updates.critic import discounts
from jrl.updates.learner import Metrics
from jrl.updates.team import Critics

_OF_ACTORS = "loss", "grad_norm", "outputs"


class ActorCriticState(State):
    """The team's learners, each agent's log temperature if it has one, and the count of updates."""

    team: Team
    temperature: Learner | None
    updates: Array


def of_actors(metrics: Metrics) -> Metrics:
    """Return the metrics of the actors' step as the history names them."""
    return {f"actor_{name}": metrics[name] for name in _OF_ACTORS}


class ActorCritic(Remembering[ActorCriticState]):
    """Actors that climb a learned Q function.

    With memory, the carry is `{"actors": {group: ...}, "critics": ...}`. Critics remember only
    while the policy explores, since only learning needs them.
    """

    _addon_hooks: ClassVar[tuple[str, ...]] = ("actor_loss",)

    num_envs: Size = 4
    actor_encoder: Encoder | None = setting(None, "The actor's encoder: a config or a Flax module.")
    critic_encoder: Encoder | None = setting(
        None, "The critic's encoder. Left out, it has memory if the actor's has."
    )
    actor_learning_rate: LearningRate | None = setting(1e-3, "The actors' step size.")
    critic_learning_rate: LearningRate | None = setting(2e-3, "The critics' step size.")
    use_proper_time_limits: bool = setting(True, "Bootstrap through time limits.")
    logit_penalty: NonNegative = setting(1e-3, "On actors' squared outputs, against saturation.")
    twin: bool = setting(True, "Keep two critics, and bootstrap from the lower.")
    critic_dropout: Chance | None = setting(
        None, "Dropout in the layers that read the action, for targets and actors too, as in DroQ."
    )
    policy_delay: Size = setting(1, "Critic steps for each step of the actors and targets.")

    def validate(self) -> None:
        super().validate()
        if self.policy_delay > 1 and self.target_update_interval is not None:
            raise ValueError(
                "target_update_interval excludes policy_delay, which sets when the targets move."
            )

    def check_spec(self, spec: Spec) -> None:
        super().check_spec(spec)
        TeamView(spec).state_spaces()
        check_bounded(type(self).__name__, spec)

    def initial_state(self, key: Array, spec: Spec, clock: Clock) -> ActorCriticState:
        agents, _, critics = self._networks(spec)
        critic_key, *keys = jax.random.split(key, 1 + len(agents.groups))
        actors = {
            group: self.new_learner(x.init(key), self.actor_learning_rate, clock, is_stack=True)
            for (group, x), key in zip(agents.groups.items(), keys, strict=True)
        }
        if self._noise is None:
            actors = {group: x.replace(target_params=None) for group, x in actors.items()}
        params, per_agent = critics.init(critic_key), critics.per_agent
        critic = self.new_learner(params, self.critic_learning_rate, clock, is_stack=per_agent)
        return ActorCriticState(spec, clock, Team(actors, critic, per_agent), None, jnp.uint32(0))

    def policy(
        self, key: Array, state: ActorCriticState, obs: Any, carry: Any, explore: bool
    ) -> Decision:
        view, (actors, heads, critics) = TeamView(state.spec), self._networks(state.spec)
        obs, team, before = view.observe(obs), state.team, carry or {}
        outputs, kept, _ = actors.step(params_of(team.actors), obs, before.get("actors"), key)
        action = {
            group: heads[group].choose(
                own, outputs[group], obs["agents"][group], explore, self._noise
            )
            for group, own in keys_of(key, heads).items()
        }
        after = {"actors": kept} if actors.recurrent else {}
        if explore and critics.recurrent:
            inputs = obs, view.encode(view.ungrouped(action))
            after["critics"] = critics.step(team.critic.params, inputs, before.get("critics"))[1]
        return decided(view.ungrouped(action), carry, after or None)

    def policy_distribution(self, state: ActorCriticState, obs: Any, carry: Any) -> Any:
        view, (actors, heads, _) = TeamView(state.spec), self._networks(state.spec)
        obs, params = view.observe(obs), params_of(state.team.actors)
        outputs = actors.step(params, obs, (carry or {}).get("actors")).outputs
        if not state.spec.team:
            own = view.ungrouped(outputs), view.ungrouped(obs["agents"])
            return heads[SOLO].distribution(*own, self._noise)
        return {
            g: x.distribution(outputs[g], obs["agents"][g], self._noise) for g, x in heads.items()
        }

    def q_values(self, state: ActorCriticState, obs: Any, action: Any, carry: Any = None) -> Any:
        """Return the critic's values `[batch]` of the environment's `action`, the lower if `twin`.

        Where agents have their own critics or world states, return `{group: [batch, agents]}`.
        A critic's memory is in the `carry` of an `act` that explores.
        """
        obs, view = read(state, obs), TeamView(state.spec)
        action = conform(action, state.spec.action, jax.tree.leaves(obs)[0].shape[:1], "action")
        inputs, critics = (view.observe(obs), view.encode(action)), self._critics(view, None)
        outputs = critics.step(state.team.critic.params, inputs, (carry or {}).get("critics"))[0]
        q = self._value(outputs)
        return split(q, view.groups) if critics.are_apart(inputs[0]) else q[:, 0]

    def appraise(self, state: ActorCriticState, obs: Any) -> Appraisal:
        view, (actors, heads, _) = TeamView(state.spec), self._networks(state.spec)
        obs, team, key = view.observe(obs), state.team, jax.random.key(0)
        outputs, _, acting = actors.step(params_of(team.actors), obs, mode=WATCHED)
        greedy = {
            g: x.choose(key, outputs[g], obs["agents"][g], False, None) for g, x in heads.items()
        }
        inputs, critics = (obs, view.encode(view.ungrouped(greedy))), self._critics(view, None)
        outputs, _, judging = critics.step(team.critic.params, inputs, mode=WATCHED)
        q = self._value(outputs)
        value = q.sum(axis=1) if team.per_agent else q.mean(axis=1)
        return Appraisal(value, (acting, judging), self.use_proper_time_limits)

    def extra_actor_loss(self, lesson: Lesson, action: dict[str, Array]) -> Array:
        """A hook: return `[batch]` to add to an actor's loss, for the joint `action` it tries."""
        return jnp.zeros_like(lesson.discount)

    def _practice(self, key: Array, state: ActorCriticState, batch: Transition) -> Practice:
        view = TeamView(state.spec)
        steps = self._steps(jax.vmap(view.transition)(as_windows(batch)))
        critics, pair = self._critics(view, None), attrgetter("obs", "action")
        plain = Reader(critics, steps, (key, key), part="critics", inputs=pair)

        def for_hooks(apply: Any) -> Any:
            """Leave out the axes that these settings do not have."""
            has = True, critics.are_apart(steps.rows.obs), self._copies is not None
            index = tuple(slice(None) if each else 0 for each in has)
            return lambda params, obs, action: apply(params, (obs, action))[index]

        discount = discounts(steps.rows, steps.gamma, self.use_proper_time_limits)
        functions = for_hooks(plain.apply), for_hooks(plain.next_apply), plain.forward
        lesson = Lesson(jax.random.fold_in(key, 2), state, steps.rows, discount, *functions)
        return Practice(self, key, lesson, self._networks(state.spec), plain)

    def _delayed(self, state: ActorCriticState, step: Any, *names: str) -> tuple[Any, Metrics]:
        """Count the update. At every `policy_delay`th, take `step(state)` and move the targets.

        The step gives the metrics `of_actors` and those with these `names`, which are scaled so
        that their mean over all updates is that over those with a step.
        """
        names = *(f"actor_{name}" for name in _OF_ACTORS), *names
        clock, tau = self.target_step(state.clock)

        def move(state: ActorCriticState) -> tuple[ActorCriticState, Metrics]:
            state, metrics = step(state)
            means = {name: metrics[name].mean() * self.policy_delay for name in names}
            return state.replace(team=state.team.move_targets(tau)), means

        state = state.replace(clock=clock, updates=state.updates + 1)
        if self.policy_delay == 1:
            return move(state)
        idle = dict.fromkeys(names, jnp.float32(0))
        return jax.lax.cond(
            state.updates % self.policy_delay == 0, move, lambda x: (x, idle), state
        )

    def _value(self, outputs: Array) -> Array:
        """Return the value that the outputs of all critics stand for."""
        return outputs.min(axis=-1)

    @property
    def _noise(self) -> Any:
        """What deterministic actors explore with. Stochastic ones have None."""
        return None

    @property
    def _copies(self) -> int | None:
        return 2 if self.twin else None

    @property
    def _sharing(self) -> tuple[bool, bool]:
        """Whether a group shares its actor, and whether each agent has its own critics."""
        return False, False

    def _networks(self, spec: Spec) -> Networks:
        def actor(one: Spec) -> nn.Module:
            return Headed(self._actor_encoder(one.observation), self._actor_head(one.action))

        view = TeamView(spec)
        heads = {g: Actor(view.agent_action(g), soft=self._noise is None) for g in view.groups}
        actors = Agents(actor, view.for_agents(), self._sharing[0], ids=False)
        return Networks(actors, heads, self._critics(view, self.critic_dropout))

    def _actor_head(self, space: Any) -> Any:
        outputs = output_size(space) if self._noise is None else width(space)
        return partial(actor_head, outputs=outputs)

    def _actor_encoder(self, spaces: Any) -> nn.Module:
        return build_encoder(self.actor_encoder, spaces)

    def _critic(self, spaces: Any) -> CriticNetwork:
        return build_critic(self.critic_encoder or memory_like(self.actor_encoder), spaces)

    def _critics(self, view: TeamView, dropout: Any) -> Critics:
        spaces = view.state_spaces(), Box(-np.inf, np.inf, (width(view.actions),))
        one = FlaxNetwork(self._critic(spaces[0]).clone(dropout=dropout), spaces, view.for_critic)
        return Critics(Ensemble(one, self._copies), view.groups, self._sharing[1])
