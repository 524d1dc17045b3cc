"""Methods that go with many algorithms: `jrl.PPO(addons=[jrl.addons.RND()])`."""

from jrl.addons.lagrangian import Lagrangian
from jrl.addons.league import League
from jrl.addons.rnd import RND

__all__ = ["RND", "Lagrangian", "League"]
