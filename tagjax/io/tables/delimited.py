"""A CSV or TSV file as a `Table`. A copy keeps every byte outside the cells that change."""

import functools
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from tagjax.errors import InputError
from tagjax.io import texts
from tagjax.io.layouts import Layout
from tagjax.io.tables import columns, spreadsheets
from tagjax.io.tables.spreadsheets import Spelling, as_inert, as_text, from_text
from tagjax.io.tables.table import Cells, Edit, Table

_Escape = Callable[[str], str]


class Delimited(Table):
    """Its cells are text, stripped and without a spreadsheet's apostrophe."""

    def __init__(self, text: str, data: bytes, path: Path, layout: Layout):
        if not (sheet := spreadsheets.parse(text, path, functools.partial(columns.fit, layout))):
            raise columns.no_header(path, layout)
        self._sheet, self._data, self._runs_on = sheet, data, False
        self._is_escaped = "'" in text or "\\udc" in text
        self._raw = list(zip(*(cells for _, cells in sheet.rows), strict=False))
        self.suffix = ".tsv" if sheet.separator == "\t" else ".csv"
        super().__init__(path, list(map(from_text, sheet.header)), len(sheet.rows))
        self._last = max(index for index, name in enumerate(self.names) if name)

    def _load(self, column: int) -> Sequence[str]:
        return list(map(from_text, self._raw[column])) if self._is_escaped else self._raw[column]

    def texts(self, column: int) -> Sequence[str]:
        return self.cells(column)

    def is_plain(self, column: int) -> bool:
        return True

    def spellings(self, column: int) -> Iterator[tuple[int, Spelling]]:
        sheet = self._sheet
        for row, (end, cells) in enumerate(sheet.rows[: self.size]):
            line, cell = sheet.lines[end - 1], cells[column]
            if end in sheet.starts or (" " in line and (f" {cell}" in line or f"{cell} " in line)):
                spelt, is_quoted = sheet.spelling((end, cells), column)
                if spelt != cell:
                    yield row, Spelling(from_text(spelt), is_quoted)

    def place(self, row: int) -> str:
        return f"line {self._sheet.rows[row][0]}"

    def end_rows(self, is_list: bool, separator: str) -> None:
        """Where the tags' separator is the columns' and nothing is quoted, they run on.

        Such a list is joined again, and any other cell past the last column is an error.
        """
        sheet, last = self._sheet, self._last
        width = last + 1 if is_list else len(self.names)
        longer = [line for line, cells in sheet.rows if len(cells) > width and any(cells[width:])]
        if longer and is_list and sheet.separator == separator:
            self._raw[last] = tuple(separator.join(filter(None, x[last:])) for _, x in sheet.rows)
            self._runs_on = True
            self._cells.pop(last, None)
        elif longer:
            raise InputError(
                f"{self.name}, line {longer[0]}: there are more cells than columns; put ; between "
                f"the tags, or give --tag_separator={sheet.separator!r} if they end the row."
            )

    def edited(self, edit: Edit) -> bytes:
        sheet, width = self._sheet, len(self.header)
        lines, end = sheet.lines.copy(), _ending(sheet.lines[sheet.header_line - 1]) or "\n"
        names, escape = dict(enumerate(edit.columns, width)), functools.cache(self._escape)
        rows = range(self.size) if names else {*edit.changed, *edit.dropped, *edit.copied}
        replaced = [(sheet.rows[row][0], edit.versions(row, width)) for row in rows]
        for line, versions in [(sheet.header_line, [names]), *replaced]:
            span, fields = sheet.span(line), sheet.fields(line)
            records = end.join(self._record(fields, cells, escape) for cells in versions)
            ending = _ending(lines[line - 1]) * bool(versions)
            lines[span] = [records + ending, *[""] * (line - span.start - 1)]
        return texts.encode_like("".join(lines), self._data, self.name)

    def _record(self, fields: list[str], cells: Cells, escape: Callable[[int], _Escape]) -> str:
        """A row's text. A new cell has the quotes and the padding of the one that it replaces."""
        separator, count = self._sheet.separator, max(cells, default=0) + 1
        like = [" " * fields[-1].startswith(" ")] * (count - len(fields))
        fields = fields + like
        for column, cell in cells.items():
            spelt, old = escape(column)("" if cell is None else str(cell)), fields[column]
            if self._runs_on and column == self._last and '"' not in spelt:
                fields[column:] = [spelt]
                continue
            if old.lstrip(" ").startswith('"') or re.search(f'[{separator}"\r\n]', spelt):
                spelt = '"' + spelt.replace('"', '""') + '"'
            fields[column] = old[: len(old) - len(old.lstrip(" "))] + spelt
            fields = fields[: column + 1] if self._runs_on and column == self._last else fields
        return separator.join(fields)

    def _escape(self, column: int) -> _Escape:
        """A column that has apostrophes gets more, and one that has bare formulas gets none."""
        cells = set(self._raw[column]) if column < len(self._raw) else ()
        if any(cell != from_text(cell) for cell in cells):
            return as_text
        return str if any(x[:1] != "'" and as_inert(x) == f"'{x}" for x in cells) else as_inert


def _ending(line: str) -> str:
    return line[len(line.rstrip("\r\n")) :]
