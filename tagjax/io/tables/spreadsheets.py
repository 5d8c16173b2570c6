"""CSV files that go to a spreadsheet, and that come back from one.

The separator is the one under which the header has the expected column names. Sniffers go by the
rows, where lists of tags mislead them. `csv.Sniffer` failed on 6 of 76 readable variants of two
small tables, and CleverCSV 0.8 splits the header `image,tags` and 20 rows like
`0.jpg,sky;sea;sun;sand` at the semicolons.
"""

import contextlib
import csv
import functools
import io
import re
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from tagjax.errors import InputError

_SEPARATORS = ",\t;|"
HEADER_WITHIN = 50  # Lines; a title or notes may stand above the header.
# The full-width signs start a formula too, in East Asian editions.
_FORMULA = re.compile(r"\s*[-=+@\uff1d\uff0b\uff0d\uff20]|#[A-Z/0]+[!?]|#N/A")
_NUMBER = re.compile(r"[-+]?[\d.,]*(e[-+]?\d+)?", re.IGNORECASE)
_WHOLE_NUMBER = re.compile("0|[1-9][0-9]{0,10}")  # It is saved back as it was.
_MONTH = (
    "(?:jan|ene|gen|f[eé][bv]|m[aä]r|a[bpv]r|ma[giy]|ju[iln]|giu|lug|a[ugo][goû]|se[pt]|o[ckt]t"
    "|nov|d[eéi][cz])[a-zé]{0,6}+"
)
# Numbers, dates, times and sums of money, which a spreadsheet saves in a spelling of its own.
_VALUE = re.compile(
    rf"(?=.*\d)(?:[\d\s.,:/%()$€£¥+-]|{_MONTH}|[ap]m|[et](?=[-+\d]))++"
    "|true|false|wahr|falsch|vrai|faux|verdadero|falso|vero",
    re.IGNORECASE,
)
_LIMIT_LOCK = threading.Lock()
_NOT_UNICODE = re.compile(r"\\u(dc[89a-f][0-9a-f])")


class Spelling(NamedTuple):
    """A cell with the spaces around it, which may belong to a file's name."""

    text: str
    is_quoted: bool


class Sheet(NamedTuple):
    """A parsed table, with its cells stripped and its empty rows dropped."""

    header: list[str]
    separator: str
    rows: list[tuple[int, list[str]]]  # A line's number and its cells, no fewer than the header's.
    lines: list[str]  # The whole text.
    header_line: int
    starts: dict[int, int]  # For a row of several lines, its last's number -> its first's index.

    @property
    def columns(self) -> list[str]:
        """The header's names, normalized by `column`."""
        return [column(name) for name in self.header]

    def spelling(self, row: tuple[int, list[str]], place: int) -> Spelling:
        """A cell of one of `rows` as it was before it was stripped."""
        cell, fields = row[1][place], self.fields(row[0])
        raw = fields[place] if place < len(fields) else ""
        whole = raw[1:-1].replace('""', '"') if (is_quoted := raw.startswith('"')) else raw
        return Spelling(whole, is_quoted) if whole.strip() == cell else Spelling(cell, False)

    def span(self, line: int) -> slice:
        """The lines of the row that ends in the line of this number."""
        return slice(self.starts.get(line, line - 1), line)

    def fields(self, line: int) -> list[str]:
        """That row's cells as they stand in the text, with their quotes and spaces."""
        record, between = "".join(self.lines[self.span(line)]).rstrip("\r\n"), self.separator
        if '"' not in record:
            return record.split(between)
        field = rf'( *"(?:[^"]|"")*+"[^{between}]*|[^{between}]*)[{between}]'
        return re.findall(field, record + between)

    def find(self, names: Iterable[str], path: Path) -> int | None:
        """The place of the first of `names` that is a column."""
        return find(self.columns, names, path)


def find(columns: Sequence[str], names: Iterable[str], table: object) -> int | None:
    """The place of the first of `names` that is one of a table's `columns`."""
    for name in names:
        if columns.count(name) > 1:
            raise InputError(f"{table} has more than one column `{name}`.")
        if name in columns:
            return columns.index(name)
    return None


