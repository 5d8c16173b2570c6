"""The likelihood of a tag's uses under each thing that might explain them.

A cell is the images of one group in one event. Owners tag an event at a time, so each cell has a
rate of its own, and counts as little more than one observation however many images it has. Every
likelihood is a log ratio to that of all the tag's uses being strays. docs/context.md has the
equations. It is all NumPy, which is done before XLA could have compiled it.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse, special

from tagjax import types
from tagjax.methods.calibration.context import groups as grouping
from tagjax.numerics import batching

# The grids: how often a tag is given in the groups that have it, and the share of such groups.
_RATES = np.array([0.003, 0.01, 0.03, 0.06, 0.12, 0.2, 0.3, 0.45, 0.6, 0.75, 0.9, 0.99])
_SHARES = np.array([0.002, 0.01, 0.05, 0.15, 0.35, 0.6, 0.9])
_OFF = np.tile(np.log1p(-_SHARES), len(_RATES))
_CONCENTRATION = 10.0  # Of the cells' rates around the tag's.
_STRAY = 0.01  # A tag's rate where it does not belong, over its frequency.
_FORGOTTEN = 0.15  # The share of events in which a tag that belongs there is not used.
_SLOPES = 0.5, 1.0  # Of the visual logits within a cell.
_SHIFTS = np.array([0.5, 1.0, 2.0, 3.0])  # Of a tag's images in a new event, in deviations.
_PAIRS, _STEPS = 4096, 8  # At a time; and Newton's, for a cell's offset.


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
    (pair_group, pair_tag), images = divmod(pairs, n), np.bincount(cells)
    strays = _STRAY * types.frequencies(tags).clip(1) / len(groups)

    # Only the cells and the groups that use a tag differ from those of a tag that is never used.
    unused_cell = _cell_ratio(0 * images, images, np.ones(1))
    unused = totals(group_of, unused_cell)
    used_cell = _cell_ratio(used.data.astype(int), images[used.row], strays[used.col])
    ratio = unused[pair_group] + totals(pair_of, used_cell - unused_cell[used.row])
    if_unused = _either(unused)
    changes = (if_used := _either(ratio)) - if_unused[pair_group]
    on_grid = if_unused.sum(axis=0) + totals(pair_tag, changes, n)
    joint = _log_priors()[:, None] + on_grid
    weights, belongs = special.softmax(joint[:2], 2), -np.expm1(_OFF - if_used)
    membership, presence = (
        sparse.csr_array(((x[pair_tag] * belongs).sum(1), divmod(pairs, n)), (groups.max() + 1, n))
        for x in weights
    )
    return Likelihoods._make([*special.logsumexp(joint, 2), membership, presence])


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
    kinds, segments = np.unique(cells[images] * n + columns, return_inverse=True)
    given = tags[images, columns]
    uses, sizes = (np.bincount(segments, x, len(kinds)) for x in (given, None))
    kept = ((uses > 0) & (uses < sizes))[segments]  # An offset alone explains any other cell.
    given, logits, segments, columns = (x[kept] for x in (given, logits, segments, columns))
    target = special.logit((uses / sizes).clip(1e-9, 1 - 1e-9))

    def log_likelihood(slope: float) -> np.ndarray:
        """With each cell's offset at its best, where it expects as many uses as there are."""
        offsets = target - np.bincount(segments, slope * logits, len(kinds)) / sizes
        for _ in range(_STEPS if slope else 0):
            p = special.expit(slope * logits + offsets[segments])
            mean, spread = (np.bincount(segments, x, len(kinds)) / sizes for x in (p, p * (1 - p)))
            mean = mean.clip(1e-9, 1 - 1e-9)  # The mean's logit is nearly linear in the offset.
            gain = (mean * (1 - mean) / (spread + 1e-12)).clip(max=4)
            offsets += gain * (target - special.logit(mean))
        margins = (2 * given - 1) * (slope * logits + offsets[segments])
        return np.bincount(columns, special.log_expit(margins), n)

    without, *each = map(log_likelihood, (0, *_SLOPES))
    return special.logsumexp(np.array(each) - without, axis=0) - np.log(len(_SLOPES))


