"""Each tag's ranking of the images, in bins. A rank runs from 0 at the top to 1."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy import special

from tagjax import types
from tagjax.numerics.sparse import gather

BINS, _HALVINGS = 40, 6
EDGES = np.r_[0, special.expit(np.linspace(-8.5, 4, BINS + 1))[1:-1], 1]  # Finest at the top.
WIDTHS = np.diff(EDGES)


class Ranking(NamedTuple):
    """Both are [n, bins]."""

    scores: np.ndarray  # At the middle of each bin.
    uses: np.ndarray  # The images in it that have the tag.


def of(scores: np.ndarray, given: types.Tags) -> Ranking:
    """The rankings by `scores` [n, m], where `given` [n, m] marks the uses.

    A use is spread evenly over the ranks of all the images that tie with it.
    """
    count, middles = scores.shape[1], EDGES[:-1] + WIDTHS / 2
    places = np.arange(count, dtype=float)
    ranking = Ranking(*np.zeros((2, len(scores), BINS), np.float32))
    uses = np.split(given.indices, given.indptr[1:-1])
    for tag, (row, has) in enumerate(zip(scores, uses, strict=True)):
        ordered = np.sort(-row)
        ranking.scores[tag] = -np.interp(middles * count - 0.5, places, ordered)
        first, last = (ordered.searchsorted(-row[has], side)[:, None] for side in ("left", "right"))
        ranking.uses[tag] = np.diff(((EDGES * count - first) / (last - first)).clip(0, 1).sum(0))
    return ranking


def pool_ties(scores: np.ndarray, table: np.ndarray) -> np.ndarray:
    """A `table` [n, bins] with its mean in place of the values of bins whose `scores` tie."""
    runs = np.cumsum(np.diff(scores, prepend=np.inf) != 0) - 1
    widths = np.broadcast_to(WIDTHS, table.shape).ravel()
    means = np.bincount(runs, widths * table.ravel()) / np.bincount(runs, widths)
    return means[runs].reshape(table.shape)


def look_up(scores: Array, bins: Array, *tables: Array) -> list[Array]:
    """Each table [n, bins] interpolated at `scores` [q, n], where `bins` are `Ranking.scores`."""
    starts = BINS * jnp.arange(len(bins))[None]

    def bisect(step: Array, above: Array) -> Array:
        further = jnp.minimum(above + (2 ** (_HALVINGS - 1) >> step), starts + BINS - 2)
        return jnp.where(gather(bins.ravel(), further) > scores, further, above)

    # Unrolled, XLA would repeat the search for each table.
    above = jax.lax.fori_loop(0, _HALVINGS, bisect, jnp.broadcast_to(starts, scores.shape))

    def around(table: Array) -> tuple[Array, Array]:
        return gather(table.ravel(), above), gather(table.ravel(), above + 1)

    high, low = around(bins)
    step = jnp.where(high > low, (high - scores) / (high - low), 0).clip(0, 1)
    return [first + step * (second - first) for first, second in map(around, tables)]
