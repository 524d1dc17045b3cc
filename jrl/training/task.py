"""What a run learns from and is scored on: an env, a data set, or both."""

from collections.abc import Iterable
from typing import Any

from jrl.algorithms import ALGORITHMS, Algorithm
from jrl.data import Dataset
from jrl.envs import Env, make
from jrl.envs.with_data import found, with_data
from jrl.training.opponents import against


def make_task(
    algorithms: Iterable[Any],
    env: Any,
    eval_env: Any = None,
    data: Any = None,
    opponents: Any = None,
) -> Env:
    """Return the env with its opponents and its data, from the arguments of `train`."""
    algorithms = [
        ALGORITHMS[x.lower()]() if isinstance(x, str) and x.lower() in ALGORITHMS else x
        for x in algorithms
    ]

    logged = env.spec if isinstance(env, Dataset) else None

    def made(env: Any) -> Env:
        return against(algorithms, make(env), opponents, logged)

    if eval_env is None:
        if data is not None and isinstance(env, Dataset):
            raise ValueError("There are two data sets, one of them in place of the env. Give one.")
        return found(made(env)) if data is None else with_data(made(env), data)
    if not isinstance(env, Dataset) or data is not None or isinstance(eval_env, Dataset):
        raise ValueError(
            "eval_env is the env that scores a run on one data set, as in train(algo, data, "
            "eval_env=env). To score any other run on another env, use jrl.evaluate."
        )
    for algo in algorithms:
        if isinstance(algo, Algorithm) and algo.regime().data_use != "alone":
            raise ValueError(
                f"{type(algo).__name__} would train on eval_env too. If it may, give it that env "
                "and data=data. For data alone, use BC, TD3BC, ImplicitQ or CQL."
            )
    return with_data(made(eval_env), env)
