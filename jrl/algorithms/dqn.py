"""Deep Q-learning, with each of Rainbow's parts as an option."""

from functools import partial
from typing import Any, ClassVar, Literal

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jrl.algorithms.base.algorithm import OffPolicy
from jrl.algorithms.base.state import Decision, Lesson, QState, inner, read
from jrl.algorithms.parts.q_policy import check_discrete, choose, epsilon_at, indexed
from jrl.algorithms.parts.sequences import Sequences, remember, window_of, windows_in_batch
from jrl.core.fields import known
from jrl.losses.td import Loss
from jrl.networks.config import Dims, Encoder
from jrl.networks.encoders import build_encoder, init_params
from jrl.networks.memory import stepper
from jrl.networks.modes import collections_of, for_acting, for_learning
from jrl.networks.q_network import QNetwork
from jrl.schedules import Clock
from jrl.settings import Count, Finite, Fraction, LearningRate, Plural, Rate, Size, setting
from jrl.spaces import Spec
from jrl.transition import Transition
from jrl.updates import Categorical, Learner, Quantiles, dqn_update
from jrl.updates.discount import discounts
from jrl.updates.learner import Metrics


class DQN(OffPolicy[QState]):
    """Deep Q-learning (Mnih et al., 2015), for discrete actions."""

    takes_memory: ClassVar[bool] = True

    encoder: Encoder | None = setting(None, "Observations to features: a config or a Flax module.")
    learning_rate: LearningRate | None = setting(1e-3, "The optimizer's step size.")
    dueling: bool = setting(False, "Split the head into a state value and advantages.")
    exploration_initial_eps: Fraction = setting(1.0, "Chance of a random action at the start.")
    exploration_final_eps: Fraction = setting(0.05, "Chance of a random action after the decay.")
    exploration_fraction: Fraction = setting(0.2, "Share of the run over which that chance falls.")
    n_step: Size = 3
    tau: Rate = 0.05
    loss: Loss | None = setting("mse", "The loss on the TD error. A distribution has its own.")
    double: bool = setting(True, "Choose the next action with the online network.")
    head_dims: Dims = setting((), "Widths of ReLU layers between the encoder and each head.")
    noisy: bool = setting(False, "Explore with learned noise in the head's layers.")
    distribution: Literal["categorical", "quantile"] | None = setting(
        None, "Learn the distribution of returns, as C51 or QR-DQN does."
    )
    atoms: Plural = setting(51, "The number of a distribution's atoms or quantiles.")
    v_min: Finite = setting(-100.0, "The lowest return of a categorical distribution.")
    v_max: Finite = setting(100.0, "The highest return of a categorical distribution.")
    sequence_length: Plural = setting(16, "With memory, the steps of a sequence that are learned.")
    burn_in: Count = setting(4, "With memory, the steps before those that only refresh the carry.")

    @classmethod
    def _implied(cls, given: dict[str, Any]) -> dict[str, Any]:
        implied: dict[str, Any] = {}
        if given.get("noisy", cls.noisy):
            implied |= {"exploration_initial_eps": 0.0, "exploration_final_eps": 0.0}
        if given.get("distribution", cls.distribution):
            implied |= {"loss": None}
        return super()._implied(given) | implied

    def validate(self) -> None:
        super().validate()
        if self.distribution and self.loss:
            raise ValueError(
                f"loss={self.loss!r} excludes distribution={self.distribution!r}, which has a loss "
                "of its own. Leave one of them out."
            )
        if known(self.v_min >= self.v_max):
            raise ValueError(
                f"v_min must be below v_max, but they are {self.v_min} and {self.v_max}."
            )

    def check_spec(self, spec: Spec) -> None:
        super().check_spec(spec)
        check_discrete(type(self).__name__, spec)

    @property
    def window(self) -> int:
        return window_of(self)

    @property
    def samples(self) -> int:
        return windows_in_batch(self)

    def network(self, spec: Spec) -> nn.Module:
        """Return the Flax module whose params the state holds."""
        encoder = build_encoder(self.encoder, spec.observation, self.default_mlp)
        atoms = self.atoms if self.distribution else None
        return QNetwork(encoder, spec.action.n, self.dueling, atoms, self.noisy, self.head_dims)

    def initial_state(self, key: Array, spec: Spec, clock: Clock) -> QState:
        params = init_params(self.network(spec), key, spec.observation)
        optimizer = self.transform(self.learning_rate, clock)
        return QState(spec, clock, Learner.create(params, optimizer, True, collections_of(params)))

    def q_values(self, state: QState, obs: Any, carry: Any = None) -> Array:
        """Return the online network's values `[batch, actions]`, with no mask and no noise."""
        return self._values(inner(state), read(state, obs), carry, None, False)[0]

    def epsilon(self, state: QState) -> Array:
        """Return the chance of a random action at the state's clock."""
        return epsilon_at(self, state.clock)

    def policy(self, key: Array, state: QState, obs: Any, carry: Any, explore: bool) -> Decision:
        q, after = self._values(state, obs, carry, key, explore)
        action = choose(key, q, obs, self.epsilon(state) if explore else None, state.spec.action)
        return Decision(action, after, remember(carry, after) or None)

    def learn(self, key: Array, state: QState, batch: Transition) -> tuple[QState, Metrics]:
        network, batch = self.network(state.spec), indexed(batch, state.spec.action)
        now, later = jax.random.split(key)
        gamma: Any
        if self.recurrent:
            sequences = Sequences(batch, self.burn_in, self.n_step, self.gamma)
            batch, gamma = sequences.batch, sequences.gamma
            apply = sequences.at_obs(partial(stepper, network, key=now, **self._noise(now)))
            next_apply = sequences.at_next_obs(
                partial(stepper, network, key=later, **self._noise(later))
            )
            train_apply = sequences.training(network, now, **self._noise(now))
        else:
            batch, gamma = self.fold(batch)
            apply, next_apply = (for_acting(network, k, **self._noise(k)) for k in (now, later))
            train_apply = for_learning(network, now, **self._noise(now))
        lesson = Lesson(
            jax.random.fold_in(key, 2), state, batch, discounts(batch, gamma), apply, next_apply
        )
        adjusts = type(self).adjust_target is not DQN.adjust_target
        learner, metrics = dqn_update(
            state.learner,
            batch,
            apply=apply,
            next_apply=next_apply,
            train_apply=train_apply,
            optimizer=self.transform(self.learning_rate, state.clock),
            gamma=gamma,
            double=self.double,
            loss=self.loss or "mse",
            distribution=self._distribution(),
            adjust_target=partial(self.adjust_target, lesson) if adjusts else None,
            extra_loss=partial(self.extra_loss, lesson),
        )
        if self.recurrent:
            metrics["td_error"] = sequences.by_window(metrics["td_error"])
        clock, tau = self.target_step(state.clock)
        return state.replace(learner=learner.move_target(tau), clock=clock), metrics

    def adjust_target(self, lesson: Lesson, target: Array) -> Array:
        """Return what Q regresses on, given the usual `target` `[batch]`."""
        return target

    def extra_loss(self, lesson: Lesson, params: Any) -> tuple[ArrayLike, Metrics]:
        """Return a scalar to add to the loss of `params`, and metrics for the history."""
        return 0.0, {}

    def _values(
        self, state: QState, obs: Any, carry: Any, key: Any, explore: bool
    ) -> tuple[Array, Any]:
        """Return the values `[batch, actions]` and the new carry."""
        noise = self._noise(key) if explore else {}
        step = stepper(self.network(state.spec), state.learner.params, key, **noise)
        (outputs, carry), distribution = step(obs, carry), self._distribution()
        return outputs if distribution is None else distribution.mean(outputs), carry

    def _noise(self, key: Array) -> dict[str, Array]:
        return {"noise": key} if self.noisy else {}

    def _distribution(self) -> Categorical | Quantiles | None:
        if self.distribution == "categorical":
            return Categorical(jnp.linspace(self.v_min, self.v_max, self.atoms, dtype=jnp.float32))
        return Quantiles() if self.distribution else None


class Rainbow(DQN):
    """DQN with all six of its extensions switched on (Hessel et al., 2018)."""

    dueling: bool = True
    noisy: bool = True
    prioritized_replay: bool = True
    priority_alpha: Fraction = 0.5
    distribution: Literal["categorical", "quantile"] | None = "categorical"
