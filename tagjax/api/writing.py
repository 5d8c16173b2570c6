"""Writing a table again, with other tags."""

import os
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from tagjax import types
from tagjax.errors import InputError
from tagjax.io import files
from tagjax.io.tables import writing
from tagjax.types import Collection, Suggestions, Tags, TagsLike

if TYPE_CHECKING:
    from tagjax.api.model import Model


def write(
    collection: Collection,
    tags: TagsLike | Suggestions,
    path: str | os.PathLike[str] | None = None,
    *,
    model: "Model | None" = None,
    include_test: bool = False,
) -> Any:
    """Gives the source again in its own form, with only its tags changed. It is never overwritten.

    Args:
        collection: What `read` returned. A folder or a benchmark gives a table of image and tags.
        tags: The tags that its images are to have, as zeros and ones [m, n], or `Suggestions` to
            add to those that they have. A tag that is not in its vocabulary stays as it is.
        path: The file to write, with the source's suffix, or .csv, .tsv or .jsonl; for a frame,
            also .parquet. NAME.changes.csv is written beside it. Without it, a frame or a data set
            is returned as a new one of its kind.
        model: A calibrated model of the collection's images, for that list. It gives each change's
            confidence, and says that a person decided those that `update` was told of, and nobody
            the rest. Without it, they are all the caller's.
        include_test: Change the images of a test split too.
    """
    if not isinstance(collection, Collection):
        raise InputError(f"write takes what tagjax.read returns, not {type(collection).__name__}.")
    confidences = None
    if isinstance(tags, Suggestions):
        confidences = _for_all(tags, collection)
        pairs = confidences.tocoo()
        tags = types.tags_from_pairs(pairs.row, pairs.col, pairs.shape)
    wanted = types.as_tags(tags)
    types.check_same("images", collection=len(collection), tags=wanted.shape[0])
    types.check_same("tags", collection=len(collection.vocabulary), tags=wanted.shape[1])
    wanted = wanted if confidences is None else wanted.maximum(collection.tags)
    rows, columns, signs = _differences(collection, wanted, include_test)
    about: Any = [None] * len(rows), ["caller"] * len(rows)
    if model is not None:
        about = _judged(model, collection, rows, columns)
    elif confidences is not None and len(rows):
        about = confidences[rows, columns].tolist(), about[1]
    changes = [
        writing.Change(collection.images[row], collection.vocabulary[column], sign > 0, *rest)
        for row, column, sign, *rest in zip(rows, columns, signs, *about, strict=True)
    ]
    contents = collection.contents() if collection.contents else None
    if path is None:
        if contents is None or contents.table.suffix:
            raise InputError("Give a path to write to; only a frame or a data set needs none.")
        return writing.rewritten(contents, changes)
    path = Path(path).expanduser()
    source = Path(contents.table.name) if contents and contents.table.suffix else None
    for each in (path, writing.change_list_path(path)):
        if source and each.exists() and each.samefile(source):
            raise InputError(f"{each} is the source, which is never overwritten; choose another.")
    if not (suffix := path.suffix.lower() or (contents and contents.table.suffix)):
        raise InputError(f"{path} needs a suffix, such as .csv.")
    data = (
        writing.rewritten(contents, changes, suffix)
        if contents
        else writing.plain(collection, changes, suffix)
    )
    with files.writing(writing.change_list_path(path)) as listing, files.writing(path) as file:
        file.write(data)
        listing.write(writing.change_list(changes, contents.ids if contents else {}))
    return None


def _for_all(suggestions: Suggestions, collection: Collection) -> sparse.csr_array:
    """The suggestions' scores, in the rows of their images if they are for some of them."""
    unnamed = tuple(map(str, range(len(collection.vocabulary))))
    if tuple(suggestions.vocabulary) not in ((), unnamed, collection.vocabulary):
        raise InputError("The suggestions are in another vocabulary; read the source with theirs.")
    scores = suggestions.matrix(len(collection.vocabulary))
    if suggestions.rows is None:
        return scores
    if suggestions.collection and suggestions.collection.images != collection.images:
        raise InputError("The suggestions are for another collection's images.")
    pairs, size = scores.tocoo(), max(len(collection), suggestions.rows.max(initial=-1) + 1)
    places = suggestions.rows[pairs.row], pairs.col
    return sparse.csr_array((pairs.data, places), shape=(size, scores.shape[1]))


def _differences(
    collection: Collection, wanted: Tags, include_test: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The rows and the columns of the changes, and 1 for each addition or -1 for a removal."""
    found = (wanted - collection.tags).tocoo()
    is_made = np.ones(found.nnz, bool)
    if collection.test is not None and not include_test:
        is_made = ~collection.test[found.row]
        if not is_made.all():
            warnings.warn(
                f"Left out {np.sum(~is_made):,} of the changes, as they are to the test split; "
                "include_test=True makes them.",
                stacklevel=3,
            )
    return found.row[is_made], found.col[is_made], found.data[is_made]


def _judged(
    model: "Model", collection: Collection, rows: np.ndarray, columns: np.ndarray
) -> tuple[list[float], list[str]]:
    """The model's confidence in each pair, and who decided it."""
    from tagjax.api import answers, prediction  # They load JAX, which writing does not need.

    types.check_same("images", collection=len(collection), model=model.tags.shape[0])
    if not model.calibrated or model.vocabulary != collection.vocabulary:
        raise InputError("model must be calibrated, and have the collection's vocabulary.")
    some, places = np.unique(rows, return_inverse=True)
    scores = prediction.score(model, rows=some)[places, columns].tolist()
    doubts = {(row, tag): x for row, tag, x in zip(*answers.doubtful(model), strict=True)}
    answered = set(zip(*model.answers[:2], strict=True)) if model.answers else set()
    pairs = list(zip(rows, columns, strict=True))
    return (
        [float(doubts.get(pair, score)) for pair, score in zip(pairs, scores, strict=True)],
        ["person" if pair in answered else "unattended" for pair in pairs],
    )
