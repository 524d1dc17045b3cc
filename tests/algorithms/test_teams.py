"""What all seven of IPPO, MAPPO, HAPPO, IQL, VDN, QMIX and PQNVDN do."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jrl
from jrl.algorithms.parts.agent_ids import spaces_with_id, with_ids
from jrl.spaces import Box, Discrete
from tests.helpers import MEMORY, Regularised, small_team
from tests.team_envs import Coin, Roles, TwoStep

TEAMS = jrl.IPPO, jrl.MAPPO, jrl.HAPPO, jrl.IQL, jrl.VDN, jrl.QMIX, jrl.PQNVDN


def each(*quick):
    return pytest.mark.parametrize(
        "cls", [pytest.param(x, marks=[pytest.mark.long] * (x not in quick)) for x in TEAMS]
    )


def score(algo, env, key, steps):
    run = jrl.train(algo, env, key=key, steps=steps, evaluations=1)
    assert not run.history["diverged"][-1]
    return run.history["eval_return"][-1]


@each(jrl.QMIX)
def test_unlike_groups_learn_their_roles_under_masks_and_death(cls, key):
    assert score(small_team(cls), Roles(), key, 8_000) == 3


@each()
def test_so_they_do_by_default(cls, key):
    assert score(cls(), Roles(), key, 100_000) == 3


@each()
def test_so_they_do_with_the_other_kind_of_sharing(cls, key):
    assert (
        score(small_team(cls, share_parameters=not cls.share_parameters), Roles(), key, 8_000) == 3
    )


@each()
def test_so_they_do_with_a_stateful_encoder(cls, key):
    assert score(small_team(cls, encoder=Regularised()), Roles(), key, 20_000) == 3


@each()
def test_memory_recalls_the_side(cls, key):
    algo = small_team(cls, encoder=MEMORY, normalize_observations=True)
    assert score(algo, Roles(paid=2), key, 20_000) == 3


@pytest.mark.long
def test_twins_who_share_a_network_and_have_no_id_act_alike(key):
    assert score(small_team(jrl.VDN, agent_id=False), Roles(), key, 8_000) == 2


@each(jrl.MAPPO)
def test_the_program_does_not_grow_with_the_group(cls, key):
    def size(agents):
        env = jrl.make("mpe/simple_spread", N=agents, continuous_actions=False)
        train = jax.jit(lambda key: jrl.train(small_team(cls), env, key=key, steps=200).history)
        return train.lower(key).as_text().count("\n")

    assert size(11) <= 1.01 * size(7)


@pytest.mark.parametrize("cls", TEAMS)
def test_a_sum_of_rewards_needs_a_cooperative_env(cls):
    spec = jrl.make("kuhn_poker").spec
    if cls in (jrl.IPPO, jrl.MAPPO, jrl.IQL):
        return cls().check_spec(spec)
    with pytest.raises(ValueError, match=f"{cls.__name__} sums all rewards.*not cooperative"):
        cls().check_spec(spec)


def test_q_learning_refuses_a_teams_continuous_actions():
    with pytest.raises(ValueError, match=r"QMIX needs discrete actions.*Use MAPPO"):
        jrl.QMIX().check_spec(jrl.make("mpe/simple_spread").spec)


@each(jrl.QMIX)
def test_a_team_is_exported_and_plays_beside_a_function(cls, key, tmp_path):
    run = jrl.train(small_team(cls), Roles(), key=key, steps=8_000, evaluations=1)
    returns = jrl.cross_play({"twins": run, "lone": lambda key, obs: 6 - (obs[0] > 0)}, key=key)
    assert (returns["twins"].min(), returns["lone"].max()) == (2, 0)
    jrl.export(tmp_path / "team", run)
    obs = jax.vmap(run.env.reset)(jax.random.split(key, 8))[0]
    action = jax.export.deserialize((tmp_path / "team").read_bytes()).call(obs)
    np.testing.assert_array_equal(action["lone"], 5 + (obs["agents"]["lone"][..., 0] > 0))


@pytest.mark.long
def test_on_the_two_step_game_vdn_gets_7_and_qmix_8_with_the_payoffs_as_its_values(key):
    random = {"exploration_final_eps": 1.0, "gamma": 0.99, "linear_lr_decay": True}
    vdn, qmix = (
        jrl.train(small_team(cls, **random), TwoStep(), key=key, steps=20_000, evaluations=1)
        for cls in (jrl.VDN, jrl.QMIX)
    )
    assert (vdn.history["eval_return"][-1], qmix.history["eval_return"][-1]) == (7, 8)
    in_b = np.eye(3)[[2] * 4]
    obs = {"agents": {"pair": np.stack([in_b, in_b], axis=1)}, "state": in_b}
    values = qmix.algo.team_values(qmix.state, obs, {"pair": [[0, 0], [0, 1], [1, 0], [1, 1]]})
    np.testing.assert_allclose(values, [0, 1, 1, 8], atol=0.1)


@pytest.mark.parametrize(
    ("space", "shape", "last"),
    [
        (Box(0, 1, (2,)), (4,), [0, 0, 0, 1]),
        (Box(0, 255, (16, 16, 1), np.dtype(np.uint8)), (16, 16, 3), [0, 0, 255]),
        (Box(0, 1, (1, 16, 16)), (3, 16, 16), [1] * 16),
    ],
)
def test_an_id_joins_a_vector_or_a_pictures_channels(space, shape, last):
    seen = with_ids(space, jrl.spaces.zeros(space, 5, 2))
    assert seen.shape[2:] == spaces_with_id(space, 2).shape == shape
    assert seen.ravel()[-shape[-1] :].tolist() == last


def test_an_id_is_paired_with_an_index():
    index, ids = with_ids(Discrete(3), jnp.array([[2, 1]]))
    assert (index.tolist(), ids.tolist()) == ([[2, 1]], [[[1, 0], [0, 1]]])


@pytest.mark.long
def test_qmix_with_memory_names_a_coin_that_the_world_state_gives_away():
    algo = jrl.QMIX(encoder=jrl.networks.RecurrentEncoderConfig(hidden_dim=32))
    results = jrl.sweep(algo, Coin(), steps=50_000, seeds=6, evaluations=1, progress=False)
    assert results.history["eval_return"].values.ravel().tolist() == [1] * 6