def column(name: str) -> str:
    """A column name's normal form, which "File name" and "file_name" share."""
    return re.sub(r"[\s_-]", "", name.lower())


def as_text(cell: str) -> str:
    """`cell`, behind an apostrophe if a spreadsheet would compute it or spell it anew."""
    cell = cell.encode(errors="backslashreplace").decode()  # A file's name may not be Unicode.
    return "'" + cell if _is_at_risk(cell) else cell


def as_inert(cell: str) -> str:
    """As `as_text`, for a table that programs read too: only a formula gets the apostrophe."""
    is_formula = _FORMULA.match(cell) and not _NUMBER.fullmatch(cell)
    return as_text(cell) if is_formula or cell[:1] == "'" or not cell.isprintable() else cell


def from_text(cell: str) -> str:
    """The inverse of both."""
    cell = cell[1:] if cell[:1] == "'" and _is_at_risk(cell) else cell
    return _NOT_UNICODE.sub(lambda match: chr(int(match[1], 16)), cell) if "\\" in cell else cell


def encode(rows: Iterable[Sequence[str]], separator: str = ",") -> bytes:
    """A CSV file whose cells all stay as they are in a spreadsheet, if they are `as_text`."""
    text = "".join(separator.join(map(_quoted, row)) + "\n" for row in rows)
    # Excel takes a file for UTF-8 only by this mark, which plain ASCII is better off without.
    return text.encode("ascii" if text.isascii() else "utf-8-sig")


def parse(text: str, path: Path, fit: Callable[[list[str]], int]) -> Sheet | None:
    """The table under the first line and separator whose columns `fit` best, if any do at all."""
    lines, best, found = io.StringIO(text, newline="").readlines(), 0, None
    for number, line in enumerate(lines[:HEADER_WITHIN], 1):
        for separator in _SEPARATORS:
            with contextlib.suppress(csv.Error):
                header = [cell.strip() for cell in next(_reader([line], separator, strict=False))]
                if (score := fit([column(name) for name in header])) > best:
                    best, found = score, (number, header, separator)
    if found is None:
        return None
    number, header, separator = found
    sheet = Sheet(header, separator, [], lines, number, {})
    with _cells_up_to(len(text)):
        _fill(sheet, path)
    return sheet


@contextlib.contextmanager
def _cells_up_to(size: int) -> Iterator[None]:
    """Raises the `csv` module's limit on a cell, which is the whole process's, for a while."""
    with _LIMIT_LOCK:
        before = csv.field_size_limit(min(max(size, csv.field_size_limit()), 2**31 - 1))
        try:
            yield
        finally:
            csv.field_size_limit(before)


def _fill(sheet: Sheet, path: Path) -> None:
    """Adds the rows under the header."""
    end = skipped = sheet.header_line
    reader = _reader(sheet.lines[skipped:], sheet.separator, strict=True)
    columns = [name.lower() for name in sheet.header]
    try:
        for row in reader:
            start, end = end, skipped + reader.line_num
            cells = list(map(str.strip, row))
            if len(cells) < len(columns):
                if row in (["```"], ["~~~"]):  # Around a table pasted from Markdown.
                    continue
                cells += [""] * (len(columns) - len(row))
            is_header = cells[0].lower() == columns[0] and list(map(str.lower, cells)) == columns
            if any(cells) and not is_header:
                sheet.rows.append((end, cells))
                if end - start > 1:
                    sheet.starts[end] = start
    except csv.Error as error:
        raise InputError(f"{path}, line {end + 1}: {error}; check its quotes.") from error


def _reader(lines: Iterable[str], separator: str, strict: bool) -> Any:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _is_at_risk(cell: str) -> bool:
    bare = cell.lstrip("'")
    return bool(
        _FORMULA.match(bare) or (_VALUE.fullmatch(bare) and not _WHOLE_NUMBER.fullmatch(bare))
    )


@functools.lru_cache(1 << 14)  # Tags and confidences recur.
def _quoted(cell: str) -> str:
    """Quotes for any separator that a spreadsheet may split at, where `csv` minds only one."""
    return '"' + cell.replace('"', '""') + '"' if re.search('[,;\t"\r\n]|^ | $', cell) else cell
