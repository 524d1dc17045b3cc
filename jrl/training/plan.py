"""A run's budget, in rounds of collecting and learning."""

import dataclasses
from typing import Any, NamedTuple, Self

from jrl.algorithms import Algorithm
from jrl.core.inputs import as_int

MAX_ROUNDS = 2**31 - 1
MAX_EVALUATIONS = 1_000_000


class Position(NamedTuple):
    """How far a run has come. Its rounds need not have been of one size.

    Attributes:
        steps: The transitions that it has taken.
        rounds: The rounds that it has done, which number its keys.
        stored: The transitions that its present replay buffer has taken in.
        trained: Its policy was trained before that buffer was begun, and so fills it itself.
    """

    steps: int = 0
    rounds: int = 0
    stored: int = 0
    trained: bool = False


START = Position()


class Ledger(NamedTuple):
    """What a `Position` holds beyond its steps, in terms that plain training leaves unchanged.

    Attributes:
        round_size: Transitions in the latest round.
        extra_rounds: How many more rounds were done than the steps make at that size.
        unstored: The transitions from before the present replay buffer.
        lost: A sweep had no room for its replay buffer, and nobody declined it.
    """

    round_size: int
    extra_rounds: int = 0
    unstored: int = 0
    trained: bool = False
    lost: bool = False

    @classmethod
    def of(cls, position: Position, round_size: int) -> Self:
        steps, rounds, stored, trained = position
        return cls(round_size, rounds - steps // round_size, steps - stored, trained)

    def at(self, steps: int) -> Position:
        rounds = steps // self.round_size + self.extra_rounds
        return Position(steps, rounds, steps - self.unstored, self.trained)


@dataclasses.dataclass(frozen=True)
class Plan:
    """The rounds that follow a position.

    Attributes:
        round_size: Transitions in one round.
        warm: The first round that learns.
        stops: The number of rounds done at each evaluation.
    """

    begin: Position
    round_size: int
    warm: int
    stops: tuple[int, ...]

    @classmethod
    def create(
        cls, algo: Algorithm[Any], steps: int, evaluations: int, begin: Position = START
    ) -> Self:
        """Spread evaluations evenly over `steps` more transitions, at most one to a round."""
        size, done = round_size(algo), begin.rounds
        rounds = -(-steps // size)
        if done + rounds > MAX_ROUNDS:
            raise ValueError(
                f"steps={steps:,} needs {rounds:,} rounds of {size} transitions, but the limit is "
                f"{MAX_ROUNDS:,}. Raise num_envs."
            )
        points = min(as_int(evaluations, "evaluations", minimum=1), rounds)
        points = as_int(points, "The number of evaluations", limit=MAX_EVALUATIONS)
        stops = tuple(done - (-rounds * point // points) for point in range(1, points + 1))
        missing = max(algo.regime().warmup - begin.stored, 0)
        return cls(begin, size, min(done - (-missing // size), MAX_ROUNDS), stops)

    def after(self, rounds: int) -> Position:
        """Return the position once `rounds` rounds are done in all."""
        taken = (rounds - self.begin.rounds) * self.round_size
        steps, _, stored, trained = self.begin
        return Position(steps + taken, rounds, stored + taken, trained)

    @property
    def refills(self) -> bool:
        """Whether a trained policy, and not chance, plays rounds that only fill replay."""
        return self.begin.trained and self.warm > self.begin.rounds

    @property
    def steps(self) -> list[int]:
        """The number of transitions done at each evaluation."""
        return [self.after(stop).steps for stop in self.stops]


def round_size(algo: Algorithm[Any]) -> int:
    """Return the transitions in one round."""
    return as_int(algo.regime().round_size, "round_size", minimum=1)
