"""What a preset is."""

from typing import Any, NamedTuple

from jrl.algorithms import ALGORITHMS, Algorithm
from jrl.envs import Env, make


class Preset(NamedTuple):
    """An algorithm's settings for one task. Its rates fall linearly unless it says otherwise.

    `discrete` marks a particle env's other variant. `keywords` are the env's, and hold wherever
    the preset's name is used.
    """

    algorithm: str
    env: str
    steps: int
    settings: dict[str, Any]
    discrete: bool = False
    keywords: dict[str, Any] | None = None

    def build(self) -> Algorithm[Any]:
        settings: dict[str, Any] = {"linear_lr_decay": True} | self.settings
        return ALGORITHMS[self.algorithm](**settings)

    def make_env(self) -> Env:
        variant = {"continuous_actions": False} if self.discrete else {}
        return make(self.env, **variant, **self.keywords or {})

    def __str__(self) -> str:
        return f"{self.algorithm} on {self.env}" + (
            " with discrete actions" if self.discrete else ""
        )


class Budgeted(tuple[Algorithm[Any], int]):
    """The pair `(algo, steps)`, with the env that they were tuned on."""

    env: Env
