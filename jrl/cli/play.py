"""`jrl play`."""

import itertools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jrl.cli.flags import Flag
from jrl.cli.stored import open_run
from jrl.core.inputs import as_int
from jrl.envs.games import pictures
from jrl.games.players import asked, game_of, player_of
from jrl.games.tables import one_table
from jrl.training.opponents import memory_of

_FLAGS = {
    "seat": Flag(0, "Your seat. 0 moves first.", int),
    "simulations": Flag(None, "Those of an AlphaZero's search. 0 is its network alone.", int),
    "deal": Flag(None, "The seed of the game's chance. By default it is fresh.", int),
}
_QUIT = "q", "quit", "exit"


def play(args: list[str]) -> None:
    """Play one game against a saved run, in the terminal."""
    run, options = open_run(play, args, _FLAGS)
    game = game_of(None, [run])
    own = as_int(options["seat"], "seat", minimum=0, limit=game.spec.seats - 1)
    player, names = (
        player_of(run, game, options["simulations"]),
        getattr(game.source, "action_names", ()),
    )
    seed = np.random.default_rng().integers(2**31) if options["deal"] is None else options["deal"]
    key = jax.random.key(as_int(seed, "deal", minimum=0, limit=2**32 - 1))
    memories, total = [jnp.zeros(memory_of(player, game), jnp.float32)] * game.spec.seats, 0.0
    with one_table(game, key) as table:
        obs = table.reset(key)
        for time in itertools.count():
            seat, keys = int(obs["seat"]), jax.random.split(jax.random.fold_in(key, time))
            if seat == own:
                print(f"\n{table.text(obs)}")
                legal = np.flatnonzero(obs.get("action_mask", np.ones(game.spec.action.n)))
                if (action := _typed(legal.tolist(), names)) is None:
                    return
            else:
                action, memories[seat] = asked(
                    player, game, keys[0], obs, table.state, memories[seat]
                )
                print(f"{type(run.algo).__name__} plays {names[action] if names else action}.")
            obs, rewards, is_over = table.step(keys[1], np.int32(action))
            total += rewards[own]
            if is_over:
                break
    seen, is_open = obs.get("observation"), getattr(game.source, "perfect_information", False)
    if is_open and pictures.is_board(seen):
        seen = seen if obs["seat"] == own else seen[..., 1::-1]
        print(f"\n{pictures.as_text(seen, game.spec.action.n)}")
    verdict = "You win" if total > 0 else "You lose" if total < 0 else "A draw"
    print(f"{verdict}. Your return is {total:g}.")


def _typed(legal: list[int], names: tuple[str, ...]) -> Any:
    """Return a legal action, or None if the person leaves."""
    known = {str(x): x for x in legal} | {names[x].lower(): x for x in legal if names}
    choices = ", ".join(f"{x} {names[x]}" if names else str(x) for x in legal)
    while True:
        try:
            word = input(f"Your move ({choices}; q quits): ").strip().lower()
        except EOFError:
            word = _QUIT[0]
        if word in known or word in _QUIT:
            return known.get(word)
        print(f"{word!r} is not one of those.")
