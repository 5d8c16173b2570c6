"""The likelihood of a tag's uses under each thing that might explain them.

A cell is the images of one group in one event. Owners tag an event at a time, so each cell has a
rate of its own, and counts as little more than one observation however many images it has. Every
likelihood is a log ratio to that of all the tag's uses being strays. docs/context.md has the
equations.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import gammaln, logsumexp
from scipy import sparse

from tagjax import types
from tagjax.methods.calibration.context import groups as grouping
from tagjax.numerics import batching

# The grids: how often a tag is given in the groups that have it, and the share of such groups.
_RATES = np.array([0.003, 0.01, 0.03, 0.06, 0.12, 0.2, 0.3, 0.45, 0.6, 0.75, 0.9, 0.99], np.float32)
_SHARES = np.array([0.002, 0.01, 0.05, 0.15, 0.35, 0.6, 0.9], np.float32)
_CONCENTRATION = 10.0  # Of the cells' rates around the tag's.
_STRAY = 0.01  # A tag's rate where it does not belong, over its frequency.
_FORGOTTEN = 0.15  # The share of events in which a tag that belongs there is not used.
_SLOPES = np.array([0.5, 1.0], np.float32)  # Of the visual logits within a cell.
_SHIFTS = np.array(
    [0.5, 1.0, 2.0, 3.0], np.float32
)  # Of a tag's images in a new event, in deviations.
_PAIRS = 4096  # In one call.


class Likelihoods(NamedTuple):
    """The log-likelihoods of n tags under one grouping into g groups."""

    throughout: np.ndarray  # [n]; the tag fits all the images of a few groups, and no other.
    confined: np.ndarray  # [n]; it fits some of the images of a few groups, and no other.
    free: np.ndarray  # [n]; it fits some of the images of any number of groups.
    membership: sparse.csr_array  # [g, n]; under the first, that a group is one of the few.
    presence: sparse.csr_array  # [g, n]; likewise under the second.


def of_groups(tags: types.Tags, groups: np.ndarray, events: np.ndarray) -> Likelihoods:
    """The likelihoods of `tags` [m, n], for each image's group and event, [m].

    An image whose group is -1 is where no tag can belong.
    """
    inside, n = groups >= 0, tags.shape[1]
    cells = grouping.combine(groups[inside], events[inside])
    group_of = np.zeros(cells.max() + 1, int)
    group_of[cells] = groups[inside]
    used = totals(cells, tags[inside]).tocoo()
    pairs, pair_of = np.unique(group_of[used.row] * n + used.col, return_inverse=True)
    size = _padded_size(max(tags.nnz, groups.max() + 2))
    columns = (np.bincount(cells), group_of), (used.data, used.row, pair_of), divmod(pairs, n)
    padded = [[batching.pad(x.astype(np.int32), size) for x in each] for each in columns]
    strays = np.float32(_STRAY * types.frequencies(tags).clip(1) / len(groups))
    (throughout, confined, free), posteriors = jax.device_get(
        _marginalize(*padded, len(pairs), strays)
    )
    membership, presence = (
        sparse.csr_array((x[: len(pairs)], divmod(pairs, n)), shape=(groups.max() + 1, n))
        for x in posteriors
    )
    return Likelihoods(throughout, confined, free, membership, presence)


def within_cells(
    tags: types.Tags, cells: np.ndarray, pairs: tuple[np.ndarray, np.ndarray], logits: np.ndarray
) -> np.ndarray:
    """What the looks add [n] by telling which of a cell's images have each tag.

    Args:
        tags: [m, n].
        cells: Each image's cell, [m].
        pairs: Images and tags, [k] each, which include all of a cell for any tag that it uses.
        logits: Those pairs' held-out visual logits, [k].
    """
    (images, columns), n = pairs, tags.shape[1]
    segments = np.unique(cells[images] * n + columns, return_inverse=True)[1]
    arrays = np.ones(len(images), np.float32), tags[images, columns], logits, segments, columns
    size = _padded_size(len(images))
    return np.asarray(_within_cells(*(batching.pad(x, size) for x in arrays), n))


def across_events(tags: types.Tags, events: np.ndarray, points: np.ndarray) -> np.ndarray:
    """What the looks add [n] by finding each event's uses of a tag from the other events' alone.

    `points` [m, dim] are centred features. A tag that one event alone uses gets 0.
    """
    (m, n), (images, columns) = tags.shape, tags.nonzero()
    pairs, pair_of = np.unique(events[images] * n + columns, return_inverse=True)
    members = types.tags_from_pairs(pair_of, images, (len(pairs), m))
    tag_of, uses, everywhere = pairs % n, types.counts(members), tags.T @ points
    is_shared = uses < types.frequencies(tags)[tag_of]
    covariance, gains = jax.device_put(points.T @ points / m), np.zeros((n, len(_SHIFTS)))
    size = min(_padded_size(len(pairs)), _PAIRS)
    for part in batching.slices(len(pairs), size):
        arrays = members[part] @ points, everywhere[tag_of[part]], uses[part]
        found = _across_events(*(batching.pad(x, size) for x in arrays), covariance, m)
        kept = np.flatnonzero(is_shared[part])
        np.add.at(gains, tag_of[part][kept], np.asarray(found)[kept])
    return np.logaddexp.reduce(gains, axis=1) - np.log(len(_SHIFTS))


def totals(groups: np.ndarray, rows: sparse.csr_array) -> sparse.csr_array:
    """The sum [g, n] of the `rows` [m, n] of each of the `groups` [m]."""
    shape = groups.max(initial=-1) + 1, len(groups)
    return types.tags_from_pairs(groups, np.arange(len(groups)), shape) @ rows


def _padded_size(count: int) -> int:
    """Larger than `count`, so that the last place is always padding."""
    return max(1024, 1 << int(count).bit_length())


def _beta_binomial(uses: Array, images: Array, a: np.ndarray, b: np.ndarray) -> Array:
    """The log-probability of one pattern of `uses` among `images`, at a rate from Beta(a, b)."""

    def rising(x: np.ndarray, steps: Array) -> Array:
        return gammaln(x + steps) - gammaln(x)

    return rising(a, uses) + rising(b, images - uses) - rising(a + b, images)


def _cell_ratio(uses: Array, images: Array, strays: Array) -> Array:
    """The log ratio [cells, rates] of a cell's uses if the tag belongs there, and if not."""
    uses, images, rates = uses[:, None], images[:, None], _RATES[None]
    belongs = _beta_binomial(uses, images, _CONCENTRATION * rates, _CONCENTRATION * (1 - rates))
    ratio = belongs - uses * jnp.log(strays)[:, None]
    return jnp.logaddexp(np.log(_FORGOTTEN), np.log1p(-_FORGOTTEN) + ratio)


