"""The columns of a table that put each image in a split."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

from tagjax.io.tables import marks
from tagjax.io.tables.table import Table

_SPLITS = {
    **dict.fromkeys(("train", "training", "trainval"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}
_FLAGS = {f"is{word}": split for word, split in _SPLITS.items()}
_MAYBE = ("set", "subset", "partition", "fold")  # These have other uses too.


def find(table: Table, others: Iterable[int]) -> list[int]:
    """Those of the columns `others` that are about the split."""

    def is_split(index: int, name: str) -> bool:
        if name in _MAYBE:
            values = {cell.lower() for cell in set(table.texts(index)) if cell}
            return bool(values) and values <= _SPLITS.keys()
        # A 0/1 column called "split" is a tag.
        return (name == "split" or name in _FLAGS) and marks.are_marks(table, index) == (
            name in _FLAGS
        )

    return [index for index in others if is_split(index, table.names[index])]


def _word(cell: str) -> str:
    """The letters of a cell such as "Test." or "val2017"."""
    return re.sub(r"[\W\d_]", "", unicodedata.normalize("NFKC", cell).lower())


def read(
    table: Table, found: list[int], images: Sequence[str], problems: list[str]
) -> dict[str, str]:
    """Each row's image -> "train", "validation" or "test", from the columns that `find` gave.

    It is empty if there is no split. Whatever is unclear is appended to `problems`, and an image
    that any row holds out is held out, so that one odd cell never lets a test image be learnt from.
    """
    splits, causes = dict[str, str](), dict[str, str]()
    for index in found:
        name, flag = table.header[index], _FLAGS.get(table.names[index])
        cells = table.texts(index)
        meanings = {cell: flag or _SPLITS.get(_word(cell)) for cell in set(cells)}
        for image, cell in zip(images, cells, strict=True):
            if not cell or (flag and marks.kind(cell) != "yes"):
                continue
            if not (split := meanings[cell]):
                causes.setdefault(name, f"{name} has {cell[:80]!r}, not train, validation or test")
            elif (other := splits.setdefault(image, split)) != split:
                splits[image] = max(split, other, key=("train", "validation", "test").index)
                causes.setdefault("", f"{image} is both for {other} and for {split}")
    problems += (f"In the split of {table.name}, {cause}." for cause in causes.values())
    if causes and not splits:
        return {}
    flags = {_FLAGS.get(table.names[index]) for index in found}
    rest = "test" if flags == {"train"} or flags == {"train", "validation"} else "train"
    if None in flags and (blank := len(set(images) - splits.keys())):
        problems.append(
            f"{table.name} gives no split for {blank:,} of its images; they are for train."
        )
    return dict.fromkeys(images if found else (), rest) | splits
