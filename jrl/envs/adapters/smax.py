"""JaxMARL's SMAX, as an object or by the name of a map."""

from typing import Any

import numpy as np
from jax import Array

from jrl.core.extras import extra
from jrl.core.inputs import match_name
from jrl.envs.adapters.from_jaxmarl import SharesReward, State, state_with
from jrl.envs.drawing import COLOURS, Canvas
from jrl.envs.env import TRACKED

MAPS = (
    "3m", "8m", "25m", "2s3z", "3s5z", "5m_vs_6m", "10m_vs_11m", "27m_vs_30m", "3s5z_vs_3s6z",
    "3s_vs_5z", "6h_vs_8z", "smacv2_5_units", "smacv2_10_units", "smacv2_20_units",
)  # fmt: skip


class Battle(SharesReward):
    """Each side shares its reward equally, and `win_rate` is that of the allies."""

    def step_env(self, key: Array, state: State, action: dict[str, Array], params: Any) -> Any:
        obs, state, reward, terminated, info = super().step_env(key, state, action, params)
        alive, allies = state_with("unit_alive", state.inner).unit_alive, self.env.num_allies
        won = {"win_rate": (alive[:allies].any() & ~alive[allies:].any()).astype(np.float32)}
        return obs, state, reward, terminated, info | won | {TRACKED: won}

    def draw(self, state: State, params: Any) -> np.ndarray:
        battle, units = self.env, state_with("unit_alive", state.inner)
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
        alive = state_with("unit_alive", inner).unit_alive
        by_agent = {agent: alive[self.env.agent_ids[agent]] for agent in self.env.agents}
        return super()._observe(obs, inner) | {"alive": self._stack(by_agent)}

    def _team_size(self, group: str) -> int:
        is_ally = self.env.agent_ids[self.members[group][0]] < self.env.num_allies
        return self.env.num_allies if is_ally else self.env.num_enemies


class Smax(Battle):
    """A map against the scripted enemy. The defaults are those of JaxMARL's baselines."""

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
