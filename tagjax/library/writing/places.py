"""What the journal keeps of a changed file, and where that file has gone."""

import contextlib
import functools
import hashlib
import os
import unicodedata
import zlib
from collections.abc import Callable
from pathlib import Path, PurePosixPath

import msgspec

from tagjax.errors import InputError
from tagjax.io.photos import containers, images, sidecars
from tagjax.library.catalogue.library import Library
from tagjax.library.catalogue.records import Change
from tagjax.library.writing import user_files


def is_made(change: Change, data: bytes | None) -> bool:
    """Whether `data` is a file's content after the change."""
    return data is not None and _digest(data) == change.after


def packed(kind: str, before: bytes, after: bytes) -> bytes:
    """`Change.before`. Of a JPEG it has the segments that change, and the digests of the others."""
    if kind == "jpeg":
        stay = set(containers.jpeg_pieces(after))
        pieces = containers.jpeg_pieces(before)
        before = msgspec.msgpack.encode([_digest(x) if x in stay else x for x in pieces])
    return zlib.compress(before)


def earlier(change: Change, saved: bytes | None, now: bytes | None) -> bytes | None:
    """A file before a change, from what was `saved`. A JPEG is empty if `now` lacks a part."""
    if change.kind != "jpeg":
        return saved
    with contextlib.suppress(ValueError, KeyError):
        known = {_digest(piece): piece for piece in containers.jpeg_pieces(now or b"")}
        pieces = msgspec.msgpack.decode(saved or b"")
        return b"".join(known[x] if isinstance(x, str) else x for x in pieces)
    return b""


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


class Finder:
    """Follows each sidecar by its image. A table stays where it was written."""

    def __init__(self, library: Library) -> None:
        self._library, self._root = library, library.root or Path()
        self._names = {image.id: image.name for image in library.images}

    def place(self, change: Change) -> Path | None:
        """Where a change's file is or should be, or None if neither it nor its image is there."""
        if change.image is None:
            return Path(change.name)
        name = self._names.get(change.image)
        beside = self._beside(change, self._root / name) if name else None
        if beside and os.path.lexists(beside):
            return beside
        return self._root / change.name if self._was_left(change) else beside

    def _beside(self, change: Change, now: Path) -> Path:
        """The sidecar's name follows the image's, as `x.xmp` or as `x.jpg.xmp`."""
        name, was = PurePosixPath(change.name).name, PurePosixPath(change.image_name)
        if change.kind == "jpeg" and now.suffix.lower() in images.JPEG_SUFFIXES:
            return now
        for old, new in ((was.name, now.name), (was.stem, now.stem)):
            if was.stem != now.stem and _normal(name).startswith(
                (f"{_normal(old)}.", f"{_normal(old)}_")
            ):
                return now.with_name(new + _normal(name).removeprefix(_normal(old)))
        return now.with_name(name)

    def _was_left(self, change: Change) -> bool:
        """Whether the file is still as it was written, and where, and is not another change's."""
        with contextlib.suppress(InputError):
            data = user_files.current(self._root / change.name)
            return is_made(change, data) and not self._changed_owner(change.name)
        return False

    @functools.cached_property
    def _changed_owner(self) -> Callable[[str], str | None]:
        changed = {x.image for x in self._library.journal} & self._names.keys()
        return sidecars.owner_finder(self._names[image] for image in changed)


def _normal(name: str) -> str:
    return unicodedata.normalize("NFC", name)
