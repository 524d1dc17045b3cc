"""For each algorithm, the fields that compute what Stable-Baselines3 2.9 does with an entry."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import optax

from jrl.core.inputs import as_float, as_int
from jrl.presets.zoo.options import Options, after_prefix
from jrl.presets.zoo.policies import Policy
from jrl.settings import Count, Rate, Size
from jrl.spaces import Box, Spec

Fields = dict[str, Any]


def _dqn(options: Options, spec: Spec) -> Fields:
    policy, fields = Policy(options, spec), _q_learning(options, 1e-4, 0.1, 0.05, 10.0)
    return fields | policy.for_q() | {"loss": "huber", "optimizer": policy.optimizer()}


def _qrdqn(options: Options, spec: Spec) -> Fields:
    policy, fields = Policy(options, spec), _q_learning(options, 5e-5, 0.005, 0.01, None)
    optimizer = policy.optimizer(partial(optax.adam, eps=0.01 / fields["batch_size"]))
    atoms = policy.kwargs.take("n_quantiles", 200, int)
    return fields | policy.for_q() | {"atoms": atoms, "optimizer": optimizer}


def _ppo(options: Options, spec: Spec) -> Fields:
    policy = Policy(options, spec)
    fields = _on_policy(options, policy, spec, 3e-4, 2048)
    fields |= options.take_each(
        gae_lambda=0.95, n_epochs=10, normalize_advantage=True, target_kl=None
    )
    fields["clip_range"], fields["linear_clip_decay"] = options.schedule("clip_range", 0.2)
    of_value, falls = options.schedule("clip_range_vf", None)
    if falls:
        options.lacks("a schedule for clip_range_vf")
    rollout = fields["num_envs"] * fields["n_steps"]
    return fields | {
        "batch_size": min(options.take("batch_size", 64, Size), rollout),
        "clip_range_vf": None if of_value is None or of_value < 0 else of_value,
        "optimizer": policy.optimizer(adam_eps=1e-5),
    }


def _a2c(options: Options, spec: Spec) -> Fields:
    policy, eps = Policy(options, spec), options.take("rms_prop_eps", 1e-5, float)
    rmsprop = partial(optax.rmsprop, decay=0.99, eps=eps, eps_in_sqrt=False)
    default = rmsprop if options.take("use_rms_prop", True, bool) else None
    fields = options.take_each(gae_lambda=1.0, normalize_advantage=False)
    fields["optimizer"] = policy.optimizer(default, adam_eps=1e-5)
    return _on_policy(options, policy, spec, 7e-4, 5) | fields


def _ddpg(options: Options, spec: Spec) -> Fields:
    return _deterministic(options, Policy(options, spec), critics=1)


def _td3(options: Options, spec: Spec) -> Fields:
    fields = options.take_each(policy_delay=2, target_noise_clip=0.5)
    fields["target_noise"] = options.take("target_policy_noise", 0.2, float)
    return _deterministic(options, Policy(options, spec), critics=2) | fields


def _sac(options: Options, spec: Spec) -> Fields:
    policy = Policy(options, spec)
    return _soft(options, policy) | _twin(policy, 2)


def _tqc(options: Options, spec: Spec) -> Fields:
    policy = Policy(options, spec)
    fields = policy.kwargs.take_each(n_critics=2, n_quantiles=25)
    fields["top_quantiles_to_drop"] = options.take("top_quantiles_to_drop_per_net", 2, Count)
    return _soft(options, policy) | fields


def _shared(options: Options, rate: float, scales_rewards: bool) -> Fields:
    fields = options.take_each(gamma=0.99) | {"num_envs": options.take("n_envs", 1, Size)}
    fields["learning_rate"], fields["linear_lr_decay"] = options.schedule("learning_rate", rate)
    normalize = options.take("normalize") or False
    if not isinstance(normalize, dict) and not {"(", "{"} & set(str(normalize)):
        normalize = dict.fromkeys(("norm_obs", "norm_reward"), normalize)
    which = Options(normalize, "normalize", options)
    which.only("clip_obs", 10.0)
    which.only("gamma", as_float(fields["gamma"], "gamma"))
    fields["normalize_observations"] = which.take("norm_obs", True, bool)
    if scales_rewards:
        fields["normalize_rewards"] = which.take("norm_reward", True, bool)
    elif which.take("norm_reward", True, bool):
        which.lacks("norm_reward", 'for observations alone, write "dict(norm_reward=False)"')
    return fields


def _on_policy(options: Options, policy: Policy, spec: Spec, rate: float, steps: int) -> Fields:
    fields = _shared(options, rate, scales_rewards=True) | policy.for_policy_and_value()
    fields |= options.take_each(ent_coef=0.0, vf_coef=0.5, max_grad_norm=0.5)
    fields |= {"n_steps": options.take("n_steps", steps, Size)} | _sde(options, policy)
    policy.kwargs.only("use_expln", False)
    policy.kwargs.only("squash_output", False)
    log_std = policy.kwargs.take("log_std_init", 0.0, float)
    if isinstance(box := spec.action, Box):
        # There the deviation is in the env's units, and here in those of half the range.
        radius = np.asarray(box.high - box.low) / 2 if box.bounded else np.ones(1)
        log_std -= float(np.log(radius[radius > 0]).mean())
        fields["log_std_init"] = round(log_std, 6) or None
    return fields


def _off_policy(options: Options, rate: float, batch: int, every: int) -> Fields:
    fields = _shared(options, rate, scales_rewards=False)
    frequency = options.take("train_freq", every)
    if isinstance(frequency, list) and len(frequency) == 2:
        frequency, unit = frequency
        if str(unit).lower() != "step":
            options.lacks(f"train_freq by {unit}", "give it in steps")
    frequency = as_int(frequency, "train_freq", minimum=1)
    size, updates = frequency * fields["num_envs"], options.take("gradient_steps", 1, int)
    return fields | {
        "buffer_size": options.take("buffer_size", 1_000_000),
        "batch_size": options.take("batch_size", batch, Size),
        "n_step": options.take("n_steps", 1, Size),
        "train_freq": frequency,
        "gradient_steps": size if updates == -1 else updates,
        # There, the round that passes learning_starts already learns.
        "learning_starts": options.take("learning_starts", 100, Count) // size * size,
    }


def _q_learning(options: Options, rate: float, share: float, eps: float, clip: Any) -> Fields:
    fields = _off_policy(options, rate, batch=32, every=4) | {"double": False}
    fields |= options.take_each(exploration_fraction=share, max_grad_norm=clip)
    fields |= options.take_each(exploration_initial_eps=1.0, exploration_final_eps=eps)
    envs, tau = fields["num_envs"], options.take("tau", 1.0, Rate)
    steps = max(options.take("target_update_interval", 10_000, Size) // envs, 1)
    # There the target may move many times in one round of collecting, and here only once.
    moves = fields["train_freq"] / steps
    tau = 1 - math.pow(1 - tau, moves) if moves > 1 else tau
    return fields | {"target_update_interval": steps * envs, "tau": tau}


def _actor_critic(options: Options, policy: Policy, rate: float, widths: Any) -> Fields:
    fields = _off_policy(options, rate, batch=256, every=1) | options.take_each(tau=0.005)
    rates = "actor_learning_rate", "critic_learning_rate"
    fields |= dict.fromkeys(rates, fields.pop("learning_rate"))
    fields |= {"optimizer": policy.optimizer(), "max_grad_norm": None, "logit_penalty": 0.0}
    return fields | policy.for_actor_and_critic(widths)


def _deterministic(options: Options, policy: Policy, critics: int) -> Fields:
    kind, noise = options.take("noise_type"), options.take("noise_std", None, float)
    if (kind is None) != (noise is None):
        raise ValueError("noise_type and noise_std go together. Give both, or neither.")
    if kind is not None and str(kind).strip().lower() != "normal":
        options.lacks(f"noise_type={kind}", "it has normal")
    fields = _actor_critic(options, policy, 1e-3, (400, 300)) | _twin(policy, critics)
    return fields | {"exploration_noise": noise or 0.0}


def _soft(options: Options, policy: Policy) -> Fields:
    fields = _actor_critic(options, policy, 3e-4, (256, 256)) | _sde(options, policy)
    weight = options.take("ent_coef", "auto")
    is_tuned = str(weight).strip().lower().startswith("auto")
    start = after_prefix(weight, "auto", "ent_coef")
    fields["temperature"] = 1.0 if start is None else start
    fields["temperature_rate"] = fields["actor_learning_rate"] if is_tuned else 0.0
    goal = options.take("target_entropy", "auto")
    fields["target_entropy"] = after_prefix(goal, "auto", "target_entropy")
    options.only("target_update_interval", 1)
    if options.take("use_sde_at_warmup", False, bool) and fields["learning_starts"]:
        options.lacks("use_sde_at_warmup")
    policy.kwargs.only("clip_mean", 2.0)
    policy.kwargs.take("use_expln")  # It differs only for deviations above 1, and is always on.
    log_std = policy.kwargs.take("log_std_init", None, float)
    return fields | {"log_std_init": log_std if fields["use_sde"] else None}


def _twin(policy: Policy, default: int) -> Fields:
    if (critics := policy.kwargs.take("n_critics", default, Size)) > 2:
        policy.kwargs.lacks(f"n_critics={critics}", "it has 1 or 2")
    return {"twin": critics == 2}


def _sde(options: Options, policy: Policy) -> Fields:
    used, every = options.take("use_sde", False, bool), options.take("sde_sample_freq", -1, int)
    policy.kwargs.only("full_std", True)
    return {"use_sde": used, "sde_sample_freq": every if used and every > 0 else None}


READERS: dict[str, Callable[[Options, Spec], Fields]] = {
    "dqn": _dqn,
    "qrdqn": _qrdqn,
    "ppo": _ppo,
    "a2c": _a2c,
    "ddpg": _ddpg,
    "td3": _td3,
    "sac": _sac,
    "tqc": _tqc,
}
