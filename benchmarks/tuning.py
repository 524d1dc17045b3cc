"""Search for the presets' settings: `python -m benchmarks.tuning [WORD ...]`.

Words choose presets as in `benchmarks.results`. Each search keeps the preset's other settings and
prints its winner, which is rounded by hand into `jrl/algorithms/presets`. None of its seeds is used
in docs/results.md. An interrupted call carries on from runs/tuning.
"""

from pathlib import Path

import jrl
from benchmarks.arguments import choose_presets
from jrl.algorithms.presets import PRESETS
from jrl.core.identity import digest

RUNS = Path(__file__).parent.parent / "runs" / "tuning"
# Several seeds for each trial, so that a setting at which one of them fails cannot win.
SEARCH = {"trials": 24, "seeds": range(100, 103), "fresh_seeds": range(200, 208)}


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
SPACES = {
    **{f"dqn on {env}": DQN for env in ("CartPole-v1", "Acrobot-v1", "MountainCar-v0")},
    **{f"ppo on {env}": PPO for env in ("CartPole-v1", "Pendulum-v1")},
    **{f"{name} on Pendulum-v1": WITH_TARGETS for name in ("ddpg", "td3", "sac", "tqc")},
    "crossq on Pendulum-v1": ACTOR_CRITIC,
}


def search(preset):
    algo, env = preset.build(), preset.make_env()
    options = SEARCH | {"space": SPACES[str(preset)], "steps": preset.steps, "eval_episodes": 64}
    folder = RUNS / f"{preset.algorithm}-{Path(preset.env).name}-{digest((algo, env, options))}"
    return jrl.tune(algo, env, directory=folder, **options)


def main():
    for preset in choose_presets(__doc__, [each for each in PRESETS if str(each) in SPACES]):
        tuned = search(preset)
        print(preset, tuned.trials.nlargest(5, "score"), tuned, sep="\n")


if __name__ == "__main__":
    main()
