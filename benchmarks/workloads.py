"""The work that every contender does. Plain data, since each reads it in its own environment."""

WORKLOADS = {
    "A": {
        "title": "DQN on CartPole-v1",
        "env": "CartPole-v1",
        "seeds": 16,
        "steps": 30_000,
        "num_envs": 10,
        "hidden": (120, 84),
        "batch_size": 128,
        "buffer_size": 10_000,
        "learning_starts": 1_000,
        "target_update_interval": 500,
        "learning_rate": 1e-3,
        "flop_per_update": 11.0e6,
        "contenders": ("jrl", "rejax"),
    },
    "B": {
        "title": "MADDPG on simple_spread",
        "env": "mpe/simple_spread",
        "seeds": 4,
        "steps": 100_000,
        "num_envs": 20,
        "hidden": (64, 64),
        "batch_size": 256,
        "buffer_size": 100_000,
        "learning_starts": 1_000,
        "flop_per_update": 78e6,
        "contenders": ("jrl",),
    },
}


def updates(workload):
    """Return the gradient steps of one seed."""
    return (workload["steps"] - workload["learning_starts"]) // workload["num_envs"]
