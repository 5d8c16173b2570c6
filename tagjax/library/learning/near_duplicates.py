"""Finding near-duplicate images by the cosine distance between their features."""

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from tagjax.numerics.neighbors import nearest
from tagjax.numerics.projection import fit_projection, project
from tagjax.types import Blocks

# The largest cosine distance between near-duplicates; from experiments/tuning/checks.py.
DISTANCE = 0.15
_DIM, _LINKS, _HALVINGS = 128, 16, 8


def unit_points(features: Blocks) -> np.ndarray:
    """Centred points [m, d] of unit length, whose cosines say how similar the images are."""
    return project(fit_projection(features, _DIM), features)


def group(points: np.ndarray, distance: float = DISTANCE) -> np.ndarray:
    """A group number [m] for each of `points` [m, d]. Copies and bursts share one.

    A chain of near-duplicates is one group. One that takes in more than ten images and a tenth
    of the collection is a subject and not a burst, so it is grouped again at half the distance.
    """
    if (count := len(points)) < 2:
        return np.arange(count)
    neighbors = nearest(points, points, min(_LINKS, count - 1), exclude=np.arange(count))
    distances = np.zeros(neighbors.shape, np.float32)
    for rank, column in enumerate(neighbors.T):
        distances[:, rank] = np.square(points - points[column]).sum(axis=1) / 2
    thresholds = np.full(count, distance)
    for _ in range(_HALVINGS):
        rows, ranks = np.nonzero(distances <= thresholds[:, None])
        pairs = rows, neighbors[rows, ranks]
        links = sparse.csr_array((np.ones(len(rows)), pairs), shape=(count, count))
        groups = csgraph.connected_components(links, directed=False)[1]
        thresholds[np.bincount(groups)[groups] > max(count / 10, 10)] /= 2
    return groups
