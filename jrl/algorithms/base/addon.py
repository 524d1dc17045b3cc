"""A method that goes with many algorithms, as a value with its own state and metrics."""

import importlib
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Annotated, Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jrl.algorithms.base.state import Lesson
from jrl.algorithms.parts.team_view import TeamView
from jrl.core.catalog import Cataloged
from jrl.core.fields import Role
from jrl.core.inputs import match_name
from jrl.core.traced import TracedSettings
from jrl.masks import without_mask
from jrl.networks import Encoder, FlaxNetwork, build_encoder
from jrl.networks.features import as_floats
from jrl.networks.heads import Headed, actor_head, build_critic
from jrl.networks.memory import is_recurrent
from jrl.spaces import Box, zeros
from jrl.spaces.definitions import Space, map_spaces, width
from jrl.transition import Transition
from jrl.updates.learner import Metrics


class Context(NamedTuple):
    """What each hook of an add-on gets.

    Attributes:
        algo: The algorithm that it is added to.
        state: That algorithm's state, with its `spec` and its `clock`.
        own: The add-on's own state, which is None in `initial_state`.
    """

    algo: Any
    state: Any
    own: Any

    @property
    def spaces(self) -> Any:
        """The boxes of what `world` returns."""

        def floats(space: Space) -> Box:
            if isinstance(space, Box):
                return space.replace(low=-np.inf, high=np.inf, dtype=np.dtype(np.float32))
            return Box(-np.inf, np.inf, jax.eval_shape(as_floats, space, zeros(space)).shape)

        return map_spaces(floats, self._whole(zeros(self.state.spec.observation, 1))[0])

    def world(self, obs: Any) -> Any:
        """Return rows of `obs` as floats with no mask. Those of a team are its world state."""
        return map_spaces(as_floats, *self._whole(obs))

    def vector(self, action: Any) -> Array:
        """Return rows of the env's actions as `[rows, width]`: joint, and one-hot or in -1..1."""
        view = TeamView(self.state.spec)
        return view.joined(view.encode(action))

    def network(
        self, encoder: Encoder | None, outputs: int, reads_action: bool = False
    ) -> FlaxNetwork:
        """Return a network from a `world`, or a `(world, vector)`, to `[rows, outputs]`."""
        if is_recurrent(encoder):
            raise ValueError("An add-on's network has no memory. Give it a plain encoder.")
        if not reads_action:
            head = partial(actor_head, outputs=outputs)
            return FlaxNetwork(Headed(build_encoder(encoder, self.spaces), head), self.spaces)
        actions = Box(-np.inf, np.inf, (width(self.state.spec.action),))
        critic = build_critic(encoder, self.spaces).clone(quantiles=outputs)
        return FlaxNetwork(critic, (self.spaces, actions))

    def paid(self, reward: Any, bonus: Array) -> Any:
        """Return `reward` plus `bonus` `[rows]`: once for a cooperative team, else for each."""
        spec = self.state.spec
        if not spec.team:
            return reward + bonus
        share = bonus / sum(spec.groups.values()) if spec.cooperative else bonus
        return {group: x + share[:, None] for group, x in reward.items()}

    def _whole(self, obs: Any) -> tuple[Any, Any]:
        spec = self.state.spec
        if spec.team:
            return TeamView(spec).whole_state(obs)
        return without_mask(spec.observation), without_mask(obs)


class Addon(TracedSettings, Cataloged):
    """Declare fields as an algorithm does, and override the hooks that you need. All are pure.

    `rows` are single steps `[rows]`. Their observations are standardised if the algorithm's are,
    and their rewards are the env's. Acting and evaluation call no hook.
    """

    _catalog: ClassVar[dict[str, Any]] = {}

    def initial_state(self, key: Array, context: Context) -> Any:
        """Return the add-on's own state: any pytree of arrays, such as a `Learner`."""
        return ()

    def observe(self, context: Context, rows: Transition) -> Any:
        """Return the own state after fresh `rows`. Each step of training comes here once."""
        return context.own

    def learn(self, key: Array, context: Context, rows: Transition) -> tuple[Any, Metrics]:
        """Return the own state and metrics, at each of the algorithm's updates and on its batch."""
        return context.own, {}

    def reward(self, context: Context, rows: Transition) -> Any:
        """Return the rewards that the algorithm learns from. No score includes the change."""
        return rows.reward

    def with_targets(self, context: Context, rollout: Transition) -> dict[str, Array]:
        """With PPO and its kin: return extras for the rollout `[envs, time]`, and so for `learn`.

        An `"advantage"` replaces `rollout.extras["advantage"]`. Both are in the units of the env's
        reward, and a team's have a last axis for its critics.
        """
        return {}

    def extra_loss(
        self, context: Context, lesson: Lesson, params: Any
    ) -> tuple[ArrayLike, Metrics]:
        """Like the algorithm's: return a scalar to add to the loss of `params`, and metrics."""
        return 0.0, {}

    def actor_loss(self, context: Context, world: Any, action: Array) -> Array:
        """With SAC and its kin: return `[rows]` to add to the loss of an actor that tries `action`.

        The two are as from `context.world` and `context.vector`.
        """
        return jnp.zeros(len(action), jnp.float32)

    def _rivals(self, algo: Any, state: Any, env: Any) -> dict[str, Any]:
        """Return the lineups that it changes for training, by group."""
        return {}


def as_addons(value: Any, field: str) -> tuple[Addon, ...]:
    """Return add-ons from one or several, each maybe a name or a dict with a `"class"`."""
    if value is None or (isinstance(value, str) and value.strip().lower() in ("", "none")):
        return ()
    is_one = isinstance(value, str | Mapping) or not isinstance(value, Iterable)
    return tuple(_as_addon(each, field) for each in ([value] if is_one else value))


def _as_addon(value: Any, field: str) -> Addon:
    if isinstance(value, Addon):
        return value
    fields = {"class": value} if isinstance(value, str) else value
    if not isinstance(fields, Mapping) or "class" not in fields:
        raise ValueError(
            f'{field} takes add-ons such as jrl.addons.RND(), "rnd" or {{"class": "RND"}}, '
            f"not {value!r}."
        )
    importlib.import_module("jrl.addons")  # They enter the catalog as they are defined.
    cls = Addon._catalog[match_name(fields["class"], Addon._catalog, "add-on")]
    return cls(**{name: x for name, x in fields.items() if name != "class"})


Addons = Annotated[Any, as_addons, Role.TRACED]
