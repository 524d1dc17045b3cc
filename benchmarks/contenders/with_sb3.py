"""Stable-Baselines3, on Gymnasium's versions of the tasks."""

from stable_baselines3 import DQN, SAC
from stable_baselines3.common.env_util import make_vec_env

from benchmarks.contenders.processes import over_seeds


def train_dqn(workload, seed):
    names = (
        "batch_size",
        "buffer_size",
        "learning_starts",
        "target_update_interval",
        "learning_rate",
    )
    DQN(
        "MlpPolicy",
        make_vec_env(workload["env"], workload["num_envs"]),
        policy_kwargs={"net_arch": workload["hidden"]},
        train_freq=1,
        seed=seed,
        device="cpu",
        **{name: workload[name] for name in names},
    ).learn(workload["steps"])


def sac(cls, workload, seed):
    settings = {name: workload[name] for name in ("batch_size", "buffer_size", "learning_starts")}
    networks = {"net_arch": list(workload["hidden"])}
    return cls(
        "MlpPolicy", workload["env"], policy_kwargs=networks, seed=seed, device="cpu", **settings
    )


def train_sac(workload, seed):
    sac(SAC, workload, seed).learn(workload["steps"])


def prepare(name, workload):
    return over_seeds(train_sac if name == "E" else train_dqn, workload)
