"""Making a Collection from lists of tag names."""

import collections
import functools
import itertools
import os
import re
import stat
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tagjax import types
from tagjax.errors import InputError
from tagjax.io import texts

MAX_BYTES = 2 << 30
# Control characters and the like, which XML cannot hold.
_UNWRITABLE = re.compile("[\0-\x1f\x7f\ud800-\udfff\ufeff\ufffe\uffff]")


@functools.lru_cache(1 << 16)
def tidy(name: str) -> str:
    """A tag's normal form: Unicode NFC, with single spaces and none around it."""
    return " ".join(unicodedata.normalize("NFC", _UNWRITABLE.sub(" ", name)).split())


@functools.lru_cache(1 << 16)
def tag_key(name: str) -> str:
    """A tag's identity, which ignores letter case, spacing and Unicode composition."""
    return unicodedata.normalize("NFC", tidy(name).casefold())


def lacking(known: Iterable[str], tags: Iterable[str]) -> list[str]:
    """Those of `tags` that are not among `known` in any spelling, once each."""
    seen, new = set(map(tag_key, known)), []
    for tag in tags:
        if tag_key(tag) not in seen:
            seen.add(tag_key(tag))
            new.append(tag)
    return new


def collect(
    tagged: Mapping[str, Iterable[str]],
    load: Callable[[str], bytes],
    classes: Sequence[str] = (),
    **fields: Any,
) -> types.Collection:
    """A Collection of the images in `tagged`, in its order.

    The vocabulary is the `classes`, and then the other tags, sorted. Letter case, spacing and
    Unicode composition do not split a tag; its commonest spelling wins.
    """
    lists = [x if isinstance(x, list) else list(x) for x in tagged.values()]
    names = list(itertools.chain.from_iterable(lists))
    uses = collections.Counter(names)
    spellings = collections.defaultdict[str, collections.Counter[str]](collections.Counter)
    for name, count in uses.items():
        spellings[tag_key(name)][tidy(name)] += count
    vocabulary = {tag_key(name): tidy(name) for name in lacking((), classes)}
    for key in sorted(spellings):
        vocabulary.setdefault(key, spellings[key].most_common(1)[0][0])
    vocabulary.pop("", None)
    places = {key: place for place, key in enumerate(vocabulary)}
    column_of = {name: places.get(tag_key(name), -1) for name in uses}
    columns = np.fromiter(map(column_of.__getitem__, names), np.int32, len(names))
    rows = np.repeat(np.arange(len(lists)), np.fromiter(map(len, lists), int, len(lists)))
    shape = len(tagged), len(vocabulary)
    tags = types.tags_from_pairs(rows[columns >= 0], columns[columns >= 0], shape)
    return types.Collection(tuple(tagged), tags, tuple(vocabulary.values()), load, **fields)


def loader(folder: Path) -> Callable[[str], bytes]:
    """Reads files by their path relative to `folder`."""
    return functools.partial(_read_under, folder.absolute())


def _read_under(folder: Path, name: str) -> bytes:
    return read_file(folder / name)


def read_file(path: Path, limit: int = MAX_BYTES) -> bytes:
    """The bytes of a regular file of at most `limit` bytes; anything else is an `InputError`."""
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):  # A pipe would never end.
            raise InputError(f"{path} is not a plain file.")
        if status.st_size > limit:
            raise InputError(f"{path} is larger than the limit of {limit >> 20} MiB.")
        with path.open("rb", buffering=0) as file:
            return file.readall()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error


def read_text(path: Path) -> str:
    """A file's text, as editors and spreadsheets save it."""
    return texts.read(read_file(path), path)


def is_file(path: Path) -> bool:
    """Whether `path` is a file; False, with no error, if it cannot be looked at."""
    return os.path.isfile(path)  # noqa: PTH113
