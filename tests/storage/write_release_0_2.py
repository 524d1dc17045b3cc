"""How tests/data/release-0.2 was written, in a checkout of that release (commit f8d6746).

Run there as `python -m tests.storage.write_release_0_2`. The files must never be written again.
"""

import contextlib
import json
from unittest import mock

import jax
import numpy as np

import jrl
from jrl.networks import MLPEncoderConfig, RecurrentEncoderConfig
from tests.helpers import ROOT
from tests.storage.own_code import Flags
from tests.storage.own_hosts import Pair, Walk, normalized_walk

FOLDER = ROOT / "tests" / "data" / "release-0.2"
MLP = MLPEncoderConfig(hidden_layer_dims=[4])
MEMORY = RecurrentEncoderConfig(recurrent_layer_type="gru", hidden_dim=3)
REPLAY = {"num_envs": 2, "batch_size": 8, "buffer_size": 24, "learning_starts": 8}
ROLLOUT = {"num_envs": 2, "batch_size": 8, "n_steps": 8, "n_epochs": 1}
SEQUENCES = {"sequence_length": 4, "burn_in": 2}
BOTH = {"actor_encoder": MLP, "critic_encoder": MLP}
SHORT = {"steps": 64, "evaluations": 2, "eval_episodes": 1}
MORE = SHORT | {"steps": 16, "evaluations": 1}
DQN = jrl.DQN(encoder=MLP, learning_rate=1e-2, **REPLAY)
TALK = "mpe/simple_speaker_listener"
# What `jrl.load` has to be given.
OWN = {"host-function": Walk, "host-normalized": normalized_walk, "host-team": Pair}


def smax_object():
    from jaxmarl.environments.smax import HeuristicEnemySMAX, map_name_to_scenario

    return HeuristicEnemySMAX(scenario=map_name_to_scenario("3m"))


def runs():
    """Return what makes each run's algorithm and env."""

    def talk():
        return jrl.make(TALK, continuous_actions=False)

    return {
        "mappo-memory": lambda: (
            jrl.MAPPO(encoder=MEMORY, sequence_length=4, normalize_observations=True, **ROLLOUT),
            TALK,
        ),
        "qmix-memory": lambda: (
            jrl.QMIX(encoder=MEMORY, mixer_dim=2, hypernet_dim=3, **SEQUENCES, **REPLAY),
            talk(),
        ),
        "maddpg-memory": lambda: (jrl.MADDPG(actor_encoder=MEMORY, **SEQUENCES, **REPLAY), TALK),
        "hasac": lambda: (jrl.HASAC(**BOTH, **REPLAY), TALK),
        "happo": lambda: (jrl.HAPPO(encoder=MLP, **ROLLOUT), TALK),
        "pqnvdn": lambda: (jrl.PQNVDN(encoder=MLP, **ROLLOUT), talk()),
        "crossq": lambda: (jrl.CrossQ(**BOTH, **REPLAY), "Pendulum-v1"),
        "tqc": lambda: (jrl.TQC(n_quantiles=4, **BOTH, **REPLAY), "Pendulum-v1"),
        "td3": lambda: (jrl.TD3(**BOTH, **REPLAY), "Pendulum-v1"),
        "rainbow": lambda: (
            jrl.Rainbow(encoder=MLP, atoms=5, head_dims=[4], **REPLAY),
            "CartPole-v1",
        ),
        "host-name": lambda: (jrl.SAC(**BOTH, **REPLAY), "gymnasium/Pendulum-v1"),
        "host-function": lambda: (DQN, Walk),
        "host-normalized": lambda: (jrl.PPO(encoder=MLP, **ROLLOUT), normalized_walk),
        "host-team": lambda: (jrl.VDN(encoder=MLP, **REPLAY), jrl.make(Pair, cooperative=True)),
        "smax-object": lambda: (
            jrl.VDN(encoder=MLP, **REPLAY | {"buffer_size": 8}),
            jrl.make(smax_object(), cooperative=True),
        ),
    }


def behaviour(run):
    """Return the greedy actions and the values at the observations that the run stopped on."""
    algo, state, obs, carry = run.algo, run.state, run.collector.obs, run.collector.carry
    action = algo.act(run.key, state, obs, carry=carry).action
    if hasattr(algo, "values"):
        values = algo.values(state, obs, carry)
    elif hasattr(algo, "actor_learning_rate"):
        values = algo.q_values(state, obs, action, carry)
    else:
        values = algo.q_values(state, obs, carry)
    found = {"actions": action, "values": values}
    return {k: np.hstack([*map(np.ravel, jax.tree.leaves(x))]).tolist() for k, x in found.items()}


def sweep(name, **options):
    env = {"unfinished-sweep": Flags(), "host-sweep": Walk}[name]
    options = SHORT | {"seeds": 2, "evaluations": 4, "progress": False} | options
    return jrl.sweep(DQN, env, keep_best=True, **options)


def study(**options):
    algorithms = {"DQN": DQN, "PPO": jrl.PPO(encoder=MLP, **ROLLOUT)}
    return jrl.compare(
        algorithms, "CartPole-v1", **SHORT | {"seeds": 2, "progress": False} | options
    )


def search(**options):
    space = {"gamma": {"low": 0.5, "high": 0.9}}
    counts = {"trials": 3, "batch": 2, "seeds": 1, "fresh_seeds": 2, "eval_episodes": 1}
    return jrl.tune(DQN, "CartPole-v1", space=space, steps=64, progress=False, **counts | options)


def write_runs():
    for name, case in runs().items():
        run = jrl.train(*case(), key=jax.random.key(0), **SHORT)
        jrl.save(FOLDER / name, run)
        yield name, {"saved": behaviour(run), "resumed": behaviour(jrl.resume(run, **MORE))}


def write_sweeps():
    """Stop one sweep, as Ctrl-C does, with its first run finished and its second half done."""
    from jrl.experiments.running import batch, placement, runner

    advance, name = batch.Batch.advance, "unfinished-sweep"

    def advance_or_stop(self):
        if self.jobs[0].id == (0, 1) and self.rounds >= 16:
            raise KeyboardInterrupt
        return advance(self)

    with (
        mock.patch.multiple(runner, CHECKPOINT_SECONDS=0, CHECKPOINT_SHARE=np.inf),
        mock.patch.object(placement, "cores", return_value=1),
        mock.patch.object(batch.Batch, "advance", advance_or_stop),
        contextlib.suppress(KeyboardInterrupt),
    ):
        sweep(name, directory=FOLDER / name)
    half, whole = jrl.load_results(FOLDER / name, env=Flags()).run(seed=1), sweep(name)
    saved = {"saved": behaviour(half), "steps": half.steps}
    yield name, saved | {"loss": whole.history["loss"].values.tolist()}
    hosted = sweep("host-sweep", directory=FOLDER / "host-sweep")
    yield "host-sweep", {"saved": behaviour(hosted.run(seed=1))}


def write_study_and_search():
    yield "study", {"scores": study(directory=FOLDER / "study").scores(False).values.tolist()}
    tuned = search(directory=FOLDER / "search")
    fresh = tuned.results.history["eval_return"].values.tolist()
    yield "search", {"trials": tuned.trials.to_dict("list"), "fresh": fresh}


if __name__ == "__main__":
    FOLDER.mkdir()
    values = dict([*write_runs(), *write_sweeps(), *write_study_and_search()])
    (FOLDER / "values.json").write_text(json.dumps(values))
    for lock in FOLDER.rglob(".lock0"):
        lock.unlink()
