"""Learning under a limit on a cost."""

from typing import Any

import jax
import jax.numpy as jnp
import optax
from flax import struct
from jax import Array

from jrl.algorithms import Addon, Context, Moments, OnPolicy
from jrl.losses import gae, td_target
from jrl.networks import Encoder
from jrl.settings import REQUIRED, Finite, NonNegative, Positive, setting
from jrl.transition import Transition, team_total
from jrl.updates import Learner

# The cost is the mean over this share of the run, but over no fewer episodes than these.
RECENT, EPISODES = 0.02, 10
# Its trend is over this share.
TREND = 0.05
# An excess of more than this share of the limit is large.
FAR = 0.5
GAE_LAMBDA, TAU = 0.95, 0.01


class LagrangianState(struct.PyTreeNode):
    """The cost's critic, the sizes of a step's reward and cost, and the controller's memory."""

    critic: Learner
    rewards: Moments
    costs: Moments
    recent: Array
    earlier: Array
    episodes: Array
    integral: Array


class Lagrangian(Addon):
    """The policy climbs `reward - multiplier * cost`, and a PID controller moves the multiplier
    until the mean cost of a training episode is at most `limit` (Stooke et al., 2020).

    The controller reads the excess as a share of the limit, and its output counts in typical
    rewards for a typical cost, so that the gains hold at any scale of either.
    """

    cost: str = setting("cost", "The key of the env's info, which keep_info must keep.")
    limit: Finite = setting(REQUIRED, "The most that an episode may cost, on average.")
    proportional_gain: NonNegative = setting(4.0, "On the present excess.")
    integral_gain: NonNegative = setting(20.0, "On its sum, with the whole run as a unit of time.")
    derivative_gain: NonNegative = setting(1.0, "On a rise of the cost.")
    learning_rate: Positive = setting(1e-3, "The step size of the cost's critic.")
    encoder: Encoder | None = setting(None, "That critic's encoder: a config or a Flax module.")

    def __init__(self, cost: str = "cost", *others: Any, **given: Any) -> None:
        if others:
            raise ValueError(f"Name the other fields, as in Lagrangian({cost!r}, limit=25).")
        super().__init__(cost=cost, **given)

    def initial_state(self, key: Array, context: Context) -> LagrangianState:
        params, zero = self._critic(context).init(key), jnp.float32(0)
        critic = Learner.create(params, optax.adam(self.learning_rate), not _by_advantage(context))
        sizes = Moments.create(()), Moments.create(())
        return LagrangianState(critic, *sizes, zero, zero, zero, zero)

    def observe(self, context: Context, rows: Transition) -> LagrangianState:
        own, cost, ended = context.own, self._cost(rows), rows.done.sum()
        total = jnp.where(rows.done, rows.info[f"episode_{self.cost}"], 0).sum()
        time, fewest = len(cost) / context.state.clock.length, jnp.minimum(own.episodes, EPISODES)
        episodes = jnp.maximum(own.episodes * (1 - time / RECENT), fewest) + ended
        recent = own.recent + (total - ended * own.recent) / jnp.maximum(episodes, 1)
        pull = jnp.where(own.episodes > 0, jnp.minimum(time / TREND, 1), 1)
        earlier = own.earlier + pull * (recent - own.earlier)
        sizes = own.rewards.add(team_total(rows.reward)), own.costs.add(jnp.abs(cost))
        own = LagrangianState(own.critic, *sizes, recent, earlier, episodes, own.integral)
        # A policy is slow to follow. While it does, a large excess is not summed, or the
        # multiplier would overshoot.
        excess = self._excess(own, recent)
        step = jnp.where((excess > FAR) & (recent < earlier), 0, self.integral_gain * time * excess)
        return own.replace(integral=jnp.maximum(own.integral + step, 0))

    def multiplier(self, own: LagrangianState) -> Array:
        """Return the price of one unit of cost, in the env's reward."""
        excess, before = self._excess(own, own.recent), self._excess(own, own.earlier)
        rise = jax.nn.relu(excess - before)
        output = self.proportional_gain * excess + own.integral + self.derivative_gain * rise
        reward = jnp.sqrt(own.rewards.mean**2 + own.rewards.variance)
        return jax.nn.relu(output) * jnp.where(reward > 0, reward, 1) / _size(own.costs)

    def with_targets(self, context: Context, rollout: Transition) -> dict[str, Array]:
        def values(obs: Any) -> Array:
            return self._value(context, context.own.critic.params, context.world(obs))

        value, next_value = jax.vmap(values)(rollout.obs), jax.vmap(values)(rollout.next_obs)
        steps = jax.vmap(self._cost)(rollout), value, next_value, rollout.terminated
        costly = gae(*steps, rollout.truncated, gamma=context.algo.gamma, gae_lambda=GAE_LAMBDA)
        penalty, advantage = self.multiplier(context.own) * costly, rollout.extras["advantage"]
        penalty = penalty[..., None] if context.state.spec.team else penalty
        return {"advantage": advantage - penalty, f"target_{self.cost}": costly + value}

    def actor_loss(self, context: Context, world: Any, action: Array) -> Array:
        own = context.own
        return self.multiplier(own) * self._value(context, own.critic.params, (world, action))

    def learn(self, key: Array, context: Context, rows: Transition) -> tuple[LagrangianState, Any]:
        own, inputs = context.own, context.world(rows.obs)
        if _by_advantage(context):
            target = rows.extras[f"target_{self.cost}"]
        else:
            inputs, target = (inputs, context.vector(rows.action)), self._target(key, context, rows)

        def loss(params: Any) -> tuple[Array, Any]:
            error = (target - self._value(context, params, inputs)) / _size(own.costs)
            return rows.mean(error**2), {}

        critic, metrics = own.critic.minimize(loss, optax.adam(self.learning_rate))
        shown = {"multiplier": self.multiplier(own), "cost_loss": metrics["loss"]}
        return own.replace(critic=critic.move_target(TAU)), shown

    def _target(self, key: Array, context: Context, rows: Transition) -> Array:
        """Bootstrap from what the exploring policy does next."""
        algo, state, carry = context.algo, context.state, None
        if algo.recurrent:
            carry = algo.policy(key, state, rows.obs, rows.extras["carry"], True).carry
        action = algo.policy(key, state, rows.next_obs, carry, True).action
        later = context.world(rows.next_obs), context.vector(action)
        next_value = self._value(context, context.own.critic.target_params, later)
        return td_target(self._cost(rows), algo.gamma * ~rows.terminated, next_value)

    def _excess(self, own: LagrangianState, cost: Array) -> Array:
        """Return how far `cost` is above the limit, as a share of it in -1..1."""
        share = (cost - self.limit) / jnp.maximum(jnp.abs(self.limit), 1e-30)
        return jnp.where(own.episodes > 0, jnp.clip(share, -1, 1), 0)

    def _critic(self, context: Context) -> Any:
        return context.network(self.encoder, 1, reads_action=not _by_advantage(context))

    def _value(self, context: Context, params: Any, inputs: Any) -> Array:
        return self._critic(context).step(params, inputs).outputs[:, 0] * _size(context.own.costs)

    def _cost(self, rows: Transition) -> Array:
        if f"episode_{self.cost}" not in (rows.info or {}):
            raise ValueError(
                f"Lagrangian needs a number info[{self.cost!r}] for each step and its episode's "
                f"total. Give it the env jrl.wrappers.keep_info(env, {self.cost!r})."
            )
        return team_total(rows.info[self.cost])


def _by_advantage(context: Context) -> bool:
    return isinstance(context.algo, OnPolicy)


def _size(costs: Moments) -> Array:
    """Return the size of a step's cost where there is one, or 1 while there has been none."""
    return jnp.where(costs.mean > 0, costs.mean + costs.variance / costs.mean, 1)
