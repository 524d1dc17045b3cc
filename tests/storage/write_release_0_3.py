"""How tests/data/release-0.3 was written, as `python -m tests.storage.write_release_0_3`.

It has what that release was the first to store. The files must never be written again.
"""

import json

import jax
import numpy as np

import jrl
from jrl.networks import MLPEncoderConfig
from jrl.spaces import zeros
from tests.helpers import ROOT

FOLDER = ROOT / "tests" / "data" / "release-0.3"
MLP = MLPEncoderConfig(hidden_layer_dims=[4])
REPLAY = {"num_envs": 2, "batch_size": 8, "buffer_size": 24, "learning_starts": 8}
ROLLOUT = {"num_envs": 2, "batch_size": 8, "n_steps": 8, "n_epochs": 1, "encoder": MLP}
BOTH = {"actor_encoder": MLP, "critic_encoder": MLP}
OFFLINE = {"batch_size": 8, "estimate_updates": 4}
SHORT = {"steps": 64, "evaluations": 2, "eval_episodes": 1}
MORE = SHORT | {"steps": 16, "evaluations": 1}
DQN = jrl.DQN(encoder=MLP, learning_rate=1e-2, **REPLAY)
QUIET = {"seeds": 2, "progress": False}


def logs():
    """Made anew each time, since no checkpoint holds its data."""
    time = np.arange(200)
    obs = np.stack([np.cos(time), np.sin(time), time % 3], axis=1).round(2)
    columns = {"obs": obs, "action": obs[:, :1], "reward": obs[:, 1], "truncated": time % 10 == 9}
    return jrl.Dataset.from_arrays(**columns, spec=jrl.make("Pendulum-v1").spec)


# For each run, what makes its algorithm and env, and `train`'s options.
RUNS = {
    "agent-discrete": lambda: (jrl.Agent(gradient_steps=1, **REPLAY), "CartPole-v1", {}),
    "agent-continuous": lambda: (jrl.Agent(gradient_steps=1, **REPLAY), "Pendulum-v1", {}),
    "a2c": lambda: (jrl.A2C(encoder=MLP, num_envs=2, n_steps=8), "CartPole-v1", {}),
    "qrdqn": lambda: (jrl.QRDQN(encoder=MLP, atoms=5, **REPLAY), "CartPole-v1", {}),
    "sde": lambda: (jrl.PPO(use_sde=True, **ROLLOUT), "Pendulum-v1", {}),
    "addons": lambda: (
        jrl.PPO(addons=[jrl.addons.Lagrangian("discount", limit=5), jrl.addons.RND()], **ROLLOUT),
        jrl.wrappers.keep_info("CartPole-v1", "discount"),
        {},
    ),
    "hindsight": lambda: (DQN.replace(hindsight="future"), jrl.make("bit_flip", bits=3), {}),
    "mixed": lambda: (jrl.SAC(**BOTH, **REPLAY), "Pendulum-v1", {"data": logs()}),
    "bc": lambda: (jrl.BC(encoder=MLP, **OFFLINE), logs(), {}),
    "td3bc": lambda: (jrl.TD3BC(**BOTH, **OFFLINE), logs(), {}),
    "implicit-q": lambda: (jrl.ImplicitQ(**BOTH, **OFFLINE), logs(), {}),
    "cql": lambda: (jrl.CQL(**BOTH, **OFFLINE), logs(), {}),
    "alphazero": lambda: (
        jrl.AlphaZero(encoder=MLP, simulations=2, num_envs=2, batch_size=8, buffer_size=64),
        "pgx/tic_tac_toe",
        {},
    ),
    "mmd": lambda: (jrl.MMD(**ROLLOUT), "kuhn_poker", {}),
    "league": lambda: (jrl.PPO(**ROLLOUT), "kuhn_poker", {"opponents": jrl.games.League(size=2)}),
}
WITH_DATA = "mixed", "bc", "td3bc", "implicit-q", "cql"


def load(path, name):
    return jrl.load(path, **({"data": logs()} if name in WITH_DATA else {}))


def behaviour(run):
    """Return the actions and the values at fixed observations, and what the run has done."""

    def filled(x):
        wave = np.cos(np.arange(x.size)).reshape(x.shape)
        return (wave if x.dtype == np.float32 else wave > -0.5).astype(x.dtype)

    algo, state = run.algo, run.state
    obs = jax.tree.map(filled, zeros(state.spec.observation, 4))
    found = {"actions": algo.act(jax.random.key(1), state, obs).action, "steps": run.steps}
    if appraisal := algo.appraise(state, obs):
        found["values"] = appraisal.value
    found["loss"] = run.history["loss"]
    return {name: np.ravel(x).tolist() for name, x in found.items()}


def sweep(**options):
    grid = {"gamma": [0.8, 0.9]}
    return jrl.sweep(DQN, "CartPole-v1", grid=grid, keep_best=True, **SHORT | QUIET | options)


def study(**options):
    return jrl.compare({"DQN": DQN, "chance": "random"}, "CartPole-v1", **SHORT | QUIET | options)


def search(**options):
    counts = {"trials": 3, "batch": 2, "seeds": 1, "finalists": 2, "fresh_seeds": 2}
    options = counts | {"eval_episodes": 1, "progress": False} | options
    return jrl.tune(DQN, "CartPole-v1", steps=64, **options)


def findings(tuned):
    fresh = {k: x.history["loss"].values.tolist() for k, x in tuned.fresh.items()}
    return {"trials": tuned.trials.to_dict("list"), "fresh": fresh, "settings": tuned.settings}


def write():
    for name, case in RUNS.items():
        algo, env, options = case()
        run = jrl.train(algo, env, key=jax.random.key(0), **SHORT, **options)
        jrl.save(FOLDER / name, run)
        yield name, {"saved": behaviour(run), "resumed": behaviour(jrl.resume(run, **MORE))}
    logs().save(FOLDER / "logs")
    yield "sweep", behaviour(sweep(directory=FOLDER / "sweep").run(seed=1, gamma=0.8))
    yield "study", study(directory=FOLDER / "study").scores(False).values.tolist()
    yield "search", findings(search(directory=FOLDER / "search"))


if __name__ == "__main__":
    FOLDER.mkdir()
    values = dict(write())
    (FOLDER / "values.json").write_text(json.dumps(values))
    for lock in FOLDER.rglob(".lock0"):
        lock.unlink()
