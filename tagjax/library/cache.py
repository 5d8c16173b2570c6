"""What can be computed again of a library: what is known of its files, and its model's folder.

The first is in one SQLite database of tables from bytes to bytes. An image has the same key
there as in the cache of features.
"""

import contextlib
import functools
import hashlib
import io
import os
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from tagjax.errors import InputError
from tagjax.io import collect, files
from tagjax.io.photos import context, decoders, fingerprints, images
from tagjax.io.photos.fingerprints import Fingerprint
from tagjax.io.storage import databases, feature_cache

FORMAT_VERSION = 1
# FAT keeps times to two seconds, so a file that is younger could change again and keep its stamp.
SETTLED_AFTER = 2.0
THUMBNAIL_SIDE, _QUALITY = 320, 75
_RECIPE = repr(("JPEG", THUMBNAIL_SIDE, _QUALITY, images.DECODER_VERSION)).encode()
_FACTS = repr((context.FACTS_VERSION, images.DECODER_VERSION)).encode()
_ALIKE = 0.9  # The correlation, at 16 by 16 pixels, from which two images are one picture.


class ImageCache(NamedTuple):
    """The database's tables."""

    fingerprints: databases.Table  # A file's stamp and place -> its fingerprint, joined.
    thumbnails: databases.Table  # The thumbnails' recipe and a key -> a JPEG file.
    failures: databases.Table  # The decoders, a file's digest and name -> why it cannot be decoded.
    facts: databases.Table  # Their recipe and a key -> `context.pixel_facts`, a byte each.

    def thumbnail(self, key: bytes) -> bytes | None:
        """The JPEG thumbnail of the image with this key, if there is one."""
        return self.thumbnails.get(_RECIPE + key)

    def pixel_facts(self, keys: Iterable[bytes]) -> dict[bytes, bytes]:
        """Those of the images with these keys that have any."""
        found = self.facts.get_all(_FACTS + key for key in keys)
        return {key.removeprefix(_FACTS): facts for key, facts in found.items()}

    def put(self, key: bytes, thumbnail: bytes, facts: bytes) -> None:
        """Stores the result of `summarize`."""
        self.thumbnails.put(_RECIPE + key, thumbnail)
        self.facts.put(_FACTS + key, facts)


@contextlib.contextmanager
def open_cache() -> Iterator[ImageCache]:
    """Opens the user's image cache. What was put in it is kept however the block ends."""
    path = files.cache_folder() / f"pictures.v{FORMAT_VERSION}.sqlite"
    with databases.open_tables(path, *ImageCache._fields) as tables:
        yield ImageCache(*tables)


def model_folder(key: str) -> Path:
    """Where the model of the catalogue with this key is kept, for this user alone."""
    files.make_folder(files.cache_folder() / "models").chmod(0o700)
    return files.cache_folder() / "models" / key


def stamp(path: str | Path) -> str:
    """A file's number, size, mtime and ctime, or "" if there is no such file.

    Some programs keep a file's size and set its mtime back; ctime still tells. A renamed file keeps
    the first three. A stamp that ends in "?" is too young to be trusted.
    """
    try:
        status = os.stat(path)  # noqa: PTH116
    except (OSError, ValueError):
        return ""
    is_young = abs(time.time() - max(status.st_mtime, status.st_ctime)) < SETTLED_AFTER
    times = f"{status.st_mtime_ns} {status.st_ctime_ns}"
    return f"{status.st_ino} {status.st_size} {times}{'?' * is_young}"


def fingerprint_keys(path: Path, file_stamp: str) -> list[bytes]:
    """A file's keys among the fingerprints.

    One has the path, as a memory card numbers its files anew. The other has the file's number, and
    outlasts the renaming of a folder.
    """
    if not file_stamp or file_stamp.endswith("?"):
        return []
    number, state = file_stamp.split(" ", 1)
    places = [path] if number == "0" else [path, f"{number} {path.name}"]
    return [
        feature_cache.key(os.fsencode(f"{images.DECODER_VERSION} {state} {place}"))
        for place in places
    ]


def take_fingerprint(path: Path) -> bytes:
    """A file's `Fingerprint`, joined, or nothing if it cannot be read."""
    with contextlib.suppress(InputError):
        return b"".join(fingerprints.take(collect.read_file(path)))
    return b""


def split(fingerprint: bytes) -> Fingerprint:
    """The fields of a joined fingerprint."""
    return Fingerprint(fingerprint[:32], fingerprint[32:64], fingerprint[64:])


def digest_of(fingerprint: bytes) -> str:
    """What the catalogue knows an image by."""
    return fingerprint[32:48].hex()


def summarize(image: Image.Image) -> tuple[bytes, bytes]:
    """Shrinks `image`, and returns it as a JPEG file, and the facts of its pixels."""
    image.thumbnail((THUMBNAIL_SIDE, THUMBNAIL_SIDE))
    image.save(encoded := io.BytesIO(), "JPEG", quality=_QUALITY)  # Ten times as fast as WebP.
    return encoded.getvalue(), bytes(context.pixel_facts(image))


def looks_the_same(path: Path, earlier: bytes) -> bool:
    """Whether a file shows the same picture as the thumbnail of its `earlier` fingerprint."""
    with open_cache() as cache:
        thumbnail = cache.thumbnail(feature_cache.key(earlier[32:] + decoders.series(path.name)))
    if not thumbnail:
        return False
    try:
        now = images.decode(collect.read_file(path), path.name, THUMBNAIL_SIDE)
    except InputError:
        return False
    before, after = (
        (pixels := np.asarray(x.convert("L").resize((16, 16)), float).ravel()) - pixels.mean()
        for x in (Image.open(io.BytesIO(thumbnail)), now)
    )
    return bool(before @ after > _ALIKE * np.linalg.norm(before) * np.linalg.norm(after))


@functools.cache
def code_digest() -> str:
    """What changes with tagjax's code or its decoders, and so makes their results stale."""
    code = (path.read_bytes() for path in sorted(Path(__file__).parents[1].rglob("*.py")))
    return hashlib.sha256(b"".join([*code, decoders.exact()])).hexdigest()[:16]
