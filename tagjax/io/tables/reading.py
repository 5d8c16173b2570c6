"""What a table says of its images, and the Collection that it makes.

Tags are named in lists, one to a row or one to a column, or each has a 0/1 column.
"""

import dataclasses
import functools
import itertools
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tagjax import types
from tagjax.errors import InputError
from tagjax.io import collect, layouts
from tagjax.io.layouts import Layout
from tagjax.io.tables import columns, forms, image_names, lists, marks, split_columns
from tagjax.io.tables.table import Lists, Table

Tagged = dict[str, list[str]]  # An image -> its tags.
_TOTAL = re.compile(r"((grand )?totals?|sum|summe|gesamt|count):?", re.IGNORECASE)


class Contents:
    """A table, and the meaning of its columns.

    Attributes:
        images, tags, absent: Each row's image, its tags, and those known not to fit.
        image: The column of the images.
        naming, denying: The columns that name tags, and absent tags.
        marked: The 0/1 columns, if no column names tags.
        verdict: The column that says whether a row's pair fits, if there is one.
        splits: Each image's split, if there is one.
        problems: Whatever was guessed or passed over.
    """

    def __init__(self, table: Table, layout: Layout = layouts.DEFAULT):
        if not table.size:
            raise InputError(f"{table.name} lists no images.")
        self.table, self.layout, self.problems = table, layout, list[str]()
        self.image = columns.of_images(table, layout, self.problems)
        self._pass_over_totals()
        given = columns.given_tag_names(layout, table.names)
        others = [index for index, name in enumerate(table.names) if name and index != self.image]
        about_split = split_columns.find(table, (x for x in others if table.names[x] not in given))
        others = [index for index in others if index not in about_split]
        chosen = columns.of_tags(table, others, layout)
        last = max(index for index, name in enumerate(table.names) if name)
        is_list = last in chosen and bool(
            layout.separator or columns.holds_lists(table.names[last])
        )
        table.end_rows(is_list, layout.separator or ";")
        self.images, self.load = image_names.read(table, self.image, layout, self.problems)
        self.splits = split_columns.read(table, about_split, self.images, self.problems)
        self.naming: dict[int, lists.Column] = {}
        self.denying: dict[int, lists.Column] = {}
        self.verdict: int | None = None
        self.marked = None
        if not chosen:
            self.marked = marks.of_columns(table, others, columns.IMAGE_NAMES, self.problems)
        if self.marked:
            self.tags, self.absent = self.marked.tags, self.marked.absent
        elif chosen or (table.may_lack_tags and all(map(table.is_plain, others))):
            self._read_names(chosen, [index for index in others if index not in chosen])
        else:
            raise columns.no_header(table.name, layout)

    @property
    def classes(self) -> list[str]:
        """The tags that the table declares, in its order, whether an image has them or not."""
        if self.marked:
            return [self.table.header[index] for index in self.marked.columns]
        declared = (self.table.classes.get(index, x.classes) for index, x in self.naming.items())
        return [name for names in declared for name in names]

    @property
    def ids(self) -> dict[str, str]:
        """What the table itself calls each image."""
        cells = self.table.texts(self.image) if self.table.is_plain(self.image) else self.images
        return dict(zip(self.images, cells, strict=True))

    def by_image(self, rows: Lists) -> Tagged:
        """The lists of `rows`, if there are any, joined for each image."""
        if len(tagged := dict(zip(self.images, rows, strict=False))) < len(rows):
            tagged = {image: [] for image in tagged}
            for image, tags in zip(self.images, rows, strict=True):
                tagged[image] += tags
        return tagged

    def _pass_over_totals(self) -> None:
        """A last row that is called "Total", under rows that name files, is none of the table's."""
        table = self.table
        names = table.cells(self.image)[-2:]
        if [*map(type, names)] == [str, str] and "." in names[0] and _TOTAL.fullmatch(names[1]):
            table.size -= 1
            place = table.place(table.size)
            self.problems.append(f"Passed over in {table.name}, as a row of totals: {place}.")

    def _read_names(self, chosen: list[int], others: list[int]) -> None:
        table, is_pairs = self.table, 2 * len(set(self.images)) <= len(self.images)

        def read(places: Sequence[int]) -> dict[int, lists.Column]:
            return {x: lists.Column(table, x, self.layout, is_pairs, self.problems) for x in places}

        def together(some: dict[int, lists.Column]) -> Lists:
            each = [column.tags for column in some.values()] or [[list[str]()] * table.size]
            return (
                [[*itertools.chain(*x)] for x in zip(*each, strict=True)] if each[1:] else each[0]
            )

        self.naming = read(chosen)
        self.tags, self.absent = together(self.naming), []
        if chosen and not self.layout.tags_column:
            columns.unread_tags(table, chosen, self.tags, others, self.problems)
        is_single = len(chosen) == 1 and table.names[chosen[0]] not in columns.LIST_NAMES
        if is_single and (found := marks.of_pairs(table, self.tags, others)):
            self.verdict, self.tags, self.absent = found
            return
        denying = (index for index in others if table.names[index] in columns.ABSENT_NAMES)
        self.denying = read([x for x in denying if not _are_flags(table, x)])
        self.absent = together(self.denying) if self.denying else []


