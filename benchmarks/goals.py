"""FetchReach, for docs/goals.md: `python -m benchmarks.goals`. It needs gymnasium-robotics."""

import jrl
from benchmarks import report
from jrl.experiments.statistics import iqm

if __name__ == "__main__":
    algo = jrl.SAC(
        hindsight="future", gamma=0.95, tau=0.05, num_envs=1, normalize_observations=True
    )
    env = jrl.wrappers.track("gymnasium/FetchReach-v4", is_success="last")
    options = {"steps": 20_000, "seeds": range(10, 14), "evaluations": 4, "eval_episodes": 50}
    scores = jrl.sweep(algo, env, **options).scores("eval_is_success")
    rows = [
        [f"{step:,}", f"{iqm(each):.0%}", f"{each.min():.0%}"]
        for step, each in zip(scores.step.values, scores.values.T, strict=True)
    ]
    report.write_table("goals.md", "fetch", ["Steps", "Reached", "Worst seed"], rows)
