"""A trained annotator's scores and tags, for any number of images."""

import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from flax import nnx
from jax import Array

from tagjax import types
from tagjax.methods.contract import Query
from tagjax.methods.ria import decoding
from tagjax.methods.ria.options import Options, TrainingOptions
from tagjax.methods.ria.steps import Architecture
from tagjax.methods.ria.weights import Weights, with_weights
from tagjax.numerics import sharding
from tagjax.numerics.kernel import KernelMap, map_features
from tagjax.numerics.projection import Scaling, scale
from tagjax.numerics.ranking import best_tags

_MAX_IMAGES, _MAX_ROWS, _MAX_CELLS = 256, 2048, 1 << 22
_MIN_PRIOR = 1e-6


class State(NamedTuple):
    """A trained RIA: the feature transforms, the decoder and statistics of the training tags."""

    kernel: KernelMap | None
    scaling: Scaling
    weights: Weights  # The decoder's.
    ranks: np.ndarray  # [n]; each tag's place in the training order.
    frequencies: np.ndarray  # [n]
    longest: int  # The most tags on a training image.


def inputs(state: State, features: types.Blocks) -> np.ndarray:
    """The decoder's inputs [q, dim]: the features after the kernel map and the scaling."""
    return scale(state.scaling, map_features(state.kernel, features))


def score(state: State, options: Options, query: Query) -> np.ndarray:
    """Each tag's probability of appearing in the sequence given that the known tags do, [q, n].

    With a `known_weight` below 1, it is a geometric mean of that and the unconditional one.
    """
    weight, limits = options.known_weight, (options.beam, 0, 2 * state.longest)
    if weight == 1:
        return _run(decoding.marginals, state, options, query, *limits)
    unconditioned = query._replace(known=types.no_tags(*query.known.shape))
    scores = _run(decoding.marginals, state, options, unconditioned, *limits)
    if weight:
        given = _run(decoding.marginals, state, options, query, *limits)
        scores = scores ** (1 - weight) * given**weight
    return scores


def choose(
    state: State, options: Options, query: Query, top: int | None, max_tags: int
) -> types.Suggestions:
    """Each image's new tags by `options.decoding`: `top` of them, or if None, up to `max_tags`."""
    if (query.self_index >= 0).any():
        warnings.warn(
            "RIA cannot leave an image out: it learnt these images' tags as if they were whole, so "
            "it finds few more. With calibrate=True, each is scored by a fold that did not see it.",
            stacklevel=2,
        )
    if options.decoding == "marginal":
        used = state.frequencies[state.frequencies > 0]
        thresholds = (np.maximum(state.frequencies, 1) / used.mean()) ** options.rarity
        scores = (score(state, options, query) / thresholds).astype(np.float32)
        passing = (scores >= options.threshold) & (query.known.toarray() == 0)
        wanted = passing.sum(axis=1).clip(types.counts(query.known) == 0, max_tags)
        return best_tags(scores, query.known, wanted if top is None else top)

    width = 1 if options.decoding == "greedy" else options.beam
    if top is None:
        return likeliest(state, options, query, width, max_tags)
    # To force k more tags into a sequence that is nearly whole would ask the model for sequences
    # unlike any that it has seen, so a partly tagged image gets its k likeliest tags.
    partly = types.counts(query.known) > 0
    scores = np.zeros(query.known.shape, np.float32)
    scores[partly] = score(state, options, query.take(partly))
    scores[~partly] = _run(decoding.likeliest, state, options, query.take(~partly), width, top, top)
    return best_tags(scores, query.known, top)


def likeliest(
    state: State, options: TrainingOptions, query: Query, width: int, max_tags: int
) -> types.Suggestions:
    """The new tags of each image's best sequence in a beam of `width`."""
    scores = _run(decoding.likeliest, state, options, query, width, 0, max_tags)
    new = (scores > 0) & (query.known.toarray() == 0)
    return best_tags(scores, query.known, new.sum(axis=1))


def _run(
    decode: Callable[..., Array],
    state: State,
    options: Any,
    query: Query,
    width: int,
    min_tags: int,
    max_tags: int,
) -> np.ndarray:
    """Calls `likeliest` or `marginals`, with each device on a shard of the images."""
    count, n = query.known.shape
    log_prior = np.zeros((count, n), np.float32)
    if not count:
        return log_prior
    if (partly := types.counts(query.known) > 0).any():
        unconditioned = query.take(partly)._replace(known=types.no_tags(partly.sum(), n))
        limits = options.beam, 0, 2 * state.longest
        prior = _run(decoding.marginals, state, options, unconditioned, *limits)
        log_prior[partly] = np.log(np.maximum(prior, _MIN_PRIOR))
    by_image = (
        inputs(state, query.features),
        query.known.toarray() > 0,
        log_prior,
        np.minimum(min_tags, n - types.counts(query.known)).astype(np.int32),
        np.full(count, min(max_tags, n), np.int32),
    )
    return sharding.map_rows(
        _apply,
        by_image,
        state.ranks,
        state.weights,
        size=int(np.clip(min(_MAX_ROWS, _MAX_CELLS // n) // width, 1, _MAX_IMAGES)),
        architecture=Architecture.of(options, len(state.scaling.mean), n),
        decode=decode,
        width=width,
    )


@sharding.sharded(5)
def _apply(
    features: Array,
    known: Array,
    log_prior: Array,
    min_tags: Array,
    max_tags: Array,
    ranks: Array,
    weights: Weights,
    architecture: Architecture,
    decode: Callable[..., Array],
    width: int,
) -> Array:
    condition = decoding.Condition(known, log_prior, ranks, min_tags, max_tags)
    return decode(
        with_weights(nnx.eval_shape(architecture.new), weights), features, condition, width
    )
