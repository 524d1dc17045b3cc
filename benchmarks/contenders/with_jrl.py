"""jrl, through the `sweep` that users call."""

import dataclasses

import jrl
from jrl.networks import MLPEncoderConfig


def algorithm(name, workload):
    cls = {"B": jrl.MADDPG, "PPO": jrl.PPO}.get(name, jrl.DQN)
    fields = {f.name: workload[f.name] for f in dataclasses.fields(cls) if f.name in workload}
    if name == "PPO":
        mlp = MLPEncoderConfig(hidden_layer_dims=workload["hidden"], hidden_layer_activation="tanh")
        return cls(encoder=mlp, ent_coef=0.01, max_grad_norm=None, **fields)
    # The default encoder for MinAtar's images is workload C's network.
    mlp = MLPEncoderConfig(hidden_layer_dims=workload["hidden"]) if "hidden" in workload else None
    fields |= {"n_step": 1, "max_grad_norm": None}
    if name == "B":
        networks = {"actor_encoder": mlp, "critic_encoder": mlp}
        return cls(critic="shared", teammate_actions="buffer", **networks, **fields)
    return cls(encoder=mlp, loss="mse", double=False, **fields)


def prepare(name, workload):
    algo, env = algorithm(name, workload), jrl.make(workload["env"], **workload.get("make", {}))
    options = {"steps": workload["steps"], "seeds": workload["seeds"], "progress": False}
    return lambda: jrl.sweep(algo, env, evaluations=1, eval_episodes=1, **options)
