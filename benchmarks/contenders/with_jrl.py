"""jrl, through the `sweep` that users call."""

import dataclasses

import jrl
from jrl.networks import MLPEncoderConfig, RecurrentEncoderConfig

CLASSES = {
    "B": jrl.MADDPG,
    "D": jrl.MAPPO,
    "E": jrl.SAC,
    "PPO": jrl.PPO,
    "smax": jrl.MAPPO,
    "craftax": jrl.PPO,
}


def algorithm(name, workload):
    cls = CLASSES.get(name, jrl.DQN)
    fields = {f.name: workload[f.name] for f in dataclasses.fields(cls) if f.name in workload}
    if name == "smax":
        first = MLPEncoderConfig(hidden_layer_dims=[workload["width"]])
        gru = {"recurrent_layer_type": "gru", "hidden_dim": workload["width"]}
        return cls(encoder=RecurrentEncoderConfig(tokenizer_config=first, **gru), **fields)
    if issubclass(cls, jrl.PPO):
        mlp = MLPEncoderConfig(hidden_layer_dims=workload["hidden"], hidden_layer_activation="tanh")
        # BenchMARL's agents share a critic, which it applies once.
        fields |= (
            {"critic": "shared", "agent_id": False} if name == "D" else {"max_grad_norm": None}
        )
        return cls(encoder=mlp, ent_coef=0.01, **fields)
    # The default encoder for MinAtar's images is workload C's network.
    mlp = MLPEncoderConfig(hidden_layer_dims=workload["hidden"]) if "hidden" in workload else None
    fields |= {"n_step": 1, "max_grad_norm": None}
    if cls is jrl.DQN:
        return cls(encoder=mlp, loss="mse", double=False, **fields)
    fields |= {"critic": "shared", "teammate_actions": "buffer"} if name == "B" else {}
    return cls(actor_encoder=mlp, critic_encoder=mlp, **fields)


def prepare(name, workload):
    algo, env = algorithm(name, workload), jrl.make(workload["env"], **workload.get("make", {}))
    options = {"steps": workload["steps"], "seeds": workload["seeds"], "progress": False}
    return lambda: jrl.sweep(algo, env, evaluations=1, eval_episodes=1, **options)
