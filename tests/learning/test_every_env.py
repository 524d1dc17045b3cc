import jax
import numpy as np
import pytest

import jrl
from jrl.spaces import Discrete

# MNIST downloads its data.
NAMES = [name for name in jrl.envs.names() if "MNIST" not in name]


def fitting(spec):
    if spec.name.startswith(("smax/", "overcooked/")):
        return [jrl.MAPPO(num_envs=4, n_steps=64, n_epochs=1)]
    if spec.team:
        return [jrl.MADDPG(learning_starts=1000)]
    if isinstance(spec.action, Discrete):
        return [jrl.DQN(), jrl.Rainbow(), jrl.PQN(), jrl.PPO()]
    return [jrl.DDPG(), jrl.TD3(), jrl.SAC(), jrl.PPO()]


@pytest.mark.long
@pytest.mark.parametrize("name", NAMES)
@jax.numpy_rank_promotion("allow")
def test_every_env_trains_with_default_settings(name, key):
    for algo in fitting(jrl.make(name).spec):
        run = jrl.train(algo, name, key=key, steps=4096, evaluations=1)
        assert np.isfinite(run.history["loss"][-1])
        assert not run.history["diverged"][-1]
    if "MinAtar" in name:
        frames = jrl.render(run, key=key, max_steps=30).frames
        assert (frames[0] != frames[-1]).any()
