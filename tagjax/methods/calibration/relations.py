"""Tags that exclude each other, and a hierarchy's tags, which imply their parents."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse, special

from tagjax import types

_EXCLUSIVE_PAIRS = 0.1  # The prior probability that two tags exclude each other.
_SLIPS = 0.02  # Such tags still meet so often, against what chance would give.
# For other pairs that ratio has a gamma distribution with a mean of 1. Its shape rises with the
# rarer tag's frequency, as a rare tag's few subjects may never meet a common one by chance.
_LIFT_SHAPE, _SHAPE_PER_FREQUENCY = 0.4, 15.0
_MOST_USED = 2048  # The tags that are compared.


class Relations(NamedTuple):
    """Both are [n, n], with a row for the tag that an image has."""

    excludes: sparse.csr_array  # The probability that it rules out the column's tag.
    implies: sparse.csr_array  # Ones for its ancestors: `Animals` for `Animals|Birds|Gull`.


def fit(tags: types.Tags, vocabulary: Sequence[str], images: int) -> Relations:
    """The relations among `tags` [m, n], which were given by looking at so many `images`."""
    column = {name.casefold(): tag for tag, name in enumerate(vocabulary)}
    pairs = [
        (tag, column[ancestor])
        for tag, levels in enumerate(name.casefold().split("|") for name in vocabulary)
        for depth in range(1, len(levels))
        if (ancestor := "|".join(levels[:depth])) in column
    ]
    shape = len(vocabulary), len(vocabulary)
    implies = types.tags_from_pairs([x for x, _ in pairs], [x for _, x in pairs], shape)
    tags = tags.maximum((tags @ implies).minimum(1))

    uses = types.frequencies(tags)
    some = np.argsort(-uses, kind="stable")[:_MOST_USED]
    first, second = np.nonzero(np.outer(uses[some], uses[some]) > 2 * images)
    seen = (tags[:, some].T @ tags[:, some]).toarray()[first, second]
    first, second = some[first], some[second]
    chance = uses[first] * uses[second] / images
    k = _LIFT_SHAPE + _SHAPE_PER_FREQUENCY * np.minimum(uses[first], uses[second]) / images
    # Poisson's log-likelihood less the negative binomial's, without the terms that they share.
    log_ratio = seen * np.log(_SLIPS * (chance + k)) - _SLIPS * chance + k * np.log1p(chance / k)
    log_ratio -= special.gammaln(seen + k) - special.gammaln(k)
    exclusive = (1 - _SLIPS) * special.expit(log_ratio + special.logit(_EXCLUSIVE_PAIRS))
    kept = (exclusive > 0.5) & (first != second)
    entries = np.float32(exclusive[kept]), (first[kept], second[kept])
    return Relations(sparse.csr_array(entries, shape=shape), implies)


def excluded(relations: Relations, known: types.Tags) -> np.ndarray:
    """The probability [q, n] that each tag is ruled out, by the `known` tag that most does so."""
    images, tags = known.nonzero()
    pairs, result = relations.excludes[tags].tocoo(), np.zeros(known.shape, np.float32)
    np.maximum.at(result, (images[pairs.row], pairs.col), pairs.data)
    return result


def raise_parents(relations: Relations, known: types.Tags, confidences: np.ndarray) -> np.ndarray:
    """Makes each parent's `confidences` [q, n] at least its children's, a known one's being 1."""
    children, parents = relations.implies.nonzero()
    if len(children):
        floors = np.maximum(confidences[:, children], known[:, children].toarray())
        np.maximum.at(confidences.T, parents, floors.T)
    return confidences
