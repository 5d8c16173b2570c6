"""The columns of a table that put each image in a split."""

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


def read(
    table: Table, found: list[int], images: Sequence[str], problems: list[str]
) -> dict[str, str]:
    """Each row's image -> "train", "validation" or "test", from the columns that `find` gave.

    It is empty if there is no split, or none that can be used, which is appended to `problems`.
    """
    splits: dict[str, str] = {}
    for index in found:
        name, flag = table.header[index], _FLAGS.get(table.names[index])
        for image, cell in zip(images, table.texts(index), strict=True):
            if not cell or (flag and marks.kind(cell) != "yes"):
                continue
            if not (split := flag or _SPLITS.get(cell.lower())):
                cause = f"its column {name} has {cell[:80]!r}, not train, validation or test"
            elif splits.setdefault(image, split) != split:
                cause = f"{image} is both for {splits[image]} and for {split}"
            else:
                continue
            problems.append(f"{table.name} was read without a split, as {cause}.")
            return {}
    flags = {_FLAGS.get(table.names[index]) for index in found}
    rest = "test" if flags == {"train"} or flags == {"train", "validation"} else "train"
    if None in flags and (blank := len(set(images) - splits.keys())):
        problems.append(
            f"{table.name} gives no split for {blank:,} of its images; they are for train."
        )
    return dict.fromkeys(images if found else (), rest) | splits
