"""Proximal policy optimisation for each agent of a team."""

from functools import partial
from typing import Any, ClassVar, Literal

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from jrl.algorithms.base.state import Appraisal, Decision, State, decided, read
from jrl.algorithms.parts.agents import Agents, each_network, params_of
from jrl.algorithms.parts.normalizers import Moments, RewardNormalizer
from jrl.algorithms.parts.steps import along
from jrl.algorithms.parts.team_view import Sight, TeamView, check_cooperative, split
from jrl.algorithms.ppo import PPO, as_if_acted, choose
from jrl.distributions import distribution
from jrl.losses import clipped_surrogate_loss
from jrl.masks import action_mask
from jrl.networks import Encoder, build_encoder
from jrl.networks.calls import WATCHED
from jrl.networks.heads import Headed, policy_head, value_head
from jrl.networks.memory import over_time
from jrl.schedules import Clock
from jrl.settings import fixed, setting
from jrl.spaces import Spec
from jrl.spaces.spec import keys_of
from jrl.transition import Transition, share, weighted_mean
from jrl.updates import Learner
from jrl.updates.groups import weights_of
from jrl.updates.learner import Metrics
from jrl.updates.norms import grad_norm
from jrl.updates.ppo import near, normalized, ratio_metrics, until_kl


class TeamPPOState(State):
    """Each group's actors and critics `[copies, ...]`, and the normalisers that are switched on."""

    actors: dict[str, Learner]
    critics: dict[str, Learner]
    values: dict[str, Moments] | None
    rewards: RewardNormalizer | None
    stopped: Array | None = None


