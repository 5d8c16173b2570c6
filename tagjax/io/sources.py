"""From a source's name or path to its Collection."""

import dataclasses
import functools
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tagjax.errors import InputError
from tagjax.io import layouts
from tagjax.io.datasets import corel5k, esp_iapr, mirflickr, sample, tfds, ucmerced
from tagjax.io.photos import context, folders
from tagjax.io.tables import forms, reading
from tagjax.types import Collection

BENCHMARKS: dict[str, Callable[[], Collection]] = {
    "sample": sample.read,
    "corel5k": corel5k.read,
    "espgame": esp_iapr.ESP_GAME.read,
    "iaprtc12": esp_iapr.IAPR_TC12.read,
    "mirflickr": mirflickr.read,
    "ucmerced": ucmerced.read,
}
# The benchmarks that come with a table of complete tags, and where it is.
TRUTHS: dict[str, Callable[[], Path]] = {
    "mirflickr": mirflickr.truth_table,
    "ucmerced": ucmerced.truth_table,
}


def read(source: Any, layout: layouts.Layout = layouts.DEFAULT) -> Collection:
    """As `tagjax.read`, but what it would warn of is only in the collection's `problems`."""
    if isinstance(source, str) and source in BENCHMARKS:
        return BENCHMARKS[source]()
    if isinstance(source, str) and source.startswith(tfds.PREFIX):
        return tfds.read(source)
    if forms.library_of(source):
        root = Path(layout.image_root or "").expanduser()
        return _with_context(reading.read_table(source, layout), root)
    if not isinstance(source, str | os.PathLike):
        raise InputError(
            "A source is a name, a path, a pandas or Polars DataFrame, an Arrow table or a Hugging "
            f"Face Dataset, and not a {type(source).__name__}."
        )
    path = Path(source).expanduser()
    if path.is_dir():
        if layout.image_root:
            raise InputError(f"{path} is a folder, and --image_root is for a table.")
        return _with_context(folders.read_folder(path, layout), path)
    if path.is_file():
        return _with_context(reading.read_table(path, layout), path.parent)
    raise InputError(f"{source} is not a folder, a file or a benchmark ({', '.join(BENCHMARKS)}).")


def locate(source: str | os.PathLike[str]) -> Path | str:
    """A benchmark's name as it is, and a folder or a table by its absolute path."""
    if isinstance(source, str) and (source in BENCHMARKS or source.startswith(tfds.PREFIX)):
        return source
    path = Path(source).expanduser()
    # A table may be a link, and its images are beside the link.
    return path.resolve() if path.is_dir() else path.parent.resolve() / path.name


def root_of(source: Path | str) -> Path | None:
    """The folder that the image names of a located source start from. A benchmark has none."""
    return None if isinstance(source, str) else source if source.is_dir() else source.parent


def _with_context(collection: Collection, root: Path) -> Collection:
    reader = functools.partial(context.read, root.resolve())
    return dataclasses.replace(collection, read_context=reader)
