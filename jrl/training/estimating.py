"""Score a run on a data set, with no env."""

from typing import Any

from jax import Array

from jrl.algorithms.base.offline import ESTIMATE_UPDATES
from jrl.algorithms.parts.estimation import estimated_return
from jrl.core.inputs import as_int, as_key, strong_types
from jrl.core.programs import shelved
from jrl.data import Dataset
from jrl.envs.with_data import attached, has_data, table_of, with_data
from jrl.training.run import Run, check_single


def estimate_return(
    run: Run, data: Dataset | None = None, *, key: Array, updates: int = 4 * ESTIMATE_UPDATES
) -> Array:
    """Estimate the return of the run's greedy policy, by fitted Q evaluation on logged episodes.

    The episodes that it stands for begin as the data's do, and last at most as long as their
    longest. It can be far off where the policy does what the data never show.

    Args:
        run: Any run whose policy has no memory, trained offline or not.
        data: Left out, it is the run's own data set.
        key: For the critic that is fitted. Several keys show how sure the estimate is.
        updates: The critic's gradient steps. Longer episodes need more.
    """
    check_single(run)
    env = run.env if data is None else with_data(run.env, data)
    if not has_data(env):
        raise ValueError("This run has no data set of its own, so pass one.")
    if not (table := table_of(attached(env))).rewarded:
        raise ValueError("A return is estimated from rewards, but the data have no rewards.")
    if run.algo.recurrent:
        raise ValueError(
            "Fitted Q evaluation takes an observation for the whole state, so it cannot score a "
            "policy with memory. Use holdout_loss, or jrl.evaluate."
        )
    inputs = strong_types(run.algo), as_key(key), run.state, table
    return _estimate(inputs, updates=as_int(updates, "updates", minimum=1))


@shelved
def _estimate(inputs: Any, *, updates: int) -> Array:
    return estimated_return(*inputs, updates)  # type: ignore[call-arg]
