"""All the base scorers together. Each leaves a fitted image out of its own scores."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import jax
import numpy as np
from scipy import sparse

from tagjax import types
from tagjax.methods.blend import cooccurrence, visual
from tagjax.methods.blend.options import Options
from tagjax.methods.contract import Query, Training
from tagjax.numerics import batching, sharding, tag_rows
from tagjax.numerics.sharding import Rows

T = TypeVar("T")
_KEPT_PAIRS = 1 << 23  # Each takes up to 32 bytes.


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


def map_batches(
    function: Callable[[np.ndarray, BaseScores], T], scorers: Scorers, query: Query
) -> list[T]:
    """function(rows, their base scores), for batches of the query that are small enough for those.

    Fitted images go apart from new ones, which spares each kind the other's work.
    """
    count, n = query.known.shape
    each = -(-count // (128 * sharding.choose(batching.cores(), 1)))
    size = 128 * int(np.clip(min((1 << 14) // n, each), 1, 8))
    kinds = (np.flatnonzero((query.self_index >= 0) == is_fitted) for is_fitted in (True, False))
    size = sharding.batch(size, 2 * size)
    parts = [rows[part] for rows in kinds for part in batching.slices(len(rows), size)]
    return sharding.by_core(lambda rows: function(rows, score(scorers, query.take(rows))), parts)


def score(scorers: Scorers, query: Query) -> BaseScores:
    """The base scores of each of the query's images and each tag, as `Rows` [q, n] or [q, 1]."""
    tags, m = scorers.tags, scorers.tags.shape[0]
    self_tags = tag_rows.select(tags, query.self_index)
    uses = sharding.kept(tags, "uses", lambda: types.frequencies(tags).astype(np.float32))
    counted = sharding.pipe_formula(_count, (self_tags, query.known.toarray() > 0), uses, m)
    seen = visual.Scores()
    if scorers.visual:
        seen = _look(scorers.visual, tags, query, self_tags)
    from_tags = cooccurrence.Scores()
    if scorers.counts is not None:
        own = tags[query.self_index.clip(0)].multiply(query.self_index[:, None] >= 0).tocsr()
        from_tags = cooccurrence.score(scorers.counts, uses, m, query.known, own)
    return BaseScores._make([*counted, seen, from_tags])


def _look(
    scorers: visual.Scorers, tags: types.Tags, query: Query, self_tags: Rows
) -> visual.Scores:
    """`visual.score`. Fitting, calibrating and completing all score the fitted images.

    So where that takes a search, a CPU keeps their scores with the model, if they are few enough.
    """
    room, rows = sharding.choose(_KEPT_PAIRS, 0), query.self_index.tolist()
    if scorers.pool is None or np.prod(tags.shape) > room or min(rows, default=-1) < 0:
        return visual.score(scorers, tags, query, self_tags)
    kept = sharding.kept(scorers.scaling.mean, "left-out scores", dict[int, Any])
    if len(new := np.flatnonzero([row not in kept for row in rows])):
        arrays, form = jax.tree.flatten(
            visual.score(scorers, tags, query.take(new), self_tags[new])
        )
        kept |= {rows[i]: (x, form) for i, x in zip(new, np.stack(arrays, 1), strict=True)}
    return jax.tree.unflatten(kept[rows[0]][1], np.stack([kept[row][0] for row in rows], 1))


def _count(
    self_tags: np.ndarray, known: np.ndarray, frequencies: np.ndarray, images: int
) -> tuple[np.ndarray, ...]:
    uses, known = frequencies[None] - self_tags, known.astype(np.float32)
    others = known.sum(axis=1, keepdims=True) - known
    return uses, (uses + 0.5) / (images + 1), others, uses + self_tags > 1
