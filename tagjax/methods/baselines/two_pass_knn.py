"""2PKNN (Verma and Jawahar 2012), without metric learning.

The first pass takes each tag's k nearest images, so that rare tags are as well represented as
common ones. In the second, those images vote with weights that fall with their distance. Each
tag's scores are then divided by their maximum, which lifts the rare tags again.
"""

import dataclasses
import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from tagjax import types
from tagjax.methods import contract
from tagjax.methods.baselines.common import Pool, fit_pool
from tagjax.methods.contract import Method, Query, Training
from tagjax.numerics import batching, distances, sharding
from tagjax.numerics.sparse import gather, ranks

_IMAGES_PER_TAG = 20


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options(contract.Options):
    """The options of `2pknn`."""

    k: int = 4  # Images for each tag.
    w: float = 15.0  # How fast a vote falls with distance.
    # The published code takes the maxima over the images of the "call", which is transductive.
    maxima: str = contract.one_of("training", "call", "none")


class State(NamedTuple):
    """The training images, and the maxima that each tag's scores are divided by."""

    pool: Pool
    maxima: np.ndarray  # [n]


def fit(training: Training, options: Options) -> State:
    """Stores the training images, and with maxima="training" estimates the maxima from them."""
    state = State(fit_pool(training), np.ones(training.tags.shape[1], np.float32))
    if options.maxima != "training":
        return state
    # A tag peaks on the images that have it, so some of those, each left out, stand for all.
    order = np.random.default_rng(training.seed).permutation(training.tags.shape[0])
    by_tag = training.tags[order].T.tocsr()
    rows = np.unique(order[by_tag.indices[ranks(types.counts(by_tag)) < _IMAGES_PER_TAG]])
    return _with_maxima(state, options, training.left_out(rows))


def adapt(state: State, options: Options, query: Query) -> tuple[State, Query]:
    """With maxima="call", takes the maxima over the queries."""
    return _with_maxima(state, options, query) if options.maxima == "call" else state, query


def score(state: State, options: Options, query: Query) -> np.ndarray:
    """Each tag's normalized vote over its maximum, [q, n]."""
    space, tags = state.pool
    image, tag = sharding.kept(tags, "pairs", lambda: sharding.replicate(tags.nonzero()))
    weigh = functools.partial(_weights, k=options.k, w=float(options.w), n=tags.shape[1])

    def vote(_: Array, mean: Array) -> np.ndarray:
        return np.asarray(weigh(mean, image, tag)) @ tags

    votes = distances.map_distances(vote, space, query.features, query.self_index)
    return votes / np.maximum(votes.sum(axis=1, keepdims=True), 1e-30) / state.maxima


def _with_maxima(state: State, options: Options, query: Query) -> State:
    maxima = np.full_like(state.maxima, 1e-12)
    for part in batching.slices(len(query.self_index), 1024):
        maxima = np.maximum(maxima, score(state, options, query.take(part)).max(axis=0))
    return state._replace(maxima=maxima)


@functools.partial(jax.jit, static_argnames="n")
def _weights(mean: Array, image: Array, tag: Array, k: Array, w: Array, n: int) -> Array:
    """Each training image's vote [q, m]. Images at exactly one distance count as one of the k."""
    tagged = gather(mean.T, image)  # [the tags' non-zeros, q]

    def next_nearest(_: Array, radius: Array) -> Array:
        farther = jnp.where(tagged > gather(radius, tag), tagged, jnp.inf)
        return jax.ops.segment_min(farther, tag, n)

    radius = jax.lax.fori_loop(0, k, next_nearest, jnp.full((n, len(mean)), -1.0, jnp.float32))
    allowed = jax.ops.segment_max(gather(radius, tag), image, mean.shape[1]).T
    chosen = (mean <= allowed) & jnp.isfinite(mean)
    nearest = jnp.min(mean, axis=1, keepdims=True)
    typical = jnp.maximum(jnp.mean(mean, axis=1, keepdims=True, where=chosen), 1e-9)
    return jnp.where(chosen, jnp.exp(-w * (mean - nearest) / typical), 0)


METHOD = Method(Options, State, fit, score, adapt=adapt)
