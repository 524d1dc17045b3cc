import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import jrl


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
