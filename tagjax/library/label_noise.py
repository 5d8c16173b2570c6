"""Detecting label noise: known tags that the rest of the collection contradicts."""

from typing import NamedTuple

import numpy as np

from tagjax import types
from tagjax.library import near_duplicates
from tagjax.numerics.sparse import to_matrix

NEIGHBORS, RARITY = 100, 0.1  # From experiments/tuning/checks.py.


class NoisyLabel(NamedTuple):
    """A known tag that is probably wrong, by its image's row and its column."""

    image: int
    tag: int
    nearest: np.ndarray  # The most similar tagged images, nearest first. None has the tag.


def find(
    features: types.Blocks, tags: types.Tags, neighbors: int = NEIGHBORS, rarity: float = RARITY
) -> list[NoisyLabel]:
    """The likely wrong entries of `tags` [m, n], given `features` [m, d], most surprising first.

    A tag is isolated on an image if none of the `neighbors` most similar tagged images (a fifth of
    them at most) has it. That counts as noise only for a tag that is isolated on at most a fraction
    `rarity` of its images, which spares rare tags and those that cannot be seen, like 2019.
    """
    tagged = np.flatnonzero(types.counts(tags))
    if len(tagged) * rarity < 1:
        return []
    tags, points = tags[tagged], near_duplicates.unit_points(types.take(features, tagged))
    nearest = near_duplicates.nearest_others(points, min(neighbors, len(tagged) // 5))
    near = to_matrix(nearest, np.ones(nearest.shape), len(nearest))
    isolated = types.as_tags(tags - tags.multiply(near @ tags > 0))
    shares = types.frequencies(isolated) / np.maximum(types.frequencies(tags), 1)
    pairs = sorted(zip(*isolated.nonzero(), strict=True), key=lambda pair: shares[pair[1]])
    return [
        NoisyLabel(int(tagged[row]), int(tag), tagged[nearest[row]])
        for row, tag in pairs
        if shares[tag] <= rarity
    ]
