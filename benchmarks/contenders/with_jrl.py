"""jrl, through the `sweep` that users call."""

import jrl
from jrl.networks import MLPEncoderConfig


def algorithm(name, workload):
    shared = "num_envs", "batch_size", "buffer_size", "learning_starts", "target_update_interval"
    return jrl.DQN(
        encoder=MLPEncoderConfig(hidden_layer_dims=workload["hidden"]),
        learning_rate=workload["learning_rate"],
        loss="mse",
        double=False,
        n_step=1,
        max_grad_norm=None,
        **{field: workload[field] for field in shared},
    )


def prepare(name, workload):
    algo = algorithm(name, workload)
    options = {"steps": workload["steps"], "seeds": workload["seeds"], "progress": False}
    return lambda: jrl.sweep(algo, workload["env"], evaluations=1, eval_episodes=1, **options)
