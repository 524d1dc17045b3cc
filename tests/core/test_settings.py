import dataclasses
import pickle
import typing

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import jrl
from jrl.algorithms import ALGORITHMS
from jrl.algorithms.base.algorithm import encoders_of
from jrl.networks import Encoder
from jrl.settings import LearningRate
from jrl.storage.description import describe
from jrl.storage.rebuilding import rebuild


def test_input_as_people_type_it_gives_the_clean_settings():
    typed = jrl.DQN(
        gamma=np.float64(0.5), tau=1, buffer_size=2e5, batch_size="32", loss="MSE",
        double=np.False_, optimizer="AdamW", n_step=np.int64(3), max_grad_norm="None",
    )  # fmt: skip
    assert typed == jrl.DQN(
        gamma=0.5, tau=1.0, buffer_size=200_000, batch_size=32, loss="mse",
        double=False, optimizer=optax.adamw, n_step=3, max_grad_norm=None,
    )  # fmt: skip


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"gama": 0.9}, "'gama'. Did you mean 'gamma'"),
        ({"gamma": 1.5}, "gamma must be between 0 and 1, not 1.5"),
        ({"gamma": float("nan")}, "gamma must be"),
        ({"gamma": jnp.array([0.5, 2.0])}, "gamma must be"),
        ({"tau": 0}, "tau must be above 0"),
        ({"batch_size": 2.5}, "batch_size must be a whole number"),
        ({"batch_size": True}, "batch_size must be a number"),
        ({"batch_size": 65, "buffer_size": 64}, "batch_size 65 is larger than buffer_size 64"),
        ({"buffer_size": 128, "n_step": 9}, "cannot hold 9 consecutive steps"),
        ({"loss": "l1"}, "Choose from: huber, mse"),
        ({"double": "maybe"}, "double must be true or false"),
        ({"encoder": [64, 64]}, "encoder must be a config"),
        ({"optimizer": optax.adam(1e-3), "learning_rate": 1e-3}, "learning_rate would be ignored"),
        ({"optimizer": "sgd", "weight_decay": 0.1}, "weight_decay"),
    ],
)
def test_bad_settings_are_refused_by_name_on_construction_and_replace(settings, message):
    for build in jrl.DQN, jrl.DQN().replace:
        with pytest.raises(ValueError, match=message):
            build(**settings)


def test_a_rate_cannot_be_swept_beside_a_built_transform():
    algo = jrl.DQN(optimizer=optax.adam(1e-3))
    with pytest.raises(ValueError, match="would be ignored"):
        jax.vmap(lambda rate: algo.replace(learning_rate=rate).gamma)(jnp.ones(2))


def test_settings_are_frozen_and_keyword_only():
    with pytest.raises(dataclasses.FrozenInstanceError):
        jrl.DQN().gamma = 0.5
    with pytest.raises(TypeError):
        jrl.DQN(0.5)


def test_floats_are_leaves_and_the_rest_is_static():
    leaves = jrl.tree.by_path(jrl.DQN(gamma=1))
    assert leaves["gamma"] == 1.0
    assert "batch_size" not in leaves
    assert jax.tree.structure(jrl.DQN(tau=0.5)) == jax.tree.structure(jrl.DQN())
    assert jax.tree.structure(jrl.DQN(batch_size=7)) != jax.tree.structure(jrl.DQN())


def test_unflattening_checks_nothing():
    assert jax.tree.map(lambda _: "placeholder", jrl.DQN()).gamma == "placeholder"


def test_an_interval_alone_means_hard_copies():
    assert jrl.DQN(target_update_interval=500).tau == 1
    assert jrl.DQN().replace(target_update_interval=500).tau == 1
    assert jrl.DQN(tau=0.5).replace(target_update_interval=500).tau == 0.5


class Own(jrl.DQN):
    gamma = 0.5
    tau: float = 0.25
    bonus: float = 0
    sizes: tuple = (16,)
    pair: tuple[int, float] = (1, 2)


