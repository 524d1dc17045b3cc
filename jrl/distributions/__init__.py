"""A policy's distribution over any action space, and the functions that it is made of."""

from jrl.distributions.functions import (
    add_noise,
    categorical_entropy,
    epsilon_greedy,
    from_unit,
    gaussian_log_prob,
    gumbel_softmax,
    sample_categorical,
    squashed_gaussian,
    to_unit,
)
from jrl.distributions.objects import Distribution, distribution, output_size

__all__ = [
    "Distribution",
    "add_noise",
    "categorical_entropy",
    "distribution",
    "epsilon_greedy",
    "from_unit",
    "gaussian_log_prob",
    "gumbel_softmax",
    "output_size",
    "sample_categorical",
    "squashed_gaussian",
    "to_unit",
]
