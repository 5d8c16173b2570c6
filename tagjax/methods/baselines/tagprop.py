"""TagProp (Guillaumin, Mensink, Verbeek and Schmid 2009): neighbours vote with learnt weights.

A neighbour's weight is softmax(-w . e), where e is its rank as a one-hot vector, its distance, or
its distance in each block ("metric"). With `sigmoids`, a vote x becomes sigmoid(a_t x + b_t). All
are fitted to the training images' tags, each image left out, by a cross-entropy in which the
present and the absent tags weigh the same in total. The defaults are the paper's sigma-ML.
"""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy import optimize

from tagjax.methods import contract
from tagjax.methods.baselines.common import MemoryLimit, Pool, fit_pool
from tagjax.methods.contract import Method, Query, Training
from tagjax.numerics import batching, distances
from tagjax.numerics.sparse import bucket, gather, mix_rows, scatter_sum

_EPSILON = 1e-3
_ROUNDS = 5


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options(MemoryLimit):
    """The options of `tagprop`."""

    k: int = 200
    weights: str = contract.one_of("metric", "distance", "rank")
    sigmoids: bool = True
    ridge: float = contract.between(1e-3, low=1e-6)  # Keeps a sigmoid finite if no vote is wrong.


class State(NamedTuple):
    """The training images, the neighbour weights' parameters w, and each tag's sigmoid."""

    pool: Pool
    w: np.ndarray
    sigmoids: np.ndarray | None  # [2, n]: the slopes, and the offsets.


class _Problem(NamedTuple):
    dists: Array | None  # [m, k, len(w)]; the base distances e, or None for ranks.
    present: Array  # [m, k]
    voter: Array  # For each tag of each neighbour, its place in [m, k], or past the end,
    cell: Array  # and that of its vote in [m, n].
    truth: Array  # [m, n]


def fit(training: Training, options: Options) -> State:
    """Fits w by L-BFGS-B and the sigmoids by Newton's method, in turn."""
    tags, (m, n) = training.tags, training.tags.shape
    k = min(options.k, m)
    options.check_size(
        "tagprop", tags, 10 * m * n + k * (8 * tags.nnz + 4 * m * len(training.features))
    )
    pool = fit_pool(training)
    near = distances.neighbors(pool.space, training.features, np.arange(m), k)
    voter, tag = tags[near.rows.ravel()].nonzero()
    size = bucket(len(voter))
    places = m * k + batching.pad(voter - m * k, size), batching.pad(voter // k * n + tag, size)
    parts = _base_distances(near, options), np.isfinite(near.distances), *places, tags.toarray()
    problem = _Problem(*jax.device_put(parts))

    def fit_weights(w: np.ndarray, sigmoids: Array | None) -> np.ndarray:
        def objective(x: np.ndarray) -> tuple[float, np.ndarray]:
            loss, gradient = _loss_and_gradient(x.astype(np.float32), sigmoids, problem)
            return float(loss), np.asarray(gradient, float)

        bounds = None if problem.dists is None else [(0, None)] * len(w)
        limits = {"maxiter": 100, "ftol": 1e-5}
        found = optimize.minimize(
            objective, w, jac=True, bounds=bounds, options=limits, method="L-BFGS-B"
        )
        return found.x.astype(np.float32)

    w = fit_weights(np.zeros(k if problem.dists is None else problem.dists.shape[2]), None)
    if not options.sigmoids:
        return State(pool, w, None)
    sigmoids = _fit_sigmoids(w, problem, float(options.ridge))
    for _ in range(_ROUNDS):
        before, w = w, fit_weights(w, sigmoids)
        sigmoids = _fit_sigmoids(w, problem, float(options.ridge))
        if np.linalg.norm(w - before) <= 0.02 * np.linalg.norm(w):
            break
    return State(pool, w, np.asarray(sigmoids))


def score(state: State, options: Options, query: Query) -> np.ndarray:
    """Votes [q, n], or with sigmoids their logits, which do not round to equal probabilities."""
    space, tags = state.pool
    near = distances.neighbors(space, query.features, query.self_index, options.k)
    weights = _weights(state.w, _base_distances(near, options), np.isfinite(near.distances))
    x = _EPSILON / 2 + (1 - _EPSILON) * mix_rows(tags, near.rows, np.asarray(weights))
    return x if state.sigmoids is None else state.sigmoids[0] * x + state.sigmoids[1]


def _base_distances(near: distances.Neighbors, options: Options) -> np.ndarray | None:
    if options.weights == "rank":
        return None
    return near.by_block if options.weights == "metric" else near.by_block.mean(2, keepdims=True)


@jax.jit
def _weights(w: Array, dists: Array | None, present: Array) -> Array:
    costs = (
        jnp.broadcast_to(w, present.shape)
        if dists is None
        else jnp.matmul(dists, w, precision="highest")
    )
    return jax.nn.softmax(-costs, where=present)


def _votes(w: Array, problem: _Problem) -> Array:
    weights = jnp.append(_weights(w, problem.dists, problem.present), 0)
    sums = scatter_sum(gather(weights, problem.voter), problem.cell, problem.truth.size)
    return _EPSILON / 2 + (1 - _EPSILON) * sums.reshape(problem.truth.shape)


def _costs(truth: Array) -> Array:
    """Each cell's weight in the loss; a present tag's is 1."""
    return jnp.where(truth > 0, 1, truth.sum() / jnp.maximum(truth.size - truth.sum(), 1))


@jax.jit
@jax.value_and_grad
def _loss_and_gradient(w: Array, sigmoids: Array | None, problem: _Problem) -> Array:
    x, present = _votes(w, problem), problem.truth > 0
    if sigmoids is None:
        losses = -jnp.log(jnp.where(present, x, 1 - x))
    else:
        losses = jax.nn.softplus(jnp.where(present, -1, 1) * (sigmoids[:1] * x + sigmoids[1:]))
    return (_costs(problem.truth) * losses).sum(axis=1).sum()


@jax.jit
def _fit_sigmoids(w: Array, problem: _Problem, ridge: Array) -> Array:
    """Newton's method from zero, for every tag at once."""
    x, costs, ones = _votes(w, problem), _costs(problem.truth), jnp.ones(len(problem.truth))

    def step(_: Array, ab: Array) -> Array:
        p = jax.nn.sigmoid(ab[:1] * x + ab[1:])
        error, hess = costs * (p - problem.truth), costs * p * (1 - p)
        da, db = ones @ (error * x) + ridge * ab[0], ones @ error + ridge * ab[1]
        aa, cross, bb = (ones @ (hess * x * x) + ridge, ones @ (hess * x), ones @ hess + ridge)
        determinant = jnp.maximum(aa * bb - cross**2, ridge**2)
        move = jnp.stack([bb * da - cross * db, aa * db - cross * da]) / determinant[None]
        # No logit moves by more than 5, or a rare tag's first steps would overshoot for good.
        logit_change = jnp.abs(move[0]) * x.max(axis=0) + jnp.abs(move[1])
        return ab - move / jnp.maximum(logit_change / 5, 1)[None]

    with jax.default_matmul_precision("highest"):
        return jax.lax.fori_loop(0, 25, step, jnp.zeros((2, x.shape[1])))


METHOD = Method(Options, State, fit, score)
