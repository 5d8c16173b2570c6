"""Features already computed, by the image's pixels or by the word.

There is one SQLite database for each recipe (weights, preprocessing and decoder), so a change to
any of them starts another.
"""

import contextlib
import hashlib
import re
from collections.abc import Iterator, Sequence

import numpy as np

from tagjax.io import files
from tagjax.io.storage import databases

FORMAT_VERSION = 1


def key(data: bytes) -> bytes:
    """The cache key of some bytes: their SHA-256."""
    return hashlib.sha256(data).digest()


class FeatureCache:
    """Float32 feature vectors by `key`."""

    def __init__(self, table: databases.Table):
        self._table = table

    def get(self, key: bytes) -> np.ndarray | None:
        """An image's features [dim], or None."""
        value = self._table.get(key)
        return None if value is None else np.frombuffer(value, "<f4")

    def put(self, keys: Sequence[bytes], features: np.ndarray) -> None:
        """Stores `features` [len(keys), dim]."""
        for key, row in zip(keys, features.astype("<f4"), strict=True):
            self._table.put(key, row.tobytes())


@contextlib.contextmanager
def open_cache(backbone: str, recipe: str) -> Iterator[FeatureCache]:
    """The cache of a backbone. `recipe` identifies everything that its features depend on."""
    stem = re.sub(r"[^\w.-]", "-", backbone)  # One from the hub has a colon and a slash.
    name = f"{stem}-{key(recipe.encode()).hex()[:16]}.v{FORMAT_VERSION}.sqlite"
    with databases.open_tables(files.cache_folder() / "features" / name, "features") as (table,):
        yield FeatureCache(table)
