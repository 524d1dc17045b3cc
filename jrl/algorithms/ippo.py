"""Proximal policy optimisation for each agent of a team."""

from functools import partial
from typing import Any, ClassVar, Literal

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from jrl.algorithms.base.state import Decision, Lesson, State, inner, read
from jrl.algorithms.parts.agents import Agents
from jrl.algorithms.parts.normalizers import Moments, RewardNormalizer
from jrl.algorithms.parts.rollouts import single_steps
from jrl.algorithms.parts.sequences import remember, stored_carry
from jrl.algorithms.parts.team_values import TeamValues, mean_over
from jrl.algorithms.parts.team_view import TeamView, for_all
from jrl.algorithms.ppo import PPO
from jrl.core.inputs import as_shape
from jrl.distributions import Distribution, distribution, output_size
from jrl.distributions.objects import deviations
from jrl.losses import gae
from jrl.masks import action_mask
from jrl.networks import Encoder, build_encoder
from jrl.networks.memory import merge_time
from jrl.networks.modes import collections_of
from jrl.networks.policy_value import PolicyNetwork, ValueNetwork
from jrl.schedules import Clock
from jrl.settings import setting
from jrl.spaces import Spec
from jrl.transition import Transition
from jrl.updates import Learner, PPOBatch, stacked
from jrl.updates.discount import discounts
from jrl.updates.groups import train_group
from jrl.updates.learner import Metrics
from jrl.updates.ppo import without_noise
from jrl.updates.sequential_ppo import actor_update


class TeamPPOState(State):
    """Each group's actors and critics `[copies, ...]`, and the normalisers that are switched on."""

    actors: dict[str, Learner]
    critics: dict[str, Learner]
    values: dict[str, Moments] | None
    rewards: RewardNormalizer | None


