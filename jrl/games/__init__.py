"""Turn-based games: their rules, their players, and how strong those are."""

from jrl.addons import League
from jrl.envs.games.game import Game
from jrl.games.exploiting import exploitability
from jrl.games.matches import tournament
from jrl.games.moves import best_move
from jrl.games.standings import Tournament

__all__ = ["Game", "League", "Tournament", "best_move", "exploitability", "tournament"]
