"""JaxMARL's SMAX against its scripted enemy, by the name of a map."""

from typing import Any

import numpy as np
from jax import Array

from jrl.core.extras import extra
from jrl.core.inputs import match_name
from jrl.envs.adapters.from_jaxmarl import FromJaxMARL, State
from jrl.envs.drawing import COLOURS, Canvas
from jrl.envs.env import TRACKED

MAPS = (
    "3m", "8m", "25m", "2s3z", "3s5z", "5m_vs_6m", "10m_vs_11m", "27m_vs_30m", "3s5z_vs_3s6z",
    "3s_vs_5z", "6h_vs_8z", "smacv2_5_units", "smacv2_10_units", "smacv2_20_units",
)  # fmt: skip


class Smax(FromJaxMARL):
    """The allies share the team's reward equally. The defaults are those of JaxMARL's baselines."""

    def __init__(
        self,
        scenario: str,
        /,
        see_enemy_actions: bool = True,
        walls_cause_death: bool = True,
        attack_mode: str = "closest",
    ) -> None:
        smax = extra("jaxmarl.environments.smax", "jaxmarl")
        battle = smax.HeuristicEnemySMAX(
            scenario=smax.map_name_to_scenario(scenario),
            see_enemy_actions=see_enemy_actions,
            walls_cause_death=walls_cause_death,
            attack_mode=match_name(attack_mode, ("closest", "random"), "attack_mode"),
        )
        super().__init__(battle, cooperative=True)
        self.scenario = scenario

    @property
    def name(self) -> str:
        return f"smax/{self.scenario}"

    def step_env(self, key: Array, state: State, action: dict[str, Array], params: Any) -> Any:
        obs, state, reward, terminated, _ = super().step_env(key, state, action, params)
        alive, allies = state.inner.state.unit_alive, self.env.num_allies
        won = {"win_rate": (alive[:allies].any() & ~alive[allies:].any()).astype(np.float32)}
        return obs, state, {"ally": reward["ally"] / allies}, terminated, won | {TRACKED: won}

    def draw(self, state: State, params: Any) -> np.ndarray:
        battle, units = self.env, state.inner.state
        half, allies = battle.map_width / 2, battle.num_allies
        canvas, places = Canvas(half), units.unit_positions - half
        for unit in np.flatnonzero(units.unit_alive):
            kind, place = units.unit_types[unit], places[unit]
            if (aim := units.prev_attack_actions[unit] - battle.num_movement_actions) >= 0:
                canvas.line(
                    [place, places[allies + aim if unit < allies else allies - 1 - aim]], 0.05
                )
            radius = float(battle.unit_type_radiuses[kind])
            canvas.disc(
                place, radius, COLOURS[int(unit < allies)], battle.unit_type_shorthands[kind]
            )
            health = float(units.unit_health[unit] / battle.unit_type_health[kind])
            left = place - (radius, radius + 0.2)
            canvas.line([left, left + np.array([2 * radius * health, 0])], 0.15, COLOURS[2])
        return canvas.picture()

    def _observe(self, obs: dict[str, Any], inner: Any) -> Any:
        alive = inner.state.unit_alive[: self.env.num_allies]
        return super()._observe(obs, inner) | {"alive": {"ally": alive}}