class MAPPO(PPO):
    """Multi-agent PPO: local actors and central critics (Yu et al., 2022).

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
    critic: Literal["per_agent", "shared"] = setting(
        "per_agent", "A value for each agent, or one for a cooperative team."
    )
    use_sde, sde_sample_freq = fixed(False, None)

    def with_targets(self, state: Any, rollout: Transition) -> tuple[Any, Transition]:
        """Rewards, values and advantages are `[envs, time, critics]`."""
        critics = self._critics(state.spec)
        values = along(critics, params_of(state.critics), rollout, "critics")
        value, next_value = (self._in_units(state, critics, x) for x in values)
        reward = TeamView(state.spec).rewards(rollout.reward)[..., : value.shape[2]]
        state, scaled = self._with_scaled_rewards(state, rollout.replace(reward=reward))
        for_each_critic = jax.vmap(partial(self._advantage, rollout), 2, 2)
        advantage = for_each_critic(scaled.reward, value, next_value)
        target = advantage + value
        if state.values is not None:
            parts = split(target, critics.sizes)
            state = state.replace(values={g: state.values[g].add(x) for g, x in parts.items()})
        extras = rollout.extras or self._as_if_acted(state, rollout)
        targets = {"advantage": advantage, "target": target}
        return self._begin(state, rollout.replace(extras=extras | targets), value)

    def learn(self, key: Array, state: Any, batch: Transition) -> tuple[Any, Metrics]:
        critic_key, actor_key = jax.random.split(key)
        new, critic_metrics = self._fit_critics(state, batch, critic_key)
        step = partial(self._fit_actor, new, self.normalize_advantage)
        actors, metrics = each_network(step, new.actors, self._acted(new, batch), actor_key)
        new, metrics = new.replace(actors=actors), joined(metrics, critic_metrics)
        return until_kl(state, new, metrics, self.target_kl)

    def _fit_actor(
        self, state: Any, normalize: bool, group: str, actor: Learner, own: Transition, key: Array
    ) -> tuple[Learner, Metrics]:
        """Take a step of one network, on its `own` share of `_acted`."""
        actors = self._actors(state.spec)
        lesson = self.lesson(key, state, actors.groups[group].member, own)
        batch, old, clip_range = lesson.batch, lesson.batch.extras, self._clip_range(state.clock)
        advantage, weight = old["advantage"], old["weight"]
        if normalize:
            advantage = normalized(advantage, old["target"], weight)
        mean = partial(weighted_mean, weight=share(weight, weight.mean()))

        def loss(outputs: Array) -> tuple[Array, Metrics]:
            policy = distribution(actors.specs[group].action, outputs, action_mask(batch.obs))
            log_ratio = policy.log_prob(batch.action) - old["log_prob"]
            clipped = clipped_surrogate_loss(jnp.exp(log_ratio), advantage, clip_range)
            metrics = {"policy_loss": mean(clipped), "entropy": mean(policy.entropy())}
            total = metrics["policy_loss"] - self._ent_coef(state.clock) * metrics["entropy"]
            return total, metrics | ratio_metrics(log_ratio, clip_range)

        return self.fit(lesson, actor, loss, self.learning_rate)

    def _fit_critics(self, state: Any, batch: Transition, key: Array) -> tuple[Any, Metrics]:
        critics = self._critics(state.spec)
        whole = self.lesson(key, state, critics, batch, "critics")
        rows = whole.batch.replace(action=None)
        target = self._as_outputs(state, critics, self.adjusted(whole, rows.extras["target"]))
        known = {"target": target}
        if self.clip_range_vf is not None:
            known["value"] = self._as_outputs(state, critics, rows.extras["value"])

        def step(group: str, critic: Learner, own: Any, key: Array) -> tuple[Learner, Metrics]:
            lesson = self.lesson(key, state, critics.groups[group].member, own)
            old = lesson.batch.extras

            def loss(value: Array) -> tuple[Array, Metrics]:
                error = old["target"] - near(value, old, self.clip_range_vf)
                value_loss = weighted_mean(error**2, old["weight"])
                return self.vf_coef * value_loss, {"value_loss": value_loss}

            optimizer = self.transform(self.learning_rate, state.clock)
            return critic.fit(lesson.forward, loss, optimizer, measure=_critic_norm)

        # The dead count too: their value carries the team's later rewards back to their actions.
        weight = weights_of({"agents": target}, critics.sizes, rows.weight)
        steps = critics.own_steps(rows, len(batch.done), "critics", **known, weight=weight)
        moved, metrics = each_network(step, state.critics, steps, key)
        return state.replace(critics=moved), metrics

    def policy(self, key: Array, state: Any, obs: Any, carry: Any, explore: bool) -> Decision:
        actors, critics, before = self._actors(state.spec), self._critics(state.spec), carry or {}
        outputs, kept, _ = actors.step(params_of(state.actors), obs, before.get("actors"), key)
        after = {"actors": kept} if actors.recurrent else {}
        if explore and critics.recurrent:
            after["critics"] = critics.step(params_of(state.critics), obs, before.get("critics"))[1]
        space, action, extras = TeamView(state.spec).agent_action, {}, {}
        for g, own in keys_of(key, actors.groups).items():
            action[g], extras[g] = choose(own, space(g), outputs[g], obs["agents"][g], explore)
        return decided(action, carry, after or None, **_by_name(extras))

    def values(self, state: Any, obs: Any, carry: Any = None) -> Any:
        """Return the critics' values in the env's units of reward, as `{group: [batch, agents]}`.

        A shared critic gives `[batch]`. Its memory is in the `carry` of an `act` that explores.
        """
        obs, critics = read(state, obs), self._critics(state.spec)
        outputs = critics.step(params_of(state.critics), obs, (carry or {}).get("critics")).outputs
        values = self._in_units(state, critics, outputs) * self._reward_unit(state)
        return values[:, 0] if self.critic == "shared" else split(values, critics.sizes)

    def policy_distribution(self, state: Any, obs: Any, carry: Any) -> Any:
        actors = self._actors(state.spec)
        outputs = actors.step(params_of(state.actors), obs, (carry or {}).get("actors")).outputs
        return {
            g: distribution(actors.specs[g].action, x, action_mask(obs["agents"][g]))
            for g, x in outputs.items()
        }

    def appraise(self, state: Any, obs: Any) -> Appraisal:
        actors, critics = self._actors(state.spec), self._critics(state.spec)
        acting = actors.step(params_of(state.actors), obs, mode=WATCHED).state
        outputs, _, judging = critics.step(params_of(state.critics), obs, mode=WATCHED)
        values = self._in_units(state, critics, outputs) * self._reward_unit(state)
        return Appraisal(TeamView(state.spec).total(values), (acting, judging))

    def network(self, spec: Spec) -> nn.Module:
        """Return the actor's Flax module, for the spec of one agent."""
        encoder = self.actor_encoder or self.encoder
        head = partial(policy_head, space=spec.action, free_log_std=self.free_log_std)
        head = partial(head, log_std_init=self.log_std_init)
        return Headed(build_encoder(encoder, spec.observation, self.default_mlp), head)

    def initial_state(self, key: Array, spec: Spec, clock: Clock) -> Any:
        networks = self._actors(spec), self._critics(spec)
        learner = partial(self.new_learner, rate=self.learning_rate, clock=clock, is_stack=True)
        actors, critics = (
            {group: learner(x) for group, x in network.init(key).items()}
            for network, key in zip(networks, jax.random.split(key), strict=True)
        )
        values = {g: Moments.create(()) for g in critics} if self.normalize_values else None
        streams = self.num_envs * sum(networks[1].sizes.values())
        rewards = RewardNormalizer.create(streams) if self.normalize_rewards else None
        return TeamPPOState(spec, clock, actors, critics, values, rewards, self._not_stopped)

    def check_spec(self, spec: Spec) -> None:
        super().check_spec(spec)
        if self.critic == "shared":
            check_cooperative('critic="shared"', spec, 'critic="per_agent"')
        self._sight(TeamView(spec))

    def _grad_norms(self, grads: Any) -> Metrics:
        return {"actor_grad_norm": grad_norm(grads)}

    def _actors(self, spec: Spec) -> Agents:
        sight = TeamView(spec).for_agents()
        return Agents(self.network, sight, self.share_parameters, self.agent_id)

    def _critics(self, spec: Spec) -> Agents:
        def network(one: Spec) -> nn.Module:
            encoder = self.critic_encoder or self.encoder
            return Headed(build_encoder(encoder, one.observation, self.default_mlp), value_head)

        return Agents(network, self._sight(TeamView(spec)), self.share_parameters, self.agent_id)

    def _sight(self, view: TeamView) -> Sight:
        """Return what the critics see."""
        return view.for_one_critic() if self.critic == "shared" else view.for_each_critic()

    def _in_units(self, state: Any, critics: Agents, outputs: dict[str, Array]) -> Array:
        """Return the critics' outputs as values `[..., critics]`."""
        if state.values is not None:
            outputs = {g: state.values[g].from_standard(x) for g, x in outputs.items()}
        return jnp.concatenate([outputs[group] for group in critics.sizes], axis=-1)

    def _as_outputs(self, state: Any, critics: Agents, values: Array) -> dict[str, Array]:
        """Undo `_in_units`."""
        parts = split(values, critics.sizes)
        if state.values is None:
            return parts
        return {group: state.values[group].to_standard(x) for group, x in parts.items()}

    def _acted(self, state: Any, batch: Transition) -> dict[str, Transition]:
        """Return each group's steps `[batch, agents, time]`, with what its actors learn from."""
        actors, rows = self._actors(state.spec), self._steps(batch).rows
        old, weight = rows.extras, weights_of(rows.obs, actors.sizes, rows.weight)
        extras = {name: split(old[name], actors.sizes) for name in ("advantage", "target")}
        extras |= {"log_prob": old["log_prob"], "weight": weight}
        rows = rows.replace(action=old["sample"])
        return actors.own_steps(rows, len(batch.done), "actors", **extras)

    def _as_if_acted(self, state: Any, rollout: Transition) -> dict[str, Any]:
        actors, space = self._actors(state.spec), TeamView(state.spec).agent_action
        outputs = over_time(lambda obs: actors.step(params_of(state.actors), obs)[0], rollout.obs)
        views, actions = rollout.obs["agents"], rollout.action
        return _by_name(
            {g: as_if_acted(space(g), x, views[g], actions[g]) for g, x in outputs.items()}
        )


class IPPO(MAPPO):
    """Independent PPO: each critic sees only what its agent sees (de Witt et al., 2020)."""

    critic = fixed("per_agent")

    def _sight(self, view: TeamView) -> Sight:
        return view.for_agents()


def joined(actors: Metrics, critics: Metrics) -> Metrics:
    """Return the metrics of both, with the sum of their losses."""
    return actors | critics | {"loss": actors["loss"] + critics["loss"]}


def _critic_norm(grads: Any) -> Metrics:
    return {"critic_grad_norm": grad_norm(grads)}


def _by_name(extras: dict[str, Any]) -> dict[str, Any]:
    return {name: {g: x[name] for g, x in extras.items()} for name in ("sample", "log_prob")}
