"""For each tag j of a block, products with D_j: the rows of the tag matrix that carry j."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from tagjax import types
from tagjax.numerics.sparse import gather, interleave, scatter_add, scatter_sum


class Blocks(NamedTuple):
    """Some blocks of tags. Their D_j, stacked, are lists of non-zeros in pages."""

    tags: Array  # [blocks, width]; -1 for padding.
    pages: Array  # [blocks, 2]; each block's first page, and the one after its last.
    row: Array  # [pages, entries]; a row of the page, which holds whole rows.
    place: Array  # [pages, entries]; the weight it multiplies, in x [n, width] flattened.

    def multiply(self, pages: Array, x: Array) -> Array:
        """D_j'D_j times tag j's column of x [n, width], for the block with these `pages`."""

        def there_and_back(row: Array, place: Array) -> Array:
            return gather(scatter_sum(gather(x.ravel(), place), row, len(row)), row)

        return self._add(pages, len(x), there_and_back)

    def counts(self, pages: Array, n: int) -> Array:
        """The sums of each D_j's columns, [n, width]."""
        return self._add(pages, n, lambda row, _: jnp.ones(len(row), jnp.float32))

    def _add(self, pages: Array, n: int, values: Callable[[Array, Array], Array]) -> Array:
        def add(page: Array, sums: Array) -> Array:
            return scatter_add(sums, self.place[page], values(self.row[page], self.place[page]))

        zeros = jnp.zeros(n * self.tags.shape[1], jnp.float32)
        return jax.lax.fori_loop(pages[0], pages[1], add, zeros).reshape(n, -1)


def make_blocks(
    by_image: types.Tags, by_tag: types.Tags, tags: np.ndarray, page: int, shape: tuple[int, int]
) -> Blocks:
    """The D_j of `tags` [blocks, width], in pages of `shape` with about `page` entries."""
    places, lengths, rows = _stack(by_image, by_tag, tags)
    ends = np.append(0, np.cumsum(lengths))
    edges = ends[np.append(0, np.cumsum(rows))]
    pages = np.append(0, np.cumsum(np.diff(edges) // page + 1))
    on_page, start = np.divmod(ends[:-1] + np.repeat(pages[:-1] * page - edges[:-1], rows), page)

    # Padding points at the block's first tag's weight on itself, which stays zero.
    place, row = np.zeros((2, *shape), np.int32)
    place[: pages[-1]] = np.repeat(tags[:, :1].clip(0) * tags.shape[1], np.diff(pages), axis=0)
    used = np.arange(shape[1]) < np.bincount(on_page, lengths, shape[0]).astype(int)[:, None]
    place[used], row[used] = places, np.repeat(start.astype(np.int32), lengths)
    ranges = np.stack([pages[:-1], pages[1:]], axis=1).astype(np.int32)
    return Blocks._make((tags, ranges, interleave(row), interleave(place)))


def _stack(
    by_image: types.Tags, by_tag: types.Tags, tags: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The D_j of `tags`, less column j: entries' places, rows' lengths, and blocks' rows."""
    width, flat = tags.shape[1], tags.ravel()
    uses = np.append(types.counts(by_tag), 0)[flat]
    stack = by_image[by_tag[flat[flat >= 0]].indices]
    sizes = np.diff(stack.indptr[np.append(0, np.cumsum(uses))])
    places, others = stack.indices, stack.indices != np.repeat(flat, sizes)
    places *= width
    places += np.repeat(np.arange(len(flat), dtype=np.int32) % width, sizes)
    return places[others], types.counts(stack) - 1, uses.reshape(tags.shape).sum(axis=1)
