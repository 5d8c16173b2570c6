"""Cells that say yes or no: a 0/1 column for each tag, or one that says whether a pair fits."""

import collections
import functools
import itertools
import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from tagjax.errors import InputError
from tagjax.io.tables.table import Lists, Table, text

_ZEROS = r"(?:[.,]0*)?(?:e[-+]?0+)?"
_MARK = re.compile(
    f"(?P<yes>1{_ZEROS}|true|yes|y|x)|(?P<no>0{_ZEROS}|false|no|n)|(?P<minus>-1{_ZEROS})|(?P<blank>)",
    re.IGNORECASE,
)
_OPPOSITES = {"true": "false", "false": "true", "yes": "no", "no": "yes", "y": "n", "n": "y"}
# In a table of pairs, the columns that say whether a pair fits, and their marks for one that does.
FITS: dict[str, tuple[str, ...]]
FITS = dict.fromkeys(("present", "ispresent", "fits", "confidence"), ("yes",))
FITS |= dict.fromkeys(("absent", "isabsent"), ("no", "blank"))
_UNLABELED = ("unlabeled", "unlabelled")  # Roboflow's column for an image with no tag.


class Marked(NamedTuple):
    """A table's 0/1 columns."""

    columns: list[int]  # Those of the tags.
    unlabeled: list[int]
    tags: Lists
    absent: Lists


@functools.lru_cache(1 << 12)
def kind(cell: str) -> str | None:
    """What a cell is: "yes", "no", "minus" for -1, "blank", or None if it is no mark."""
    mark = _MARK.fullmatch(unicodedata.normalize("NFKC", cell))
    return mark and mark.lastgroup


def are_marks(table: Table, column: int) -> bool:
    """Whether a column has nothing else."""
    return table.is_plain(column) and all(map(kind, table.texts(column)))


def of_columns(
    table: Table, places: list[int], ids: Sequence[str], problems: list[str]
) -> Marked | None:
    """The tags and absent tags of those columns that hold marks. None if no column does.

    -1 is absent where the table has another way to say no. Otherwise it is just that table's 0.
    A column with one of the normal names `ids` may have a few marks among its numbers.
    """
    lists: dict[str, Lists] = {name: [[] for _ in range(table.size)] for name in ("yes", "minus")}
    counts, passed_over, empty, found = collections.Counter[str | None](), [], [], []
    for index in places:
        name, cells = table.header[index], table.texts(index) if table.is_plain(index) else ["?"]
        kinds = {cell: kind(cell) for cell in set(cells)}
        if None in kinds.values():
            odd = [row for row, cell in enumerate(cells) if not kinds[cell]]
            if 2 * len(odd) > sum(map(bool, cells)) or table.names[index] in ids:
                passed_over.append(name)
                continue
            raise InputError(
                f"{table.name}, {table.place(odd[0])}: the column {name!r} has "
                f"{cells[odd[0]]!r} where its other rows have 0 or 1."
            )
        found.append(index)
        if [*kinds] == [""]:
            empty.append(index)
            continue
        for cell, each in kinds.items():
            counts[each] += (count := cells.count(cell))
            if each in lists and table.names[index] not in _UNLABELED:
                row = -1
                for _ in range(count):
                    lists[each][row := cells.index(cell, row + 1)].append(name)
    if not found:
        return None
    if passed_over:
        problems.append(
            f"Passed over in {table.name}, as they are not 0/1 columns: {', '.join(passed_over)}; "
            "if one lists the tags, name it with --tags_column."
        )
    if counts["blank"] > counts["no"] > 0 == counts["minus"]:
        problems.append(
            f"In {table.name}, 0 and an empty cell were both read as a tag that was not given; "
            "write -1 for one that is known not to fit."
        )
    unlabeled = [index for index in found if table.names[index] in _UNLABELED]
    # Where a no is spelt out, an empty column is one of notes.
    no_tags = {*unlabeled, *(empty if counts["no"] else ())}
    absent = lists["minus"] if counts["no"] or counts["blank"] else []
    return Marked([x for x in found if x not in no_tags], unlabeled, lists["yes"], absent)


def of_pairs(table: Table, tags: Lists, others: Iterable[int]) -> tuple[int, Lists, Lists] | None:
    """The one of `others` that says which rows fit, if any; those rows' `tags`, and the rest's."""
    for index in others:
        if (fitting := FITS.get(table.names[index])) and are_marks(table, index):
            kinds = list(map(kind, table.texts(index)))
            denying = {*kinds} - {*fitting, "blank"}
            if denying or ("blank" not in kinds and table.names[index] != "confidence"):
                return (
                    index,
                    [row if x in fitting else [] for row, x in zip(tags, kinds, strict=True)],
                    [row if x in denying else [] for row, x in zip(tags, kinds, strict=True)],
                )
    return None


def spelt(table: Table, column: int, others: Sequence[int]) -> dict[bool, Any]:
    """The cells for yes and for no in a column, or if it has none, in the `others`."""
    found: dict[str | None, Any] = {}
    for index in itertools.chain([column], others):
        found = {kind(text(x)): x for x in dict.fromkeys(table.cells(index))} | found
        if typed := [type(x) for x in found.values() if type(x) in (bool, int, float) and x == x]:
            found = {"yes": typed[0](1)} | found
            found |= {"no": typed[0](0)} if len(found) == 1 else {}
        if "yes" in found and found.keys() & {"no", "blank"}:
            break
    yes = found.get("yes", _opposite(found.get("no", "0")))
    return {
        True: yes,
        False: [*(found[x] for x in ("no", "blank", "minus") if x in found), _opposite(yes)][0],
    }


def _opposite(mark: Any) -> str:
    mark = text(mark)
    if word := _OPPOSITES.get(mark.lower()):
        return word.upper() if mark.isupper() else word.title() if mark.istitle() else word
    return {"0": "1" + mark[1:], "1": "0" + mark[1:]}.get(
        mark[:1], "" if kind(mark) == "yes" else "1"
    )
