"""How tests/data/misread-0.1 was written, with that release's jrl (commit 9159ff1) on the path.

The release took these envs' spaces for others. The files must never be written again.
"""

import json
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium import spaces as gym

import jrl
from jrl.testing import Choice

FOLDER = Path(__file__).parent.parent / "data" / "misread-0.1"
SHORT = {"steps": 32, "evaluations": 1, "eval_episodes": 1}
SPACES = {
    "start": gym.Discrete(3, start=-1),
    "bits": gym.MultiBinary(3),
    "integers": gym.Box(0, 3, (1,), np.int32),
}


class Misread(Choice):
    def __init__(self, name):
        super().__init__()
        self.kind = name

    def outcome(self, state, action):
        return jnp.sum(action) * state.side, True

    def action_space(self, params):
        return SPACES[self.kind]


def behaviour(run):
    action = run.algo.act(run.key, run.state, np.array([[-1.0], [1.0]])).action
    return [*np.ravel(action).tolist(), *np.ravel(run.history["loss"]).tolist()]


if __name__ == "__main__":
    mlp = jrl.networks.MLPEncoderConfig(hidden_layer_dims=[4])
    sizes = {"num_envs": 2, "batch_size": 8, "buffer_size": 16, "learning_starts": 8}
    dqn = jrl.DQN(encoder=mlp, **sizes)
    algos = {"integers": jrl.DDPG(actor_encoder=mlp, critic_encoder=mlp, **sizes)}
    values = {}
    for name in SPACES:
        run = jrl.train(algos.get(name, dqn), Misread(name), key=jax.random.key(0), **SHORT)
        jrl.save(FOLDER / name, run)
        values[name] = behaviour(jrl.resume(run, **SHORT))
    (FOLDER / "values.json").write_text(json.dumps(values))
