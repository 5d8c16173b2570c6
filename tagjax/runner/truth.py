"""Reading a table of complete tags, and matching it with a collection."""

import contextlib
import warnings
from pathlib import Path

import numpy as np

from tagjax import types
from tagjax.errors import InputError
from tagjax.evaluation.protocols import Truth
from tagjax.io import collect, layouts, raw_tags, sources, splits
from tagjax.io.tables import reading


def read(
    table: str,
    source: str,
    collection: types.Collection,
    layout: layouts.Layout = layouts.DEFAULT,
    stem: raw_tags.Stemmer | None = None,
) -> Truth:
    """The truth in the file `table` or of `source`, for the collection's images and tags."""
    return match(load(table, source, layout, stem), collection)


def load(
    table: str, source: str, layout: layouts.Layout, stem: raw_tags.Stemmer | None
) -> types.Collection:
    """The complete tags in the file `table`, or if that is empty, those that `source` comes with.

    `stem` is what the source's tags went through, if anything.
    """
    if not table and source not in sources.TRUTHS:
        raise InputError(
            f"This protocol needs complete tags to measure against, and {source} comes with "
            "none; name a tag table with --config.truth=FILE."
        )
    path = Path(table).expanduser() if table else sources.TRUTHS[source]()
    if not collect.is_file(path):
        raise InputError(f"The truth {path} is not a file; it must be a tag table.")
    complete = _read_table(path, layout)
    for problem in complete.problems:
        warnings.warn(problem, stacklevel=1)
    return raw_tags.stemmed(complete, stem) if stem else complete


def match(complete: types.Collection, collection: types.Collection) -> Truth:
    """Images are matched by name, and tags by spelling. What the collection lacks is dropped."""
    row_of = {name: row for row, name in enumerate(collection.images)}
    rows = np.array([row_of.get(name, -1) for name in complete.images], int)
    covered = set(map(collect.tag_key, complete.vocabulary))
    columns = np.flatnonzero([collect.tag_key(tag) in covered for tag in collection.vocabulary])
    if (rows < 0).all():
        raise InputError(
            f"The truth names no image of the source: it has {complete.images[0]!r}, where the "
            f"source has names such as {collection.images[0]!r}."
        )
    if not len(columns):
        raise InputError("The truth has no tag in common with the source.")
    tags = splits.in_vocabulary(complete, collection.vocabulary).tags
    return Truth(rows[rows >= 0], columns, tags[rows >= 0])


def _read_table(path: Path, layout: layouts.Layout) -> types.Collection:
    """The layout may be meant for the source alone, so it counts only if the truth needs one."""
    if any(layout):
        with contextlib.suppress(InputError):
            if not (plain := reading.read_table(path)).problems:
                return plain
    return reading.read_table(path, layout)
