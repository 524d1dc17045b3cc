"""Names and numbers as a reader expects them."""

import math
import re

_TERMS = {"q": "Q", "kl": "KL", "td": "TD", "gae": "GAE", "eps": "ε", "lambda": "λ", "iqm": "IQM"}
_TERMS |= {"ent": "entropy", "coef": "weight", "vf": "value", "dim": "size", "dims": "sizes"}
_TERMS |= {"num": "number of", "lr": "learning rate", "grad": "gradient", "train": "training"}


def words(name: str) -> str:
    """Return `learning rate` for `learning_rate`, and `return` for `eval_return`."""
    name = re.sub(r"^(eval|env)_", "", name)
    name = re.sub(
        r"^return_", "return_of_", re.sub(r"^(train_)?length$", r"\1episode_length", name)
    )
    return " ".join(_TERMS.get(part, part) for part in re.split(r"[_.]+", name)).strip()


def heading(name: str) -> str:
    """Return `words`, with a capital."""
    text = words(name)
    return text[:1].upper() + text[1:] if text[:1].isascii() else text


def seeds(count: int) -> str:
    return "1 seed" if count == 1 else f"{count:,} seeds"


def decimals(size: float) -> int:
    """Return how many decimals suit numbers of up to `size`: 512, 51.2, 5.12, 0.51."""
    if not 0 < size < math.inf:
        return 2
    return max(0, 1 + (size >= 1) - math.floor(math.log10(size)))


def rounded(number: float) -> str:
    """Return about four digits, and never an exponent for a large number."""
    return f"{number:,.0f}" if abs(number) >= 1_000 else f"{number:.4g}"
