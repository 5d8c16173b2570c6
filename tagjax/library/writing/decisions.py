"""Reading the table of `apply --accepted`: answers, or edited suggestions."""

import csv
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from tagjax.errors import InputError
from tagjax.io import collect
from tagjax.io.tables import spreadsheets
from tagjax.io.tables.spreadsheets import from_text

# A review's decisions -> the kinds of step. "keep" dismisses a doubtful tag.
_KINDS = {"accept": "yes", "accepted": "yes", "reject": "no", "rejected": "no", "keep": "keep"}
# Other names and values that show a column to hold decisions, lest its rejections be added.
_DECISION_NAMES = {"status", "answer", "verdict", "ok", "approved", "correct", *_KINDS}
_REFUSALS = {"reject", "rejected", "no", "n", "false", "wrong", "declined", "denied"}


class Answer(NamedTuple):
    """A person's yes or no on one image and tag."""

    image: str
    tag: str
    kind: str  # "yes", "no" or "keep".


def read(path: Path, known: Collection[str] = ()) -> list[Answer]:
    """The answered rows of a table. Without a column of decisions, every row is accepted.

    `known` are the keys of the library's tags, by which a tag that was cut short is recognised.
    """
    text = collect.read_text(path)
    sheet = spreadsheets.parse(text, path, {"image", "tag"}.issubset)
    if sheet is None:
        raise InputError(f"{path} has no header with the columns `image` and `tag`.")
    answers = []
    places = [sheet.find(["image"], path), sheet.find(["tag"], path), _decisions(sheet, path)]
    for line, cells in sheet.rows:
        image, tag, answer = (
            "accept" if at is None else sheet.spelling((line, cells), at).text for at in places
        )
        image, tag, answer = from_text(image), from_text(tag.strip()), answer.strip().lower()
        if any(cells[len(sheet.header) :]):
            raise InputError(f"{path}, line {line}: there are more cells than columns.")
        if not (answer and collect.tidy(tag)):
            continue
        if answer not in _KINDS:
            raise InputError(
                f"{path}, line {line}: the decision {answer!r} is not accept or reject."
            )
        answers.append(Answer(image, collect.tidy(tag), _KINDS[answer]))
    if sheet.rows and not text.endswith(("\n", "\r")):
        (line, cells), last = sheet.rows[-1], text.splitlines()[-1]
        key = collect.tag_key(from_text(cells[-1]))
        is_short = len(next(csv.reader([last], delimiter=sheet.separator))) < len(sheet.header)
        is_start = places[1] == len(cells) - 1 and any(x.startswith(key) for x in known)
        if is_short or (key and is_start and key not in known):
            raise InputError(
                f"{path} seems to be cut short in line {line}; save it again, or if that line is "
                "whole, end it with a line break."
            )
    return answers


def _decisions(sheet: spreadsheets.Sheet, path: Path) -> int | None:
    """The place of the column `decision`, or of the one other column that plainly is it."""
    if (place := sheet.find(["decision"], path)) is not None:
        return place
    suspects = {}
    for place, name in enumerate(sheet.columns):
        values = {cells[place].lower() for _, cells in sheet.rows} - {""}
        if name not in ("image", "tag") and (name in _DECISION_NAMES or values & _REFUSALS):
            suspects[place] = name not in _KINDS and values <= _KINDS.keys()
    if suspects and list(suspects.values()) != [True]:
        raise InputError(
            f"The column `{sheet.header[min(suspects)]}` of {path} seems to hold decisions; name "
            "it `decision`, with accept or reject in each row, or delete it."
        )
    return min(suspects, default=None)
