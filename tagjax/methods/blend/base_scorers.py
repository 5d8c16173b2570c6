"""All the base scorers together. Each leaves a fitted image out of its own scores."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from tagjax import types
from tagjax.methods.blend import cooccurrence, visual
from tagjax.methods.blend.options import Options
from tagjax.methods.contract import Query, Training
from tagjax.numerics import batching, sharding, tag_rows


class Scorers(NamedTuple):
    """The fitted base scorers. One that is switched off is None."""

    tags: types.Tags  # [m, n]
    visual: visual.Scorers | None
    counts: sparse.csr_array | None  # [n, n]; the images that have both tags.


class BaseScores(NamedTuple):
    """All that the stackers know of some (image, tag) pairs. The arrays broadcast to one shape."""

    uses: np.ndarray  # The other training images that have the tag.
    frequency: np.ndarray  # Their share.
    other_tags: np.ndarray  # The image's known tags, but for this one.
    has_examples: np.ndarray  # Whether the tag has two uses, so that each can check the other.
    visual: visual.Scores
    cooccurrence: cooccurrence.Scores


def fit(training: Training, options: Options, keys: np.ndarray) -> Scorers:
    """Fits the scorers that `options` name. `keys` [m] are the images' random numbers."""
    tags, has_words = training.tags, options.names and training.words is not None
    sees = training.features and (options.ridge or options.votes or has_words)
    return Scorers(
        tags,
        visual.fit(training, options, np.argsort(keys)) if sees else None,
        (tags.T @ tags).tocsr() if options.cooccurrence else None,
    )


def batches(count: int, tags: int) -> list[slice]:
    """Slices of `count` images, each small enough to hold all its base scores."""
    size = 128 * int(np.clip((1 << 14) // tags, 1, 8))
    return batching.slices(count, sharding.batch(size, 2 * size))


def score(scorers: Scorers, query: Query) -> BaseScores:
    """The base scores of each of the query's images and each tag, as `Rows` [q, n] or [q, 1]."""
    tags, m = scorers.tags, scorers.tags.shape[0]
    self_tags = tag_rows.select(tags, query.self_index)
    rows, frequencies = (self_tags, query.known.toarray() > 0), types.frequencies(tags)
    counted = sharding.pipe_formula(_count, rows, np.float32(frequencies), m)
    seen = visual.Scores()
    if scorers.visual:
        seen = visual.score(scorers.visual, tags, query, self_tags)
    from_tags = cooccurrence.Scores()
    if scorers.counts is not None:
        from_tags = cooccurrence.score(scorers.counts, m, query.known, self_tags, counted[2])
    return BaseScores._make([*counted, seen, from_tags])


def _count(
    self_tags: np.ndarray, known: np.ndarray, frequencies: np.ndarray, images: int
) -> tuple[np.ndarray, ...]:
    uses, known = frequencies[None] - self_tags, known.astype(np.float32)
    others = known.sum(axis=1, keepdims=True) - known
    return uses, (uses + 0.5) / (images + 1), others, uses + self_tags > 1
