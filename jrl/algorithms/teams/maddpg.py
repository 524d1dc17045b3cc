"""The actor-critics for teams."""

from typing import Any, ClassVar, Literal

from jax import Array

from jrl.algorithms.base.actor_critic import of_actors
from jrl.algorithms.parts.practice import ActorLoss, Practice
from jrl.algorithms.parts.team_view import check_cooperative
from jrl.algorithms.sac import SAC
from jrl.algorithms.td3 import DDPG
from jrl.core.frozen import Settings
from jrl.losses import td_target
from jrl.settings import Count, Fraction, NonNegative, Size, fixed, setting
from jrl.spaces import Spec
from jrl.transition import Transition
from jrl.updates import Sample, Team
from jrl.updates.critic import td_metrics
from jrl.updates.learner import Metrics


class Teamwork(Settings):
    """The choices that only arise with several agents."""

    for_teams: ClassVar[bool] = True

    gamma: Fraction = setting(0.95, "Discount per step.")
    num_envs: Size = setting(20, "Environments that step side by side.")
    batch_size: Size = setting(256, "Transitions in one gradient step.")
    learning_starts: Count = setting(10_000, "Transitions of random play before the first update.")
    critic: Literal["per_agent", "shared"] = setting(
        "per_agent", "A critic for each agent's reward, or one for their sum."
    )
    teammate_actions: Literal["buffer", "policy"] = setting(
        "buffer", "Where an actor's loss takes the other agents' actions from."
    )
    share_parameters: bool = setting(False, "Give each group one actor.")
    sequential: bool = setting(False, "Update the actors one by one, in a fresh random order.")
    hindsight, hindsight_share = fixed(None, 0.0)

    def _fit_actors(self, practice: Practice, team: Team, loss: ActorLoss) -> tuple[Team, Metrics]:
        return practice.fit_actors(team, loss, self.teammate_actions == "buffer", self.sequential)

    @property
    def _sharing(self) -> tuple[bool, bool]:
        return self.share_parameters, self.critic == "per_agent"

    def validate(self) -> None:
        super().validate()
        if self.sequential and self.teammate_actions == "buffer":
            raise ValueError(
                "sequential updates let each actor see the new policies before it, so they need "
                'teammate_actions="policy".'
            )

    def check_spec(self, spec: Spec) -> None:
        """Raise `ValueError` if the algorithm cannot work with `spec`."""
        super().check_spec(spec)  # type: ignore[misc]
        if self.critic == "shared":
            check_cooperative('critic="shared"', spec, 'critic="per_agent"')


class MADDPG(Teamwork, DDPG):
    """Multi-agent DDPG: local actors and central critics (Lowe et al., 2017)."""

    def learn(self, key: Array, state: Any, batch: Transition) -> tuple[Any, Metrics]:
        """Values have a column for each agent's own critic, or one for the team's summed reward."""
        practice = self._practice(key, state, batch)

        joint = practice.next_actions(*self._smoothing).action  # By every agent's target actor.
        next_value = practice.next_q(joint).min(axis=-1)
        target = practice.adjusted(td_target(practice.reward, practice.discount, next_value))

        def critic_loss(q: Array) -> tuple[Array, Metrics]:
            error = target[..., None] - q
            return practice.batch.mean((error**2).sum(axis=(1, 2))), td_metrics(q, error)

        def actor_loss(q: Array, sample: Sample, agent: Array) -> Array:
            """`q` is the agent's critic, at the joint action in which only its own is new."""
            return -q[:, 0] + self.logit_penalty * sample.penalty

        def actor_step(state: Any) -> tuple[Any, Metrics]:
            team, metrics = self._fit_actors(practice, state.team, actor_loss)
            return state.replace(team=team), of_actors(metrics)

        team, metrics = practice.fit_critics(critic_loss)
        state, delayed = self._delayed(state.replace(team=team), actor_step)
        return state, metrics | delayed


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


class HASAC(Teamwork, SAC):
    """Heterogeneous-agent soft actor-critic: SAC's losses, in turns (Liu et al., 2024)."""

    use_sde, sde_sample_freq, log_std_init = fixed(False, None, None)
    critic: Literal["per_agent", "shared"] = "shared"
    teammate_actions: Literal["buffer", "policy"] = "policy"
    sequential: bool = True