class IPPO(PPO):
    """Independent PPO: each agent's critic sees only what that agent sees (de Witt et al., 2020).

    With memory, the carry is `{"actors": ..., "critics": ...}`. Critics remember only while the
    team explores, since only learning needs them.
    """

    for_teams: ClassVar[bool] = True
    _takes_pairs: ClassVar[bool] = False

    encoder: Encoder | None = setting(None, "An encoder that actors and critics get copies of.")
    actor_encoder: Encoder | None = setting(None, "The actors' encoder, in place of that.")
    critic_encoder: Encoder | None = setting(None, "The critics' encoder, in place of that.")
    share_parameters: bool = setting(True, "Give each group one actor and one critic.")
    agent_id: bool = setting(True, "Agents who share a network see which of them they are.")
    normalize_values: bool = setting(True, "Critics learn standardised targets.")

    def network(self, spec: Spec) -> nn.Module:
        """Return the actor's Flax module, for the spec of one agent."""
        encoder = build_encoder(
            self.actor_encoder or self.encoder, spec.observation, self.default_mlp
        )
        free = deviations(spec.action) * self.free_log_std
        return PolicyNetwork(encoder, output_size(spec.action), free)

    def initial_state(self, key: Array, spec: Spec, clock: Clock) -> Any:
        optimizer = stacked(self.transform(self.learning_rate, clock))
        both = zip(
            (Agents.of(self, spec), self._critics(spec).agents), jax.random.split(key), strict=True
        )
        actors, critics = (
            {
                g: Learner.create(x, optimizer, False, collections_of(x))
                for g, x in each.init(key).items()
            }
            for each, key in both
        )
        values = {g: Moments.create(()) for g in critics} if self.normalize_values else None
        streams = self.num_envs * sum(self._critics(spec).agents.sizes.values())
        rewards = RewardNormalizer.create(streams) if self.normalize_rewards else None
        return TeamPPOState(spec, clock, actors, critics, values, rewards)

    def values(self, state: Any, obs: Any, carry: Any = None) -> Any:
        """Return the critics' values in the env's units of reward, as `{group: [batch, agents]}`.

        A shared critic gives `[batch]`. Its memory is in the `carry` of an `act` that explores.
        """
        obs, critics = read(state, obs), self._critics(inner(state).spec)
        values, _ = critics.step(state.critics, state.values, obs, (carry or {}).get("critics"))
        values = values if state.rewards is None else values * state.rewards.scale
        return values[:, 0] if critics.kind == "shared" else critics.split(values)

    def policy(self, key: Array, state: Any, obs: Any, carry: Any, explore: bool) -> Decision:
        before, after, action, samples, log_probs = carry or {}, {}, {}, {}, {}
        policies, after["actors"] = self._policies(key, state, obs, before.get("actors"))
        for (group, policy), own in zip(
            policies.items(), jax.random.split(key, len(policies)), strict=True
        ):
            samples[group] = sample = policy.sample(own) if explore else policy.mode()
            action[group], log_probs[group] = policy.to_action(sample), policy.log_prob(sample)
        if explore and self.recurrent:
            critics = self._critics(state.spec)
            after["critics"] = critics.step(state.critics, None, obs, before.get("critics"))[1]
        kept = {name: x for name, x in after.items() if x is not None} or None
        return Decision(
            action, kept, {"sample": samples, "log_prob": log_probs} | remember(carry, kept)
        )

    def with_targets(self, state: Any, rollout: Transition) -> tuple[Any, Transition]:
        critics, (envs, time) = self._critics(state.spec), rollout.done.shape
        obs, next_obs = merge_time((rollout.obs, rollout.next_obs))
        carry = merge_time(stored_carry(rollout)) if self.recurrent else {}
        step = partial(critics.step, state.critics, state.values)
        value, after = step(obs, carry.get("critics"))
        count, next_value = value.shape[1], step(next_obs, after)[0]

        def streams(x: Array) -> Array:
            """Return `[envs * critics, time]`."""
            x = jnp.broadcast_to(x.reshape(envs, time, -1)[..., :count], (envs, time, count))
            return x.swapaxes(1, 2).reshape(-1, time)

        flags = streams(rollout.terminated), streams(rollout.truncated)
        reward = streams(critics.view.rewards(rollout.reward))
        if state.rewards is not None:
            rewards = state.rewards.add(Transition(None, None, reward, None, *flags), self.gamma)
            state, reward = state.replace(rewards=rewards), rewards(reward)
        values = streams(value), streams(next_value)
        advantage = gae(reward, *values, *flags, gamma=self.gamma, gae_lambda=self.gae_lambda)
        advantage = advantage.reshape(envs, count, time).swapaxes(1, 2)
        target = advantage + value.reshape(advantage.shape)
        if state.values is not None:
            parts = critics.split(merge_time(target))
            state = state.replace(values={g: state.values[g].add(x) for g, x in parts.items()})
        extras = rollout.extras or self._as_if_acted(state, rollout)
        return state, rollout.replace(extras=extras | {"advantage": advantage, "target": target})

    def learn(self, key: Array, state: Any, batch: Transition) -> tuple[Any, Metrics]:
        critic_key, actor_key = jax.random.split(key)
        state, critic_metrics = self._learn_values(critic_key, state, batch)
        actors, (rows, alive) = Agents.of(self, state.spec), self._actor_rows(state, batch)

        def step(group: str, learner: Learner, inputs: Any, key: Array) -> tuple[None, Any]:
            rows, alive = inputs
            return None, actor_update(
                learner,
                without_noise(rows, alive) if self.normalize_advantage else rows,
                alive,
                lambda params, obs: actors.one(group, params, obs, key, learning=True)[::2],
                optimizer=self.transform(self.learning_rate, state.clock),
                space=TeamView(state.spec).agent_action(group),
                clip_range=self.clip_range,
                ent_coef=self._entropy_weight(state.clock),
                normalize_advantage=self.normalize_advantage,
                extra_loss=partial(self._extra_loss, key, state, group, rows),
            )

        moved, metrics = {}, {}
        for g, own in actors.keys(actor_key).items():
            inputs = rows[g], alive[g]
            _, (moved[g], metrics[g]) = train_group(partial(step, g), state.actors[g], inputs, own)
        return state.replace(actors=moved), joined(mean_over(metrics), critic_metrics)

    @property
    def _critic_kind(self) -> Literal["own", "per_agent", "shared"]:
        return "own"

    def _critics(self, spec: Spec) -> TeamValues:
        def build(spaces: Any) -> nn.Module:
            encoder = self.critic_encoder or self.encoder
            return ValueNetwork(build_encoder(encoder, spaces, self.default_mlp))

        return TeamValues(
            build, TeamView(spec), self._critic_kind, self.share_parameters, self.agent_id
        )

    def _policies(
        self, key: Array, state: Any, obs: Any, carry: Any
    ) -> tuple[dict[str, Distribution], Any]:
        params, space = (
            {g: x.params for g, x in state.actors.items()},
            TeamView(state.spec).agent_action,
        )
        outputs, carry = Agents.of(self, state.spec).step(params, key, obs["agents"], carry)
        masks = {group: action_mask(x) for group, x in obs["agents"].items()}
        return {g: distribution(space(g), x, masks[g]) for g, x in outputs.items()}, carry

    def _as_if_acted(self, state: Any, rollout: Transition) -> dict[str, Any]:
        """Return the extras for a rollout that holds none, taking it to be the present policy's."""
        obs, action = merge_time((rollout.obs, rollout.action))
        policies, _ = self._policies(jax.random.key(0), state, obs, None)
        samples = {group: policy.to_sample(action[group]) for group, policy in policies.items()}
        log_probs = {group: policy.log_prob(samples[group]) for group, policy in policies.items()}
        extras = {"sample": samples, "log_prob": log_probs}
        return jax.tree.map(lambda x: x.reshape(*rollout.done.shape, *x.shape[1:]), extras)

    def _learn_values(self, key: Array, state: Any, batch: Transition) -> tuple[Any, Metrics]:
        critics, (steps, carry, starts) = (
            self._critics(state.spec),
            single_steps(batch, self.recurrent),
        )
        carry = carry and carry.get("critics")

        def apply(params: Any, obs: Any) -> Any:
            inputs = critics.agents.inputs(critics.seen(obs), carry, starts)
            return critics.agents.forward(params, inputs, key).outputs

        lesson, usual = (
            Lesson(key, state, steps, discounts(steps, self.gamma), apply, apply),
            steps.extras["target"],
        )
        target = as_shape(self.adjust_target(lesson, usual), usual.shape, usual.dtype, "The target")
        rows = critics.agents.inputs(critics.seen(steps.obs), carry, starts), target, steps.weight
        optimizer = self.transform(self.learning_rate, state.clock)
        moved, metrics = critics.update(
            key, state.critics, state.values, rows, optimizer, self.vf_coef
        )
        return state.replace(critics=moved), metrics

    def _actor_rows(self, state: Any, batch: Transition) -> tuple[dict[str, PPOBatch], Any]:
        """Return each group's rows `[rows, agents, ...]`, and their weights: 0 for the dead."""
        view, (steps, carry, starts) = TeamView(state.spec), single_steps(batch, self.recurrent)
        extras, shape = steps.extras, (len(steps.done), view.agents)
        inputs = Agents.of(self, state.spec).inputs(
            steps.obs["agents"], carry and carry.get("actors"), starts
        )
        scores = view.split(
            [jnp.broadcast_to(extras[name], shape) for name in ("advantage", "target")]
        )
        weight = (
            jnp.ones(shape, jnp.float32)
            if steps.weight is None
            else for_all(steps.weight, view.agents)
        )
        alive = {
            g: x * (steps.obs["alive"][g] != 0) if "alive" in steps.obs else x
            for g, x in view.split(weight).items()
        }
        return {
            g: PPOBatch(inputs[g], extras["sample"][g], extras["log_prob"][g], *scores[g])
            for g in view.groups
        }, alive

    def _extra_loss(self, key: Array, state: Any, group: str, rows: PPOBatch, params: Any) -> Any:
        def apply(params: Any, obs: Any) -> Any:
            return Agents.of(self, state.spec).one(group, params, obs, key).outputs

        batch = Transition(rows.obs, rows.action, None, None, jnp.zeros(len(rows.target), bool))
        lesson = Lesson(key, state, batch, discounts(batch, self.gamma), apply, apply)
        return self.extra_loss(lesson, params)


def joined(actors: Metrics, critics: Metrics) -> Metrics:
    """Return the metrics of both, with the sum of their losses."""
    return actors | critics | {"loss": actors["loss"] + critics["loss"]}
