"""CSV and Parquet files, which pandas reads."""

import collections
import csv
import functools
import warnings
from pathlib import Path
from typing import Any

import jax
import numpy as np
import pandas as pd

from jrl.core.extras import extra
from jrl.data.cleaning import as_numbers
from jrl.data.log import MAX_ROWS, Log, check_size
from jrl.data.naming import assign

_ENCODING = "utf-8-sig"
_THOUSANDS = r"[+-]?[1-9]\d{0,2},\d{3}"


def read_parquet(file: Path, chosen: dict[str, Any]) -> Log:
    """Rows count from 0. A cell may hold a list."""
    stored = extra("pyarrow.parquet", "data").ParquetFile(file)
    check_size(file.name, stored.metadata.num_rows, 4 * stored.metadata.num_columns)
    roles = assign(stored.schema_arrow.names, chosen, file.name, spread=True)
    table = stored.read(sorted(set(jax.tree.leaves(roles))))
    return _gathered(roles, table.to_pandas(ignore_metadata=True), Log({}))


def read_csv(file: Path, chosen: dict[str, Any]) -> Log:
    """Rows count as in a spreadsheet, where the headings are row 1."""
    if file.stat().st_size > MAX_ROWS:
        with file.open("rb") as raw:
            blocks = iter(functools.partial(raw.read, 2**24), b"")
            check_size(file.name, sum(block.count(b"\n") for block in blocks) - 1)
    try:
        separator, names = _headings(file)
        roles = assign([name for name in names if name], chosen, file.name, spread=True)
        with warnings.catch_warnings():
            warnings.simplefilter("error", pd.errors.ParserWarning)
            warnings.simplefilter("ignore", pd.errors.DtypeWarning)
            options = {"index_col": False, "skip_blank_lines": False, "skipinitialspace": True}
            frame = pd.read_csv(file, sep=separator, encoding=_ENCODING, **options)
    except UnicodeDecodeError:
        raise ValueError(f"{file.name} is not UTF-8 text. Save it as CSV UTF-8.") from None
    except (pd.errors.ParserError, pd.errors.ParserWarning) as error:
        raise ValueError(f"Rows of {file.name} have more cells than headings. {error}") from None
    frame = frame.set_axis(names, axis=1).dropna(how="all")
    frame = frame[sorted(set(jax.tree.leaves(roles)))]
    log = Log({}, rows=frame.index.to_numpy() + 2)
    labels = roles.get("episode", [])
    return _gathered(roles, _with_points(frame, labels, log), log)


def _headings(file: Path) -> tuple[str, list[str]]:
    with file.open(encoding=_ENCODING, newline="") as text:
        line = text.readline()
    separator = max(",;\t", key=line.count)
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    names = [name.strip() for name in cells]
    for name in (name for name, n in collections.Counter(names).items() if name and n > 1):
        raise ValueError(f"The first row of {file.name} has the heading {name!r} twice.")
    return separator, names


def _with_points(frame: pd.DataFrame, labels: list[str], log: Log) -> pd.DataFrame:
    """Turn decimal commas into points, unless a mark could set thousands apart."""
    texts = {
        name: frame[name].astype(str).fillna("").str.strip()
        for name in frame.columns.difference(labels)
        if frame[name].dtype.kind not in "biuf"
    }
    texts = {name: x for name, x in texts.items() if not x.str.startswith("[").any()}
    commas = {name: x[x.str.contains(",")] for name, x in texts.items()}
    commas = {name: x for name, x in commas.items() if len(x)}
    if not commas:
        return frame
    is_sure = not all(x.str.fullmatch(_THOUSANDS).all() for x in commas.values())
    for name in frame.columns.difference(labels):
        cells = texts.get(name, frame[name])
        if name in texts:
            is_odd = cells.str.contains("." if is_sure else ",", regex=False)
        else:
            is_odd = is_sure & (cells % 1 > 0) if cells.dtype.kind == "f" else cells.isin([])
        doubt = "whose mark could set thousands or decimals apart. Save numbers without thousands"
        log.refuse(f"column {name!r}", cells.to_numpy(), is_odd.to_numpy(), doubt)
    return frame.assign(**{name: texts[name].str.replace(",", ".") for name in commas})


def _gathered(roles: dict[str, Any], frame: pd.DataFrame, log: Log) -> Log:
    if frame.empty:
        raise ValueError("The table has headings, but no rows.")

    def part(name: str, columns: Any) -> Any:
        if isinstance(columns, dict):
            return {key: part(f"{name}[{key!r}]", x) for key, x in columns.items()}
        if name == "episode":
            log.columns[name] = ["+".join(columns)]
            numbers = frame.groupby(columns, sort=False).ngroup()
            return (frame[columns[0]] if len(columns) == 1 else numbers).to_numpy()
        arrays = [as_numbers(log, f"column {x!r}", _cells(frame[x])) for x in columns]
        log.columns[name] = [
            column if x.ndim == 1 else f"{column}[{i}]"
            for column, x in zip(columns, arrays, strict=True)
            for i in range(x[0].size)
        ]
        return arrays[0] if len(arrays) == 1 else np.column_stack(arrays)

    log.parts = {role: part(role, columns) for role, columns in roles.items()}
    return log


def _cells(column: pd.Series) -> np.ndarray:
    """Return the values, with text such as `[0.5, 1.0]` as vectors."""
    if isinstance(first := column.iloc[0], str) and first.startswith("["):
        return column.str.strip("[] ").str.split(r"[,\s]+", regex=True, expand=True).to_numpy()
    return column.to_numpy()
