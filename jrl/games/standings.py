"""What a tournament returns: the matches by seat, and ratings."""

import functools
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

_ELO, _RESAMPLES = 400 / np.log(10), 1_000


class Tournament:
    """The games of all pairs. `tournament` makes it.

    Attributes:
        returns: For each `(first, second)` player, both seats' returns `[games, 2]`.
    """

    def __init__(self, game: str, returns: dict[tuple[str, str], np.ndarray]) -> None:
        self.game, self.returns = game, returns
        self._players = list(dict.fromkeys(name for pair in returns for name in pair))

    @functools.cached_property
    def table(self) -> "pd.DataFrame":
        """For each `(first, second)` player, the first's wins, draws, losses and mean return."""
        import pandas as pd

        def row(returns: np.ndarray) -> dict[str, float]:
            lead = np.sign(returns[:, 0] - returns[:, 1])
            counts = {
                k: int((lead == x).sum()) for k, x in [("wins", 1), ("draws", 0), ("losses", -1)]
            }
            return counts | {"return": float(returns[:, 0].mean())}

        index = pd.MultiIndex.from_tuples(list(self.returns), names=["first", "second"])
        return pd.DataFrame(map(row, self.returns.values()), index)

    @functools.cached_property
    def ratings(self) -> "pd.DataFrame":
        """Each player's Elo `rating` with its 95% interval, the best first. Their mean is 0.

        A game scores from 0 to 1 by the margin of its returns, so in poker by the chips. Each pair
        gets one drawn game more, which keeps ratings finite. One number cannot show a cycle, as
        `table` does.
        """
        import pandas as pd

        # A Bayesian bootstrap over the deals, with that drawn game as half a win and half a loss.
        scores, random = self._scores(), np.random.default_rng(0)
        resampled = np.zeros((_RESAMPLES, *scores.shape[:2]))
        for i, j in zip(*np.triu_indices(len(scores), 1), strict=True):
            values, counts = np.unique(scores[i, j], return_counts=True)
            weights = random.dirichlet([*counts, 0.25, 0.25], _RESAMPLES)
            resampled[:, i, j] = weights @ [*values, 0, 1]
            resampled[:, j, i] = 1 - resampled[:, i, j]
        rating = _fitted((scores.sum(axis=2) + 0.25)[None] / (scores.shape[2] + 0.5))[0]
        low, high = np.percentile(_fitted(resampled), [2.5, 97.5], axis=0)
        columns = {
            "rating": rating,
            "ci_low": np.minimum(low, rating),
            "ci_high": np.maximum(high, rating),
        }
        found = pd.DataFrame(columns, pd.Index(self._players, name="player"))
        return found.sort_values("rating", ascending=False, kind="stable")

    def plot(self) -> "Figure":
        """Draw the ratings, and each pair's mean return for the first seat."""
        from jrl.core import style

        ratings, names = self.ratings, list(self.ratings.index)
        figure, (left, right) = style.panels(2, (3.6, 1.4 + 0.4 * len(names)))
        errors = ratings["rating"] - ratings["ci_low"], ratings["ci_high"] - ratings["rating"]
        left.errorbar(ratings["rating"], range(len(names)), xerr=errors, fmt="o", capsize=3)
        style.dress(left, self.game, "Elo rating, with its 95% interval")
        means = self.table["return"].unstack().reindex(index=names, columns=names).to_numpy()
        reach = np.nanmax(np.abs(means)) or 1
        right.imshow(means, cmap="RdBu", vmin=-1.6 * reach, vmax=1.6 * reach, aspect="auto")
        for row, column in np.argwhere(np.isfinite(means)):
            right.text(column, row, f"{means[row, column]:.2f}", ha="center", va="center")
        style.dress(right, "The first seat's return", "Second", "First")
        right.grid(False)
        right.set_xticks(range(len(names)), names, parse_math=False, rotation=30, ha="right")
        for ax in left, right:
            ax.set_yticks(range(len(names)), names, parse_math=False)
            ax.set_ylim(len(names) - 0.5, -0.5)
        return figure

    def __repr__(self) -> str:
        tables = self.ratings.round().astype(int), self.table.round(3)
        return "\n\n".join([self.game, *(table.to_string() for table in tables)])

    def _scores(self) -> np.ndarray:
        """Return `[player, opponent, deals]`, the mean score over the two seats."""
        leads = {pair: x[:, 0] - x[:, 1] for pair, x in self.returns.items()}
        widest = max(np.abs(x).max() for x in leads.values()) or 1
        scores = np.full((*[len(self._players)] * 2, len(next(iter(leads.values())))), 0.5)
        for (first, second), lead in leads.items():
            place = self._players.index(first), self._players.index(second)
            scores[place] += (lead - leads[second, first]) / (4 * widest)
        return scores


def _fitted(scores: np.ndarray) -> np.ndarray:
    """Return Bradley and Terry's ratings `[tables, players]`, by Newton's method."""
    count = scores.shape[1]
    others, ratings = 1 - np.eye(count), np.zeros(scores.shape[:2])
    scores = np.clip(scores, 1e-6, 1 - 1e-6)
    for _ in range(60):
        expected = 1 / (1 + np.exp(ratings[:, None] - ratings[:, :, None]))
        slopes = others * expected * (1 - expected)
        # The ratings are fixed only up to a constant, and the last term keeps their mean at 0.
        curvature = np.eye(count) * slopes.sum(axis=2, keepdims=True) - slopes + 1 / count
        errors = (others * (scores - expected)).sum(axis=2, keepdims=True)
        ratings += np.clip(np.linalg.solve(curvature, errors)[..., 0], -1, 1)
    return _ELO * (ratings - ratings.mean(axis=1, keepdims=True))
