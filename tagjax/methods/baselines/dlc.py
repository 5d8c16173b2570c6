"""In the style of DLC (Liu, Yan, Chua and Jin 2012): an image's features as a sum of tags' parts.

Each tag owns `parts` non-negative basis rows in B, and Z >= 0 holds each image's coefficients:

    |X - Z B|^2 + a tr(Z' L Z) + b sum_{s != t} |B_s B_t'|^2 + c |M * Z|^2

L is the Laplacian of the neighbour graph, and M marks the tags that an image is not known to have.
Z and B take multiplicative steps in turn. A query is coded with B and its neighbours' Z fixed, and
tag t scores |Z_t B_t|. This design is ours; the paper was not at hand.
"""

import dataclasses
import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from tagjax.methods.baselines.common import MemoryLimit, fit_non_negative, non_negative
from tagjax.methods.contract import Method, Query, Training
from tagjax.numerics import distances, sharding
from tagjax.numerics.projection import Projection, normalize_rows
from tagjax.numerics.sparse import Runs, multiply, to_matrix, to_runs

_TINY = 1e-9


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options(MemoryLimit):
    """The options of `dlc`."""

    parts: int = 2
    k: int = 10
    a: float = 3.0
    b: float = 0.01
    c: float = 3000.0
    steps: int = 20


class State(NamedTuple):
    """The factors B and Z, and what transforms a query's features."""

    space: distances.Space
    projection: Projection | None
    bases: np.ndarray  # [n x parts, d]
    codes: np.ndarray  # [m, n x parts]


def fit(training: Training, options: Options) -> State:
    """Factorizes the training features by multiplicative updates."""
    tags, (m, n) = training.tags, training.tags.shape
    size = n * options.parts
    options.check_size("dlc", tags, (8 + options.k // 6) * m * size + 3 * size**2)
    space, projection = distances.fit_space(training.features), fit_non_negative(training.features)
    features = non_negative(projection, training.features)
    graph = distances.graph(space, training.features, options.k)
    known = np.repeat(tags.toarray(), options.parts, axis=1)
    # Each part starts from a random weighting of its tag's images.
    draws = np.random.default_rng(training.seed).exponential(size=known.shape).astype(np.float32)
    bases = normalize_rows((known * draws).T @ features)
    penalties = float(options.a), float(options.b), float(options.c)
    links = to_runs(graph), graph.sum(axis=1)
    fitted = _factor(features, known, *links, bases, penalties, options.steps, parts=options.parts)
    return State(space, projection, sharding.fetch(fitted[0]), np.asarray(fitted[1]))


def score(state: State, options: Options, query: Query) -> np.ndarray:
    """|Z_t B_t| for each query and tag, [q, n]."""
    near = distances.neighbors(state.space, query.features, query.self_index, options.k)
    links = to_matrix(near.rows, options.a * distances.affinity(near.distances), len(state.codes))
    unknown = 1 - np.repeat(query.known.toarray(), options.parts, axis=1)
    damping = links.sum(axis=1)[:, None] + options.c * unknown
    rows = non_negative(state.projection, query.features), links @ state.codes, damping
    return sharding.map_rows(_code, rows, state.bases, parts=options.parts)


def _improve(codes: Array, numerator: Array, gram: Array, damping: Array) -> Array:
    return codes * numerator / (codes @ gram + damping * codes + _TINY)


@functools.partial(jax.jit, static_argnames="parts")
@jax.default_matmul_precision("highest")
def _factor(
    features: Array,
    known: Array,
    graph: Runs,
    degrees: Array,
    bases: Array,
    penalties: tuple[Array, ...],
    steps: Array,
    parts: int,
) -> tuple[Array, Array]:
    a, b, c = penalties
    tag_of = jnp.arange(len(bases)) // parts
    other_tag, damping = tag_of[:, None] != tag_of[None], a * degrees[:, None] + c * (1 - known)

    def step(_: Array, pair: tuple[Array, Array]) -> tuple[Array, Array]:
        bases, codes = pair
        gram = bases @ bases.T
        codes = _improve(codes, features @ bases.T + a * multiply(graph, codes), gram, damping)
        bases *= codes.T @ features / ((codes.T @ codes + 2 * b * other_tag * gram) @ bases + _TINY)
        lengths = jnp.linalg.norm(bases, axis=1, keepdims=True) + _TINY
        return bases / lengths, codes * lengths.T

    return jax.lax.fori_loop(0, steps, step, (bases, known + 0.01))


@sharding.sharded(3)
@jax.default_matmul_precision("highest")
def _code(
    features: Array, neighbor_codes: Array, damping: Array, bases: Array, parts: int
) -> Array:
    numerator, gram = features @ bases.T + neighbor_codes, bases @ bases.T
    codes = jax.lax.fori_loop(0, 100, lambda _, z: _improve(z, numerator, gram, damping), numerator)
    codes, bases = codes.reshape(len(codes), -1, parts), bases.reshape(-1, parts, bases.shape[1])
    within = jnp.einsum("tpd,trd->tpr", bases, bases)
    return jnp.sqrt(jnp.einsum("qtp,tpr,qtr->qt", codes, within, codes))


METHOD = Method(Options, State, fit, score)
