"""How tests/data/fields-0.2 was written, in a checkout of that release (commit f8d6746).

Run there as `python -m tests.storage.write_fields_0_2`. The files must never be written again.
"""

import json

import jax
import numpy as np

import jrl
from jrl.networks import MLPEncoderConfig
from tests.helpers import ROOT

FOLDER = ROOT / "tests" / "data" / "fields-0.2"
NET = MLPEncoderConfig(hidden_layer_dims=[3])
SMALL = {"num_envs": 2, "batch_size": 4, "buffer_size": 16, "learning_starts": 8}
PAIR = SMALL | {"actor_encoder": NET, "critic_encoder": NET}
SHORT = {"steps": 24, "evaluations": 1, "eval_episodes": 1}


def weights(state):
    """Return a number that any change to the state's params would change."""
    found = (np.ravel(x) for path, x in jrl.tree.by_path(state).items() if "params" in path)
    return sum(float(x @ np.linspace(1, 2, len(x))) for x in found)


def resumed(run):
    return weights(jrl.resume(run, **SHORT).state)


def stacked(algo, env):
    keys = jax.random.split(jax.random.key(0), 2)
    return jax.vmap(lambda key: jrl.train(algo, env, key=key, **SHORT))(keys)


def second(runs):
    return jax.tree.map(lambda x: x[1], runs)


if __name__ == "__main__":
    runs = {
        "soft-maddpg": stacked(jrl.MADDPG(**PAIR, soft=True), "mpe/simple_spread"),
        "qmix": stacked(
            jrl.QMIX(**SMALL, encoder=NET, mixer_dim=2, hypernet_dim=2, atoms=11),
            jrl.make("mpe/simple_spread", continuous_actions=False),
        ),
    }
    values = {name: resumed(second(run)) for name, run in runs.items()}
    for name, run in runs.items():
        jrl.save(FOLDER / name, run)
    options = SHORT | {"seeds": 1, "progress": False}
    grid = {"soft": [False, True], "temperature": [0.1, 0.5]}
    results = jrl.sweep(
        jrl.SAC(**PAIR), "Pendulum-v1", grid=grid, directory=FOLDER / "soft-grid", **options
    )
    values["soft-grid"] = [resumed(results.run(soft=x, temperature=0.5)) for x in grid["soft"]]
    rainbow = jrl.Rainbow(**SMALL, encoder=NET, atoms=5)
    results = jrl.sweep(
        rainbow, "CartPole-v1", keep_best=True, directory=FOLDER / "rainbow", **options
    )
    values["rainbow"] = [resumed(results.run()), weights(results.best_run().state)]
    (FOLDER / "values.json").write_text(json.dumps(values))
