import jax
import numpy as np
import pytest

import jrl
from jrl.spaces import Discrete

# MNIST downloads its data.
NAMES = [name for name in jrl.envs.names() if "MNIST" not in name]


def fitting(name):
    return [jrl.DQN()] if isinstance(jrl.make(name).spec.action, Discrete) else []


@pytest.mark.long
@pytest.mark.parametrize("name", NAMES)
def test_every_env_trains_with_default_settings(name, key):
    for algo in fitting(name):
        with jax.numpy_rank_promotion("allow"):
            run = jrl.train(
                algo.replace(buffer_size=4096), name, key=key, steps=4096, evaluations=1
            )
        assert np.isfinite(run.history["loss"][-1])
        assert not run.history["diverged"][-1]