def _log_priors() -> np.ndarray:
    """Of (rate, share) under each of the three hypotheses, [3, rates, shares]."""
    high, low = (_RATES / 0.6).clip(max=1) ** 2, (1 - _RATES) ** 2
    any_share = np.gradient(_SHARES) + 0.1
    few = any_share * (1 - _SHARES) ** 2
    priors = np.stack([np.outer(high, few), np.outer(low, few), np.outer(low, any_share)])
    return np.log(priors / priors.sum(axis=(1, 2), keepdims=True))


@jax.jit
def _marginalize(
    cells: list[Array], used: list[Array], pairs: list[Array], num_pairs: Array, strays: Array
) -> tuple[Array, Array]:
    """The three likelihoods [3, n], and each (group, tag) pair's posterior [2, pairs].

    Only the cells and the groups that use a tag differ from those of a tag that is never used.
    """
    (images, group_of), (uses, cell_of, pair_of), (pair_group, pair_tag) = cells, used, pairs
    add = functools.partial(jax.ops.segment_sum, num_segments=len(images))
    unused_cell = _cell_ratio(0 * images, images, jnp.ones(1)) * (images > 0)[:, None]
    unused = add(unused_cell, group_of)
    used_cell = _cell_ratio(uses, images[cell_of], strays[pair_tag[pair_of]])
    changes = (used_cell - unused_cell[cell_of]) * (uses > 0)[:, None]
    ratio = unused[pair_group] + add(changes, pair_of)

    on, off = np.log(_SHARES)[None, None], np.log1p(-_SHARES)[None, None]

    def either(ratio: Array) -> Array:
        return jnp.where(ratio[..., None] == 0, 0, jnp.logaddexp(off, on + ratio[..., None]))

    is_real = (jnp.arange(len(images)) < num_pairs)[:, None, None]
    differences = jnp.where(is_real, either(ratio) - either(unused[pair_group]), 0)
    on_grid = either(unused).sum(axis=0, keepdims=True)
    on_grid += jax.ops.segment_sum(differences, pair_tag, len(strays))
    joint = _log_priors()[:, None] + on_grid[None]
    weights = jax.nn.softmax(joint, axis=(2, 3))
    belongs = jax.nn.sigmoid(ratio[..., None] + on - off)
    return logsumexp(joint, (2, 3)), (weights[:2, pair_tag] * belongs[None]).sum(axis=(2, 3))


@functools.partial(jax.jit, static_argnums=5)
def _within_cells(
    is_real: Array, given: Array, logits: Array, segments: Array, tags: Array, n: int
) -> Array:
    def log_likelihood(slope: Array) -> Array:
        """With each cell's offset at its best, which bisection finds."""

        def bisect(step: Array, offsets: Array) -> Array:
            errors = is_real * (given - jax.nn.sigmoid(slope * logits + offsets[segments]))
            return (
                offsets + jnp.sign(jax.ops.segment_sum(errors, segments, len(given))) * 16 / 2**step
            )

        offsets = jax.lax.fori_loop(0, 14, bisect, jnp.zeros_like(logits))
        margins = (2 * given - 1) * (slope * logits + offsets[segments])
        return jax.ops.segment_sum(is_real * jax.nn.log_sigmoid(margins), tags, n)

    each = jax.lax.map(log_likelihood, jnp.append(0, _SLOPES))
    return logsumexp(each[1:] - each[:1], axis=0) - np.log(len(_SLOPES))


@jax.jit
@jax.default_matmul_precision("highest")
def _across_events(
    here: Array, everywhere: Array, uses: Array, covariance: Array, m: Array
) -> Array:
    """The log ratio [pairs, shifts] of the images that an event tags, by looks and at random."""
    elsewhere = everywhere - here
    deviation = jnp.sqrt(((elsewhere @ covariance) * elsewhere).sum(axis=1)).clip(1e-9)
    z = (here * elsewhere).sum(axis=1) / (uses.clip(1) * deviation)
    ratios = _SHIFTS[None] * z[:, None] - _SHIFTS[None] ** 2 / 2
    return jnp.minimum(ratios, jnp.log(m / uses.clip(1))[:, None])
