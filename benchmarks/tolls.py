"""A task with a cost, whose best return under any limit is known."""

import jax
import jax.numpy as jnp
from flax import struct
from gymnax.environments import environment, spaces


@struct.dataclass
class Road(environment.EnvState):
    toll: jax.Array


@struct.dataclass
class Units(environment.EnvParams):
    max_steps_in_episode: int = 10
    pay: float = 1.0
    price: float = 1.0


class Tolls(environment.Environment):
    """Each step pays the speed, and costs its square times a toll of 1 or 4 that is in sight.

    The best speed is in inverse proportion to the toll. With `s` at a toll of 1, an episode earns
    `6.25 * s` and costs `6.25 * s ** 2`, so a limit of 2.25 allows a return of 3.75.
    """

    @property
    def default_params(self):
        return Units()

    def reset_env(self, key, params):
        state = Road(time=0, toll=jnp.where(jax.random.bernoulli(key), 4.0, 1.0))
        return self.get_obs(state), state

    def get_obs(self, state, params=None, key=None):
        return (state.toll[None] - 2.5) / 1.5

    def step_env(self, key, state, action, params):
        obs, later = self.reset_env(key, params)
        speed = jnp.reshape(action, ())
        info = {"cost": params.price * state.toll * speed**2}
        return obs, later.replace(time=state.time + 1), params.pay * speed, jnp.array(False), info

    def action_space(self, params):
        return spaces.Box(-1.0, 1.0, (1,))

    def observation_space(self, params):
        return spaces.Box(-1.0, 1.0, (1,))


class Convoy(Tolls):
    """Two such drivers, who each earn and cost half as much."""

    groups, cooperative = {"pair": 2}, True

    def get_obs(self, state, params=None, key=None):
        return {"agents": {"pair": jnp.tile(super().get_obs(state), (2, 1))}}

    def step_env(self, key, state, action, params):
        obs, later = self.reset_env(key, params)
        speed = action["pair"][:, 0]
        info = {"cost": {"pair": params.price * state.toll * speed**2 / 2}}
        reward = {"pair": params.pay * speed / 2}
        return obs, later.replace(time=state.time + 1), reward, jnp.array(False), info

    def action_space(self, params):
        return spaces.Dict({"pair": super().action_space(params)})

    def observation_space(self, params):
        return spaces.Dict({"agents": spaces.Dict({"pair": super().observation_space(params)})})
