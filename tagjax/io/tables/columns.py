"""Which columns of a table hold the images and the tags."""

import re
import sys
from collections.abc import Iterable

from tagjax.errors import InputError
from tagjax.io import collect, structures
from tagjax.io.layouts import Layout
from tagjax.io.photos import images
from tagjax.io.tables import marks
from tagjax.io.tables.spreadsheets import column, find
from tagjax.io.tables.table import Lists, Table, text

# What a column may be called, in order of choice.
IMAGE_NAMES = (
    *("image", "sourcefile", "imagepath", "filepath", "path", "filename", "file"),
    *("imagename", "img", "photo", "picture", "imageid", "id", "imagefile"),
    "image\\label",  # UC Merced's.
)
LIST_NAMES, PAIR_NAMES = ("tags", "keywords", "labels", "subject"), ("tag", "keyword", "label")
NUMBERED = re.compile(rf"({'|'.join(PAIR_NAMES)})\d+")
# The tags that are known not to fit.
ABSENT_NAMES = (
    "absent",
    "absenttags",
    "absentlabels",
    "negatives",
    "negativetags",
    "negativelabels",
)
# Such as "XPKeywords", "XMP:Subject", "user_tags", "tags2" and "TagsList".
_LIKE_TAGS = re.compile(
    r".*(tags|keywords|labels).*|(.*(keyword|label|subjects?)|tag)(list|names?|\.?\d+)?"
)


def image_names(layout: Layout) -> tuple[str, ...]:
    """The names that the images' column may have, in their normal form."""
    return (column(layout.image_column),) if layout.image_column else IMAGE_NAMES


def given_tag_names(layout: Layout, columns: Iterable[str]) -> list[str]:
    """The normal names in `--tags_column`. A comma separates two, unless a column has it."""
    whole = column(layout.tags_column or "")
    return [name for name in ([whole] if whole in columns else whole.split(",")) if name]


def fit(layout: Layout, names: list[str]) -> int:
    """How well a line with these normal names would do as the header. 0 if it cannot."""
    beside = sum(map(bool, names)) - 1 if set(names) & set(image_names(layout)) else 0
    if layout.tags_column:
        names_tags = set(given_tag_names(layout, names)) <= set(names)
    else:
        names_tags = any(x in LIST_NAMES or not holds_lists(x) for x in names)
    return sys.maxsize if beside and names_tags else beside


def holds_lists(name: str) -> bool:
    """Whether a column of tags with this normal name may have several in a cell of text."""
    return name not in PAIR_NAMES and not NUMBERED.fullmatch(name)


def no_header(table: object, layout: Layout) -> InputError:
    """The error for a table in which the images or the tags cannot be found."""
    return InputError(
        f"{table} has no header with a column `{layout.image_column or 'image'}` and a column "
        f"`{layout.tags_column or 'tags'}`, a column `tag` or a 0/1 column for each tag; name "
        "other columns with --image_column and --tags_column."
    )


def of_images(table: Table, layout: Layout, problems: list[str]) -> int:
    """The column of the images. It warns if that names no image file, and another does."""
    if (image := find(table.names, image_names(layout), table.name)) is None:
        raise no_header(table.name, layout)
    if layout.image_column or not table.is_plain(image) or is_file_name(table.texts(image)[0]):
        return image
    for other, name in enumerate(table.header):
        if table.is_plain(other) and is_file_name(text(table.cells(other)[0])):
            problems.append(
                f"The images of {table.name} were named by the column {table.header[image]}, "
                f"though {name} has files' names; say which to read, as in --image_column={name!r}."
            )
            break
    return image


def is_file_name(cell: str) -> bool:
    """Whether a cell ends in an image's suffix, and is no web address."""
    return cell[cell.rfind(".") :].lower() in images.SUFFIXES and "://" not in cell


def of_tags(table: Table, others: list[int], layout: Layout) -> list[int]:
    """Those of `others` that name tags. A table with a 0/1 column for each has none."""
    names = table.names
    if given := given_tag_names(layout, names):
        if not set(given) <= set(names):
            raise InputError(
                f"{table.name} lacks a column of --tags_column={layout.tags_column}; it has "
                f"{', '.join(filter(None, table.header))}."
            )
        return [index for index, name in enumerate(names) if name in given]
    try:
        listed, single = (find(names, x, table.name) for x in (LIST_NAMES, PAIR_NAMES))
    except InputError as error:
        raise InputError(f"{str(error).rstrip('.')}; --tags_column reads them all.") from error
    singles = [index for index in others if index == single or NUMBERED.fullmatch(names[index])]
    found = singles if listed is None else [listed]
    # In a table of nothing but marks, "label" or "subject" is one more tag.
    if found and len(others) > 1 and found[0] not in table.classes:
        are_marks = all(marks.are_marks(table, index) for index in (*found, *others))
        return [] if are_marks and any(table.texts(found[0])) else found
    coded = [index for index in others if index in table.classes]
    return found or (coded if len(coded) == 1 else [])


def unread_tags(
    table: Table, read: list[int], tags: Lists, others: Iterable[int], problems: list[str]
) -> None:
    """Warns if some of `others` give a row a tag that the `read` columns do not.

    Counts and ids are no tags.
    """
    adding = [
        table.header[index]
        for index in others
        if _LIKE_TAGS.fullmatch(table.names[index]) and table.names[index] not in ABSENT_NAMES
        if any(
            not tag.isdigit()
            for known, cell in zip(tags, table.cells(index), strict=True)
            for tag in collect.lacking(_parts(known), _parts(cell))
        )
    ]
    if adding:
        names = [table.header[index] for index in read]
        problems.append(
            f"{table.name} has more tags in the column {' and '.join(adding)}, but only "
            f"{' and '.join(names)} was read; say which to read, as in "
            f"--tags_column={','.join([*names, *adding])!r}."
        )


def _parts(cell: object) -> list[str]:
    try:
        return [x for tag in structures.tags(cell) for x in re.split("[,;]", tag) if x.strip()]
    except ValueError:
        return []
