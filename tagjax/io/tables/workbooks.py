"""An XLSX workbook as a `Table`.

calamine reads it. A copy is made by editing one sheet's XML, since openpyxl would drop the
workbook's charts and the values of its formulas.
"""

import copy
import io
import posixpath
import re
import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import python_calamine
from lxml import etree

from tagjax.errors import InputError
from tagjax.io.layouts import Layout
from tagjax.io.tables import columns, spreadsheets
from tagjax.io.tables.table import Cells, Edit, Table, text

_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    RuntimeError,
    etree.XMLSyntaxError,
    KeyError,
    StopIteration,
)
_PARSER = etree.XMLParser(resolve_entities=False)


class Workbook(Table):
    """The first sheet with the best header."""

    suffix = ".xlsx"

    def __init__(self, data: bytes, path: Path, layout: Layout):
        try:
            book = python_calamine.CalamineWorkbook.from_filelike(io.BytesIO(data))
            sheets = {x: book.get_sheet_by_name(x).to_python(False) for x in book.sheet_names}
        except python_calamine.CalamineError as error:
            raise InputError(f"{path} is not a whole XLSX workbook ({error}).") from error
        fits = {
            (name, top): columns.fit(layout, [spreadsheets.column(text(cell)) for cell in row])
            for name, rows in sheets.items()
            for top, row in enumerate(rows[: spreadsheets.HEADER_WITHIN], 1)
        }
        if not any(fits.values()):
            raise columns.no_header(path, layout)
        self._data, (self._sheet, self._top) = data, max(fits, key=fits.__getitem__)
        header, *rows = sheets[self._sheet][self._top - 1 :]
        numbered = enumerate(rows, self._top + 1)
        self._rows = [(n, row) for n, row in numbered if any(map(text, row)) and row != header]
        super().__init__(path, list(map(text, header)), len(self._rows))

    def _load(self, column: int) -> Sequence[Any]:
        return [None if (cell := row[column]) == "" else cell for _, row in self._rows]

    def place(self, row: int) -> str:
        return f"row {self._rows[row][0]}"

    def edited(self, edit: Edit) -> bytes:
        """Formulas refer to rows, so none moves: a dropped one is emptied, and new ones go last."""
        result = io.BytesIO()
        try:
            with (
                zipfile.ZipFile(io.BytesIO(self._data)) as old,
                zipfile.ZipFile(result, "w") as new,
            ):
                part = self._part(old)
                self._edit_sheet(sheet := etree.fromstring(old.read(part), _PARSER), edit)
                xml = etree.tostring(sheet, encoding="UTF-8", standalone=True)
                for member in old.infolist():
                    new.writestr(member, xml if member.filename == part else old.read(member))
        except _DAMAGE as error:
            raise InputError(f"{self.name} cannot be edited ({error!r}); save it again.") from error
        return result.getvalue()

    def _part(self, archive: zipfile.ZipFile) -> str:
        """The sheet's file in the archive."""
        book, links = (
            etree.fromstring(archive.read(f"xl/{name}"), _PARSER)
            for name in ("workbook.xml", "_rels/workbook.xml.rels")
        )
        sheet = next(x for x in book.iter("{*}sheet") if x.get("name") == self._sheet)
        id_ = next(value for name, value in sheet.items() if name.endswith("}id"))
        target = next(link.get("Target") for link in links if link.get("Id") == id_)
        return posixpath.join("xl", target).lstrip("/")

    def _edit_sheet(self, sheet: Any, edit: Edit) -> None:
        etree.strip_elements(sheet, "{*}dimension")  # It is optional, and would be stale.
        body, rows, last, width = sheet.find("{*}sheetData"), {}, 0, len(self.header)
        for element in body:
            rows[last := int(element.get("r", last + 1))] = element
        self._set(rows[self._top], self._top, dict(enumerate(edit.columns, width)))
        for row, (number, _) in enumerate(self._rows[: self.size]):
            versions = edit.versions(row, width)
            own = dict.fromkeys(range(width)) if row in edit.dropped else versions.pop(0)
            for cells in versions:
                body.append(added := copy.deepcopy(rows[number]))
                etree.strip_elements(added, "{*}f")
                self._set(added, last := last + 1, cells)
            if own:
                self._set(rows[number], number, own)

    def _set(self, row: Any, number: int, cells: Cells) -> None:
        """Gives a row's element this number and these cells, in the styles that they had."""
        space, found, column = row.tag.removesuffix("row"), {}, -1
        for element in row.findall("{*}c"):
            letters = re.sub(r"\d", "", element.get("r", ""))
            column = (
                sum(26**i * (ord(x) - 64) for i, x in enumerate(letters[::-1])) - 1
                if letters
                else column + 1
            )
            found[column] = element
        for column, value in cells.items():
            old, cell = found.get(column), etree.Element(f"{space}c")
            if old is not None and old.find("{*}f") is not None:
                raise InputError(
                    f"{self.name}: the cell {_letters(column)}{number} is a formula; paste it as a "
                    "value, and try again."
                )
            cell.attrib.update({"s": old.get("s")} if old is not None and old.get("s") else {})
            if isinstance(value, bool | int | float):
                cell.set("t", "b" if isinstance(value, bool) else "n")
                etree.SubElement(cell, f"{space}v").text = text(float(value))
            elif value:
                cell.set("t", "inlineStr")
                etree.SubElement(etree.SubElement(cell, f"{space}is"), f"{space}t").text = value
            found[column] = cell
        for column, cell in found.items():
            cell.set("r", f"{_letters(column)}{number}")
        row[:] = [found[column] for column in sorted(found)]
        row.set("r", str(number))
        row.attrib.pop("spans", None)


def _letters(column: int) -> str:
    return _letters(column // 26 - 1) + chr(65 + column % 26) if column >= 0 else ""
