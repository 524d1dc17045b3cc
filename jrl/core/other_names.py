"""What jrl calls the settings of Stable-Baselines3, its zoo and CleanRL."""

import re
from collections.abc import Collection

_RATES = "learning_rate", "actor_learning_rate and critic_learning_rate"
_ENCODERS = (
    "encoder, such as MLPEncoderConfig(hidden_layer_dims=[64, 64])",
    "actor_encoder and critic_encoder, such as MLPEncoderConfig(hidden_layer_dims=[64, 64])",
)
_STEPS = "steps", "jrl.train(..., steps=...)"
# Each answer begins with the name that it needs, or with a function that serves any algorithm.
_STABLE_BASELINES = {
    "n_envs": ("num_envs",),
    "n_steps": ("n_step",),
    "learning_rate": _RATES,
    "ent_coef": ("temperature, with temperature_rate=0 to fix it",),
    "target_policy_noise": ("target_noise",),
    "n_critics": ("twin",),
    "n_quantiles": ('atoms, with distribution="quantile"',),
    "top_quantiles_to_drop_per_net": ("top_quantiles_to_drop",),
    "normalize": ("normalize_observations, and PPO's normalize_rewards",),
    "norm_obs": ("normalize_observations",),
    "norm_reward": ("normalize_rewards",),
    "frame_stack": ("jrl.wrappers.stack_frames",),
    "tensorboard_log": ("tensorboard", "jrl.sweep(..., tensorboard=...)"),
    "seed": ("seeds: 3 is a count, and [3] is seed 3", "jrl.train(..., key=jax.random.key(seed))"),
    "n_eval_episodes": ("eval_episodes", "jrl.train(..., eval_episodes=...)"),
    "eval_freq": ("evaluations, their number", "jrl.train(..., evaluations=...)"),
    "conf_file": ("zoo",),
    **dict.fromkeys(("n_timesteps", "total_timesteps"), _STEPS),
    **dict.fromkeys(("action_noise", "noise_std", "noise_type"), ("exploration_noise",)),
    **dict.fromkeys(("policy", "policy_kwargs", "net_arch", "activation_fn"), _ENCODERS),
    **dict.fromkeys(
        ("optimizer_class", "optimizer_kwargs", "use_rms_prop", "rms_prop_eps"), ("optimizer",)
    ),
}
_CLEANRL = {
    "num_steps": ("n_steps",),
    "update_epochs": ("n_epochs",),
    "num_minibatches": ("batch_size, which is num_envs * n_steps / num_minibatches",),
    "minibatch_size": ("batch_size",),
    "anneal_lr": ("linear_lr_decay",),
    "norm_adv": ("normalize_advantage",),
    "clip_coef": ("clip_range",),
    "clip_vloss": ("clip_range_vf, set to the range itself",),
    "start_e": ("exploration_initial_eps",),
    "end_e": ("exploration_final_eps",),
    "train_frequency": ("train_freq, which counts steps of all num_envs",),
    "target_network_frequency": ("target_update_interval, which counts transitions",),
    "policy_frequency": ("policy_delay",),
    "policy_lr": ("actor_learning_rate",),
    "q_lr": ("critic_learning_rate",),
    "alpha": ("temperature",),
    "autotune": ("temperature_rate, which is 0 for a fixed temperature",),
    "policy_noise": ("target_noise",),
    "noise_clip": ("target_noise_clip",),
    "n_atoms": ('atoms, with distribution="categorical"',),
    "wandb_project_name": ("wandb",),
}


def other_name(name: str, known: Collection[str]) -> str | None:
    """Return a sentence with ours among the `known` names, if `name` is another library's."""
    spelled = name.strip().lower().replace("-", "_")
    for library, table in ("Stable-Baselines3", _STABLE_BASELINES), ("CleanRL", _CLEANRL):
        for answer in table.get(spelled, ()):
            first = re.split(r"\W", answer)[0]
            if first in known or (first == "jrl" and "gamma" in known):
                return f"That is {library}'s name. In jrl, use {answer}."
    return None
