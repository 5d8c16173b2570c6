"""Reading a collection's images and tags."""

import os
import warnings
from collections.abc import Sequence
from typing import Any

from tagjax.io import layouts, sources, splits
from tagjax.types import Collection


def read(
    source: Any,
    *,
    tag_separator: str | None = None,
    image_column: str | None = None,
    tags_column: str | None = None,
    image_root: str | os.PathLike[str] | None = None,
    vocabulary: Sequence[str] | None = None,
) -> Collection:
    """Reads the names and tags of some images. It decodes none.

    It warns of every file that it skips, and of a table that can be read in two ways.

    Args:
        source: A benchmark's name, "tfds:NAME:LABEL_KEY", a folder of images, a tag table's file,
            a pandas or Polars frame, an Arrow table, or a Hugging Face `Dataset` or `DatasetDict`.
            A name wins over a folder that is called the same; "./sample" means the folder.
        tag_separator: The text between the tags in a table's cell, in place of ";". In a folder,
            every keyword is split at it.
        image_column: The table's column, or JSON key, that names the images.
        tags_column: The one that holds the tags, or several with commas.
        image_root: The folder in which to look for a table's images, at any depth. The table may
            then name them by ids, with no suffix or folder.
        vocabulary: The tags to have as columns, in this order, such as another collection's.
            Any other tag is left out, with a warning.
    """
    layout = layouts.of([tag_separator, image_column, tags_column, image_root])
    collection = sources.read(source, layout)
    if vocabulary is not None:
        collection = splits.in_vocabulary(collection, vocabulary)
    for problem in collection.problems:
        warnings.warn(problem, stacklevel=2)
    return collection
