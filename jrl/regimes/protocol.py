"""A way of training: all that `train`, `sweep` and the rest know of how an algorithm learns."""

import dataclasses
from typing import Any, ClassVar, Literal, Self

import jax
from jax import Array

from jrl.envs import Env
from jrl.regimes.evaluation import Evaluation
from jrl.regimes.parts.loop import Loop, Rounds
from jrl.regimes.parts.tally import Tally

DataUse = Literal["never", "beside", "alone"]


@dataclasses.dataclass(frozen=True)
class Regime:
    """A run as a series of equal rounds. An algorithm's method `regime` returns one.

    A subclass writes `round_size` and `one_round`. One that joins its rounds itself writes `start`
    and `run_rounds` in place of `one_round`. The methods are pure, and may be traced.

    Attributes:
        algo: The algorithm that is trained.
        evaluation: What each point of the history measures.
        data_use: Whether it learns from a data set: `"never"`, `"beside"` an env if one is
            given, or from that `"alone"`.
        takes_opponents: Whether it trains against others, where there are any.
    """

    data_use: ClassVar[DataUse] = "never"
    takes_opponents: ClassVar[bool] = True

    algo: Any
    evaluation: Evaluation = dataclasses.field(default_factory=Evaluation, kw_only=True)

    @property
    def round_size(self) -> int:
        """How many of a run's `steps` one round counts for."""
        raise NotImplementedError

    @property
    def warmup(self) -> int:
        """The steps that an empty `loop.replay` takes in before `Rounds.warm`."""
        return 0

    def check(self, env: Env) -> None:
        """Raise `ValueError` if the regime cannot work with `env`."""

    def transitions_held(self, env: Env) -> dict[str, int]:
        """Return how many transitions are in memory at once, by the fields that set them."""
        return {}

    def reset(self, env: Env, key: Array, state: Any) -> Any:
        """Return the first `loop.collector`: any pytree but None, which is saved with the run."""
        return ()

    def start(self, env: Env, key: Array, loop: Loop) -> Loop:
        """Return `loop` with an empty tally of what the rounds report, and its replay if any."""
        _, metrics = jax.eval_shape(lambda loop: self.one_round(env, key, loop), loop)
        return loop.replace(tally=Tally.of((), metrics))

    def one_round(self, env: Env, key: Array, loop: Loop) -> tuple[Loop, dict[str, Array]]:
        """Return the loop after a round, and metrics whose scalars are averaged in the history."""
        raise NotImplementedError

    def run_rounds(self, env: Env, key: Array, loop: Loop, rounds: Rounds) -> Loop:
        """Run `rounds`, and move the clock on.

        A round draws only on `fold_in(key, its number)`, so that a run may be cut anywhere.
        """

        def turn(index: Array, loop: Loop) -> Loop:
            loop, metrics = self.one_round(env, jax.random.fold_in(key, index), loop)
            state = self.algo.advance(loop.state, self.round_size)
            return loop.replace(state=state, tally=loop.tally.add(metrics))

        return jax.lax.fori_loop(rounds.first, rounds.last, turn, loop)

    def measures(self, env: Env, key: Array, state: Any) -> dict[str, Array]:
        """Return further scalars for a point of the history, which need no episodes."""
        return {}

    def replace(self, **changes: Any) -> Self:
        """Return a copy with other values, such as another `evaluation`."""
        return dataclasses.replace(self, **changes)
