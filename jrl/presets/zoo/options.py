"""An entry's settings, which are ticked off as they are read, so that none is dropped."""

import ast
from typing import Any

from jrl.core.fields import clean
from jrl.core.inputs import as_float, as_int

# These change nothing that is learned.
_HARMLESS = "verbose", "device", "tensorboard_log", "stats_window_size", "optimize_memory_usage"


class Options:
    """A table of settings, or the Python text of one, such as `dict(net_arch=[64, 64])`."""

    def __init__(self, table: Any, place: str = "", parent: "Options | None" = None) -> None:
        table = _parsed(table, place) if isinstance(table, str) and place else table
        if not isinstance(table, dict):
            raise ValueError(f"{place or 'It'} must be a table of settings, not {table!r}.")
        self._left = {str(key).strip().lower(): value for key, value in table.items()}
        self._spelled = {str(key).strip().lower(): str(key) for key in table}
        if len(self._left) < len(table):
            raise ValueError(f"{place or 'It'} gives a setting twice, in two spellings.")
        self._prefix = f"{place}." if place else ""
        self._lacks: list[str] = parent._lacks if parent else []
        self._tables: list[Options] = parent._tables if parent else []
        self._tables.append(self)

    def __contains__(self, name: str) -> bool:
        return self._left.get(name) is not None

    def take(self, name: str, default: Any = None, hint: Any = Any) -> Any:
        """Return the setting as the type `hint`, or `default` if it is left out."""
        if name not in self._left:
            return default
        return clean(self._left.pop(name), hint, self._prefix + name)

    def take_each(self, **defaults: Any) -> dict[str, Any]:
        """Return settings that jrl has under the same names, and will clean itself."""
        return {name: self.take(name, default) for name, default in defaults.items()}

    def rest(self) -> dict[str, Any]:
        """Return all that has not been read, under the names as they were written."""
        return {self._spelled[name]: self._left.pop(name) for name in list(self._left)}

    def table(self, name: str) -> "Options":
        """Return a setting that holds further ones."""
        return Options(self.take(name) or {}, self._prefix + name, self)

    def schedule(self, name: str, default: float | None) -> tuple[Any, bool]:
        """Return a value at the start, and whether it falls to 0, as `lin_0.001` does."""
        value = self.take(name, default)
        falls = isinstance(value, str) and value.strip().lower().startswith("lin_")
        return clean(value.strip()[4:] if falls else value, float | None, name), falls

    def steps(self) -> int:
        """Return the run's length."""
        if "n_timesteps" not in self:
            raise ValueError("It has no n_timesteps, the length of the run.")
        return as_int(self.take("n_timesteps"), "n_timesteps", minimum=1)

    def only(self, name: str, value: Any) -> None:
        """Refuse any but the one `value` of a setting that jrl has built in."""
        found = self.take(name, value, type(value))
        if found != value:
            self.lacks(f"{name}={found}")

    def lacks(self, what: str, advice: str = "") -> None:
        """Note something that jrl cannot do, so that one message names all of it."""
        self._lacks.append(self._prefix + what + (f" ({advice})" if advice else ""))

    def check_all_read(self, algorithm: str) -> None:
        """Refuse whatever jrl lacks, and whatever nothing has read."""
        for table in self._tables:
            for name in (name for name in table._left if name in table and name not in _HARMLESS):
                value = table._left[name]
                is_short = isinstance(value, str | int | float) and len(str(value)) < 40
                table.lacks(f"{name}={value}" if is_short else name)
        if self._lacks:
            raise ValueError(
                f"jrl's {algorithm} lacks {'; '.join(self._lacks)}. To train without that, "
                "take it out of a copy of the file."
            )


def after_prefix(value: Any, prefix: str, name: str) -> float | None:
    """Return the number in text such as `auto_0.1`, or None for the bare prefix."""
    rest = str(value).strip().lower().removeprefix(prefix).removeprefix("_")
    return as_float(rest, name) if rest else None


def last_name(dotted: Any) -> str:
    """Return the class in a name such as `torch.nn.ReLU`, in lower case."""
    return str(dotted).strip().rpartition(".")[2].lower()


def _parsed(text: str, place: str) -> Any:
    """Read literals and `dict(...)`. A name such as `nn.ReLU` becomes that text."""

    def value_of(node: Any) -> Any:
        match node:
            case ast.Call(func=ast.Name(id="dict"), args=[]) if all(k.arg for k in node.keywords):
                return table_of([(k.arg, k.value) for k in node.keywords])
            case ast.Dict(keys=keys, values=values) if all(keys):
                return table_of(list(zip(map(value_of, keys), values, strict=True)))
            case ast.List(elts=items) | ast.Tuple(elts=items):
                return [value_of(item) for item in items]
            case ast.Name() | ast.Attribute(value=ast.Name() | ast.Attribute()):
                return ast.unparse(node)
        try:
            return ast.literal_eval(node)
        except ValueError:
            raise ValueError(
                f"{place} holds the code {ast.unparse(node)}, and jrl runs none. Write its value."
            ) from None

    def table_of(pairs: list[tuple[Any, Any]]) -> dict[str, Any]:
        table = {str(key): value_of(node) for key, node in pairs}
        if len(table) < len(pairs):
            raise ValueError(f"{place} gives a setting twice: {text}")
        return table

    try:
        return value_of(ast.parse(text.strip(), mode="eval").body)
    except SyntaxError as error:
        raise ValueError(
            f"{place} must be like dict(name=value), not {text!r}: {error.msg}."
        ) from None
