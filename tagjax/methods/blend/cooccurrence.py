"""The base scorers that read an image's known tags.

Tag t's score never depends on whether the image has t, so one pass over the training images gives
a held-out score for every pair.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from tagjax import types
from tagjax.numerics import batching

_PSEUDO_COUNT = 2.0  # Images with no other tag, which shrink a rare tag's conditional frequencies.
_DENSE_COUNTS = 1 << 19  # At a time.


class Scores(NamedTuple):
    """Each [q, n] or None. They are means over the image's other known tags u."""

    conditional: np.ndarray | None = None  # P(t | u).
    pmi: np.ndarray | None = None  # Their pointwise mutual information; below 0 if u excludes t.


def score(
    counts: sparse.csr_array, uses: np.ndarray, images: int, known: types.Tags, own: types.Tags
) -> Scores:
    """The co-occurrence scores of q images.

    Args:
        counts: The number of training images with each two tags, [n, n].
        uses: Its diagonal, [n].
        images: The number of training images.
        known: The known tags, [q, n].
        own: What each image added to `counts`, which is taken out again, [q, n].
    """
    (image, u), sizes, n = known.nonzero(), types.counts(known), len(uses)
    if not len(u):
        return Scores(*np.zeros((2, *known.shape), np.float32))
    with_u = uses[u] - (has_u := own[image, u])

    def by_image(values: np.ndarray, columns: np.ndarray = u) -> sparse.csr_array:
        return sparse.csr_array((values / np.float32(sizes[image]), columns, known.indptr))

    def by_chance(with_u: np.ndarray, with_t: np.ndarray) -> np.ndarray:
        return np.log1p(with_u * with_t / images)

    # First as if the image had no t. What is expected then depends on t's number of uses alone.
    weights, (levels, level_of) = 1 / (with_u + _PSEUDO_COUNT), np.unique(uses, return_inverse=True)
    means = by_image(np.ones_like(weights), np.arange(len(u)))
    pmi = (means @ -by_chance(with_u[:, None], levels[None])).take(level_of, axis=1)
    conditional, (distinct, place) = np.zeros_like(pmi), np.unique(u, return_inverse=True)
    for part in batching.slices(len(distinct), _DENSE_COUNTS // n + 1):
        rows = counts[distinct[part]]
        conditional += by_image(weights, place)[:, part] @ rows.toarray()
        pmi += by_image(np.ones_like(weights), place)[:, part] @ rows.log1p().toarray()

    # Then the few pairs (image, t) whose t is known or its own, from each of its other tags.
    places = row, t = (known + own).nonzero()
    others = sparse.csr_array((np.arange(1, len(u) + 1), u, known.indptr), known.shape)[row].tocoo()
    pair, entry = (x[others.col != t[others.row]] for x in (others.row, others.data - 1))
    conditional[places] = pmi[places] = 0
    if len(pair):
        has_t, number = own[places][pair], np.bincount(pair)[pair]
        together = counts[u[entry], t[pair]] - has_u[entry] * has_t
        expected = by_chance(with_u[entry], uses[t[pair]] - has_t)
        np.add.at(conditional, (row[pair], t[pair]), together * weights[entry] / number)
        np.add.at(pmi, (row[pair], t[pair]), (np.log1p(together) - expected) / number)
    return Scores(conditional, pmi)
