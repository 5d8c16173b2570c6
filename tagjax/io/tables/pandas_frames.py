"""A pandas frame as a `Table`. Arrow would refuse its columns of mixed objects and of images."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from tagjax.errors import InputError
from tagjax.io import held_images
from tagjax.io.layouts import Layout
from tagjax.io.tables import columns, spreadsheets
from tagjax.io.tables.table import Edit, Picture, Table


class Frame(Table):
    """Where no column names the images, the index does, as a last column."""

    def __init__(self, frame: pd.DataFrame, layout: Layout):
        self._frame, header = frame, list(map(str, frame.columns))
        has_images = {*map(spreadsheets.column, header)} & {*columns.image_names(layout)}
        if not has_images and not isinstance(frame.index, pd.RangeIndex | pd.MultiIndex):
            named = spreadsheets.column(str(frame.index.name)) in columns.image_names(layout)
            is_text = frame.index.inferred_type == "string" and not layout.image_column
            header += [str(frame.index.name)] if named else ["image"] * is_text
        super().__init__("the frame", header, len(frame))

    def as_arrow(self) -> Any:
        """The frame as pandas would save it, with any images as Hugging Face would."""
        import pyarrow

        frame = self._frame.copy(deep=False)
        for index in range(frame.shape[1]):
            if isinstance(frame.iloc[0, index], Image.Image):
                held = [x and {"bytes": x.load(), "path": None} for x in self.cells(index)]
                frame.isetitem(index, pd.Series(held, frame.index, object).array)
        try:
            return pyarrow.Table.from_pandas(frame)
        except pyarrow.ArrowException as error:
            raise InputError(f"Parquet cannot hold the frame: {error}") from error

    def is_plain(self, column: int) -> bool:
        first = next(iter(self._series(column).dropna()), None)
        return not isinstance(first, np.ndarray) and super().is_plain(column)

    def _series(self, column: int) -> pd.Series:
        frame = self._frame
        return frame.iloc[:, column] if column < frame.shape[1] else frame.index.to_series()

    def _load(self, column: int) -> Sequence[Any]:
        series = self._series(column)
        cells = series.astype(object).where(series.notna(), None).tolist()
        return list(map(_cell, cells)) if series.dtype.kind == "O" else cells

    def edited(self, edit: Edit) -> pd.DataFrame:
        width = len(self.header)
        rows = list(edit.rows(len(self._frame), width))
        frame = self._frame.iloc[[row for row, _ in rows]].copy()
        if isinstance(self._frame.index, pd.RangeIndex) and (edit.dropped or edit.copied):
            frame = frame.reset_index(drop=True)
        for index, name in enumerate([*self.header, *edit.columns]):
            if not (new := {at: x[index] for at, (_, x) in enumerate(rows) if index in x}):
                continue
            if index >= width:
                frame[name] = list(map(new.get, range(len(rows))))
                continue
            old, dtype = frame.iloc[:, index].tolist(), frame.dtypes.iloc[index]
            values = [_like(x, new[at]) if at in new else x for at, x in enumerate(old)]
            if isinstance(dtype, pd.CategoricalDtype):
                more = (x for x in new.values() if x is not None)
                dtype = pd.CategoricalDtype(
                    [*dict.fromkeys([*dtype.categories, *more])], dtype.ordered
                )
            try:
                frame.isetitem(index, pd.Series(values, frame.index, dtype).array)
            except (TypeError, ValueError):  # Such as integers with a gap.
                frame.isetitem(index, pd.array(values))
        return frame


def _cell(value: Any) -> Any:
    if type(value) is str or value is None:
        return value
    if isinstance(value, dict) and "bytes" in value:  # As Hugging Face saves an image.
        data, path = value["bytes"], value.get("path")
        return Picture(path or "", held_images.loader(data)) if data else path
    if held_images.is_image(value):
        return Picture("", held_images.loader(value))
    if isinstance(value, list | tuple | set | frozenset):
        items = sorted(value, key=str) if isinstance(value, set | frozenset) else value
        return [x.item() if isinstance(x, np.generic) else x for x in items]
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value


def _like(old: Any, new: Any) -> Any:
    """A new cell as the kind of container that the old one was."""
    if isinstance(new, list) and isinstance(old, np.ndarray):
        return np.array(new, None if old.dtype.kind in "US" or not old.size else old.dtype)
    return type(old)(new) if isinstance(new, list) and isinstance(old, tuple | set) else new
