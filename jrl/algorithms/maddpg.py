"""The actor-critics for teams."""

from typing import ClassVar, Literal

from jrl.algorithms.base.actor_critic import ActorCritic, Teamwork
from jrl.algorithms.parts.team_view import check_cooperative
from jrl.settings import Count, Fraction, NonNegative, Size, setting
from jrl.spaces import Spec


class MADDPG(ActorCritic):
    """Multi-agent DDPG: local actors and central critics (Lowe et al., 2017)."""

    for_teams: ClassVar[bool] = True

    gamma: Fraction = 0.95
    num_envs: Size = 20
    batch_size: Size = 256
    learning_starts: Count = 10_000
    critic: Literal["per_agent", "shared"] = setting(
        "per_agent", "A critic for each agent's reward, or one for their sum."
    )
    teammate_actions: Literal["buffer", "policy"] = setting(
        "buffer", "Where an actor's loss takes the other agents' actions from."
    )
    share_parameters: bool = setting(False, "Give each group one actor.")
    sequential: bool = setting(False, "Update the actors one by one, in a fresh random order.")

    @property
    def _teamwork(self) -> Teamwork:
        per_agent = self.critic == "per_agent"
        return Teamwork(per_agent, self.share_parameters, self.sequential, self.teammate_actions)

    def validate(self) -> None:
        super().validate()
        if self.sequential and self.teammate_actions == "buffer":
            raise ValueError(
                "sequential updates let each actor see the new policies before it, so they need "
                'teammate_actions="policy".'
            )

    def check_spec(self, spec: Spec) -> None:
        super().check_spec(spec)
        if self.critic == "shared":
            check_cooperative('critic="shared"', spec, 'critic="per_agent"')


class MATD3(MADDPG):
    """MADDPG with twin critics, delayed actors and smoothed targets (Ackermann et al., 2019)."""

    twin: bool = True
    policy_delay: Size = 2
    target_noise: NonNegative | None = 0.2


class HADDPG(MADDPG):
    """Heterogeneous-agent DDPG: one critic, and actors that take turns (Zhong et al., 2024)."""

    critic: Literal["per_agent", "shared"] = "shared"
    teammate_actions: Literal["buffer", "policy"] = "policy"
    sequential: bool = True


class HATD3(HADDPG):
    """HADDPG with twin critics, delayed actors and smoothed targets (Zhong et al., 2024)."""

    twin: bool = True
    policy_delay: Size = 2
    target_noise: NonNegative | None = 0.2


class HASAC(HADDPG):
    """Heterogeneous-agent soft actor-critic (Liu et al., 2024)."""

    twin: bool = True
    soft: bool = True
