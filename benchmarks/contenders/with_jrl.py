"""jrl, through the `sweep` that users call."""

import jrl
from jrl.networks import MLPEncoderConfig


def algorithm(name, workload):
    fields = "num_envs", "batch_size", "buffer_size", "learning_starts"
    shared = {field: workload[field] for field in fields} | {"n_step": 1, "max_grad_norm": None}
    mlp = MLPEncoderConfig(hidden_layer_dims=workload["hidden"])
    if name == "B":
        networks = {"actor_encoder": mlp, "critic_encoder": mlp}
        return jrl.MADDPG(critic="shared", teammate_actions="buffer", **networks, **shared)
    return jrl.DQN(
        encoder=mlp,
        learning_rate=workload["learning_rate"],
        target_update_interval=workload["target_update_interval"],
        loss="mse",
        double=False,
        **shared,
    )


def prepare(name, workload):
    algo = algorithm(name, workload)
    options = {"steps": workload["steps"], "seeds": workload["seeds"], "progress": False}
    return lambda: jrl.sweep(algo, workload["env"], evaluations=1, eval_episodes=1, **options)
