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
    "D": {
        "title": "MAPPO on simple_spread",
        "env": "mpe/simple_spread",
        "seeds": 8,
        "steps": 60_000,
        "num_envs": 60,
        "hidden": (64, 64),
        "n_steps": 100,
        "n_epochs": 4,
        "batch_size": 400,
        "learning_rate": 3e-4,
        "flop_per_update": 60e6,
        "contenders": {"jrl": {}, "benchmarl": {"seeds": 2, "steps": 24_000}},
    },
    "E": {
        "title": "SAC on Gymnasium's Pendulum-v1",
        "env": "Pendulum-v1",
        "seeds": 2,
        "steps": 5_100,
        "num_envs": 1,
        "hidden": (64, 64),
        "batch_size": 256,
        "buffer_size": 100_000,
        "learning_starts": 100,
        "flop_per_update": 36e6,
        "contenders": {
            "jrl": {"env": "gymnasium/Pendulum-v1"},
            "sbx": {"steps": 2_100},
            "sb3": {"steps": 1_100},
        },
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

# These two are timed against jrl itself, with a part of the work left out.
SMAX = {
    "env": "smax/3m",
    "seeds": 2,
    "steps": 16_384,
    "num_envs": 128,
    "n_steps": 128,
    "sequence_length": 128,
    "n_epochs": 4,
    "batch_size": 4_096,
    "learning_rate": 2e-3,
    "max_grad_norm": 0.25,
    "width": 128,
}
CRAFTAX = {
    "env": "craftax/Craftax-Classic-Symbolic-v1",
    "seeds": 2,
    "steps": 16_384,
    "num_envs": 64,
    "hidden": (64, 64),
}


def updates(workload):
    """Return the gradient steps of all seeds."""
    if "n_epochs" in workload:
        each = workload["steps"] * workload["n_epochs"] // workload["batch_size"]
    else:
        each = (workload["steps"] - workload["learning_starts"]) // workload["num_envs"]
    return each * workload["seeds"]
