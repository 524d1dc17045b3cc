"""Logged transitions with their spaces."""

import dataclasses
import hashlib
import json
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import jax
import numpy as np
from flax import struct

from jrl.core.inputs import as_int, as_path, unknown_name
from jrl.core.programs import holds_tracers
from jrl.data import archives, cleaning, minari_store, summary
from jrl.data.episodes import read_episodes
from jrl.data.log import Log
from jrl.data.naming import ROLES
from jrl.data.table import Table
from jrl.spaces import Spec
from jrl.spaces.definitions import is_space, parts
from jrl.spaces.readings import sizes_of
from jrl.spaces.stored import plain_spec, revive_spec
from jrl.transition import Transition

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_UNNAMED = "the data set"


@dataclasses.dataclass(frozen=True)
class Origin:
    """Which data these are.

    Attributes:
        digest: Of the transitions as they were first read. Checkpoints hold it.
        rewarded: Whether they have rewards.
        arguments: The JSON for `Dataset._reload`, if they came from a file.
    """

    digest: str
    rewarded: bool
    arguments: dict[str, Any] | None = dataclasses.field(default=None, hash=False)


@dataclasses.dataclass(frozen=True)
class Notes:
    """For printing: whose spaces were `guessed`, a table's headings, and `Episodes.breaks`."""

    guessed: tuple[str, ...]
    columns: tuple[tuple[str, tuple[str, ...]], ...]
    breaks: int


class Dataset(struct.PyTreeNode):
    """Episodes to learn from. It is a pytree, so pass it to a jitted function as an argument.

    Its `len` counts transitions.

    Attributes:
        spec: The spaces of its observations and actions.
        returns: `[episodes]`, the sum of each one's logged rewards, over all agents.
    """

    spec: Spec
    returns: Any
    _table: Table
    _origin: Origin = struct.field(pytree_node=False)
    _notes: Notes = struct.field(pytree_node=False)

    @classmethod
    def from_arrays(
        cls,
        obs: Any,
        action: Any,
        reward: Any = None,
        terminated: Any = None,
        truncated: Any = None,
        *,
        next_obs: Any = None,
        done: Any = None,
        episode: Any = None,
        step: Any = None,
        time_limit: int | None = None,
        spec: Spec | None = None,
        observation_space: Any = None,
        action_space: Any = None,
    ) -> Self:
        """Take arrays with a row for each step, one episode after another.

        Args:
            obs, action: Arrays, or dicts and tuples of them. `obs` may have one more row for each
                episode, with its last observation.
            reward: What each action earned. Left out, the data serve only `BC`.
            terminated: The episode ended here by its own rules.
            truncated: A time limit ended it here. So does the end of the log.
            next_obs: Left out, it is the next row's `obs`, and a row that a time limit cuts gives
                only that observation and its share of the return.
            done: It ended in either way. That needs one of the two above, or `time_limit`.
            episode, step: Each row's episode, and its time. With both, rows may be in any order.
            time_limit: The length at which episodes are cut, whatever the flags say.
            spec: The spaces, such as `env.spec`. A team needs it.
            observation_space, action_space: Or these, jrl's or Gymnasium's. What is left out comes
                from the env of a run, or with no env from the data.
        """
        values = obs, action, reward, terminated, truncated, next_obs, done, episode, step
        roles = "obs action reward terminated truncated next_obs done episode step".split()  # noqa: SIM905
        log = Log({role: x for role, x in zip(roles, values, strict=True) if x is not None})
        return cls._of(log, _declared(spec, observation_space, action_space), time_limit)

    @classmethod
    def load(
        cls,
        path: str | Path,
        *,
        time_limit: int | None = None,
        spec: Spec | None = None,
        observation_space: Any = None,
        action_space: Any = None,
        **columns: Any,
    ) -> Self:
        """Read a Minari id or folder, or a `.npz`, `.h5`, `.parquet` or `.csv` file.

        Args:
            path: The id, the folder or the file.
            columns: For any array of `from_arrays`, the name of its column, or a list or a dict of
                names, or None to leave it out. Those with the usual names are found.
            time_limit, spec, observation_space, action_space: As in `from_arrays`.
        """
        for name in columns.keys() - set(ROLES):
            raise unknown_name(name, [*ROLES, "time_limit", "spec", "action_space"], "argument")
        declared = _declared(spec, observation_space, action_space)
        file, returns = _find(path), None
        # As lists and text, which is how a checkpoint gives them back.
        columns = json.loads(json.dumps(columns, default=list))
        arguments = {"path": str(file), "spec": plain_spec(declared), **columns}
        if file.is_dir():
            if columns:
                raise ValueError(f"A Minari data set has no columns to name, as {list(columns)}.")
            log, own, returns = minari_store.read_minari(file)
            spaces = {k: x for k in ("observation", "action") if (x := getattr(declared, k))}
            declared = declared if spec else own.replace(**spaces)
        else:
            log = _reader(file)(file, columns)
            declared = declared if spec else declared.replace(name=file.name)
        data = cls._of(log, declared, time_limit)
        arguments["time_limit"] = time_limit and as_int(time_limit, "time_limit")
        data = data.replace(_origin=dataclasses.replace(data._origin, arguments=arguments))
        return data if returns is None else data.replace(returns=np.array(returns))

    def save(self, folder: str | Path) -> None:
        """Write a Minari data set into a new folder. Pictures lose nothing."""
        minari_store.write_minari(as_path(folder), self.spec, self._table, np.asarray(self.returns))

    @property
    def lengths(self) -> np.ndarray:
        """`[episodes]`, the transitions of each."""
        return np.diff(np.flatnonzero(self._table.terminated | self._table.truncated), prepend=-1)

    def transitions(self, rows: Any = slice(None)) -> Transition:
        """Return all transitions in order, or those at an index, a slice or an array of indices."""
        return self._table.take(jax.numpy.asarray(np.arange(len(self))[rows]))

    def sample(self, key: jax.Array, batch_size: int) -> Transition:
        """Draw transitions `[batch_size]`, as for a pure update. It can be traced."""
        count = as_int(batch_size, "batch_size", minimum=1)
        return self._table.take(jax.random.randint(key, (count,), 0, len(self)))

    def plot(self) -> "Figure":
        """Draw how the returns, lengths, actions and observations are spread."""
        return summary.figure(self)

    def __len__(self) -> int:
        return len(self._table)

    def __repr__(self) -> str:
        return summary.describe(self)

    @classmethod
    def _of(cls, log: Log, spec: Spec, time_limit: Any = None) -> Self:
        limit = None if time_limit is None else as_int(time_limit, "time_limit", minimum=1)
        guessed = ("obs",) * (spec.observation is None) + ("action",) * (spec.action is None)
        spec, table, returns, breaks = read_episodes(log, spec, limit)
        digest = hashlib.sha256()
        for column in jax.tree.leaves(table):
            digest.update(np.ascontiguousarray(column).view(np.uint8).data)
        origin = Origin(digest.hexdigest()[:16], table.rewarded)
        notes = Notes(guessed, tuple((k, tuple(x)) for k, x in log.columns.items()), breaks)
        with jax.core.eval_context():
            return cls(spec, returns, jax.device_put(table), origin, notes)

    @classmethod
    def _reload(cls, arguments: dict[str, Any]) -> Self:
        spec = revive_spec(arguments["spec"])
        spaces = {"observation_space": spec.observation, "action_space": spec.action}
        return cls.load(**arguments | ({"spec": spec} if spec.team else {"spec": None, **spaces}))

    def _for(self, spec: Spec) -> Self:
        """Return the same data in the spaces of an env, or refuse them if they do not fit."""
        is_known = not holds_tracers((self, spec))
        roles = {"obs": "observation", "action": "action"}
        free = {roles[x]: getattr(spec, roles[x]) for x in self._notes.guessed if is_known}
        unlike = f"The data have {sizes_of(self.spec)}, but {spec.name} has {sizes_of(spec)}."
        if sizes_of(self.spec.replace(**free)) != sizes_of(spec):
            raise ValueError(unlike)
        if not is_known or spec is self.spec:
            return self.replace(spec=spec)
        table, log = self._table, Log({}, dict(self._notes.columns))  # type: ignore[arg-type]

        def fit(name: str, old: Any, spaces: Any) -> Any:
            given = jax.device_get(old)
            new = cleaning.fitted(log, name, given, spaces, bounded=name == "action")
            return jax.tree.map(_shared, new, given, old)

        try:
            obs = fit("obs", table.observations, spec.observation)
            action = fit("action", table.action, spec.action)
        except ValueError as error:
            raise ValueError(f"The data do not fit {spec.name}. {error}") from None
        return self.replace(spec=spec, _table=table.replace(observations=obs, action=action))


