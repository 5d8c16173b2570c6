"""From scores to each image's best new tags."""

import numpy as np

from tagjax import types


def best_tags(scores: np.ndarray, known: types.Tags, wanted: np.ndarray | int) -> types.Suggestions:
    """The `wanted` highest of each row of `scores` [q, n] that are not `known`, or all there are.

    Of equal scores, the lower tag index comes first.
    """
    if not scores.shape[1]:
        return types.Suggestions(list(scores.astype(int)), list(scores))
    costs = -scores
    costs[known.nonzero()] = np.inf
    sizes = np.minimum(wanted, scores.shape[1] - types.counts(known))
    last = max(sizes.max(initial=0) - 1, 0)
    floors = np.partition(costs, last, axis=1)[:, last, None]
    rows, tags = np.nonzero((costs <= floors) & (sizes > 0)[:, None])
    tags = tags[np.lexsort((costs[rows, tags], rows))]
    is_kept = np.arange(len(rows)) - np.searchsorted(rows, rows) < sizes[rows]
    tags, ends = tags[is_kept], np.cumsum(sizes).tolist()
    parts, values = list(map(slice, [0, *ends], ends)), scores[rows[is_kept], tags]
    return types.Suggestions([tags[part] for part in parts], [values[part] for part in parts])


def break_ties(scores: np.ndarray, training: types.Tags) -> np.ndarray:
    """Adds a tiny multiple of each tag's frequency to `scores` [q, n], to order tied tags."""
    return scores + (1e-6 * types.frequencies(training) / training.shape[0]).astype(np.float32)


def usual_number(training: types.Tags, known: types.Tags, most: int) -> np.ndarray:
    """How many tags [q] bring each image up to a tagged training image's mean; 1..`most`."""
    mean = training.nnz / np.count_nonzero(types.counts(training))
    return np.floor(mean - types.counts(known) + 0.5).astype(int).clip(1, most)
