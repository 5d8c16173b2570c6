"""Approximate neighbours from FAISS, if it is installed, for a large pool on a CPU.

The pool is cut into lists around k-means centres, and a search reads the nearest few lists, at a
byte a value. How many is measured on the pool itself. If good recall takes so many that an exact
search would be as fast, there is no index.
"""

import importlib.util
import math
import threading
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from tagjax.numerics import batching, sharding

SMALLEST_POOL = 30_000
_RECALL = 0.97  # On the sample, to leave a margin over 0.95.
_SAMPLE = 256
_MAX_PROBED = 0.15  # Of the lists.
_BUILDING = threading.Lock()  # So that threads which search one pool build one index.

Exact = Callable[[np.ndarray, np.ndarray, int, np.ndarray], np.ndarray]


class Index(NamedTuple):
    """An inverted-file index whose number of probed lists was tuned for recall."""

    lists: Any  # A faiss.IndexIVF.
    recall: float  # On the sample.

    def search(self, queries: np.ndarray, k: int, exclude: np.ndarray) -> np.ndarray:
        """The k nearest rows [q, k] other than `exclude` [q], ending in -1 if too few are found."""
        rows = self.lists.search(np.ascontiguousarray(queries, np.float32), k + 1)[1]
        order = np.argsort(rows == exclude[:, None], axis=1, kind="stable")[:, :k]
        return np.take_along_axis(rows, order, axis=1).astype(np.int32)


def index_of(pool: np.ndarray, k: int, exact: Exact) -> Index | None:
    """The pool's index, which is built on first use and lives as long as the array does."""
    if len(pool) < sharding.choose(SMALLEST_POOL, math.inf) or not importlib.util.find_spec(
        "faiss"
    ):
        return None
    with _BUILDING:
        return sharding.kept(pool, f"index for {k}", lambda: _build(pool, k, exact))


def _build(pool: np.ndarray, k: int, exact: Exact) -> Index | None:
    import faiss

    (count, dim), rng = pool.shape, np.random.default_rng(0)
    size = int(2 * count**0.5)
    kind = faiss.ScalarQuantizer.QT_8bit
    lists = faiss.IndexIVFScalarQuantizer(faiss.IndexFlatL2(dim), dim, size, kind, faiss.METRIC_L2)
    lists.cp.min_points_per_centroid = 1
    lists.train(np.ascontiguousarray(pool[rng.permutation(count)[: 40 * size]]))
    for part in batching.slices(count, 1 << 16):
        lists.add(np.ascontiguousarray(pool[part]))

    rows = rng.permutation(count)[:_SAMPLE]
    truth = exact(pool[rows], pool, k, rows)
    while lists.nprobe <= _MAX_PROBED * size:
        found = Index(lists, 0).search(pool[rows], k, rows)
        recall = np.mean([np.isin(*pair).mean() for pair in zip(truth, found, strict=True)])
        if recall >= _RECALL:
            return Index(lists, float(recall))
        lists.nprobe += lists.nprobe // 2 + 1
    return None
