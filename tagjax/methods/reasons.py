"""Why a tag was suggested: the tagged images and the known tags that speak for it most.

They are the largest terms of blend's neighbour votes and of its co-occurrence. For another method
they are evidence in the same collection, though not terms of its score.
"""

from typing import NamedTuple

import numpy as np

from tagjax import types
from tagjax.methods.blend import pictures
from tagjax.methods.contract import Query
from tagjax.numerics import chunks
from tagjax.numerics.projection import fit_scaling, scaled_units


class Reason(NamedTuple):
    images: np.ndarray
    tags: np.ndarray


def find(
    features: types.Blocks, tags: types.Tags, query: Query, wanted: list[np.ndarray], most: int
) -> list[list[Reason]]:
    """`features` and `tags` are all that `fit` was given, and `query.own` counts tagged rows."""
    labelled = np.flatnonzero(types.counts(tags))
    tags = tags[labelled]
    pool, units = np.zeros((len(labelled), 0)), np.zeros((len(query.own), 0))
    if features:
        scaling = fit_scaling(training := types.take(features, labelled))
        pool, units = scaled_units(scaling, training), scaled_units(scaling, query.features)
    by_tag, frequencies = tags.T.tocsr(), types.frequencies(tags)
    sizes = [len(some) for some in wanted]
    image, tag = np.repeat(np.arange(len(sizes)), sizes), np.concatenate([[], *wanted]).astype(int)

    reasons = {}
    for t in np.unique(tag):
        pairs, carriers = np.flatnonzero(tag == t), by_tag[[t]].indices
        their_units, their_tags = pool[carriers], tags[carriers]
        chances = types.frequencies(their_tags) / (frequencies + 1)
        chances[chances <= len(carriers) / (len(labelled) + 1)] = 0  # No likelier than anyway.
        for part in chunks.slices(len(pairs), max((1 << 22) // (len(carriers) + 1), 1)):
            rows = image[pairs[part]]
            known = query.known[rows]
            shared = (known @ their_tags.T).toarray()
            support = pictures.log_weights(units[rows] @ their_units.T, shared, known)
            support[
                (carriers[None] == query.own[rows, None]) | ((shared == 0) & (not features))
            ] = -np.inf
            lists = np.split(known.indices, known.indptr[1:-1])
            for pair, weights, has in zip(pairs[part], support, lists, strict=True):
                best = np.argsort(-weights, kind="stable")[:most]
                voters = has[np.argsort(-chances[has], kind="stable")[:most]]
                images = labelled[carriers[best[np.isfinite(weights[best])]]]
                reasons[pair] = Reason(images, voters[chances[voters] > 0])
    ends = np.cumsum(sizes)
    return [
        [reasons[pair] for pair in range(end - size, end)]
        for end, size in zip(ends, sizes, strict=True)
    ]
