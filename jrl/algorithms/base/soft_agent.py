"""The networks of `Agent`, and how it acts."""

import dataclasses
from functools import partial
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

from jrl.algorithms.base.off_policy import OffPolicy
from jrl.algorithms.base.state import Appraisal, Decision, Lesson, State, read
from jrl.algorithms.parts.actors import Actor, check_bounded
from jrl.algorithms.parts.held_noise import held_keys
from jrl.algorithms.parts.normalizers import Moments, ScaleFreeMoments
from jrl.algorithms.parts.steps import first_steps
from jrl.algorithms.parts.team_view import TeamView
from jrl.distributions import output_size
from jrl.losses import greedy_value, pick
from jrl.masks import action_mask
from jrl.networks import Encoder, build_encoder
from jrl.networks.calls import WATCHED, Ensemble, FlaxNetwork
from jrl.networks.normed import Normed, has_pictures, vector_of, with_unit_weights
from jrl.regimes import FromReplay, Regime
from jrl.schedules import Clock, linear
from jrl.settings import Fraction, LearningRate, NonNegative, Rate, Size, setting
from jrl.spaces import Box, Discrete, Spec, zeros
from jrl.spaces.choices import to_index
from jrl.spaces.conforming import conform
from jrl.spaces.definitions import width
from jrl.transition import Transition
from jrl.updates import Learner

WIDTH, ATOMS = 128, 64
FIRST_TEMPERATURE = 0.01
# Atoms beyond each end of the values, for the tails of a target there.
_SPARE_ATOMS = 3
_DISCRETE_N_STEP, _DISCRETE_NOISE_STEPS, _VECTOR_STEPS, _ACTOR_HORIZON = 2, 64, 16, 0.25
# With fewer random steps, an actor often keeps the first gait that it finds, however poor.
_ACTOR_RANDOM_STEPS = 5_000
# Before any reward, in place of 0.
_LEAST_REACH = 1e-20


class AgentState(State):
    """With one `Discrete` action there is one critic and no actor.

    Attributes:
        temperature: Its log, in units of `reach`.
        reach: The largest size of a target so far. The critics' values are shares of it.
        target_reach: The same for the target critics, with which it moves. A new reach therefore
            leaves their values as they are.
        is_past_start: Whether it has had its random start, maybe in the run that it started from.
    """

    critic: Learner
    actor: Learner | None
    temperature: Learner
    reach: Array
    target_reach: Array
    updates: Array
    is_past_start: Array


class Choice(NamedTuple):
    """An `action` as the critics read it, or else the `probs` of one `Discrete`."""

    action: Array | None
    probs: Array | None
    entropy: Array

    def expected(self, values: Array) -> Array:
        return values if self.probs is None else (self.probs * values).sum(axis=-1)


