"""Search for the presets' settings: `python -m benchmarks.tuning [WORD ...]`.

Words choose presets as in `benchmarks.results`. Each search keeps the preset's other settings and
prints its best trials. A preset in `jrl/presets` is such a trial, rounded, or a change
to one that did better on the searches' seeds. docs/results.md uses none of those. An interrupted
call carries on from runs/tuning.
"""

from pathlib import Path

import jrl
from benchmarks.arguments import choose_presets
from jrl.core.identity import digest
from jrl.presets import PRESETS

RUNS = Path(__file__).parent.parent / "runs" / "tuning"
# Several seeds for each trial, so that a setting at which one of them fails cannot win.
SEEDS = {"seeds": range(100, 103), "fresh_seeds": range(200, 204)}


def log(low, high):
    return {"low": low, "high": high, "log": True}


def linear(low, high):
    return {"low": low, "high": high}


DQN = {
    "learning_rate": log(5e-4, 1e-2),
    "gamma": linear(0.98, 0.999),
    "tau": log(0.01, 0.5),
    "exploration_fraction": linear(0.02, 0.4),
    "exploration_final_eps": linear(0.0, 0.1),
}
PPO = {
    "learning_rate": log(5e-4, 1e-2),
    "gamma": linear(0.9, 0.995),
    "gae_lambda": linear(0.7, 0.98),
    "clip_range": linear(0.1, 0.4),
}
ACTOR_CRITIC = {
    "actor_learning_rate": log(1e-3, 1e-2),
    "critic_learning_rate": log(1e-3, 2e-2),
    "gamma": linear(0.95, 0.99),
}
WITH_TARGETS = ACTOR_CRITIC | {"tau": log(0.005, 0.2)}
# Each has its space and its number of trials.
SEARCHES = {
    "dqn on CartPole-v1": (DQN, 24),
    "dqn on Acrobot-v1": (DQN | {"exploration_final_eps": linear(0.05, 0.3)}, 16),
    "dqn on MountainCar-v0": (DQN, 24),
    **{f"ppo on {env}": (PPO, 24) for env in ("CartPole-v1", "Pendulum-v1")},
    **{f"{name} on Pendulum-v1": (WITH_TARGETS, 8) for name in ("ddpg", "td3", "sac")},
    "crossq on Pendulum-v1": (ACTOR_CRITIC, 8),
}


def search(preset):
    algo, env, (space, trials) = preset.build(), preset.make_env(), SEARCHES[str(preset)]
    options = SEEDS | {"space": space, "steps": preset.steps, "eval_episodes": 64}
    folder = RUNS / f"{preset.algorithm}-{Path(preset.env).name}-{digest((algo, env, options))}"
    return jrl.tune(algo, env, trials=trials, directory=folder, **options)


def main():
    for preset in choose_presets(__doc__, [each for each in PRESETS if str(each) in SEARCHES]):
        tuned = search(preset)
        print(preset, tuned.trials.nlargest(5, "score"), tuned, sep="\n")


if __name__ == "__main__":
    main()
