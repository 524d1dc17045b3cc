"""An env's randomness, which follows from its seed and is shared with nothing else."""

import pickle
import random
from typing import Any

import gymnasium
import numpy as np

_GENERATORS = np.random.Generator, np.random.RandomState, random.Random
# Its stubs leave out the functions that swap the global generator.
_GLOBAL: Any = np.random


class _Turns:
    """Whose state Python's global generator has. None stands for the code outside all envs.

    Changing that state takes longer than a simple env's step, so it is changed only if it must be.
    """

    def __init__(self) -> None:
        self.running: Chance | None = None
        self.holder: Chance | None = None
        self.is_lent, self._outside = False, random.getstate()

    def hand_to(self, chance: "Chance | None") -> None:
        if chance is self.holder:
            return
        if self.holder:
            self.holder.python = random.getstate()
        else:
            self._outside = random.getstate()
        random.setstate(chance.python if chance else self._outside)
        self.holder = chance


_turns = _Turns()


def lend(is_lent: bool) -> None:
    """Say whether only envs will run from now on, so that one may keep Python's generator."""
    _turns.is_lent = is_lent
    if not is_lent:
        _turns.hand_to(_turns.running)


class Chance:
    """Within `with`, the global generators of NumPy and Python are those of one env.

    Args:
        holders: The env, its wrappers and its spaces, whose generators are seeded too.
        reseeded: Give a seed for each later episode.
    """

    def __init__(self, seed: Any, holders: Any = (), reseeded: bool = False) -> None:
        self._holders, self._reseeded = holders, reseeded
        self._begin(seed)

    def episode(self, seed: int | None) -> int | None:
        """Return the seed to pass to a reset, and with a `seed` begin all randomness anew."""
        if seed is None:
            return int(self._seeds.integers(2**30)) if self._reseeded else None
        self._begin(seed)
        for each in self._own():
            own = int(self._seeds.integers(2**30))
            if isinstance(each, np.random.Generator):
                each.bit_generator.state = type(each.bit_generator)(own).state
            else:
                each.seed(own)
        return seed

    def state(self) -> bytes:
        """Return what is equal at two moments only if the same numbers will be drawn."""
        own = [each for each in self._own() if isinstance(each, _GENERATORS)]
        return pickle.dumps((self._numpy.state, self.python, *map(_state_of, own)))

    def __enter__(self) -> None:
        self._outer = _GLOBAL.get_bit_generator(), _turns.running
        _GLOBAL.set_bit_generator(self._numpy)
        _turns.running = self
        _turns.hand_to(self)

    def __exit__(self, *error: Any) -> None:
        generator, _turns.running = self._outer
        _GLOBAL.set_bit_generator(generator)
        if _turns.running or not _turns.is_lent:
            _turns.hand_to(_turns.running)

    def _begin(self, seed: Any) -> None:
        _turns.hand_to(_turns.running)  # Or a state that is lent would overwrite the new one.
        # Gymnasium's own generator begins at the bare seed, so these must not.
        sequences = np.random.SeedSequence(seed).spawn(2)
        self._seeds, self._numpy = (
            np.random.default_rng(sequences[0]),
            np.random.MT19937(sequences[1]),
        )
        self.python = random.Random(int(self._seeds.integers(2**62))).getstate()

    def _own(self) -> list[Any]:
        found = []
        for holder in self._holders:
            held = [x for each in (holder, *type(holder).__mro__) for x in vars(each).values()]
            found += [x for x in (holder, *held) if isinstance(x, (*_GENERATORS, gymnasium.Space))]
        return found


def _state_of(generator: Any) -> Any:
    if isinstance(generator, np.random.Generator):
        return generator.bit_generator.state
    return generator.getstate() if isinstance(generator, random.Random) else generator.get_state()
