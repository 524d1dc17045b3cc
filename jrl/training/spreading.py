"""A run's arrays and stages on several devices."""

from typing import Any

import jax
from jax.sharding import Mesh

from jrl.algorithms import Algorithm
from jrl.core import mesh as meshes
from jrl.core.frozen import field_types
from jrl.envs import Env
from jrl.envs.env import is_on_host
from jrl.regimes.parts.loop import Loop
from jrl.regimes.parts.tally import Tally
from jrl.replay import Replay


def check_divides(algo: Algorithm[Any], env: Env, mesh: Mesh | None) -> None:
    """Refuse a run that cannot be split evenly."""
    if mesh is None:
        return
    if is_on_host(env):
        raise ValueError(
            f"{env.name} steps in Python, so devices cannot split a run on it. Leave that out: a "
            "sweep still spreads its runs."
        )
    sizes: dict[str, int] = {
        x: getattr(algo, x) for x in ("num_envs", "batch_size") if x in field_types(type(algo))
    }
    if algo.recurrent and hasattr(algo, "samples"):
        sizes["batch_size / sequence_length"] = algo.samples
    for name, size in sizes.items():
        if size % mesh.size:
            raise ValueError(
                f"{name} is {size}, a total that {mesh.size} devices cannot share evenly. Make it "
                f"a multiple, such as {-(-size // mesh.size) * mesh.size}."
            )


def layout(loop: Loop, mesh: Mesh) -> Loop:
    """Envs and their replay are split, and all that is learned is whole on every device."""

    def of_replay(x: Any) -> Any:
        is_split = isinstance(x, Replay) and not x.shape[1] % mesh.size
        return x.by_envs() if is_split else whole(x)

    def whole(tree: Any) -> Any:
        return jax.tree.map(lambda _: meshes.WHOLE, tree)

    replay = jax.tree.map(of_replay, loop.replay, is_leaf=lambda x: isinstance(x, Replay))
    collector = meshes.by_rows(loop.collector, mesh.size)
    return Loop(whole(loop.state), collector, replay, whole(loop.tally))


def placed(arguments: tuple[Any, ...], mesh: Mesh | None) -> tuple[Any, ...]:
    """Return `(inputs, kept parts of a loop, ...)` where the run is, from wherever they were."""

    def gathered(x: Any) -> Any:
        is_split = isinstance(x, jax.Array) and len(x.devices()) > 1
        return meshes.on_host(x) if is_split else x

    if mesh is None:
        return jax.tree.map(gathered, arguments)
    (inputs, kept, *others), blank = arguments, Loop(None, None, None, Tally({}))
    own = vars(layout(blank.replace(**kept), mesh))
    layouts = meshes.WHOLE, {name: own[name] for name in kept}, *[meshes.WHOLE] * len(others)
    return meshes.put((inputs, kept, *others), mesh, layouts)


def held(loop: Loop, mesh: Mesh | None) -> Loop:
    """Return `loop`, which is being traced, in its layout."""
    if mesh is None:
        return loop
    return jax.lax.with_sharding_constraint(loop, meshes.shardings(mesh, layout(loop, mesh)))


def released(loop: Loop, mesh: Mesh | None, together: bool) -> Loop:
    """Return `loop` as a `Run` holds it: what was learned is on the default device.

    What is split over processes comes to each one's memory, if they are `together` to send it.
    """
    if mesh is None:
        return loop
    rest = loop.collector, loop.replay
    if meshes.spans_hosts(mesh):
        rest = jax.tree.map(meshes.on_host, rest) if together else (None, None)
    return Loop(jax.device_put(jax.tree.map(meshes.on_host, loop.state)), *rest, loop.tally)
