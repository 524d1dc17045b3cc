"""The actor-critics for one agent."""

from jrl.algorithms.base.actor_critic import ActorCritic
from jrl.settings import NonNegative, Size


class DDPG(ActorCritic):
    """Deep deterministic policy gradient (Lillicrap et al., 2016)."""

    num_envs: Size = 4


class TD3(DDPG):
    """DDPG with twin critics, delayed actors and smoothed targets (Fujimoto et al., 2018)."""

    twin: bool = True
    policy_delay: Size = 2
    target_noise: NonNegative | None = 0.2


class SAC(DDPG):
    """Soft actor-critic with a tuned temperature (Haarnoja et al., 2018)."""

    twin: bool = True
    soft: bool = True
