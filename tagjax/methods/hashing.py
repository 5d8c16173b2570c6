"""Random numbers that depend on an image's or a tag's content, and not on its position."""

import zlib
from collections.abc import Iterable

import numpy as np

from tagjax.methods.contract import Query, Training


def tag_keys(training: Training) -> np.ndarray:
    """A random uint32 [n] for each tag, from its name."""
    names = [name.encode(errors="backslashreplace") for name in training.vocabulary]
    return np.array([zlib.crc32(name) for name in names], np.uint32)


def image_keys(training: Training, query: Query | None = None) -> np.ndarray:
    """A random uint32 for each training image, or each of a `query`'s.

    It comes from the seed and the image's features, or else its tags.
    """
    features, tags = training[:2] if query is None else query[:2]
    if features:
        contents: Iterable[np.ndarray] = next(iter(features.values())).view(
            np.ndarray
        )  # A memmap's rows are slow.
    else:
        contents = map(np.sort, np.split(tag_keys(training)[tags.indices], tags.indptr[1:-1]))
    seed = training.seed % (1 << 32)
    return scramble(np.array([zlib.crc32(row.tobytes(), seed) for row in contents], np.uint32))


def scramble(x: np.ndarray) -> np.ndarray:
    """MurmurHash3's finaliser, which makes related uint32s look independent."""
    for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35)):
        x = (x ^ (x >> shift)) * np.uint32(factor)
    return x ^ (x >> 16)
