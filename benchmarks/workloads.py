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
        # Each contender, with its changes. PyTorch runs a seed on each core: two show its rate.
        "contenders": {"jrl": {}, "rejax": {}, "sb3": {"seeds": 2}},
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
        "contenders": {"jrl": {}, "benchmarl": {"seeds": 2, "steps": 11_000}},
    },
    "C": {
        "title": "DQN on Breakout-MinAtar",
        "env": "Breakout-MinAtar",
        "seeds": 8,
        "steps": 20_000,
        "num_envs": 16,
        "batch_size": 32,
        "buffer_size": 10_000,
        "learning_starts": 1_000,
        "target_update_interval": 500,
        "learning_rate": 1e-3,
        "flop_per_update": 46e6,
        "contenders": {"jrl": {}, "flax_conv": {}},
    },
    "PPO": {
        "title": "PPO on CartPole-v1",
        "env": "CartPole-v1",
        "seeds": 16,
        "steps": 65_536,
        "num_envs": 64,
        "hidden": (64, 64),
        "n_steps": 64,
        "n_epochs": 8,
        "batch_size": 256,
        "learning_rate": 3e-4,
        "flop_per_update": 14e6,
        "contenders": {"jrl": {}, "rejax": {}},
    },
}


def updates(workload):
    """Return the gradient steps of all seeds."""
    if "n_epochs" in workload:
        each = workload["steps"] * workload["n_epochs"] // workload["batch_size"]
    else:
        each = (workload["steps"] - workload["learning_starts"]) // workload["num_envs"]
    return each * workload["seeds"]