class SoftAgent(OffPolicy[AgentState]):
    """Categorical critics, and a policy with a temperature."""

    _moments: ClassVar[type[Moments]] = ScaleFreeMoments
    _takes_any_units: ClassVar[bool] = True

    gamma: Fraction = setting(0.995, "Discount per step, at the end of the run.")
    first_horizon: Rate | None = setting(
        None, "The share of gamma's horizon at first. None is 1 for one Discrete, and else 1/4."
    )
    size: Size = setting(1, f"The hidden layers have {WIDTH} times as many units.")
    encoder: Encoder | None = setting(None, "What reads the observations, before those layers.")
    learning_rate: LearningRate | None = setting(1e-3, "The step size at size 1.")
    pessimism: Fraction = setting(0.5, "From the mean of two critics, at 0, to the lower.")
    prediction_coef: NonNegative | None = setting(
        0.5, "With an actor, the weight of the critics' prediction of the observation's change."
    )
    random_share: Fraction | None = setting(
        None, "The share of the run played at random. None is 5%, or up to 25% with an actor."
    )
    noise_steps: Size | None = setting(
        None, "Half of all spells this long hold their noise. None is 64 for one Discrete, else 1."
    )
    n_step: Size | None = setting(  # type: ignore[assignment]
        None, "Rewards that a target sums. None is 2 for one Discrete action, and else 1."
    )
    gradient_steps: Size | None = setting(  # type: ignore[assignment]
        None, f"Those of a round. None is 1 on pictures, and else {_VECTOR_STEPS}."
    )

    def check_spec(self, spec: Spec) -> None:
        super().check_spec(spec)
        check_bounded(type(self).__name__, spec)

    def regime(self) -> Regime:
        usual: Any = super().regime()
        return _BySpaces(self, usual.source, carries_noise=True)

    @property
    def window(self) -> int:
        return self.n_step or _DISCRETE_N_STEP

    def steps_of_round(self, spec: Spec | None = None) -> int:
        """Return `gradient_steps` for `spec`, or the most for any."""
        usual = 1 if spec is not None and has_pictures(spec.observation) else _VECTOR_STEPS
        return self.gradient_steps or usual

    def initial_state(self, key: Array, spec: Spec, clock: Clock) -> AgentState:
        def learner(network: Any, key: Array) -> Learner:
            return self.new_learner(with_unit_weights(network.init(key)), self._rate, clock)

        keys, actor = jax.random.split(key), None
        if not isinstance(spec.action, Discrete):
            actor = learner(self._actor(spec), keys[1]).replace(target_params=None)
        first = jnp.log(jnp.float32(FIRST_TEMPERATURE))
        temperature = Learner.create(first, optax.adam(1.0), False)
        learners = learner(self._critics(spec), keys[0]), actor, temperature
        reach = jnp.float32(_LEAST_REACH)
        return AgentState(spec, clock, *learners, reach, reach, jnp.uint32(0), jnp.bool_(False))

    def policy(
        self, key: Array, state: AgentState, obs: Any, carry: Any, explore: bool
    ) -> Decision:
        outputs = self._exploring(state, obs) if explore else self._outputs(state, obs)
        head = self._head(state.spec)
        spell = self.noise_steps or (_DISCRETE_NOISE_STEPS if state.actor is None else 1)
        if not explore or spell == 1:
            return Decision(head.choose(key, outputs, obs, explore, None))
        keys, carry = held_keys(key, carry, len(outputs), spell, self._is_past_start(state))
        choose = jax.vmap(partial(head.choose, explore=True, noise=None))
        return Decision(choose(keys, outputs, obs), carry)

    def policy_distribution(self, state: AgentState, obs: Any, carry: Any) -> Any:
        return self._head(state.spec).distribution(self._exploring(state, obs), obs, None)

    def q_values(self, state: AgentState, obs: Any, action: Any = None, carry: Any = None) -> Array:
        """Return the values `[batch]` of the env's `action`.

        For one `Discrete` it may be left out, which gives all values `[batch, actions]`.
        """
        obs, space = read(state, obs), state.spec.action
        if action is None and state.actor is not None:
            raise ValueError("q_values needs an action, unless that is one Discrete.")
        if action is not None:
            action = conform(action, space, jax.tree.leaves(obs)[0].shape[:1], "action")
        return self._q(state, state.critic.params, obs, action)

    def appraise(self, state: AgentState, obs: Any) -> Appraisal:
        greedy = self.policy(jax.random.key(0), state, obs, None, False).action
        inputs = obs, self._encoded(state.spec, greedy)
        outputs, _, activity = self._critics(state.spec).step(
            state.critic.params, inputs, mode=WATCHED
        )
        q = state.reach * self._value(outputs[0])
        return Appraisal(greedy_value(q, action_mask(obs)) if state.actor is None else q, activity)

    def network(self, spec: Spec, depth: int, *heads: tuple[int, ...]) -> Normed:
        """Return the Flax module of a critic or of the actor."""
        encoder = self.encoder and build_encoder(self.encoder, spec.observation)
        return Normed(lambda: spec.observation, encoder, (WIDTH * self.size,) * depth, heads)

    def _critics(self, spec: Spec) -> Ensemble:
        """They give logits `[batch, critics, (actions,) atoms]`, and maybe a prediction."""
        if isinstance(spec.action, Discrete):
            network = self.network(spec, 2, (spec.action.n, ATOMS))
            return Ensemble(FlaxNetwork(network, (spec.observation, None)), None)
        seen = jax.eval_shape(lambda: vector_of(spec.observation, zeros(spec.observation, 1)))
        predicted = [seen.shape[1:]] if seen.size and self.prediction_coef is not None else []
        network = self.network(spec, 3, (ATOMS,), *predicted)
        return Ensemble(
            FlaxNetwork(network, (spec.observation, Box(-1, 1, (width(spec.action),)))), 2
        )

    def _actor(self, spec: Spec) -> FlaxNetwork:
        return FlaxNetwork(
            self.network(spec, 2, (output_size(spec.action),)), (spec.observation, None)
        )

    def _head(self, spec: Spec) -> Actor:
        return Actor(spec.action, soft=True)

    def _outputs(self, state: AgentState, obs: Any) -> Array:
        """Return the policy's logits, or its means and log deviations."""
        if state.actor is not None:
            return self._actor(state.spec).step(state.actor.params, (obs, None)).outputs[0]
        logits = self._critics(state.spec).step(state.critic.params, (obs, None)).outputs[0]
        return self._value(logits) / jnp.exp(state.temperature.params)

    def _exploring(self, state: AgentState, obs: Any) -> Array:
        """Outputs of 0 choose evenly, and spread a box's actions over all of it."""
        return jnp.where(self._is_past_start(state), self._outputs(state, obs), 0)

    def _is_past_start(self, state: AgentState) -> Array:
        length, least = state.clock.length, 0 if state.actor is None else _ACTOR_RANDOM_STEPS
        usual = jnp.clip(least, 0.05 * length, 0.25 * length)
        steps = usual if self.random_share is None else self.random_share * length
        return state.is_past_start | (state.clock.now >= steps)

    def _choose(self, key: Array, state: AgentState, obs: Any) -> Choice:
        head, outputs = self._head(state.spec), self._outputs(state, obs)
        if state.actor is None:
            policy: Any = head.distribution(outputs, obs, None)
            return Choice(None, policy.probs, policy.entropy())
        sample = head.sample(key, outputs, obs)
        return Choice(sample.action, None, -sample.log_prob)

    def _encoded(self, spec: Spec, action: Any) -> Array | None:
        """Return the env's action as the critics read it."""
        view = TeamView(spec)
        return None if isinstance(spec.action, Discrete) else view.joined(view.encode(action))

    def _value(self, logits: Array) -> Array:
        """Return the share of the reach that the critics' logits together stand for."""
        values = jnp.matmul(jax.nn.softmax(logits), self._atoms, precision="highest")
        return self.pessimism * values.min(axis=1) + (1 - self.pessimism) * values.mean(axis=1)

    def _q(self, state: AgentState, params: Any, obs: Any, action: Any = None) -> Array:
        inputs = obs, self._encoded(state.spec, action)
        q = state.reach * self._value(self._critics(state.spec).step(params, inputs).outputs[0])
        is_one_of_all = state.actor is None and action is not None
        return pick(q, to_index(state.spec.action, action)) if is_one_of_all else q

    def _lesson(self, key: Array, state: AgentState, batch: Transition) -> Lesson:
        """A hook's `apply(params, obs, action)` is `q_values`."""
        if self.n_step is None and state.actor is not None:
            # An old policy's later steps would hold back one that improves as fast as an actor.
            batch = first_steps(batch)
        now = self.replace(gamma=self._discount(state))
        lesson = now.lesson(key, state, self._critics(state.spec), batch)
        return lesson._replace(apply=partial(self._q, state), next_apply=partial(self._q, state))

    def _discount(self, state: AgentState) -> Array:
        """A short horizon is learned faster, and only a long one sees what a fall costs."""
        left = linear(1.0, 0.0, state.clock.length, state.clock.now)
        usual = 1.0 if state.actor is None else _ACTOR_HORIZON
        first = usual if self.first_horizon is None else self.first_horizon
        return self.gamma ** (first**-left)

    def _rescaled(self, learner: Learner) -> Learner:
        return learner.replace(params=with_unit_weights(learner.params))

    @property
    def _atoms(self) -> Array:
        return jnp.linspace(-1, 1, ATOMS, dtype=jnp.float32) * (1 + 2 * _SPARE_ATOMS / ATOMS)

    @property
    def _rate(self) -> Any:
        """A wider unit has smaller weights, which a step changes by more."""
        return (
            self.learning_rate
            if self.learning_rate is None
            else self.learning_rate / self.size**0.5
        )


@dataclasses.dataclass(frozen=True)
class _BySpaces(FromReplay):
    """A round has keys for the most gradient steps, and uses as many as the env's spaces get."""

    @property
    def gradient_steps(self) -> int:
        return self.algo.steps_of_round()

    def end_round(self, env: Any, keys: Array, loop: Any, collected: Any) -> Any:
        return super().end_round(
            env, keys[: 2 * self.algo.steps_of_round(env.spec)], loop, collected
        )
