"""Reading a collection's image files in parallel, and recording those that cannot be read."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TypeVar

import numpy as np
from PIL import Image

from tagjax.api.progress import interleaved, progress
from tagjax.backbones import Preprocessing
from tagjax.errors import InputError
from tagjax.io.photos import decoders, fingerprints, images
from tagjax.io.storage import feature_cache
from tagjax.numerics import batching

T = TypeVar("T")
U = TypeVar("U")
File = tuple[str, bytes | None]  # Its name, and its bytes if they have been read.
_MAX_QUEUED_BYTES = 64 << 20  # A larger file is read again, as four a core may be in the queues.


class ImageReader:
    """Reads image files by name, on all cores.

    Attributes:
        digests: `Fingerprint.file` of each file read so far.
        cache_keys: The key of each of them in the caches. It changes with a file's pixels,
            orientation and decoder, and not with its other metadata.
        problems: The error of each file that could not be read. Results leave these files out.
    """

    def __init__(self, load: Callable[[str], bytes]):
        self._load, self.digests = load, dict[str, bytes]()
        self.problems: dict[str, InputError] = {}
        self.cache_keys: dict[str, bytes] = {}

    def pixels(
        self, names: Iterable[str], preprocessing: Preprocessing
    ) -> Iterator[tuple[str, np.ndarray]]:
        """Each image's name and its pixels as a backbone takes them, uint8 [height, width, 3]."""
        files = ((name, None) for name in names)
        return self.decode(files, preprocessing.longest_side, preprocessing.resize)

    def decode_missing(
        self,
        names: Sequence[str],
        is_missing: Callable[[str], bool],
        side: int,
        prepare: Callable[[Image.Image], T],
        title: str,
    ) -> Iterator[tuple[str, T]]:
        """As `decode`, for the images that a cache lacks, in no fixed order. A file is read once.

        `is_missing(name)` is called once for each readable file, on this thread, as soon as it
        is in `cache_keys`. `title` is that of the progress bar.
        """

        def read(name: str, _: None) -> tuple[fingerprints.Fingerprint | None, bytes | None]:
            if name in self.digests:
                return None, None
            data = self._load(name)
            return fingerprints.take(data), data if len(data) <= _MAX_QUEUED_BYTES else None

        def missing(waiting: Iterable[str]) -> Iterator[File]:
            for name, (fingerprint, data) in self._map(read, ((x, None) for x in waiting)):
                if fingerprint:
                    self.record_fingerprints({name: fingerprint})
                    if name in self.problems or not is_missing(name):
                        continue
                yield name, data

        readable = (name for name in dict.fromkeys(names) if name not in self.problems)
        waiting = [name for name in readable if name not in self.digests or is_missing(name)]
        return self.decode(missing(progress(interleaved(waiting), title)), side, prepare)

    def share_problem(self, name: str, copy: str) -> None:
        """Records any failure of `name` for `copy` too, which has the same pixels."""
        if error := self.problems.get(name):
            self.record_problem(copy, type(error)(str(error).replace(name, copy, 1)))

    def raise_problems(self, count: int) -> None:
        """Raises an `InputError` if any of the `count` images could not be read."""
        if self.problems:
            first = (self.problems[name] for name in sorted(self.problems)[:5])
            shown = " ".join(f"{str(each).rstrip('.')}." for each in first)
            raise InputError(f"{len(self.problems)} of {count} images cannot be read. {shown}")

    def record_fingerprints(self, taken: Mapping[str, fingerprints.Fingerprint]) -> None:
        """Called once some files' fingerprints are known, by name. A subclass may cache them."""
        for name, fingerprint in taken.items():
            self.digests[name], self.cache_keys[name] = fingerprint.file, _key(name, fingerprint)

    def record_problem(self, name: str, error: InputError) -> None:
        """Called when a file cannot be read. A subclass may cache the failure."""
        self.problems[name] = error

    def decode(
        self, files: Iterable[File], side: int, prepare: Callable[[Image.Image], T]
    ) -> Iterator[tuple[str, T]]:
        """Each image's name and `prepare(image)`. `side` is the smallest size worth decoding."""

        def decode_one(name: str, data: bytes | None) -> T:
            if data is None:
                data = self._load(name)
                key = self.cache_keys.get(name)
                if key and key != _key(name, fingerprints.take(data)):
                    raise InputError(f"{name} changed while it was being read.")
            try:
                return prepare(images.decode(data, name, side))
            except InputError as error:
                if isinstance(error.__cause__, MemoryError):  # No fault of the file.
                    raise
                raise UndecodableError(error) from error

        return self._map(decode_one, files)

    def _map(
        self, function: Callable[[str, U], T], files: Iterable[tuple[str, U]]
    ) -> Iterator[tuple[str, T]]:
        def attempt(file: tuple[str, U]) -> tuple[str, T | InputError]:
            name, data = file
            try:
                return name, function(name, data)
            except InputError as error:
                return name, type(error)(str(error))  # Its traceback would hold the pixels.

        for name, result in batching.parallel_map(attempt, files):
            if isinstance(result, InputError):
                self.record_problem(name, result)
            else:
                yield name, result


def _key(name: str, fingerprint: fingerprints.Fingerprint) -> bytes:
    return feature_cache.key(fingerprint.pixels + fingerprint.orientation + decoders.series(name))


class UndecodableError(InputError):
    """A failure that lasts as long as the file's content does."""
