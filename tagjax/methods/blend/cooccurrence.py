"""The base scorers that read an image's known tags.

Tag t's score never depends on whether the image has t, so one pass over the training images gives
a held-out score for every pair.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy import sparse

from tagjax import types
from tagjax.numerics import batching, sharding
from tagjax.numerics.sharding import Rows

_PSEUDO_COUNT = 2.0  # Images with no other tag, which shrink a rare tag's conditional frequencies.
_IMAGES, _PAIRS_PER_IMAGE = 128, 2  # In one call on a CPU.


class Scores(NamedTuple):
    """Each [q, n] or None. They are means over the image's other known tags u."""

    conditional: np.ndarray | None = None  # P(t | u).
    pmi: np.ndarray | None = None  # Their pointwise mutual information; below 0 if u excludes t.


def score(
    counts: sparse.csr_array,
    images: int,
    known: types.Tags,
    self_tags: Rows,
    other_tags: Rows,
) -> Scores:
    """The co-occurrence scores of q images.

    Args:
        counts: The number of training images with each two tags, [n, n].
        images: The number of training images.
        known: The known tags, [q, n].
        self_tags: What each image added to `counts`, which is taken out again, [q, n].
        other_tags: The number of the image's known tags, but for each one, [q, n].
    """
    size, shared = sharding.rows_per_call(_IMAGES, 8 * _IMAGES), (counts.diagonal(), images)
    length, shared = _PAIRS_PER_IMAGE * size, sharding.stage(shared)

    def sums_of(batch: tuple[slice, Rows]) -> list[Array]:
        (image, tag), rows = known[batch[0]].nonzero(), jax.device_put(batch[1])
        sums = _zeros(rows)
        for some in batching.slices(len(tag), length):
            pairs = np.ones(len(tag[some]), bool), image[some], tag[some]
            padded = [batching.pad(array, length) for array in pairs]
            together = _rows_of(counts, padded[2])
            sums = _add_pairs(sums, *sharding.stage((*padded, together)), rows, *shared)
        return jax.block_until_ready(sums)

    parts = batching.slices(known.shape[0], size)
    batches = zip(parts, sharding.row_batches(self_tags, size), strict=True)
    sums = sharding.join_rows(list(sharding.device_map(sums_of, batches)), known.shape[0])
    return Scores(*sharding.pipe_formula(_means, (sums, other_tags)))


def _rows_of(counts: sparse.csr_array, tags: np.ndarray) -> Rows:
    """counts[tags], dense. An accelerator gathers them from its own copy, if that fits."""
    if not sharding.choose(False, sharding.fits(4 * counts.shape[0] ** 2)):
        return counts[tags].toarray()
    dense = sharding.kept(counts, "dense", lambda: sharding.replicate(counts.toarray()))
    return sharding.take(dense, tags)


def _means(sums: list[np.ndarray], counts: np.ndarray) -> list[np.ndarray]:
    return [total / counts.clip(1) for total in sums]


@jax.jit
def _zeros(like: Array) -> list[Array]:
    return [jnp.zeros_like(like)] * 2


@jax.jit
def _add_pairs(
    sums: list[Array],
    is_real: Array,
    image: Array,
    tag: Array,
    together: Array,
    self_tags: Array,
    frequencies: Array,
    images: Array,
) -> list[Array]:
    """Adds the terms of some (image, known tag u) pairs, whose rows of counts are `together`."""
    has_u, has_t = self_tags[image, tag][:, None], self_tags[image]
    with_u, with_t = frequencies[tag][:, None] - has_u, frequencies[None] - has_t
    together -= has_u * has_t
    conditional = together / (with_u + _PSEUDO_COUNT)
    pmi = jnp.log((together + 1) / (with_u * with_t / images + 1))
    counted = is_real[:, None] & (jnp.arange(len(frequencies))[None] != tag[:, None])
    return [
        total.at[image].add(jnp.where(counted, terms, 0))
        for total, terms in zip(sums, (conditional, pmi), strict=True)
    ]
