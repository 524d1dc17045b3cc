"""Advantage actor-critic."""

from functools import partial

import optax

from jrl.algorithms.parts.optimizers import Optimizer
from jrl.algorithms.ppo import PPO
from jrl.settings import Fraction, LearningRate, Size, fixed


class A2C(PPO):
    """Synchronous advantage actor-critic (Mnih et al., 2016), for any actions.

    It takes one gradient step on each whole rollout. Every probability ratio is then 1, so PPO's
    gradient is the plain policy gradient, `advantage * grad(log_prob)`, and nothing is clipped.
    """

    n_steps: Size = 5
    gae_lambda: Fraction = 1.0
    learning_rate: LearningRate | None = 7e-4
    optimizer: Optimizer = partial(optax.rmsprop, decay=0.99, eps=1e-5, eps_in_sqrt=False)
    normalize_advantage: bool = False

    n_epochs, clip_range, linear_clip_decay = fixed(1, float("inf"), False)
    clip_range_vf, target_kl = fixed(None, None)
    batch_size = fixed(property(lambda self: self.num_envs * self.n_steps))
    sequence_length = fixed(property(lambda self: self.n_steps))
