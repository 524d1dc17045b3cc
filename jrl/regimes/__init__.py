"""Ways of training, with their sources of batches and their evaluation."""

from jrl.regimes.data import FromData
from jrl.regimes.evaluation import Evaluation
from jrl.regimes.parts.collector import Collector
from jrl.regimes.parts.episodes import Episodes
from jrl.regimes.parts.loop import Loop, Rounds
from jrl.regimes.parts.tally import Tally
from jrl.regimes.protocol import Regime
from jrl.regimes.replay import FromReplay
from jrl.regimes.rollout import FromRollouts
from jrl.regimes.sources import Prioritized, Source
from jrl.regimes.stepwise import Stepwise

__all__ = [
    "Collector",
    "Episodes",
    "Evaluation",
    "FromData",
    "FromReplay",
    "FromRollouts",
    "Loop",
    "Prioritized",
    "Regime",
    "Rounds",
    "Source",
    "Stepwise",
    "Tally",
]
