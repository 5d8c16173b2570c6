"""What a model is to learn from: the owner's tags and answers, as arrays over one vocabulary."""

import collections
import dataclasses
import warnings
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from tagjax import types
from tagjax.errors import InputError
from tagjax.io import collect
from tagjax.library import tag_lists
from tagjax.library.catalogue.library import Library
from tagjax.library.catalogue.records import Image, Pair
from tagjax.library.catalogue.state import ACCEPTED, State
from tagjax.library.learning import places, vocabulary


@dataclasses.dataclass(frozen=True, eq=False)
class Supervision:
    """The tags and answers of m images. Merged tags share one of the n columns.

    Attributes:
        rows: The row of each image's id.
        vocabulary: The library's tags, and then those that only an answer or a flag names.
        columns: The column of each tag's key, merged ones included.
        given: The tags that a person put in the files, [m, n]. One that tagjax wrote is an answer
            if a person saw it, and otherwise teaches nothing.
        absent: The pairs that the source's table says do not fit, [m, n].
        in_files: For each column, the rows whose files have the tag, whoever put it there.
        answers: For each column, the kind of answer on each row, the oldest first.
        finished: The images that get no suggestions, as they are finished or out of scope, [m].
        ignored: The columns that are never suggested.
        tested: The rows of a table's test split, whose tags and answers teach nothing.
    """

    rows: Mapping[int, int]
    vocabulary: list[str]
    columns: dict[str, int]
    given: types.Tags
    absent: types.Tags
    in_files: list[np.ndarray]
    answers: Mapping[int, Mapping[int, str]]
    finished: np.ndarray
    ignored: frozenset[int]
    tested: frozenset[int] = frozenset()

    def is_open(self, column: int) -> np.ndarray:
        """Whether the tag may be suggested for each image, [m]."""
        mask = ~self.finished
        mask[self.in_files[column]] = False
        if self.absent.nnz:
            mask[self.absent[:, [column]].nonzero()[0]] = False
        mask[list(self.answers.get(column, ()))] = False
        return mask

    def taught(self, column: int) -> dict[int, bool]:
        """Whether the tag fits, for each image that was looked at. Bulk accepts were not."""
        answers = (x for x in self.answers.get(column, {}).items() if x[0] not in self.tested)
        return {row: kind == "yes" for row, kind in answers if kind in ("yes", "no")}

    def answered(self, kind: str) -> types.Tags:
        """The pairs [m, n] with one kind of answer."""
        cells = ((x, tag) for tag, rows in self.answers.items() for x in rows if rows[x] == kind)
        return _matrix((x for x in cells if x[0] not in self.tested), self.given.shape)

    def with_answers(self, pairs: Iterable[Pair], state: State) -> "Supervision | None":
        """This with the answers that `state` now has on `pairs`, sharing all its other columns.

        It is None if more would change: the vocabulary, or the tags that a person gave.
        """
        changed: dict[int, dict[int, str]] = {}
        for image, key in pairs:
            row, column = self.rows.get(image), self.columns.get(key)
            if row is None or column is None or row in self.in_files[column]:
                return None
            if column not in changed:
                changed[column] = dict(self.answers.get(column, {}))
            changed[column].pop(row, None)
            if answer := state.answers.get((image, key)):
                changed[column][row] = answer.kind
        return dataclasses.replace(self, answers={**self.answers, **changed})


def build(
    library: Library,
    images: Sequence[Image],
    more: Iterable[str] = (),
    without: Iterable[str] = (),
    proposed: Iterable[str] | None = None,
) -> Supervision:
    """The supervision of some images. `more` tags get columns, and the keys `without` get none.

    So do the starter's tags that are `proposed`, which by default are the last run's.
    """
    state, left_out = library.state, {*library.excluded, *without}
    if library.is_folder:
        left_out |= tag_lists.redundant_leaves(library.in_source)
    accepted = dict.fromkeys(x.tag for x in state.answers.values() if x.kind in ACCEPTED)
    offered = [*tag_lists.split(library.settings.new_tags), *more, *vocabulary.listed(library)]
    offered += library.catalogue.facts().outcome.proposed if proposed is None else proposed
    names = [*library.collection.vocabulary, *offered]
    # What --places took from GPS is not to be guessed from looks.
    if by_gps := set(filter(places.is_one, map(collect.tag_key, (*names, *accepted)))):
        chosen = map(collect.tag_key, (*offered, *state.new_tags, *state.merges.values()))
        left_out |= by_gps.difference(chosen, (key for _, key in library.given))
    spellings: dict[str, str] = {}
    for name in (*names, *state.new_tags.values(), *accepted, *state.merges.values()):
        if (key := collect.tag_key(name)) not in left_out and key not in state.merges:
            spellings.setdefault(key, name)
    columns = {key: column for column, key in enumerate(spellings)}
    columns |= {key: columns[state.key(key)] for key in state.merges if state.key(key) in columns}
    rows = {image.id: row for row, image in enumerate(images)}

    def matrix(pairs: Iterable[Pair]) -> types.Tags:
        cells = ((rows[image], columns[x]) for image, x in pairs if image in rows and x in columns)
        return _matrix(cells, (len(rows), len(spellings)))

    refused = {pair for pair, answer in state.answers.items() if answer.kind == "no"}
    given, absent = library.merged(library.given) - refused, library.merged(library.absent)
    if tested := library.tested:
        given, absent = ({pair for pair in x if pair[0] not in tested} for x in (given, absent))
    answers: dict[int, dict[int, str]] = collections.defaultdict(dict)
    for (image, key), answer in state.answers.items():
        if image in rows and key in columns and (image, key) not in given:
            answers[columns[key]][rows[image]] = answer.kind
    by_tag = matrix(library.in_files).tocsc()
    return Supervision(
        rows,
        list(spellings.values()),
        columns,
        matrix(given),
        matrix(absent - given),
        np.split(by_tag.indices, by_tag.indptr[1:-1]),
        dict(answers),
        np.array([x.id in state.finished or x.id not in library.in_scope for x in images]),
        frozenset(column for column, key in enumerate(spellings) if key in state.ignored),
        frozenset(rows[image] for image in tested if image in rows),
    )


def check(library: Library, model_tags: Sequence[str] = (), needs_tags: bool = False) -> None:
    """Warns of a pattern in --ignore_tags that matches nothing, and refuses to ignore every tag."""
    names, lists = [*library.collection.vocabulary, *model_tags], library.settings.ignore_tags
    for name in tag_lists.split(lists, names):
        if not tag_lists.ignored([f'"{name}"'], names):
            warnings.warn(f"--ignore_tags names {name!r}, which matches no tag.", stacklevel=1)
    has_none = library.excluded.issuperset(library.spellings) and not model_tags
    has_yes = any(answer.kind == "yes" for answer in library.state.answers.values())
    is_offered = library.settings.vocabulary not in ("", "none") and not needs_tags
    if has_none and not (has_yes or is_offered) and (needs_tags or names):
        raise InputError(
            f"No image in {library.source} has a tag{' that is not ignored' * bool(names)}, so "
            "there is nothing to learn from; tag 50 or so first."
        )


def _matrix(cells: Iterable[tuple[int, int]], shape: tuple[int, int]) -> types.Tags:
    rows, columns = np.array(list(cells), int).reshape(-1, 2).T
    return types.tags_from_pairs(rows, columns, shape)
