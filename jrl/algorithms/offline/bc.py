"""Behaviour cloning."""

from functools import partial
from typing import Any, ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from jrl.algorithms.base.off_policy import Remembering
from jrl.algorithms.base.offline import Offline
from jrl.algorithms.base.state import Decision, State, decided
from jrl.algorithms.parts.agents import Agents, params_of
from jrl.algorithms.parts.steps import Reader, as_windows
from jrl.algorithms.parts.team_view import SOLO, TeamView
from jrl.algorithms.ppo import PPO, choose
from jrl.distributions import distribution
from jrl.masks import action_mask
from jrl.networks import Encoder, MLPEncoderConfig, build_encoder
from jrl.networks.heads import Headed, policy_head
from jrl.schedules import Clock
from jrl.settings import LearningRate, fixed, setting
from jrl.spaces import Spec
from jrl.spaces.spec import keys_of
from jrl.transition import Transition
from jrl.updates import Learner, stacked
from jrl.updates.groups import weights_of
from jrl.updates.learner import Metrics
from jrl.updates.norms import of_stack


class BCState(State):
    """Each group's actors `[copies, ...]`. One agent is the group `"agent"`."""

    actors: dict[str, Learner]


class BC(Offline, Remembering[BCState]):
    """Behaviour cloning: the policy under which the logged actions are likeliest.

    It takes any actions, one agent or a team, and needs no rewards. Its policy is PPO's, or for a
    team MAPPO's, so those can `start_from` it.
    """

    tunable: ClassVar[tuple[str, ...]] = ()
    default_mlp: ClassVar[MLPEncoderConfig] = PPO.default_mlp
    needs_rewards: ClassVar[bool] = False
    _has_targets: ClassVar[bool] = False
    _takes_any_team: ClassVar[bool] = True

    encoder: Encoder | None = setting(None, "The policy's encoder: a config or a Flax module.")
    learning_rate: LearningRate | None = setting(1e-3, "The optimizer's step size.")
    share_parameters: bool = setting(True, "In a team, give each group one network.")
    agent_id: bool = setting(True, "Agents who share a network see which of them they are.")
    gamma, n_step, tau, target_update_interval = fixed(1.0, 1, 1.0, None)

    def learn(self, key: Array, state: BCState, batch: Transition) -> tuple[BCState, Metrics]:
        actors, view = self._actors(state.spec), TeamView(state.spec)
        batch, everyone = jax.vmap(view.as_team)(as_windows(batch)), params_of(state.actors)
        lesson, reader = (
            self.lesson(key, state, actors, batch),
            Reader(actors, self._steps(batch), (key, key)),
        )
        rows = lesson.batch
        seen, carry = actors.inputs(rows.obs), reader.carry(everyone) or {}
        weights = weights_of(rows.obs, actors.sizes, rows.weight)

        def step(group: str, learner: Learner) -> tuple[Learner, Metrics]:
            def loss(outputs: Array) -> tuple[Array, Metrics]:
                policy = distribution(view.agent_action(group), outputs, action_mask(seen[group]))
                log_prob = policy.log_prob(policy.to_sample(rows.action[group]))
                # What the dead did may be forbidden, and then has no finite likelihood to weigh.
                each = -jnp.where(weights[group] > 0, weights[group] * log_prob, 0).mean()
                # Each copy of the params gets its own agent's gradient.
                total = each * (1 if self.share_parameters else actors.sizes[group])
                return total, {"loss": each, "entropy": policy.entropy().mean()}

            network, inputs = actors.groups[group], (seen[group], carry.get(group))
            return learner.fit(
                lambda params: reader.run(network, params, *inputs, learning=True),
                loss,
                stacked(self.transform(self.learning_rate, state.clock)),
                lambda params: self._extra_loss(lesson, everyone | {group: params}),
                of_stack,
            )

        moved = {group: step(group, learner) for group, learner in state.actors.items()}
        metrics = jax.tree.map(lambda *x: sum(x) / len(x), *(x[1] for x in moved.values()))
        return state.replace(actors={group: x[0] for group, x in moved.items()}), metrics

    def policy(self, key: Array, state: BCState, obs: Any, carry: Any, explore: bool) -> Decision:
        view, actors = TeamView(state.spec), self._actors(state.spec)
        obs = view.observe(obs)
        outputs, after, _ = actors.step(params_of(state.actors), obs, carry, key)
        action = {
            g: choose(own, view.agent_action(g), outputs[g], obs["agents"][g], explore)[0]
            for g, own in keys_of(key, outputs).items()
        }
        return decided(view.ungrouped(action), carry, after)

    def policy_distribution(self, state: BCState, obs: Any, carry: Any) -> Any:
        view, actors = TeamView(state.spec), self._actors(state.spec)
        seen = view.observe(obs)
        outputs = actors.step(params_of(state.actors), seen, carry).outputs
        if not state.spec.team:
            return distribution(state.spec.action, view.ungrouped(outputs), action_mask(obs))
        return {
            g: distribution(view.agent_action(g), x, action_mask(obs["agents"][g]))
            for g, x in outputs.items()
        }

    def network(self, spec: Spec) -> nn.Module:
        """Return the policy's Flax module, for the spec of one agent."""
        head = partial(policy_head, space=spec.action, free_log_std=True)
        return Headed(build_encoder(self.encoder, spec.observation, self.default_mlp), head)

    def initial_state(self, key: Array, spec: Spec, clock: Clock) -> BCState:
        learner = partial(self.new_learner, rate=self.learning_rate, clock=clock, is_stack=True)
        return BCState(
            spec, clock, {g: learner(x) for g, x in self._actors(spec).init(key).items()}
        )

    def _handed_to(self, algo: Any, weights: dict[str, Any]) -> tuple[dict[str, Any], bool]:
        if isinstance(algo, BC):
            return weights, False
        if not isinstance(algo, PPO):
            raise ValueError(
                f"BC's policy is that of PPO, A2C, MAPPO and their kin, so {type(algo).__name__} "
                "cannot start from it. Start from TD3BC or ImplicitQ, or pass data=."
            )
        if algo.for_teams:
            return weights, True
        moved = {}
        for path, x in weights.items():
            if (inner := path.removeprefix(f"actors/{SOLO}/")) != path:
                path, x = f"learner/{inner.replace('/encoder/', '/encoder/actor/', 1)}", x[0]
            moved[path] = x
        return moved, True

    def _actors(self, spec: Spec) -> Agents:
        sight = TeamView(spec).for_agents()
        return Agents(self.network, sight, self.share_parameters, self.agent_id)
