"""Write the checkpoints of a new format version: `python -m tests.storage.write_format`.

Those of a released version must never be written again.
"""

import json

import jax

import jrl
from jrl.networks import CNNEncoderConfig, MLPEncoderConfig, RecurrentEncoderConfig
from jrl.storage.records import FORMAT
from tests.helpers import ROOT

MLP = MLPEncoderConfig(hidden_layer_dims=[4])
REPLAY = {"num_envs": 2, "batch_size": 8, "buffer_size": 24, "learning_starts": 8}
ROLLOUT = {"num_envs": 2, "batch_size": 8, "n_steps": 8, "sequence_length": 4}
ACTORS = {"actor_encoder": MLP, "critic_encoder": MLP, **REPLAY}
MEMORY = RecurrentEncoderConfig(hidden_dim=3, tokenizer_config=MLP)
CNN = CNNEncoderConfig(cnn_filter_specifiers=[[2, 3, 3]], cnn_use_layernorm=True)


def probe(run):
    """Return numbers that depend on every weight of the policy, and of a critic if there is one."""
    algo, state, obs = run.algo, run.state, run.collector.obs
    if isinstance(algo, jrl.PPO):
        values = algo.values(state, obs), algo.act(run.key, state, obs).action
    elif isinstance(algo, jrl.DQN | jrl.PQN):
        values = algo.q_values(state, obs)
    else:
        values = algo.q_values(state, obs, algo.act(run.key, state, obs).action)
    return [number for leaf in jax.tree.leaves(values) for number in leaf.ravel().tolist()]


def main():
    folder = ROOT / "tests" / "data" / f"format-{FORMAT}"
    folder.mkdir()
    families = {
        "rainbow": (jrl.Rainbow(encoder=MLP, atoms=3, **REPLAY), "CartPole-v1"),
        "pqn": (jrl.PQN(encoder=CNN, **ROLLOUT), "Catch-bsuite"),
        "ppo": (
            jrl.PPO(encoder=MEMORY, normalize_observations=True, normalize_rewards=True, **ROLLOUT),
            "Pendulum-v1",
        ),
        "sac": (jrl.SAC(**ACTORS), "Pendulum-v1"),
        "maddpg": (jrl.MADDPG(**ACTORS), jrl.make("mpe/simple_spread", N=4)),
    }
    short = {"steps": 64, "evaluations": 2, "eval_episodes": 1}
    runs = {
        name: jrl.train(*pair, key=jax.random.key(0), **short) for name, pair in families.items()
    }
    for name, run in runs.items():
        jrl.save(folder / name, run)
    jrl.save(folder / "policy", runs["sac"], policy_only=True)
    options = {"seeds": 2, "grid": {"gamma": [0.5, 0.9]}, "directory": folder / "sweep"}
    results = jrl.sweep(jrl.DQN(encoder=MLP, **REPLAY), "CartPole-v1", **short, **options)
    (folder / "sweep" / ".lock0").unlink(missing_ok=True)
    runs["sweep"] = results.run(seed=1, gamma=0.9)
    (folder / "values.json").write_text(
        json.dumps({name: probe(run) for name, run in runs.items()})
    )


if __name__ == "__main__":
    main()
