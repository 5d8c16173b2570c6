"""A table again, with some tags added and removed and nothing else changed."""

import collections
import functools
import itertools
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tagjax import types
from tagjax.errors import InputError
from tagjax.io import collect
from tagjax.io.collect import tag_key
from tagjax.io.tables import columns, forms, lists, marks, spreadsheets
from tagjax.io.tables.reading import Contents
from tagjax.io.tables.table import Cells, Edit, Table


class Change(NamedTuple):
    """A tag that an image gains or loses."""

    image: str
    tag: str
    is_added: bool
    confidence: float | None = None  # That the tag fits.
    decided_by: str = ""


def rewritten(contents: Contents, changes: Iterable[Change], suffix: str = "") -> Any:
    """The table in its own form, as bytes or a frame, or as a file with another `suffix`.

    It is read back first, and refused unless it then has just the tags that it should.
    """
    table, before = contents.table, contents.by_image(contents.tags)
    wanted = _wanted(before, changes, table.name)
    editor = _Editor(contents)
    for image, tags in wanted.items():
        had = before[image]
        editor.retag(image, [x for x in tags if x not in had], [x for x in had if x not in tags])
    result = table.edited(editor.edit)
    if isinstance(result, bytes):
        copy = forms.of_file(result, Path(table.name), contents.layout)
    else:
        copy = forms.of_frame(result, contents.layout)
    _check(Contents(copy, contents.layout), before | wanted, contents.splits)
    is_own = table.suffix and suffix in (table.suffix, Path(table.name).suffix.lower())
    return result if is_own or not suffix else forms.converted(copy, suffix)


def plain(collection: types.Collection, changes: Iterable[Change], suffix: str) -> bytes:
    """A table of `image`, `tags` and any `split`, for a source of any kind."""
    before = dict(zip(collection.images, types.names(collection), strict=True))
    tagged = before | _wanted(before, changes, "the collection")
    cells: dict[str, Sequence[Any]] = {"image": [*tagged], "tags": [*map(list, tagged.values())]}
    if collection.test is not None:
        cells["split"] = splits = np.where(collection.test, "test", "train").tolist()
        for row in () if collection.validation is None else np.flatnonzero(collection.validation):
            splits[row] = "validation"
    table = Table("The collection", [*cells], len(tagged), [*cells.values()])
    return forms.converted(table, suffix)


def change_list(changes: Iterable[Change], ids: Mapping[str, str]) -> bytes:
    """The CSV file that goes beside a table. It calls the images by any `ids` that they have."""
    rows = (
        (
            *map(spreadsheets.as_inert, (ids.get(x.image, x.image), x.tag)),
            "added" if x.is_added else "removed",
            "" if x.confidence is None else f"{x.confidence:.4f}",
            x.decided_by,
        )
        for x in changes
    )
    return spreadsheets.encode([("image", "tag", "change", "confidence", "decided_by"), *rows])


def change_list_path(table: Path) -> Path:
    """Where that file goes."""
    return table.with_name(f"{table.stem}.changes.csv")


def _wanted(
    before: Mapping[str, Sequence[str]], changes: Iterable[Change], table: str
) -> dict[str, list[str]]:
    """The tags of each image that `changes` name."""
    found: dict[str, list[str]] = {}
    for image, tag, is_added, *_ in changes:
        if image not in before:
            raise InputError(f"{image} is no longer in {table}; read it again.")
        tags = found.get(image, before[image])
        if is_added:
            found[image] = [*tags, *collect.lacking(tags, [tag])]
        else:
            found[image] = [x for x in tags if tag_key(x) != tag_key(tag)]
    return found


def _check(copy: Contents, wanted: Mapping[str, Sequence[str]], splits: Mapping[str, str]) -> None:
    found, name = copy.by_image(copy.tags), copy.table.name
    if found.keys() != wanted.keys() or copy.splits != splits:
        raise InputError(f"These changes would give {name} other images, or another split.")
    for image, tags in wanted.items():
        if (got := found[image]) != tags and {"", *map(tag_key, got)} != {"", *map(tag_key, tags)}:
            raise InputError(
                f"{name} cannot hold the tags {tags} of {image} in its own form, as they would be "
                f"read as {got}; give --tag_separator, or give the column another type."
            )


