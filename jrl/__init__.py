"""Functional reinforcement learning in JAX."""

import importlib.metadata
import importlib.util
from typing import TYPE_CHECKING, Any

from jrl.core.garbage import imported as _imported

if TYPE_CHECKING:
    from jrl import (
        addons,
        algorithms,
        diagnosis,
        distributions,
        envs,
        experiments,
        games,
        kernel,
        losses,
        masks,
        networks,
        regimes,
        replay,
        schedules,
        settings,
        spaces,
        tree,
        updates,
        wrappers,
    )
    from jrl.algorithms import (
        A2C,
        BC,
        CQL,
        DDPG,
        DQN,
        HADDPG,
        HAPPO,
        HASAC,
        HATD3,
        IPPO,
        IQL,
        MADDPG,
        MAPPO,
        MATD3,
        MMD,
        PPO,
        PQN,
        PQNVDN,
        QMIX,
        QRDQN,
        SAC,
        TD3,
        TD3BC,
        TQC,
        VDN,
        Agent,
        AlphaZero,
        CrossQ,
        ImplicitQ,
        Rainbow,
    )
    from jrl.core.caching import keep_compiled
    from jrl.data import Dataset
    from jrl.diagnosis import diagnose
    from jrl.envs import Env, make
    from jrl.experiments import (
        Lineage,
        Population,
        Results,
        Study,
        Tuned,
        compare,
        evolve,
        load_results,
        load_study,
        render,
        status,
        submit,
        sweep,
        tune,
    )
    from jrl.presets import from_zoo, preset
    from jrl.spaces import Spec
    from jrl.storage import export, load, save
    from jrl.training import Run, collect, cross_play, estimate_return, evaluate, resume, train
    from jrl.transition import Transition

__all__ = [
    "A2C",
    "BC",
    "CQL",
    "DDPG",
    "DQN",
    "HADDPG",
    "HAPPO",
    "HASAC",
    "HATD3",
    "IPPO",
    "IQL",
    "MADDPG",
    "MAPPO",
    "MATD3",
    "MMD",
    "PPO",
    "PQN",
    "PQNVDN",
    "QMIX",
    "QRDQN",
    "SAC",
    "TD3",
    "TD3BC",
    "TQC",
    "VDN",
    "Agent",
    "AlphaZero",
    "CrossQ",
    "Dataset",
    "Env",
    "ImplicitQ",
    "Lineage",
    "Population",
    "Rainbow",
    "Results",
    "Run",
    "Spec",
    "Study",
    "Transition",
    "Tuned",
    "addons",
    "algorithms",
    "collect",
    "compare",
    "cross_play",
    "diagnose",
    "diagnosis",
    "distributions",
    "envs",
    "estimate_return",
    "evaluate",
    "evolve",
    "experiments",
    "export",
    "from_zoo",
    "games",
    "keep_compiled",
    "kernel",
    "load",
    "load_results",
    "load_study",
    "losses",
    "make",
    "masks",
    "networks",
    "preset",
    "regimes",
    "render",
    "replay",
    "resume",
    "save",
    "schedules",
    "settings",
    "spaces",
    "status",
    "submit",
    "sweep",
    "train",
    "tree",
    "tune",
    "updates",
    "wrappers",
]

__version__ = importlib.metadata.version("jrl-jax")

_HOMES = "spaces", "transition", "data", "envs", "algorithms", "training", "storage", "experiments"


def __getattr__(name: str) -> Any:
    """Import each part at its first use, so that the command can hear Ctrl-C before JAX loads."""
    if name.isidentifier() and name[0] != "_" and importlib.util.find_spec(f"jrl.{name}"):
        return _imported(f"jrl.{name}")
    for home in ("core.caching", *_HOMES, "presets", "diagnosis") if name in __all__ else ():
        if name in vars(module := _imported(f"jrl.{home}")):
            return globals().setdefault(name, vars(module)[name])
    raise AttributeError(f"module 'jrl' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