def test_a_subclass_has_its_defaults_clean_and_keeps_its_bases_checks():
    assert (Own().gamma, Own().tau) == (0.5, 0.25)
    assert type(Own().bonus) is type(Own().pair[1]) is float
    assert Own(sizes=[16], pair=["1", 2]) == Own()
    for name, value in {"gamma": 5, "tau": 5, "pair": [1]}.items():
        with pytest.raises(ValueError, match=f"{name} must"):
            Own(**{name: value})


TRIPS = {
    "flatten": lambda algo: jax.tree.map(lambda x: x, algo),
    "float32": lambda algo: jax.tree.map(np.float32, algo),
    "pickle": lambda algo: pickle.loads(pickle.dumps(algo)),
    "stored": lambda algo: rebuild(describe(algo, jrl.make("CartPole-v1")), {})[0],
}


@pytest.mark.parametrize("trip", TRIPS)
@pytest.mark.parametrize(
    ("given", "change", "field", "value"),
    [
        ({}, {"target_update_interval": 500}, "tau", 1),
        ({"tau": 0.5}, {"target_update_interval": 500}, "tau", 0.5),
        ({"tau": 0.05}, {"target_update_interval": 500}, "tau", 0.05),
        ({"target_update_interval": 500}, {"target_update_interval": None}, "tau", 0.05),
        ({}, {"noisy": True}, "exploration_final_eps", 0),
        ({"noisy": True}, {"noisy": False}, "exploration_initial_eps", 1),
        ({}, {"distribution": "quantile"}, "loss", None),
        ({}, {"optimizer": optax.sgd(1.0)}, "learning_rate", None),
    ],
)
def test_a_change_implies_the_same_after_any_round_trip(trip, given, change, field, value):
    for algo in jrl.DQN(**given), TRIPS[trip](jrl.DQN(**given)):
        assert getattr(algo.replace(**change), field) == pytest.approx(value)


def test_a_change_implies_the_same_inside_one_shared_trace():
    tau = jax.jit(lambda algo: algo.replace(target_update_interval=500).tau)
    assert [tau(algo) for algo in (jrl.DQN(tau=0.5), jrl.DQN(), jrl.DQN(tau=0.25))] == [
        0.5,
        1,
        0.25,
    ]


def test_a_change_is_not_checked_against_the_default_of_a_traced_field():
    assert jax.jit(lambda algo: algo.replace(v_min=200).v_max)(jrl.DQN(v_max=500)) == 500


def test_a_leaf_that_was_mapped_survives_a_change():
    assert jax.tree.map(lambda x: x / 2, jrl.DQN()).replace(double=False).tau == 0.025


class Named(jrl.DQN):
    backbone: Encoder | None = None
    step_size: LearningRate | None = 0.1
    freeze_encoder: bool = False
    head_learning_rate: float | None = 0.1


def test_a_fields_role_comes_from_its_type():
    assert list(encoders_of(Named())) == ["encoder", "backbone"]
    built = Named(optimizer=optax.sgd(1.0))
    assert (built.learning_rate, built.step_size, built.head_learning_rate) == (None, None, 0.1)


def test_only_four_classes_join_a_line_of_inheritance():
    classes = {each for cls in ALGORITHMS.values() for each in cls.__mro__}
    bases = {
        x.__name__: [base for base in x.__bases__ if base is not typing.Generic] for x in classes
    }
    joined = {
        name: [x.__name__ for x in each[:-1]] for name, each in bases.items() if len(each) > 1
    }
    assert joined == {
        "DQN": ["QLearning"],
        "PQN": ["QLearning"],
        "PPO": ["SDE"],
        "SoftActorCritic": ["SDE"],
        "MADDPG": ["Teamwork"],
        "HASAC": ["Teamwork"],
        **{name: ["Offline"] for name in ("BC", "TD3BC", "ImplicitQ", "CQL")},
    }
