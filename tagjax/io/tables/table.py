"""A table in any form: named columns of cells, and the edit that makes a changed copy of it."""

import dataclasses
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from tagjax.io.tables import spreadsheets

Lists = list[list[str]]  # Some tags for each row.
Cells = dict[int, Any]  # Some of a row's cells, by column. None is an empty cell.


class Picture(NamedTuple):
    """A cell that holds an image itself."""

    name: str  # It may be empty.
    load: Callable[[], bytes]


@dataclasses.dataclass
class Edit:
    """What a copy of a table has in place of the original's rows and cells."""

    changed: dict[int, Cells] = dataclasses.field(default_factory=dict)
    dropped: set[int] = dataclasses.field(default_factory=set)
    # A row -> the copies of it that follow it, each with some cells replaced.
    copied: dict[int, list[Cells]] = dataclasses.field(default_factory=dict)
    # The columns after the last, each with the cell that it has by default.
    columns: dict[str, Any] = dataclasses.field(default_factory=dict)

    def versions(self, row: int, width: int) -> list[Cells]:
        """The rows that stand for `row` of a table of `width` columns, as its cells to replace."""
        own = [] if row in self.dropped else [self.changed.get(row, {})]
        defaults = dict(enumerate(self.columns.values(), width))
        return [defaults | cells for cells in (*own, *self.copied.get(row, ()))]

    def rows(self, size: int, width: int) -> Iterator[tuple[int, Cells]]:
        """Each row of the copy: the original's row, and its cells to replace."""
        return ((row, cells) for row in range(size) for cells in self.versions(row, width))


class Table:
    """Columns in memory. Each form is a subclass, which loads its columns and writes an `Edit`.

    A cell is None, text, a number, a bool, a list, a dict or a `Picture`.

    Attributes:
        name: What messages call it.
        folder: Where its images' names start from.
        header: The columns' names.
        size: The number of rows.
        classes: For a column that the form stores as codes, the names that its cells show.
        image_root: Where this form keeps its images, if it names them by ids.
    """

    suffix = ""  # The usual one of this form's files.
    may_lack_tags = False  # Whether it is usual for an untagged row to have no such column.

    def __init__(
        self,
        path: Path | str,
        header: Sequence[str],
        size: int,
        columns: Sequence[Sequence[Any]] = (),
    ):
        self.name, self.folder = str(path), path.parent if isinstance(path, Path) else Path()
        self.header, self.size, self._cells = list(header), size, dict(enumerate(columns))
        self.names = [spreadsheets.column(name) for name in header]
        self.classes: dict[int, list[str]] = {}
        self.image_root: Path | None = None

    def cells(self, column: int) -> Sequence[Any]:
        """A column's cells."""
        if column not in self._cells:
            self._cells[column] = self._load(column)
        cells = self._cells[column]
        return cells if len(cells) == self.size else cells[: self.size]

    def texts(self, column: int) -> Sequence[str]:
        """A column's cells as text."""
        return [cell.strip() if type(cell) is str else text(cell) for cell in self.cells(column)]

    def is_plain(self, column: int) -> bool:
        """Whether a column has no lists, objects or images."""
        return not {list, dict, Picture} & set(map(type, self.cells(column)))

    def spellings(self, column: int) -> Iterator[tuple[int, spreadsheets.Spelling]]:
        """The rows whose cell has spaces around it, which may belong to a file's name."""
        for row, cell in enumerate(self.cells(column)):
            if type(cell) is str and cell != cell.strip():
                yield row, spreadsheets.Spelling(cell, True)

    def place(self, row: int) -> str:
        """Where a person finds a row."""
        return f"row {row}"

    def end_rows(self, is_list: bool, separator: str) -> None:
        """Settles any cells past the last named column, which `is_list` with this `separator`."""

    def edited(self, edit: Edit) -> Any:
        """A copy in the same form: a file's bytes, or a frame."""
        raise NotImplementedError

    def _load(self, column: int) -> Sequence[Any]:
        raise NotImplementedError


def text(cell: Any) -> str:
    """A cell as a spreadsheet shows it."""
    if isinstance(cell, float):
        return "" if cell != cell else str(int(cell) if cell.is_integer() else cell)
    if isinstance(cell, os.PathLike):
        return str(os.fspath(cell))
    return "" if cell is None else cell.name if isinstance(cell, Picture) else str(cell).strip()
