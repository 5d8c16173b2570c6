"""Making a Collection from lists of tag names."""

import collections
import functools
import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import charset_normalizer

from tagjax import types
from tagjax.errors import InputError

# Control characters and the like, which XML cannot hold.
_UNWRITABLE = re.compile("[\0-\x1f\x7f\ud800-\udfff\ufeff\ufffe\uffff]")


@functools.lru_cache(1 << 16)
def tidy(name: str) -> str:
    """A tag as it is kept and written: composed, with single spaces and none around it."""
    return " ".join(unicodedata.normalize("NFC", _UNWRITABLE.sub(" ", name)).split())


@functools.lru_cache(1 << 16)
def tag_key(name: str) -> str:
    """What the spellings of one tag have in common."""
    return unicodedata.normalize("NFC", tidy(name).casefold())


def collect(
    tagged: Mapping[str, Iterable[str]], load: Callable[[str], bytes], **fields: Any
) -> types.Collection:
    """A Collection of the images in `tagged`, in its order, with a sorted vocabulary.

    Letter case, spacing and Unicode composition do not split a tag; its commonest spelling wins.
    """
    spellings: dict[str, collections.Counter[str]] = collections.defaultdict(collections.Counter)
    rows, keys = [], []
    for row, names in enumerate(tagged.values()):
        for name in names:
            if spelling := tidy(name):
                key = tag_key(spelling)
                spellings[key][spelling] += 1
                rows.append(row)
                keys.append(key)
    column = {key: index for index, key in enumerate(sorted(spellings))}
    tags = types.tags_from_pairs(rows, [column[key] for key in keys], (len(tagged), len(column)))
    vocabulary = tuple(spellings[key].most_common(1)[0][0] for key in column)
    return types.Collection(tuple(tagged), tags, vocabulary, load, **fields)


def loader(folder: Path) -> Callable[[str], bytes]:
    """Reads files by their path relative to `folder`."""
    return functools.partial(read_bytes, folder.absolute())


def read_bytes(folder: Path, name: str) -> bytes:
    try:
        return (folder / name).read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {folder / name}: {error.strerror}.") from error


def read_text(path: Path) -> str:
    """A file's text, as editors and spreadsheets save it: UTF-8, UTF-16 or Windows-1252."""
    match = charset_normalizer.from_bytes(
        read_bytes(path.parent, path.name),
        cp_isolation=["utf_8", "utf_16", "utf_32", "cp1252"],
        threshold=1.0,
    ).best()
    if match is None:
        raise InputError(f"{path} is not text in UTF-8, UTF-16 or Windows-1252; save it as UTF-8.")
    return str(match).lstrip("\ufeff")
