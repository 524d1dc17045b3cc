"""AlphaZero."""

from typing import Any, ClassVar, Literal

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from jax import Array

from jrl.algorithms.base.algorithm import Optimizing
from jrl.algorithms.base.state import Decision, State, read
from jrl.algorithms.games.search import Searched, check_searchable, search
from jrl.distributions import distribution
from jrl.envs.games.game import Game
from jrl.envs.games.pictures import is_board
from jrl.masks import action_mask, mask_logits, without_mask
from jrl.networks import BoardEncoderConfig, Encoder, ResidualEncoderConfig, build_encoder
from jrl.networks.calls import FlaxNetwork
from jrl.networks.heads import Headed, policy_head, value_head
from jrl.networks.precision import computing_in
from jrl.regimes import Regime
from jrl.regimes.self_play import FromSearch
from jrl.schedules import Clock
from jrl.settings import Fraction, LearningRate, NonNegative, Size, fixed, setting
from jrl.spaces import Spec, zeros
from jrl.transition import Transition
from jrl.updates import Learner
from jrl.updates.learner import Metrics


class AlphaZeroState(State):
    """The policy-and-value network."""

    learner: Learner


class AlphaZero(Optimizing[AlphaZeroState]):
    """A network that learns what its own tree search finds (Silver et al., 2018).

    Its `steps` are moves. `act` is the network alone, and `jrl.games.best_move` searches. The
    default search is Gumbel's (Danihelka et al., 2022), which improves a policy in few simulations.
    """

    tunable: ClassVar[tuple[str, ...]] = ("random_moves", "td_lambda")
    _addon_hooks: ClassVar[tuple[str, ...]] = ()

    gamma: Fraction = 1.0
    num_envs: Size = 64
    encoder: Encoder | None = setting(
        None, "Left out, it is residual, with convolutions on a board."
    )
    learning_rate: LearningRate | None = setting(2e-3, "The optimizer's step size.")
    simulations: Size = setting(16, "Positions that the search adds for each move.")
    search: Literal["auto", "gumbel", "puct"] = setting(
        "auto", "The search. auto is Gumbel's, or with 128 simulations or more PUCT."
    )
    random_moves: Fraction = setting(
        0.1, "The share of moves made at random, to reach odd positions."
    )
    td_lambda: Fraction = setting(0.8, "From the search's value at 0 to the game's outcome at 1.")
    vf_coef: NonNegative = setting(1.0, "The weight of the value's squared error.")
    n_steps: Size = setting(16, "Moves of each game in a round.")
    gradient_steps: Size = setting(8, "Gradient steps after each round.")
    batch_size: Size = setting(256, "Positions in one gradient step.")
    buffer_size: Size = setting(100_000, "Positions that replay holds.")
    normalize_observations, shaping_steps, addons = fixed(False, None, ())

    def targets(self, rollout: Transition) -> Array:
        """Return each position's value for its mover, from moves `[time, games]`.

        Rewards are the movers'. The extras have the search's `"value"`, and whether the move
        `"was_random"` and `"keeps_turn"`. At a random move or a cut, only the search counts.
        """
        found = rollout.extras
        sign = jnp.where(found["keeps_turn"], self.gamma, -self.gamma)
        is_cut = rollout.truncated.at[-1].set(True) & ~rollout.terminated
        trust = jnp.where(is_cut | found["was_random"], 0, self.td_lambda)

        def back(later: Array, now: Any) -> tuple[Array, Array]:
            reward, discount, value, trust = now
            return (value + trust * (reward + discount * later - value),) * 2

        steps = rollout.reward, jnp.where(rollout.terminated, 0, sign), found["value"], trust
        return jax.lax.scan(back, jnp.zeros_like(sign[0]), steps, reverse=True)[1]

    def learn(self, key: Array, state: AlphaZeroState, batch: Transition) -> tuple[Any, Metrics]:
        lesson = self.lesson(key, state, self._network(state.spec), batch)
        batch, found = lesson.batch, lesson.batch.extras
        target = self.adjusted(lesson, found["target"])

        def loss(outputs: tuple[Array, Array]) -> tuple[Array, Metrics]:
            logits = mask_logits(outputs[0], action_mask(batch.obs))
            policy_loss = batch.mean(optax.softmax_cross_entropy(logits, found["policy"]))
            value_loss = batch.mean((target - outputs[1]) ** 2)
            metrics = {"policy_loss": policy_loss, "value_loss": value_loss}
            return policy_loss + self.vf_coef * value_loss, metrics

        learner, metrics = self.fit(lesson, state.learner, loss, self.learning_rate)
        return state.replace(learner=learner), metrics

    def searched(
        self,
        key: Array,
        state: AlphaZeroState,
        game: Game,
        positions: Any,
        explore: bool = False,
        simulations: int | None = None,
    ) -> Searched:
        """Return the `action`, the `policy` and the `value` that a search finds in `positions`."""
        check_searchable(game, game.name)

        def evaluate(views: Any) -> tuple[Array, Array]:
            with computing_in(self.compute_dtype):
                return self._network(state.spec).step(state.learner.params, views).outputs

        how = {"kind": self.search, "gamma": jnp.float32(self.gamma), "explore": explore}
        return search(
            key, game, positions, evaluate, simulations=simulations or self.simulations, **how
        )

    def policy(self, key: Array, state: Any, obs: Any, carry: Any, explore: bool) -> Decision:
        policy = self.policy_distribution(state, obs, carry)
        return Decision(policy.sample(key) if explore else policy.mode())

    def policy_distribution(self, state: AlphaZeroState, obs: Any, carry: Any) -> Any:
        logits, _ = self._network(state.spec).step(state.learner.params, obs).outputs
        return distribution(state.spec.action, logits, action_mask(obs))

    def values(self, state: AlphaZeroState, obs: Any, carry: Any = None) -> Array:
        """Return the network's values `[batch]`, for the player to move."""
        return self._network(state.spec).step(state.learner.params, read(state, obs)).outputs[1]

    def network(self, spec: Spec) -> nn.Module:
        """Return the Flax module whose params the state holds."""

        def heads(network: nn.Module, features: Array) -> tuple[Array, Array]:
            return policy_head(network, features, spec.action, False), value_head(network, features)

        seen = jax.eval_shape(lambda: zeros(without_mask(spec.observation)))
        usual = BoardEncoderConfig() if is_board(seen) else ResidualEncoderConfig()
        return Headed(build_encoder(self.encoder or usual, spec.observation), heads)

    def initial_state(self, key: Array, spec: Spec, clock: Clock) -> AlphaZeroState:
        params = self._network(spec).init(key)
        return AlphaZeroState(spec, clock, self.new_learner(params, self.learning_rate, clock))

    def regime(self) -> Regime:
        return FromSearch(self, check_searchable)

    def _network(self, spec: Spec) -> FlaxNetwork:
        return FlaxNetwork(self.network(spec), spec.observation)
