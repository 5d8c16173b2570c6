"""What Arrow can hold, as a `Table`: Parquet, Polars frames and Hugging Face data sets."""

import copy
import functools
import importlib
import io
import json
import re
import uuid
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow import parquet

from tagjax.errors import InputError
from tagjax.io.tables.table import Edit, Picture, Table

_HUB = b"huggingface"  # The key of a schema's metadata that has a data set's features.


class Arrow(Table):
    """An Arrow table. A column of Hugging Face's `ClassLabel` shows the classes' names."""

    def __init__(self, table: pa.Table, name: Path | str = "the table"):
        super().__init__(name, table.column_names, table.num_rows)
        self._table, self._hub = table, json.loads((table.schema.metadata or {}).get(_HUB, "{}"))
        for index, column in enumerate(self.header):
            if names := _class_names(self._hub, column):
                self.classes[index] = names

    def as_arrow(self) -> pa.Table:
        """The table as it was given."""
        return self._table

    def is_plain(self, column: int) -> bool:
        kind = self._table.schema.types[column]
        if _has_bytes(kind):
            return super().is_plain(column)
        return not pa.types.is_nested(kind)

    def _load(self, column: int) -> Sequence[Any]:
        array = self._table.column(column)
        if _has_bytes(array.type):  # The images stay where they are until one is asked for.
            is_struct = pa.types.is_struct(array.type)
            parts = dict(zip(array.type.names, array.flatten(), strict=True)) if is_struct else {}
            data = parts.get("bytes", array)
            paths = parts["path"].to_pylist() if "path" in parts else [None] * len(data)
            held = data.is_valid().to_pylist()
            return [
                Picture(path or "", functools.partial(_bytes_at, data, row)) if held[row] else path
                for row, path in enumerate(paths)
            ]
        if not (classes := self.classes.get(column)):
            return array.to_pylist()
        names = dict(enumerate(classes)) | {-1: None, None: None}
        try:
            return [_each(names.__getitem__, cell) for cell in array.to_pylist()]
        except KeyError as error:
            raise InputError(f"{self.name} has no name for the class {error}.") from error

    def edited(self, edit: Edit) -> Any:
        rows = list(edit.rows(self._table.num_rows, len(self.header)))
        table, hub = self._table, copy.deepcopy(self._hub)
        if edit.dropped or edit.copied:
            table = table.take([row for row, _ in rows])
        for index, name in enumerate([*self.header, *edit.columns]):
            if not (new := {at: x[index] for at, (_, x) in enumerate(rows) if index in x}):
                continue
            if names := _class_names(hub, name):
                new = {at: _each(functools.partial(_code, names), x) for at, x in new.items()}
            if index >= len(self.header):
                table = table.append_column(name, pa.array(map(new.get, range(len(rows)))))
                continue
            values, field = table.column(index).to_pylist(), table.field(index)
            values = [new.get(at, value) for at, value in enumerate(values)]
            try:
                is_untyped = "null" in str(field.type)  # It has had no tag yet.
                array = pa.array(values, None if is_untyped else field.type)
            except (pa.ArrowException, TypeError) as error:
                raise InputError(
                    f"The column {name} of {self.name} is of {field.type}: {error}"
                ) from error
            table = table.set_column(index, field.with_type(array.type), array)
        metadata = (table.schema.metadata or {}) | ({_HUB: json.dumps(hub)} if hub else {})
        return self._restored(table.replace_schema_metadata(metadata or None))

    def _restored(self, table: pa.Table) -> Any:
        """An Arrow table in this form."""
        return table


class Parquet(Arrow):
    """A copy keeps the schema, its metadata, the compression and the size of the row groups."""

    suffix = ".parquet"

    def __init__(self, data: bytes, path: Path):
        try:
            self._file = parquet.ParquetFile(pa.BufferReader(data))
            (table := self._file.read()).validate(full=True)
            super().__init__(table, path)
        except (pa.ArrowException, OSError, ValueError) as error:
            raise InputError(f"{path} is not a whole Parquet file: {error}") from error

    def _restored(self, table: pa.Table) -> bytes:
        group = self._file.metadata.row_group(0)
        codec = group.column(0).compression.replace("UNCOMPRESSED", "NONE")
        size = group.num_rows if self._file.num_row_groups > 1 else 0
        return encode(table, compression=codec, row_group_size=size or None)