class _Editor:
    """Builds the edit of a table, one image at a time."""

    def __init__(self, contents: Contents):
        self.edit, self._contents, self._table = Edit(), contents, contents.table
        self._rows = collections.defaultdict(list)
        for row, image in enumerate(contents.images):
            self._rows[image].append(row)
        self._marked = contents.marked.columns.copy() if contents.marked else []
        self._places = collections.defaultdict(list)
        for index in self._marked:
            self._places[tag_key(self._table.header[index])].append(index)
        self._marks = functools.cache(lambda x: marks.spelt(self._table, x, self._marked))
        # A tag is written as the table spells it, even if that is not its normal form.
        spelt = itertools.chain(itertools.chain.from_iterable(contents.tags), contents.classes)
        self._spellings = {collect.tidy(tag): tag for tag in dict.fromkeys(spelt)}

    def retag(self, image: str, added: list[str], removed: list[str]) -> None:
        """Notes what one image gains and loses."""
        contents, rows, gone = self._contents, self._rows[image], set(map(tag_key, removed))
        added = [self._spellings.get(tag, tag) for tag in added]
        if contents.marked:
            return self._mark(rows, added, removed)
        if contents.verdict is not None:
            return self._judge(rows, added, gone)
        for index, column in contents.denying.items():
            self._relist(index, column, rows, [], set(map(tag_key, added)))
        for index, column in contents.naming.items():
            if column.holds_lists:
                self._relist(index, column, rows, added, gone)
                added = []
        if singles := [index for index, x in contents.naming.items() if not x.holds_lists]:
            self._fill(singles, rows, added, gone)
        elif added:
            self._set(rows[0], self._new_column("tags", None), added)

    def _set(self, row: int, column: int, cell: Any) -> None:
        self.edit.changed.setdefault(row, {})[column] = cell

    def _new_column(self, name: str, default: Any) -> int:
        self.edit.columns.setdefault(name, default)
        return len(self._table.header) + list(self.edit.columns).index(name)

    def _spell(self, column: lists.Column, row: int, tags: list[str]) -> Any:
        try:
            return column.spell(row, tags)
        except ValueError as error:
            place = f"{self._table.name}, {self._table.place(row)}"
            raise InputError(f"{place}: the cell cannot hold {tags}, as {error}.") from error

    def _mark(self, rows: list[int], added: list[str], removed: list[str]) -> None:
        """With a 0/1 column for each tag. A new tag's goes last, so that no index shifts."""
        marked = self._contents.marked
        assert marked
        model = self._marks([*self._marked, *marked.unlabeled, self._contents.image][0])
        for tag, row in itertools.product([*removed, *added], rows):
            for index in self._places.get(tag_key(tag), ()):
                if tag in added or tag_key(tag) in map(tag_key, marked.tags[row]):
                    self._set(row, index, self._marks(index)[tag in added])
            if tag_key(tag) not in self._places:
                self._set(row, self._new_column(tag, model[False]), model[True])
        is_bare = not (added or collect.lacking(removed, (x for r in rows for x in marked.tags[r])))
        for index, row in itertools.product(marked.unlabeled, rows):
            self._set(row, index, self._marks(index)[is_bare])

    def _relist(
        self, index: int, column: lists.Column, rows: list[int], added: list[str], gone: set[str]
    ) -> None:
        """With a list in each cell."""
        for row in rows:
            kept = [tag for tag in column.tags[row] if tag_key(tag) not in gone]
            if (tags := kept + added * (row == rows[0])) != column.tags[row]:
                self._set(row, index, self._spell(column, row, tags))

    def _fill(self, singles: list[int], rows: list[int], added: list[str], gone: set[str]) -> None:
        """With one tag in each cell. A new tag takes a free cell, a new column or a new row."""
        naming, table, added = self._contents.naming, self._table, added.copy()
        is_numbered = bool(columns.NUMBERED.fullmatch(table.names[singles[-1]]))
        left = len(rows)
        for row, index in itertools.product(rows, singles):
            own = naming[index].tags[row]
            if (own and tag_key(own[0]) not in gone) or not (own or added):
                continue
            if not added and left > 1 and len(naming) == 1:
                self.edit.dropped.add(row)
                left -= 1
            elif own and added and len(rows) > 1 and len(naming) == 1:
                # The row's other cells, such as its annotator, are about the tag that goes.
                cells = self._about_pairs | {index: self._spell(naming[index], row, [added.pop(0)])}
                self.edit.changed.setdefault(row, {}).update(cells)
            else:
                self._set(row, index, self._spell(naming[index], row, added[:1]))
                del added[:1]
        for count, tag in enumerate(added, 1):
            cell = self._spell(naming[singles[0]], rows[-1], [tag])
            if is_numbered:
                stem, number, _ = re.split(r"(\d+)$", table.header[singles[-1]])
                self._set(rows[0], self._new_column(f"{stem}{int(number) + count}", None), cell)
            else:
                self._add_row(rows, dict.fromkeys(naming) | {singles[0]: cell})

    def _judge(self, rows: list[int], added: list[str], gone: set[str]) -> None:
        """With a column that says whether a row's pair fits."""
        ((index, column),), verdict = self._contents.naming.items(), self._contents.verdict
        assert verdict is not None
        says = self._marks(verdict)
        fits = marks.FITS[self._table.names[verdict]] == ("yes",)
        new = {tag_key(tag): tag for tag in added}
        for row in rows:
            for key in set(map(tag_key, column.tags[row])) & {*gone, *new}:
                self._set(row, verdict, says[(key in new) == fits])
                new.pop(key, None)
        for tag in new.values():
            self._add_row(rows, {index: self._spell(column, rows[-1], [tag]), verdict: says[fits]})

    def _add_row(self, rows: list[int], cells: Cells) -> None:
        table, row = self._table, rows[-1]
        if not table.is_plain(self._contents.image):
            raise InputError(
                f"{table.name}, {table.place(row)}: the image would have two tags, and its column "
                "holds one; remove the other, or make the column a list."
            )
        self.edit.copied.setdefault(row, []).append(self._about_pairs | cells)

    @functools.cached_property
    def _about_pairs(self) -> Cells:
        """An empty cell for each column that differs between the rows of one image."""
        others = (x for x in range(len(self._table.header)) if x != self._contents.image)
        cells = ((index, self._table.cells(index)) for index in others)
        several = [rows for rows in self._rows.values() if len(rows) > 1]
        return {
            at: None
            for at, x in cells
            if any(x[row] != x[rows[0]] for rows in several for row in rows)
        }
