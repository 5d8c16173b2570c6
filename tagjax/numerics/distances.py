"""The visual distance of the papers: each block of features by its own measure, then averaged.

A block whose name ends in ":l1", ":l2" or ":chi2" is compared that way, as it is. Any other is
centred, brought to unit length and compared by Euclidean distance. Each block's distances are
divided by their mean among the training images, so a random pair is about 1 apart.
"""

import functools
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy import sparse

from tagjax.numerics import batching, reuse, sharding
from tagjax.numerics.projection import normalize_rows
from tagjax.numerics.sparse import to_matrix
from tagjax.types import Blocks

T = TypeVar("T")

# After the suffixes come the names of Guillaumin et al.'s descriptors, with their paper's measures.
_MEASURES = {
    "l1": r".*:l1|(Rgb|Hsv|Lab)(V3H1)?",
    "l2": r".*:l2|Gist",
    "chi2": r".*:chi2|(Dense|Harris)(Hue|Sift)(V3H1)?",
}
_SAMPLE = 256
_UNROLL = 16


class Space(NamedTuple):
    """The m training images' features, with the normalisation of their distances."""

    means: Blocks  # Each [dim]; only of the blocks that are centred.
    pool: Blocks  # Each [m, dim].
    scales: np.ndarray  # [blocks]; each block's mean distance, by sorted name.


class Neighbors(NamedTuple):
    """Each query's nearest images, nearest first. A query that ran out has itself, at infinity."""

    rows: np.ndarray  # [q, k]
    distances: np.ndarray  # [q, k]
    by_block: np.ndarray  # [q, k, blocks]


def measure_of(block: str) -> str | None:
    """The distance that a block's name asks for: "l1", "l2", "chi2", or None for the default."""
    return next((name for name, form in _MEASURES.items() if re.fullmatch(form, block)), None)


@reuse.reused
def fit_space(features: Blocks) -> Space:
    """Learns the means and distance scales of the training `features`, each [m, dim]."""
    means = {name: block.mean(axis=0) for name, block in features.items() if not measure_of(name)}
    pool = _prepare(means, features)
    count = len(next(iter(pool.values())))
    rows = np.linspace(0, count - 1, min(count, _SAMPLE)).astype(int)
    sample = {name: batching.pad(block[rows], _SAMPLE) for name, block in pool.items()}
    columns = {name: block.T for name, block in sample.items()}
    ones = np.ones(len(pool), np.float32)
    pairs = jax.device_get(_distances(sample, np.full(_SAMPLE, -1), columns, ones)[0])
    scales = pairs[: len(rows), :, : len(rows)].mean(axis=(0, 2))
    return Space(means, pool, np.where(scales > 1e-6 * scales.max(), scales, 1))


def extend(space: Space, features: Blocks) -> Space:
    """`space` with more images appended, under the same means and scales."""
    added = _prepare(space.means, features)
    return space._replace(pool={n: np.concatenate([b, added[n]]) for n, b in space.pool.items()})


