"""A column that names tags: the tags in its cells, and how to spell others as it does."""

import collections
import functools
import re
from collections.abc import Sequence
from typing import Any

from tagjax.errors import InputError
from tagjax.io import collect, layouts, structures, texts
from tagjax.io.layouts import Layout
from tagjax.io.tables import columns
from tagjax.io.tables.table import Lists, Table

_RARE_IN_TAGS = ";|#\t,\uff0c\uff1b\u3001"  # The last three are East Asian.
_COMMON_IN_TAGS = "/+&: "
_MISSING = {"NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "None", "\\N", "-"}
# As in "R&amp;B", whose semicolon separates nothing.
_ENTITY = re.compile(
    r"(&(?:amp|lt|gt|quot|apos|nbsp|[lr][sd]quo|[nm]dash|#\d+|#x[\da-f]+"
    r"|[a-z](?:acute|grave|uml|circ|tilde|cedil|ring|slash|zlig)));",
    re.IGNORECASE,
)
_STAND_IN = "\ufdd0"  # No text has this.


class Column:
    """One such column. `is_pairs` says that most images have several rows.

    Attributes:
        tags: Those of each row. Equal cells share a list.
        holds_lists: Whether a cell may have several.
    """

    def __init__(
        self, table: Table, index: int, layout: Layout, is_pairs: bool, problems: list[str]
    ):
        self._table, self._name, self._layout = table, table.names[index], layout
        self._separator, self._is_bare, self._length = layout.separator or ";", False, 0
        self.cells = table.cells(index)
        is_plain = table.is_plain(index)
        cells = table.texts(index) if is_plain else self.cells
        distinct = [*dict.fromkeys(cells if is_plain else (x for x in cells if type(x) is str))]
        self._structured = {} if index in table.classes else self._parse(distinct, cells)
        self._plain = [cell for cell in distinct if cell not in self._structured]
        if index in table.classes:
            found = {cell: [cell] if cell else [] for cell in self._plain}
        else:
            found = self._structured | self._split(is_pairs, problems)
        self.tags = list(map(found.__getitem__, cells)) if is_plain else self._of_objects(found)
        self.holds_lists = bool(
            self._structured
            or not is_plain
            or any(len(tags) > 1 for tags in found.values())
            or (
                (layout.separator or (columns.holds_lists(self._name) and not is_pairs))
                and index not in table.classes
                and not {int, float} & set(map(type, self.cells))
            )
        )

    @property
    def classes(self) -> list[str]:
        """The indices of a column of multi-hot vectors."""
        return list(map(str, range(self._length)))

    def spell(self, row: int, tags: list[str]) -> Any:
        """The cell of `row` with these tags. Raises ValueError if it cannot hold them."""
        cell, model = self.cells[row], self._model
        if self._length:
            is_text = isinstance(model, str)
            kind = type((structures.from_cell(model) if is_text else model)[0])
            vector = [kind(name in tags) for name in self.classes]
            return structures.to_cell(vector, model) if is_text else vector
        if not self.holds_lists:
            return structures.shaped(model, tags[0]) if tags else None
        if isinstance(model, list | dict):
            return structures.refilled(None if isinstance(cell, str) else cell, tags, model)
        model, cell = str(model or "").strip(), str(cell or "").strip()
        if model not in self._structured or (
            any(self._plain) and len(tags) < 2 and cell not in self._structured
        ):
            return joined(tags, self._separator, model)
        if self._is_bare and structures.is_text(model):
            between = ", " if ", " in model else ","
            return model[0] + between.join(texts.quote(tag, ",") for tag in tags) + model[-1]
        value = structures.refilled(structures.from_cell(cell), tags, structures.from_cell(model))
        return None if value is None else structures.to_cell(value, model)

    def _parse(self, distinct: list[str], cells: Sequence[Any]) -> dict[str, list[str]]:
        """The tags of those cells that spell lists or objects in some notation."""
        lists, values = {}, []
        for cell in distinct:
            try:
                values.append(value := structures.from_cell(cell.strip()))
                if value is not None:
                    lists[cell] = structures.tags(value)
            except (ValueError, RecursionError) as error:
                raise self._no_tags(cells.index(cell), error) from error
        if hot := self._of_vectors(values):
            return dict(zip(distinct, hot, strict=True))
        # A tag may be "[sic]", so lists without quotes count only in a column of nothing else.
        bare = {}
        for cell in (cell for cell in distinct if cell and cell not in lists):
            if (found := structures.from_bare_cell(cell)) is None:
                return lists
            bare[cell] = found
        self._is_bare = bool(bare) and any(len(x) > 1 for x in (bare | lists).values())
        return lists | bare if self._is_bare else lists

    def _split(self, is_pairs: bool, problems: list[str]) -> dict[str, list[str]]:
        """The tags of the cells of plain text."""
        cells, name = self._plain, self._table.name
        if missing := sorted(_MISSING.intersection(cells)):
            problems.append(
                f"In {name}, {missing[0]!r} was read as a tag; if it stands for none, empty those "
                f"cells or give --ignore_tags={missing[0]!r}."
            )
        if self._layout.separator:
            return {cell: self._layout.split(cell) for cell in cells}
        doubts: list[str] = []
        if columns.holds_lists(self._name):
            self._separator = ";" if is_pairs else _separator(cells, name, doubts)
            found = {cell: _split(cell, self._separator + "\r\n") for cell in cells}
        else:
            found = {cell: [cell] if cell else [] for cell in cells}
        if not (doubts or is_pairs or columns.NUMBERED.fullmatch(self._name)):
            doubts = _unsplit_lists(found, name)
        problems += doubts
        return found

    def _of_objects(self, texts: dict[str, list[str]]) -> Lists:
        """The tags of a column with lists or objects. Those of its `texts` are known."""
        cells = self.cells
        if all(type(x) is list for x in cells) and {type(y) for x in cells for y in x} <= {str}:
            return list(cells)
        if hot := self._of_vectors(cells):
            return hot
        tags = []
        for row, cell in enumerate(cells):
            try:
                tags.append(texts[cell] if type(cell) is str else structures.tags(cell))
            except (ValueError, RecursionError) as error:
                raise self._no_tags(row, error) from error
        return tags

    def _of_vectors(self, values: Sequence[Any]) -> Lists:
        """The indices of the ones, if `values` are all multi-hot vectors of one length."""
        lengths = {len(x) if type(x) is list else 0 for x in values}
        if len(lengths) != 1 or min(lengths) < 3 or any(y not in (0, 1) for x in values for y in x):
            return []
        (self._length,) = lengths
        return [[str(index) for index, mark in enumerate(x) if mark] for x in values]

    @functools.cached_property
    def _model(self) -> Any:
        """The cell that shows most of the column's notation."""

        def shown(row: int) -> tuple[bool, int]:
            cell = self.cells[row]
            is_structured = type(cell) in (list, dict) or str(cell).strip() in self._structured
            return is_structured, len(self.tags[row])

        return self.cells[max(range(len(self.cells)), key=shown)]

    def _no_tags(self, row: int, error: Exception) -> InputError:
        return InputError(
            f"{self._table.name}, {self._table.place(row)}: {str(self.cells[row])[:80]!r} holds no "
            f"tags, as {error}; name the tags' column with --tags_column."
        )


def joined(tags: Sequence[str], separator: str = ";", model: str = "") -> str:
    """A cell of `tags`, with quotes wherever it would otherwise be misread.

    The separator gets the spaces that it has in `model`.
    """
    spaced = f" {separator} ", f"{separator} ", f" {separator}"
    joint = next((each for each in spaced if each in model and separator.strip()), separator)
    start = separator if tags and model.startswith(separator) else ""  # As hashtags have.
    special = separator[0] + ",;" * (separator in ",;")
    cell = start + joint.join(_quoted(tag, special) for tag in tags)
    if structures.is_text(cell) and structures.from_bare_cell(cell) is None:
        return cell
    return joint.join(_quoted(tag, special + cell[0]) for tag in tags)


def _quoted(tag: str, special: str) -> str:
    is_safe = texts.quote(bare := _ENTITY.sub(r"\1", tag), special) == bare
    return tag if is_safe else texts.quote(tag, special)


def _split(cell: str, separators: str) -> list[str]:
    if "&" not in cell:
        return texts.split(cell, separators)
    parts = texts.split(_ENTITY.sub(rf"\1{_STAND_IN}", cell), separators)
    return [part.replace(_STAND_IN, ";") for part in parts]


def _separator(cells: list[str], table: str, doubts: list[str]) -> str:
    """ ";", unless hardly any list has one and the parts between commas recur, as tags do."""
    commas = {x: parts for x in cells if "," in x and len(parts := texts.split(x, ",")) > 1}
    if not commas:
        return ";"
    semicolons = {cell for cell in cells if ";" in cell and len(_split(cell, ";")) > 1}
    if len(lists := sorted(commas.keys() - semicolons)) <= len(semicolons):
        return ";"
    uses = collections.Counter(
        key for cell in cells for key in set(map(collect.tag_key, commas.get(cell, [cell])))
    )
    is_split = 3 * len(semicolons) <= len(lists) and max(uses.values()) > 1
    doubts.append(layouts.doubt(table, lists[0], ",", is_split))
    return "," if is_split else ";"


def _unsplit_lists(found: dict[str, list[str]], table: str) -> list[str]:
    """A warning if hardly any cell was split, and some look like lists.

    A character that tags often hold, such as the space, counts only if the parts recur.
    """
    if 10 * sum(len(tags) > 1 for tags in found.values()) > len(found):  # One ";" proves nothing.
        return []
    whole = sorted(cell for cell, tags in found.items() if tags == [cell])
    for separator in _RARE_IN_TAGS + _COMMON_IN_TAGS:
        pattern = re.escape(separator)
        parts = {
            cell: _split(cell, pattern) if separator in _ENTITY.sub("", cell) else [cell]
            for cell in whole
        }
        lists = [cell for cell in whole if len(parts[cell]) > 1]
        if lists and (separator in _RARE_IN_TAGS or _are_tags(lists, parts)):
            return [layouts.doubt(table, lists[0], separator, is_split=False)]
    return []


def _are_tags(lists: list[str], parts: dict[str, list[str]]) -> bool:
    """Whether most parts recur, or all of one list do, or one is spelt like "bare_ground"."""
    keys = {cell: set(map(collect.tag_key, each)) for cell, each in parts.items()}
    counts = collections.Counter(key for each in keys.values() for key in each)
    recur = [[counts[key] > 1 for key in keys[cell]] for cell in lists]
    return (
        2 * sum(map(sum, recur)) > sum(map(len, recur))
        or any(map(all, recur))
        or any("_" in cell for cell in lists)
    )
