"""Nearest neighbours by Euclidean distance: exact, or from an index where that is faster."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from tagjax.numerics import batching, inverted_file, reuse, sharding
from tagjax.numerics.sharding import Rows

_POOL_BLOCK = 16384


class _Best(NamedTuple):
    """Each query's nearest rows so far, nearest first. All are [q, k]."""

    rows: Rows
    products: Rows  # With the query.
    similarity: Rows  # The product, less half the row's squared length.


@reuse.reused
def nearest(
    queries: Rows, pool: np.ndarray, k: int, exclude: np.ndarray | None = None
) -> np.ndarray:
    """The k rows of `pool` [m, d] nearest to each of `queries` [q, d], nearest first.

    `exclude` [q] names a row that each query may not have (its own), or -1. The pool must hold k
    other rows, and must not change afterwards, as its index or its copy on the devices is kept.
    """
    exclude = np.full(len(queries), -1) if exclude is None else exclude
    index = inverted_file.index_of(pool, k, exact)
    if index is None:
        return exact(queries, pool, k, exclude)
    found = index.search(np.asarray(queries), k, exclude)
    if (short := (found < 0).any(axis=1)).any():  # Its lists held fewer than k images.
        found[short] = exact(queries[short], pool, k, exclude[short])
    return found


@reuse.reused
def most_similar(queries: Rows, pool: np.ndarray, k: int, exclude: np.ndarray) -> tuple[Rows, Rows]:
    """`nearest` for unit vectors, and their cosines, both [q, k].

    k may be the size of the pool. An excluded row then comes last, with a cosine of -inf.
    """
    if inverted_file.index_of(pool, k, exact) is None:
        return _search(queries, pool, k, exclude)[:2]
    rows = nearest(queries, pool, k, exclude)
    cosines = np.zeros(rows.shape, np.float32)
    for part in batching.slices(len(queries), 16):
        cosines[part] = (pool[rows[part]] @ queries[part, :, None])[..., 0]
    return rows, cosines


def exact(queries: Rows, pool: np.ndarray, k: int, exclude: np.ndarray) -> np.ndarray:
    """As `nearest`. A pool that is too large to stay on the devices goes a block at a time."""
    return jax.device_get(_search(queries, pool, k, exclude).rows)


def _search(queries: Rows, pool: np.ndarray, k: int, exclude: np.ndarray) -> _Best:
    width = sharding.choose(_POOL_BLOCK, 8 * _POOL_BLOCK)
    batches = list(sharding.row_batches((queries, exclude), sharding.batch(128, 2048)))
    placed = sharding.resident(pool) if len(pool) <= width else sharding.stage(pool, keep=True)
    best: list[_Best | None] = [None] * len(batches)

    def merge(block: tuple, i: int) -> _Best:
        return jax.block_until_ready(_merge(*batches[i], best[i], *block, k=k))

    for part in batching.slices(len(pool), width):
        rows = placed if len(pool) <= width else sharding.take(placed, np.r_[part])
        rows, start = sharding.replicate((rows, part.start))
        block = rows, _half_norms(rows), start
        best = list(sharding.device_map(functools.partial(merge, block), range(len(batches))))
    return sharding.join_rows(best, len(queries))


@jax.jit
def _half_norms(block: Array) -> Array:
    return (block**2).sum(axis=1) / 2


@sharding.sharded(3)
def _merge(
    queries: Array,
    self_index: Array,
    best: _Best | None,
    block: Array,
    half_norms: Array,
    start: Array,
    k: int,
) -> _Best:
    """Updates each query's best rows with those of one more block."""
    if best is None:
        nothing = jnp.full((len(queries), k), -jnp.inf, block.dtype)
        best = _Best(jnp.zeros(nothing.shape, jnp.int32), nothing, nothing)
    new_rows = (start + jnp.arange(len(block), dtype=jnp.int32))[None]
    # TF32 and bfloat16 products reorder close neighbours.
    new = jnp.matmul(queries, block.T, precision="highest") - half_norms[None]
    new = jnp.where(new_rows == self_index[:, None], -jnp.inf, new)
    similarity, places = jax.lax.top_k(jnp.concatenate([best.similarity, new], axis=1), k)
    added = start + places - k, similarity + half_norms[jnp.maximum(places - k, 0)]
    rows, products = (
        jnp.where(places < k, jnp.take_along_axis(old, jnp.minimum(places, k - 1), axis=1), fresh)
        for old, fresh in zip(best[:2], added, strict=True)
    )
    return _Best(rows, products, similarity)