def _shared(new: np.ndarray, given: np.ndarray, on_device: jax.Array) -> jax.Array:
    """Return `new` on the device, which is no copy if nothing has changed."""
    if new.shape == given.shape and np.may_share_memory(new, given):
        return on_device
    with jax.core.eval_context():
        return jax.device_put(new)


def _declared(spec: Any, observation: Any, action: Any) -> Spec:
    """Return a spec with None for the spaces that are not given."""
    if spec is not None and not isinstance(spec, Spec):
        raise ValueError(f"spec must be a Spec, such as jrl.make(name).spec, not {spec!r}.")
    if spec is not None and (observation is not None or action is not None):
        raise ValueError("Give spec, or observation_space and action_space, and not both.")
    spec = spec or Spec(observation, action, _UNNAMED)
    for part in (x for x in parts((spec.observation, spec.action)) if not is_space(x)):
        raise ValueError(f"A space must be jrl's or Gymnasium's, such as a Box, not {part!r}.")
    return spec


def _find(path: Any) -> Path:
    if (file := as_path(path)).exists():
        return file
    is_id = isinstance(path, str) and path.rpartition("-v")[2].isdigit()
    if is_id and (folder := minari_store.folder_of(path)).is_dir():
        return folder
    advice = f" If that is a Minari id, fetch it first: minari download {path}" * is_id
    raise FileNotFoundError(f"There is no {file}.{advice}")


def _reader(file: Path) -> Any:
    from jrl.data import spreadsheets

    readers = {
        ".npz": archives.read_npz,
        **dict.fromkeys([".h5", ".hdf5"], archives.read_hdf5),
        **dict.fromkeys([".parquet", ".pq"], spreadsheets.read_parquet),
        **dict.fromkeys([".csv", ".tsv"], spreadsheets.read_csv),
    }
    if file.suffix.lower() not in readers:
        raise ValueError(f"{file.name} is none of {', '.join(readers)}. Save it as one of those.")
    return readers[file.suffix.lower()]
