"""Deep Q-learning, with each of Rainbow's parts as an option."""

from functools import partial
from typing import Any, ClassVar, Literal

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from jrl.algorithms.base.off_policy import Remembering
from jrl.algorithms.base.q_learning import QLearning, indexed
from jrl.algorithms.base.state import Lesson, QState
from jrl.core.fields import known
from jrl.losses import greedy_value, pick, regression_loss, td_target
from jrl.losses.td import Loss
from jrl.masks import action_mask
from jrl.networks.config import Dims
from jrl.schedules import Clock
from jrl.settings import Finite, Plural, Rate, Size, setting
from jrl.spaces import Spec
from jrl.transition import Transition
from jrl.updates.dqn import Categorical, Quantiles, distribution_loss
from jrl.updates.learner import Metrics


class DQN(QLearning, Remembering[QState]):
    """Deep Q-learning (Mnih et al., 2015), for discrete actions."""

    tunable: ClassVar[tuple[str, ...]] = (
        "gamma",
        "tau",
        "exploration_fraction",
        "exploration_final_eps",
    )
    _namesakes: ClassVar[dict[str, Any]] = {"distribution": QLearning.distribution}

    n_step: Size = 3
    tau: Rate = 0.05
    loss: Loss | None = setting("mse", "The loss on the TD error. A distribution has its own.")
    double: bool = setting(True, "Choose the next action with the online network.")
    head_dims: Dims = setting((), "Widths of ReLU layers between the encoder and each head.")
    noisy: bool = setting(False, "Explore with learned noise in the head's layers.")
    distribution: Literal["categorical", "quantile"] | None = setting(  # type: ignore[assignment]
        None, "Learn the distribution of returns, as C51 or QR-DQN does."
    )
    atoms: Plural = setting(51, "The number of its atoms or quantiles.", needs="distribution")
    v_min: Finite = setting(-100.0, "A categorical one's lowest return.", needs="distribution")
    v_max: Finite = setting(100.0, "A categorical one's highest return.", needs="distribution")
    widen: bool = setting(True, "Move those apart as returns pass them. Off if either is given.")

    def learn(self, key: Array, state: QState, batch: Transition) -> tuple[QState, Metrics]:
        lesson = self.lesson(key, state, self._q(state.spec), indexed(batch, state.spec))
        batch, learner = lesson.batch, state.learner
        if self.gap_coef is not None:
            q = self._mean(state, lesson.apply(learner.target_params, batch.obs))
            batch = batch.replace(reward=batch.reward - self._gap(batch, q))
            lesson = lesson._replace(batch=batch)

        next_q = lesson.next_apply(learner.target_params, batch.next_obs)
        chooser = lesson.next_apply(learner.params, batch.next_obs) if self.double else next_q
        if self.distribution:
            return self._learn_distribution(lesson, next_q, self._mean(state, chooser))
        next_value = greedy_value(next_q, action_mask(batch.next_obs), chooser)
        target = self.adjusted(lesson, td_target(batch.reward, lesson.discount, next_value))

        def loss(values: Array) -> tuple[Array, Metrics]:
            q = pick(values, batch.action)
            error = target - q
            each = regression_loss(error, self.loss or "mse")
            return batch.mean(each), {"q": q.mean(), "td_error": error}

        return self._step(lesson, loss)

    def _step(self, lesson: Lesson, loss: Any) -> tuple[QState, Metrics]:
        """Take one gradient step, and then move the target if that is due."""
        learner, metrics = self.fit(lesson, lesson.state.learner, loss, self.learning_rate)
        clock, tau = self.target_step(lesson.state.clock)
        return lesson.state.replace(learner=learner.move_target(tau), clock=clock), metrics

    def _learn_distribution(
        self, lesson: Lesson, next_q: Array, chooser: Array
    ) -> tuple[QState, Metrics]:
        """`next_q` is `[batch, actions, atoms]`, and `chooser` has a value for each action."""
        if type(self).adjust_target is not DQN.adjust_target:
            raise ValueError("adjust_target changes one value, so it excludes a distribution.")
        state, batch, form = lesson.state, lesson.batch, self._form(lesson.state)
        loss = distribution_loss(form, batch, lesson.discount, next_q, chooser)
        state, metrics = self._step(lesson, loss)
        if state.stretch is None or not self.widen:
            return state, metrics
        # Only as far as a target's mean, since more would raise the next targets without end.
        next_value = greedy_value(form.mean(next_q), action_mask(batch.next_obs), chooser)
        target = td_target(batch.reward, lesson.discount, next_value)
        reach = jnp.abs(2 * target - self.v_min - self.v_max).max() / (self.v_max - self.v_min)
        return state.replace(stretch=jnp.maximum(state.stretch, reach)), metrics

    def network(self, spec: Spec) -> nn.Module:
        plain, atoms = super().network(spec), self.atoms if self.distribution else None
        head = partial(plain.top, atoms=atoms, noisy=self.noisy, hidden=self.head_dims)
        return plain.clone(top=head)

    def initial_state(self, key: Array, spec: Spec, clock: Clock) -> QState:
        stretch = jnp.float32(1) if self.distribution == "categorical" else None
        return super().initial_state(key, spec, clock).replace(stretch=stretch)

    @classmethod
    def _implied(cls, given: dict[str, Any]) -> dict[str, Any]:
        implied: dict[str, Any] = {}
        if given.get("noisy", cls.noisy):
            implied |= {"exploration_initial_eps": 0.0, "exploration_final_eps": 0.0}
        if given.get("distribution", cls.distribution):
            implied |= {"loss": None}
        if given.keys() & {"v_min", "v_max"}:
            implied |= {"widen": False}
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

    @property
    def _is_noisy(self) -> bool:
        return self.noisy

    def _mean(self, state: QState, outputs: Any) -> Any:
        return self._form(state).mean(outputs) if self.distribution else outputs

    def _form(self, state: QState) -> Categorical | Quantiles:
        if state.stretch is None:
            return Quantiles()
        atoms = jnp.linspace(self.v_min, self.v_max, self.atoms, dtype=jnp.float32)
        return Categorical(atoms + (state.stretch - 1) * (atoms - (self.v_min + self.v_max) / 2))


class Rainbow(DQN):
    """DQN with all six of its extensions switched on (Hessel et al., 2018)."""

    dueling: bool = True
    noisy: bool = True
    prioritized_replay: bool = True
    priority_alpha: float = 0.5
    distribution: Literal["categorical", "quantile"] | None = "categorical"


class QRDQN(DQN):
    """DQN that learns quantiles of the return (Dabney et al., 2018)."""

    distribution: Literal["categorical", "quantile"] | None = "quantile"
