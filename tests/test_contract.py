import re

import jax
import pytest

import jrl
from jrl.testing import Choice, check_contract
from tests.helpers import (
    MEMORY,
    RESIDUAL,
    TINY,
    Forbidden,
    Recall,
    Regularised,
    small,
    small_agent,
    small_dqn,
    small_on_policy,
    small_team,
)
from tests.space_envs import MaskedAim, TeamAim
from tests.team_envs import Mimic, Roles, TeamRecall

SIZES = {"encoder": TINY, "num_envs": 4, "batch_size": 32, "buffer_size": 40, "learning_starts": 32}
CASES = {
    "rainbow": (jrl.Rainbow(**SIZES, atoms=5), Forbidden()),
    "recurrent-dqn": (
        small_dqn(encoder=MEMORY, sequence_length=4, distribution="quantile", atoms=3),
        Recall(),
    ),
    "pqn": (small_on_policy(jrl.PQN, encoder=MEMORY), Recall()),
    "ppo": (
        small_on_policy(
            normalize_observations=True, normalize_rewards=True, compute_dtype="bfloat16"
        ),
        Choice(True),
    ),
    "td3": (small(jrl.TD3, prioritized_replay=True), Choice(True)),
    "hasac": (small(jrl.HASAC), Mimic()),
    "agent": (small_agent(), MaskedAim()),
    "agent-discrete": (small_agent(prioritized_replay=True), Forbidden()),
    "dqn": (small_dqn(), "CartPole-v1"),
    "dqn-regularised": (small_dqn(encoder=Regularised(), normalize_observations=True), Choice()),
    "ppo-regularised": (small_on_policy(encoder=Regularised()), Choice()),
    "sac-regularised": (
        small(jrl.SAC, actor_encoder=Regularised(), critic_encoder=Regularised()),
        Choice(True),
    ),
    "matd3-remembering": (
        small(jrl.MATD3, actor_encoder=MEMORY, critic_encoder=None, normalize_observations=True),
        TeamRecall(),
    ),
    **{cls.__name__: (small_team(cls), Roles()) for cls in (jrl.IPPO, jrl.IQL, jrl.VDN)},
    **{
        cls.__name__: (small_team(cls, encoder=MEMORY), Roles())
        for cls in (jrl.MAPPO, jrl.HAPPO, jrl.QMIX, jrl.PQNVDN)
    },
    "ppo-mixed": (small_on_policy(), MaskedAim()),
    "sac-mixed": (small(jrl.SAC), MaskedAim()),
    "matd3-mixed": (small(jrl.MATD3), TeamAim("dict")),
    **{cls.__name__: (small(cls), "Pendulum-v1") for cls in (jrl.DDPG, jrl.SAC)},
    "crossq": (small(jrl.CrossQ, renorm_warmup=4, prioritized_replay=True), MaskedAim()),
    "tqc": (small(jrl.TQC, n_critics=3, n_quantiles=5, prioritized_replay=True), Choice(True)),
    "droq": (small(jrl.SAC, critic_dropout=0.01, critic_encoder=RESIDUAL), Choice(True)),
    "ppo-residual": (small_on_policy(encoder=RESIDUAL, compute_dtype="bfloat16"), Choice()),
    **{
        cls.__name__: (small(cls), Mimic())
        for cls in (jrl.MADDPG, jrl.MATD3, jrl.HADDPG, jrl.HATD3)
    },
}
# The contract compiles three loops, so only one case of each loop is checked by `make test`.
each_case = pytest.mark.parametrize(
    "name",
    [pytest.param(x, marks=[pytest.mark.long] * (x not in ("rainbow", "ppo"))) for x in CASES],
)


@each_case
def test_the_contract_holds(name):
    check_contract(*CASES[name])


class Idle(jrl.DQN):
    def learn(self, key, state, batch):
        return state, {}


@pytest.mark.long
def test_an_algorithm_that_breaks_it_is_found_out():
    with pytest.raises(AssertionError, match="learns nothing"):
        check_contract(Idle(**SIZES), Choice())


class Farsighted(jrl.DQN):
    """A static field follows a float one."""

    def replace(self, **changes):
        return super().replace(**changes, n_step=1 + (changes["gamma"] > 0.9))


@pytest.mark.long
def test_an_algorithm_that_compiles_for_each_gamma_is_found_out():
    with pytest.raises(AssertionError, match=r"compiles again .*jit\(advance\)"):
        check_contract(Farsighted(**SIZES), Choice())


@each_case
def test_the_loop_lowers_for_accelerators_with_no_trip_to_the_host(name, key):
    algo, env = CASES[name]
    train = jax.jit(jax.vmap(lambda key: jrl.train(algo, env, key=key, steps=1000).history))
    traced = train.trace(jax.random.split(key))
    for platform in "cuda", "tpu":
        text = traced.lower(lowering_platforms=(platform,)).as_text()
        assert "stablehlo.while" in text
        assert not re.search(r"callback|infeed|outfeed|stablehlo\.(send|recv)", text)
