"""The forms of a table: which one a file or an object has, and a table in another one."""

import importlib
import json
from pathlib import Path
from types import ModuleType
from typing import Any

from tagjax.errors import InputError
from tagjax.io import texts
from tagjax.io.layouts import Layout
from tagjax.io.tables import columns, json_forms, lists, spreadsheets
from tagjax.io.tables.delimited import Delimited
from tagjax.io.tables.table import Picture, Table, text

_SEPARATORS = {".csv": ",", ".tsv": "\t"}


def of_file(data: bytes, path: Path, layout: Layout) -> Table:
    """The table in a file's bytes."""
    if data.startswith(b"PAR1") or path.suffix.lower() == ".parquet":
        return _optional("arrow", path).Parquet(data, path)
    if data.startswith(b"PK\3\4") and path.suffix.lower() in (".xlsx", ".xlsm"):
        return _optional("workbooks", path).Workbook(data, path, layout)
    decoded = texts.read(data, path)
    if path.suffix.lower() in json_forms.SUFFIXES or decoded.lstrip().startswith('{"'):
        return json_forms.parse(decoded, data, path)
    return Delimited(decoded, data, path, layout)


def library_of(source: object) -> str | None:
    """The package whose kind of table `source` is, if any. None of them is imported to ask."""
    kinds = {(x.__module__.partition(".")[0], x.__name__) for x in type(source).__mro__}
    known = {"pandas": ["DataFrame"], "polars": ["DataFrame"], "pyarrow": ["Table"]}
    known["datasets"] = ["Dataset", "DatasetDict"]
    return next((library for library, kind in kinds if kind in known.get(library, ())), None)


def of_frame(frame: Any, layout: Layout) -> Table:
    """The table in a pandas or Polars frame, an Arrow table or a Hugging Face data set."""
    if (library := library_of(frame)) == "pandas":
        table = importlib.import_module("tagjax.io.tables.pandas_frames").Frame(frame, layout)
    else:
        table = _optional("arrow", "this table").FRAMES[library](frame)
    table.folder = Path(layout.image_root or "").expanduser()
    return table


def converted(table: Table, suffix: str) -> bytes:
    """A table's columns and rows as a file of the form that `suffix` stands for."""
    if suffix == ".parquet" and hasattr(table, "as_arrow"):
        return _optional("arrow", "Parquet").encode(table.as_arrow())
    if suffix not in (*_SEPARATORS, *json_forms.SUFFIXES):
        own = ".parquet" if hasattr(table, "as_arrow") else table.suffix
        choices = ", ".join(dict.fromkeys(filter(None, (own, *_SEPARATORS, ".jsonl"))))
        raise InputError(f"{table.name} can be written as {choices}, and not as {suffix!r}.")
    rows = zip(*map(table.cells, range(len(table.header))), strict=True)
    if suffix in _SEPARATORS:
        of_tags = [x in (*columns.LIST_NAMES, *columns.ABSENT_NAMES) for x in table.names]
        spelt = (list(map(_as_cell, row, of_tags)) for row in rows)
        header = list(map(spreadsheets.as_inert, table.header))
        return spreadsheets.encode([header, *spelt], _SEPARATORS[suffix])
    lines = [_as_json(dict(zip(table.header, map(_named, row), strict=True))) for row in rows]
    whole = "[\n" + ",\n".join(lines) + "\n]" if suffix == ".json" else "\n".join(lines)
    return f"{whole}\n".encode(errors="backslashreplace")  # A file's name may not be Unicode.


def _named(cell: Any) -> Any:
    if isinstance(cell, Picture) and not cell.name:
        raise InputError("A table of text cannot hold images; write this one as .parquet.")
    return cell.name if isinstance(cell, Picture) else cell


def _as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=text)


def _as_cell(cell: Any, is_tags: bool) -> str:
    if is_tags and isinstance(cell, list) and all(isinstance(tag, str) for tag in cell):
        return spreadsheets.as_text(lists.joined(cell))
    cell = _as_json(cell) if isinstance(cell, list | dict) else _named(cell)
    return spreadsheets.as_inert("" if cell is None else str(cell))


def _optional(module: str, what: object) -> ModuleType:
    try:
        return importlib.import_module(f"tagjax.io.tables.{module}")
    except ModuleNotFoundError as error:
        package = (error.name or "").replace("_", "-")
        raise InputError(f"For {what}, run `pip install {package}`.") from error