class Polars(Arrow):
    """A Polars frame."""

    def __init__(self, frame: Any):
        super().__init__(frame.to_arrow(), "the frame")

    def _restored(self, table: pa.Table) -> Any:
        return importlib.import_module("polars").from_arrow(table)


class Dataset(Arrow):
    """A Hugging Face `Dataset`, or a `DatasetDict`, whose keys become a last column."""

    def __init__(self, dataset: Any):
        self._parts = dict(dataset) if isinstance(dataset, dict) else {"": dataset}
        tables = [part.with_format("arrow")[:] for part in self._parts.values()]
        try:
            table = pa.concat_tables(tables)
        except pa.ArrowException as error:
            raise InputError("The data set's splits have different columns; read one.") from error
        if isinstance(dataset, dict):
            self._keys = [key for key, part in self._parts.items() for _ in range(len(part))]
            splits = {key: _split_of(str(key)) for key in self._parts}
            name = "_split" if "split" in table.column_names else "split"
            table = table.append_column(name, pa.array(map(splits.get, self._keys), pa.string()))
        hub = {"info": {"features": next(iter(self._parts.values())).features.to_dict()}}
        super().__init__(table.replace_schema_metadata({_HUB: json.dumps(hub)}), "the data set")

    def edited(self, edit: Edit) -> Any:
        datasets, table = importlib.import_module("datasets"), super().edited(edit)
        sizes = dict.fromkeys(self._parts, 0)
        for row, _ in edit.rows(self._table.num_rows, len(self.header)):
            sizes[self._keys[row] if "" not in sizes else ""] += 1
        table = table if "" in sizes else table.remove_column(len(self.header) - 1)
        parts, start = {}, 0
        for key, old in self._parts.items():
            info = old.info.copy()
            info.features = datasets.Features.from_arrow_schema(table.schema)
            part = table.slice(start, sizes[key])
            parts[key] = datasets.Dataset(part, info, old.split, fingerprint=uuid.uuid4().hex)
            start += sizes[key]
        return parts.get("") or datasets.DatasetDict(parts)


FRAMES = {"pyarrow": Arrow, "polars": Polars, "datasets": Dataset}


def encode(table: pa.Table, **options: Any) -> bytes:
    """A Parquet file."""
    parquet.write_table(table, file := io.BytesIO(), **options)
    return file.getvalue()


def _split_of(key: str) -> str:
    return (
        "test" if "test" in key.lower() else "validation" if re.search("val|dev", key) else "train"
    )


def _has_bytes(kind: pa.DataType) -> bool:
    return (
        "bytes" in kind.names
        if pa.types.is_struct(kind)
        else bool(re.fullmatch(r"(large_)?binary(_view)?", str(kind)))
    )


def _bytes_at(array: pa.ChunkedArray, row: int) -> bytes:
    return array[row].as_py()


def _class_names(hub: dict[str, Any], column: str) -> list[str] | None:
    """The list of names in the feature of a column of classes, or of lists of them."""
    feature = hub.get("info", {}).get("features", {}).get(column, {})
    feature = feature[0] if isinstance(feature, list) else feature.get("feature", feature)
    return (
        feature["names"]
        if isinstance(feature, dict) and feature.get("_type") == "ClassLabel"
        else None
    )


def _code(names: list[str], name: str | None) -> int:
    """A class's index. A new class goes last, and -1 stands for none."""
    names += [name] if name is not None and name not in names else []
    return -1 if name is None else names.index(name)


def _each(function: Callable[[Any], Any], cell: Any) -> Any:
    return list(map(function, cell)) if isinstance(cell, list) else function(cell)