def across_events(tags: types.Tags, events: np.ndarray, points: np.ndarray) -> np.ndarray:
    """What the looks add [n] by finding each event's uses of a tag from the other events' alone.

    `points` [m, dim] are centred features. A tag that one event alone uses gets 0.
    """
    (m, n), (images, columns) = tags.shape, tags.nonzero()
    pairs, pair_of = np.unique(events[images] * n + columns, return_inverse=True)
    members = types.tags_from_pairs(pair_of, images, (len(pairs), m))
    tag_of, uses, everywhere = pairs % n, types.counts(members), tags.T @ points
    shared = np.flatnonzero(uses < types.frequencies(tags)[tag_of])
    covariance, gains = points.T @ points / m, np.zeros((n, len(_SHIFTS)))
    for part in batching.slices(len(shared), _PAIRS):
        here, some = members[shared[part]] @ points, uses[shared[part], None]
        elsewhere = everywhere[tag_of[shared[part]]] - here
        deviation = np.sqrt(((elsewhere @ covariance) * elsewhere).sum(axis=1).clip(1e-18))
        z = ((here * elsewhere).sum(axis=1) / deviation)[:, None] / some
        ratios = np.minimum(_SHIFTS * z - _SHIFTS**2 / 2, np.log(m / some))
        gains += totals(tag_of[shared[part]], ratios, n)
    return np.logaddexp.reduce(gains, axis=1) - np.log(len(_SHIFTS))


def totals(groups: np.ndarray, rows: Any, count: int = 0) -> Any:
    """The sum [g, n] of the `rows` [m, n] of each of the `groups` [m], of at least `count`."""
    shape = max(groups.max(initial=-1) + 1, count), len(groups)
    return types.tags_from_pairs(groups, np.arange(len(groups)), shape) @ rows


def _cell_ratio(uses: np.ndarray, images: np.ndarray, strays: np.ndarray) -> np.ndarray:
    """The log ratio [cells, rates] of a cell's uses if the tag belongs there, and if not."""

    def rising(x: np.ndarray, steps: np.ndarray) -> np.ndarray:
        distinct, places = np.unique(steps, return_inverse=True)
        return (special.gammaln(x + distinct[:, None]) - special.gammaln(x))[places]

    # The probability of one pattern of uses, at a rate from Beta(a, b).
    a, b = _CONCENTRATION * _RATES, _CONCENTRATION * (1 - _RATES)
    ratio = rising(a, uses) + rising(b, images - uses) - rising(a + b, images)
    ratio -= (uses * np.log(strays))[:, None]
    return np.logaddexp(np.log(_FORGOTTEN), np.log1p(-_FORGOTTEN) + ratio)


def _either(ratio: np.ndarray) -> np.ndarray:
    """The log ratio [groups, rates x shares] if each group may or may not have the tag."""
    on = (ratio[:, :, None] + np.log(_SHARES)).reshape(len(ratio), len(_OFF))
    return np.maximum(on, _OFF) + np.log1p(np.exp(-np.abs(on - _OFF).clip(max=50)))


def _log_priors() -> np.ndarray:
    """Of (rate, share) under each of the three hypotheses, [3, rates x shares]."""
    high, low = (_RATES / 0.6).clip(max=1) ** 2, (1 - _RATES) ** 2
    any_share = np.gradient(_SHARES) + 0.1
    few = any_share * (1 - _SHARES) ** 2
    priors = np.stack([np.outer(high, few), np.outer(low, few), np.outer(low, any_share)])
    return np.log(priors / priors.sum(axis=(1, 2), keepdims=True)).reshape(3, -1)