def map_distances(
    function: Callable[[Array, Array], T], space: Space, features: Blocks, self_index: np.ndarray
) -> T:
    """Calls function(by block [b, blocks, m], their mean [b, m]) on padded batches of queries.

    The mean is infinite at `self_index`. The arrays that it returns are joined by rows.
    """
    columns = {name: _columns(block) for name, block in space.pool.items()}
    count = next(iter(columns.values())).shape[1]
    rows = int(np.clip((1 << 23) // (count * len(columns)), 1, 128))
    size = sharding.batch(rows, 8 * rows)
    memo = reuse.memo(space, features, self_index)

    def measure(part: slice) -> tuple[Array, Array]:
        queries = _prepare(space.means, {name: block[part] for name, block in features.items()})
        queries, rows = jax.tree.map(
            lambda array: batching.pad(array, size), (queries, self_index[part])
        )
        return _distances(queries, rows, columns, space.scales)

    def batch(part: slice) -> T:
        result = function(*memo.once("distances", part.start, lambda: measure(part)))
        return jax.tree.map(lambda array: jax.device_get(array)[: part.stop - part.start], result)

    parts: Iterator[T] = sharding.device_map(
        batch, batching.slices(len(self_index), size) or [slice(0, 0)]
    )
    return jax.tree.map(lambda *arrays: np.concatenate(arrays), *parts)


@reuse.reused
def neighbors(space: Space, features: Blocks, self_index: np.ndarray, k: int) -> Neighbors:
    """The k nearest training images, or all if there are fewer."""
    return map_distances(functools.partial(_nearest, k=k), space, features, self_index)


def graph(space: Space, features: Blocks, k: int) -> sparse.csr_array:
    """The training images' symmetric k-nearest-neighbour graph [m, m], weighted by `affinity`."""
    count = len(next(iter(features.values())))
    near = neighbors(space, features, np.arange(count), k)
    links = to_matrix(near.rows, affinity(near.distances), count)
    return links.maximum(links.T).tocsr()


def affinity(distances: np.ndarray) -> np.ndarray:
    """exp(-(d / d_k)^2) for `distances` [q, k], with d_k the largest finite one of each row."""
    farthest = np.where(np.isfinite(distances), distances, 0).max(axis=1, keepdims=True)
    return np.exp(-(np.minimum(distances / np.maximum(farthest, 1e-6), 1e3) ** 2))


def _columns(block: np.ndarray) -> Array:
    """A block of the pool, transposed, on the devices. It stays there if there is room."""
    if not sharding.fits(block.nbytes):
        return sharding.replicate(block.T)
    return sharding.kept(block, "columns", lambda: sharding.replicate(block.T.copy()))


def _prepare(means: Blocks, features: Blocks) -> Blocks:
    return {
        n: normalize_rows(b - means[n]) if n in means else b for n, b in sorted(features.items())
    }


@sharding.sharded(2)
def _nearest(by_block: Array, mean: Array, k: int) -> Neighbors:
    negated, rows = jax.lax.top_k(-mean, min(k, mean.shape[1]))
    chosen = jnp.take_along_axis(by_block, rows[:, None], axis=2)
    return Neighbors._make((rows, -negated, chosen.swapaxes(1, 2)))


@sharding.sharded(2)
def _distances(
    queries: dict[str, Array], self_index: Array, columns: dict[str, Array], scales: Array
) -> tuple[Array, Array]:
    names = sorted(queries)
    by_block = jnp.stack([_between(queries[n], columns[n], measure_of(n)) for n in names], 1)
    by_block /= scales[None, :, None]
    is_self = jnp.arange(by_block.shape[2])[None] == self_index[:, None]
    return by_block, jnp.where(is_self, jnp.inf, by_block.mean(axis=1))


def _between(rows: Array, columns: Array, measure: str | None) -> Array:
    """Distances [q, m] between `rows` [q, d] and `columns` [d, m]."""
    if measure in (None, "l2"):
        centre = columns[:, :1]  # Or a large offset would cancel the digits.
        rows, columns = (rows - centre.T, columns - centre) if measure else (rows, columns)
        squares = (rows**2).sum(axis=1)[:, None] + (columns**2).sum(axis=0)[None]
        return jnp.sqrt(
            jnp.maximum(squares - 2 * jnp.matmul(rows, columns, precision="highest"), 0)
        )

    def term(a: Array, b: Array) -> Array:
        if measure == "l1":
            return jnp.abs(a - b)
        return (a - b) ** 2 / jnp.maximum(jnp.abs(a) + jnp.abs(b), 1e-30)

    # A few dimensions at a time, so that XLA vectorises along the pool and holds no [q, d, m].
    def add(sums: Array, group: tuple[Array, Array]) -> tuple[Array, None]:
        return sum((term(a[:, None], b[None]) for a, b in zip(*group, strict=True)), sums), None

    padding = (0, -len(columns) % _UNROLL), (0, 0)
    groups = tuple(jnp.pad(x, padding).reshape(-1, _UNROLL, x.shape[1]) for x in (rows.T, columns))
    return jax.lax.scan(add, jnp.zeros((len(rows), columns.shape[1])), groups)[0]  # type: ignore[arg-type]
