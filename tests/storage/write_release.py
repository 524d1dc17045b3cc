"""How tests/data/release-0.1 was written, in a checkout of that release (commit 9159ff1).

Run there as `python -m tests.storage.write_release`. The files must never be written again.
"""

import contextlib
import json
from unittest import mock

import jax
import numpy as np

import jrl
from jrl.networks import MLPEncoderConfig, RecurrentEncoderConfig
from tests.helpers import ROOT
from tests.storage.own_code import Flags, Planes, SoftQ, Squash

FOLDER = ROOT / "tests" / "data" / "release-0.1"
MLP = MLPEncoderConfig(hidden_layer_dims=[4])
REPLAY = {"num_envs": 2, "batch_size": 8, "buffer_size": 24, "learning_starts": 8}
SHORT = {"steps": 64, "evaluations": 2, "eval_episodes": 1}
MORE = SHORT | {"steps": 16, "evaluations": 1}
DQN = jrl.DQN(encoder=MLP, learning_rate=1e-2, **REPLAY)
SWEEPS = {
    "unfinished-sweep": (DQN, "CartPole-v1", {"gamma": [0.5, 0.9]}),
    "unfinished-flags": (DQN, Flags(), {}),
    "deep-sea-sweep": (DQN, "DeepSea-bsuite", {"env_size": [3]}),
}
# What `jrl.load` has to be given.
OWN = {
    "flags": {"env": Flags()},
    "flags-sac": {"env": Flags(True)},
    "flags-ppo": {"env": Flags()},
    "flags-stacked": {"env": Flags()},
    "planes": {"env": Planes()},
    "own-algorithm": {"algo": SoftQ, "encoder": Squash()},
}


def behaviour(run):
    """Return the greedy actions and the values at the observations that the run stopped on."""
    algo, state, obs, carry = run.algo, run.state, run.collector.obs, run.collector.carry
    action = algo.act(run.key, state, obs, carry=carry).action
    if isinstance(algo, jrl.PPO):
        values = algo.values(state, obs)
    else:
        given = (action,) if isinstance(algo, jrl.SAC) else (carry,) * algo.recurrent
        values = algo.q_values(state, obs, *given)
    return {"actions": np.ravel(action).tolist(), "values": np.ravel(values).tolist()}


def sweep(name, **options):
    algo, env, grid = SWEEPS[name]
    options = SHORT | {"seeds": 2, "evaluations": 4, "grid": grid, "progress": False} | options
    return jrl.sweep(algo, env, **options)


def write_runs():
    memory = RecurrentEncoderConfig(hidden_dim=3)
    tiny_cnn = jrl.networks.CNNEncoderConfig(cnn_filter_specifiers=[[2, 3, 3]])
    rollout = {"num_envs": 2, "batch_size": 8, "n_steps": 8, "normalize_observations": True}
    cases = {
        "recurrent-replay": (
            DQN.replace(encoder=memory, sequence_length=4, burn_in=2, prioritized_replay=True),
            "MemoryChain-bsuite",
        ),
        "flags": (DQN, Flags()),
        "flags-sac": (jrl.SAC(actor_encoder=MLP, critic_encoder=MLP, **REPLAY), Flags(True)),
        "flags-ppo": (jrl.PPO(encoder=MLP, **rollout), Flags()),
        "planes": (DQN.replace(encoder=tiny_cnn, buffer_size=8), Planes()),
        "own-algorithm": (SoftQ(encoder=Squash(), **REPLAY), "CartPole-v1"),
        "bandit": (DQN, "BernoulliBandit-misc"),
    }
    for name, case in cases.items():
        run = jrl.train(*case, key=jax.random.key(0), **SHORT)
        jrl.save(FOLDER / name, run)
        yield name, {"saved": behaviour(run), "resumed": behaviour(jrl.resume(run, **MORE))}
    keys = jax.random.split(jax.random.key(0))
    runs = jax.vmap(lambda key: jrl.train(DQN, Flags(), key=key, **SHORT))(keys)
    jrl.save(FOLDER / "flags-stacked", runs)
    yield "flags-stacked", {"saved": behaviour(jax.tree.map(lambda x: x[1], runs))}


def write_under_a_bracket():
    """That release saved this without complaint, and could not load it."""
    run = jrl.train(DQN, "CartPole-v1", key=jax.random.key(0), **SHORT)
    jrl.save(FOLDER / "lr[0.01]", run)
    yield "lr[0.01]", {"saved": behaviour(run), "resumed": behaviour(jrl.resume(run, **MORE))}


def write_sweeps():
    """Stop each sweep, as Ctrl-C does, with its first run finished and its second half done."""
    from jrl.experiments import batch, placement, runner

    advance = batch.Batch.advance

    def advance_or_stop(self):
        if self.jobs[0].id == (0, 1) and self.rounds >= 16:
            raise KeyboardInterrupt
        return advance(self)

    for name in SWEEPS:
        with (
            mock.patch.multiple(runner, CHECKPOINT_SECONDS=0, CHECKPOINT_SHARE=np.inf),
            mock.patch.object(placement, "cores", return_value=1),
            mock.patch.object(batch.Batch, "advance", advance_or_stop),
            contextlib.suppress(KeyboardInterrupt),
        ):
            sweep(name, directory=FOLDER / name)
        (FOLDER / name / ".lock0").unlink(missing_ok=True)
        first = {axis: values[0] for axis, values in SWEEPS[name][2].items()}
        half = jrl.load_results(FOLDER / name, **({} if first else {"env": Flags()}))
        whole = sweep(name)
        yield (
            name,
            {
                "saved": behaviour(half.run(seed=1, **first)),
                "resumed": behaviour(whole.run(seed=1, **first)),
                "loss": whole.history["loss"].values.tolist(),
            },
        )


if __name__ == "__main__":
    FOLDER.mkdir()
    (FOLDER / "values.json").write_text(
        json.dumps(dict([*write_runs(), *write_sweeps(), *write_under_a_bracket()]))
    )
