"""Magnetic mirror descent."""

import contextlib
from functools import partial
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import optax
from jax import Array

from jrl.algorithms.base.state import Decision
from jrl.algorithms.parts.optimizers import Optimizer
from jrl.algorithms.ppo import PPO, PPOState
from jrl.envs import Env
from jrl.envs.games.tree import NoTreeError, tree_of
from jrl.losses import clipped_surrogate_loss, gae_by_seat
from jrl.masks import action_mask, mask_logits
from jrl.networks import MLPEncoderConfig
from jrl.networks.memory import over_time
from jrl.regimes import Evaluation, Regime
from jrl.regimes.self_play import SelfPlay
from jrl.schedules import linear
from jrl.settings import Fraction, LearningRate, Limit, NonNegative, Size, fixed, setting
from jrl.spaces import Discrete, Spec
from jrl.spaces.choices import to_index
from jrl.transition import Transition
from jrl.updates.learner import Metrics
from jrl.updates.ppo import ratio_metrics

# A game with more positions would slow each evaluation down.
_MOST_POSITIONS = 100_000


class MMD(PPO):
    """Magnetic mirror descent (Sokota et al., 2023): self-play that settles near an equilibrium.

    It is PPO with a pull toward a magnet, which follows the policy slowly. One network plays all
    seats, `steps` are moves, and the policy always samples, since a fixed choice is exploitable.
    """

    tunable: ClassVar[tuple[str, ...]] = ("ent_coef", "barrier_coef", "magnet_coef", "magnet_rate")
    plays_mixed: ClassVar[bool] = True
    takes_memory: ClassVar[bool] = False
    _has_targets: ClassVar[bool] = True
    _addon_hooks: ClassVar[tuple[str, ...]] = ()
    default_mlp: ClassVar[MLPEncoderConfig] = MLPEncoderConfig(hidden_layer_dims=(64, 64))

    gamma: Fraction = 1.0
    num_envs: Size = 256
    n_steps: Size = 32
    n_epochs: Size = 1
    batch_size: Size = 2_048
    learning_rate: LearningRate | None = 2e-3
    linear_lr_decay: bool = True
    max_grad_norm: Limit | None = 10.0
    # Momentum, or trust in a critic that lags, would let the players circle an equilibrium.
    optimizer: Optimizer = partial(optax.adam, b1=0.0)
    gae_lambda: Fraction = 1.0
    ent_coef: NonNegative = setting(0.05, "The pull toward uniform play, in units of reward.")
    barrier_coef: NonNegative = setting(0.02, "The same, but strongest on the rarest moves.")
    magnet_coef: NonNegative = setting(1.0, "The pull toward the magnet, in units of reward.")
    magnet_rate: Fraction = setting(0.002, "How far each update moves the magnet to the policy.")
    use_sde, sde_sample_freq, free_log_std, log_std_init = fixed(False, None, True, None)
    normalize_advantage, normalize_rewards, shaping_steps = fixed(False, False, None)
    clip_range_vf, target_kl, sequence_length = fixed(None, None, 2)

    def with_targets(self, state: PPOState, rollout: Transition) -> tuple[PPOState, Transition]:
        network, learner, info = self._network(state.spec), state.learner, rollout.info
        _, value = over_time(lambda obs: network.step(learner.params, obs).outputs, rollout.obs)
        magnet, _ = over_time(lambda obs: network.step(learner.slow, obs).outputs, rollout.obs)
        steps = info["rewards"], value, info["seat"], rollout.terminated, rollout.truncated
        advantage = gae_by_seat(*steps, gamma=self.gamma, gae_lambda=self.gae_lambda)
        targets = {"advantage": advantage, "target": advantage + value, "magnet": magnet}
        return state, rollout.replace(extras=rollout.extras | targets)

    def learn(self, key: Array, state: PPOState, batch: Transition) -> tuple[PPOState, Metrics]:
        lesson = self.lesson(key, state, self._network(state.spec), batch)
        batch, old, clip_range = lesson.batch, lesson.batch.extras, self._clip_range(state.clock)
        target, mask = self.adjusted(lesson, old["target"]), action_mask(batch.obs)
        magnet = jax.nn.log_softmax(mask_logits(old["magnet"], mask))
        uniform = jax.nn.softmax(mask_logits(jnp.zeros_like(magnet), mask))
        index = to_index(state.spec.action, old["sample"])
        taken = jax.nn.one_hot(index, magnet.shape[-1], dtype=bool)

        def loss(outputs: tuple[Array, Array]) -> tuple[Array, Metrics]:
            log_probs = jax.nn.log_softmax(mask_logits(outputs[0], mask))
            log_ratio = log_probs.sum(axis=-1, where=taken) - old["log_prob"]
            clipped = clipped_surrogate_loss(jnp.exp(log_ratio), old["advantage"], clip_range)
            probs = jnp.exp(log_probs)
            entropy = -batch.mean((probs * log_probs).sum(axis=-1))
            distance = batch.mean((probs * (log_probs - magnet)).sum(axis=-1))
            value_loss = batch.mean((target - outputs[1]) ** 2)
            pull = self.magnet_coef * distance - self._ent_coef(state.clock) * entropy
            # The entropy's pull fades with a move's chance, and what follows that move is then
            # never learned. This one does not fade.
            pull -= self.barrier_coef * batch.mean((uniform * log_probs).sum(axis=-1))
            metrics = {"value_loss": value_loss, "entropy": entropy, "magnet_kl": distance}
            total = batch.mean(clipped) + pull + self.vf_coef * value_loss
            return total, metrics | ratio_metrics(log_ratio, clip_range)

        learner, metrics = self.fit(lesson, state.learner, loss, self.learning_rate)
        # The magnet sets the pace of the whole game, so its rate falls with the learning rate.
        last = 0.0 if self.linear_lr_decay else self.magnet_rate
        rate = linear(self.magnet_rate, last, state.clock.length, state.clock.now)
        return state.replace(learner=learner.move_target(rate)), metrics

    def policy(self, key: Array, state: PPOState, obs: Any, carry: Any, explore: bool) -> Decision:
        return super().policy(key, state, obs, carry, explore=True)

    def appraise(self, state: PPOState, obs: Any) -> None:  # type: ignore[override]
        """Its values are those against itself, and not against an evaluation's opponents."""

    def regime(self) -> Regime:
        return SelfPlay(self, evaluation=WithExploitability())

    def check_spec(self, spec: Spec) -> None:
        super().check_spec(spec)
        if not isinstance(spec.action, Discrete):
            raise ValueError(f"MMD needs one Discrete action, but {spec.name} has {spec.action}.")

    def validate(self) -> None:
        super().validate()
        if self.n_steps < 8:
            raise ValueError("A rollout's last moves teach nothing, so n_steps must be at least 8.")


class WithExploitability(Evaluation):
    """Adds the exact exploitability, in a game that is small enough."""

    def scores(
        self, algo: Any, env: Env, key: Array, state: Any, episodes: Any
    ) -> dict[str, Array]:
        scores = super().scores(algo, env, key, state, episodes)
        with contextlib.suppress(NoTreeError):
            tree = tree_of(env._source, _MOST_POSITIONS)
            scores["exploitability"] = tree.exploitability(
                algo.distribution(state, tree.views).probs
            )
        return scores