def read_table(source: Any, layout: Layout = layouts.DEFAULT) -> types.Collection:
    """The images of a table's file, or of a frame."""
    found = contents(source, layout)
    name, problems, classes = found.table.name, found.problems, found.classes
    collection = collect.collect(tagged := found.by_image(found.tags), found.load, classes)
    if collection.vocabulary and all(tag.isdecimal() for tag in collection.vocabulary):
        problems.append(
            f"Every tag of {name} is a number, such as {collection.vocabulary[-1]}; if they are "
            "class indices, their names would be easier to review, and a text model could use them."
        )
        in_order = classes or sorted(collection.vocabulary, key=lambda x: (len(x), x))
        collection = collect.collect(tagged, found.load, in_order)
    splits = np.array([found.splits.get(x, "") for x in tagged] if found.splits else [], str)
    is_test, is_validation = splits == "test", splits == "validation"
    absent = _absent(found.by_image(found.absent), collection, name, problems)
    source = source.absolute() if isinstance(source, Path) else source
    root = layout.image_root and str(Path(layout.image_root).expanduser().absolute())
    return dataclasses.replace(
        collection,
        test=is_test if (is_test | is_validation).any() else None,
        validation=is_validation if is_validation.any() else None,
        absent=absent if absent.nnz else None,
        problems=tuple(problems),
        contents=functools.partial(contents, source, layout._replace(image_root=root)),
    )


def contents(source: Any, layout: Layout = layouts.DEFAULT) -> Contents:
    """What a table's file, or a frame, says now."""
    if isinstance(source, Path):
        return Contents(forms.of_file(collect.read_file(source), source, layout), layout)
    return Contents(forms.of_frame(source, layout), layout)


def parse(data: bytes, path: Path) -> Tagged:
    """Each image's tags, from the bytes of the table `path`."""
    found = Contents(forms.of_file(data, path, layouts.DEFAULT))
    return found.by_image(found.tags)


def _are_flags(table: Table, column: int) -> bool:
    """Whether a column that could list absent tags has another use."""
    return bool in map(type, table.cells(column))


def _absent(
    listed: Tagged, collection: types.Collection, table: str, problems: list[str]
) -> types.Tags:
    places = {collect.tag_key(tag): place for place, tag in enumerate(collection.vocabulary)}
    pairs = [
        (row, places[key])
        for row, tags in enumerate(listed.values())
        for key in map(collect.tag_key, tags)
        if key in places
    ]
    rows, tags = np.array(pairs, int).reshape(-1, 2).T
    absent = types.tags_from_pairs(rows, tags, collection.tags.shape)
    if (both := absent.multiply(collection.tags).tocoo()).nnz:
        problems.append(
            f"{table} gives {both.nnz:,} of its tags as absent too, such as "
            f"{collection.vocabulary[both.col[0]]!r} on {collection.images[both.row[0]]}; they "
            "were read as tags."
        )
    return types.as_tags(absent > collection.tags)
