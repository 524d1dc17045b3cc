"""`jrl.Agent` with one part left out, for the ablations of `benchmarks.agent`."""

import dataclasses

import flax.linen as nn
import jax.numpy as jnp

import jrl
from jrl.networks.linear import LayerNorm
from jrl.networks.normed import Normed

LIMIT = 1_000


class FreeWeights(jrl.Agent):
    def _rescaled(self, learner):
        return learner


class _LayerNormed(Normed):
    def _norm(self, name):
        return nn.Sequential([lambda x: x]) if name == "input_norm" else LayerNorm(name=name)


class LayerNormed(jrl.Agent):
    def network(self, *arguments):
        usual = super().network(*arguments)
        return _LayerNormed(*(getattr(usual, x.name) for x in dataclasses.fields(usual)[:4]))


class ScalarCritic(jrl.Agent):
    """The first logit is the value, and learns by its squared error.

    That is scaled to the divergence between two histograms, so that prediction weighs the same.
    """

    def _value(self, logits):
        values = logits[..., 0]
        return self.pessimism * values.min(axis=1) + (1 - self.pessimism) * values.mean(axis=1)

    def _misfit(self, logits, share):
        deviation = 0.75 * (self._atoms[1] - self._atoms[0])
        return 0.5 * jnp.square((logits[..., 0] - share[:, None]) / deviation).mean(axis=1)


class FixedRange(jrl.Agent):
    """Its atoms span values up to `LIMIT`, which suits Pendulum in its own units."""

    def initial_state(self, *arguments):
        limit = jnp.float32(LIMIT)
        return super().initial_state(*arguments).replace(reach=limit, target_reach=limit)

    def adjust_target(self, lesson, target):
        return jnp.clip(target, -LIMIT, LIMIT)


# Each differs from the first in one part.
ABLATIONS = {
    "All parts": jrl.Agent(prediction_coef=2),
    "LayerNorm for batch norm": LayerNormed(prediction_coef=2),
    "No random start": jrl.Agent(prediction_coef=2, random_share=0),
    "Weights of any length": FreeWeights(prediction_coef=2),
    "The whole horizon at once": jrl.Agent(prediction_coef=2, first_horizon=1),
    "No prediction": jrl.Agent(prediction_coef=None),
    "Less prediction, which is `Agent`": jrl.Agent(),
}
IN_FULL = {
    "HalfCheetah": ["All parts", "The whole horizon at once", "No prediction"],
    "Hopper": ["All parts", "Weights of any length", "No prediction"],
    "Walker2d": ["All parts", "No prediction"],
}
AGENT = jrl.Agent()
HIGH = AGENT.replace(entropy_end=AGENT.entropy_start, choice_end=AGENT.choice_start)
PARTS = {
    "HalfCheetah": {
        "`Agent`": AGENT,
        "Critics that give a number": ScalarCritic(),
        "Entropy stays high": HIGH,
        "Entropy low at once": AGENT.replace(entropy_start=AGENT.entropy_end),
    },
    "LunarLander": {
        "`Agent`": AGENT,
        "No held noise": AGENT.replace(noise_steps=1),
        "Entropy stays high": HIGH,
        "Entropy low at once": AGENT.replace(choice_start=AGENT.choice_end),
    },
    **{
        name: {"`Agent`": AGENT, "Entropy stays high": HIGH}
        for name in ("CartPole", "Acrobot", "Breakout", "Hopper")
    },
    "Pendulum": {
        "`Agent`": AGENT,
        "Entropy stays high": HIGH,
        "A fixed range for the reach": FixedRange(),
    },
    **{
        name: {"`Agent`": AGENT, "A fixed range for the reach": FixedRange()}
        for name in ("Pendulum*1000", "Pendulum/1000")
    },
}
