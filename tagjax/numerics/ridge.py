"""Kernel ridge regression on unit vectors, which can leave a training row out in closed form.

With a row's leverage h, its prediction from the other rows is (prediction - h y) / (1 - h). The
exact fit has every row as an anchor, and takes cubic time. The other has a fixed number of anchors
(Nystroem's approximation), and takes linear time.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.linalg import solve_triangular
from scipy import linalg, sparse

from tagjax.numerics import batching, neighbors, normal_equations, reuse, sharding
from tagjax.numerics.sharding import Rows
from tagjax.numerics.sparse import to_matrix

_SHARPNESS = 2.0
_JITTER = 0.01  # Duplicates among the anchors would make their kernel singular.


class Ridge(NamedTuple):
    """One regression for each of several penalties."""

    anchors: np.ndarray  # [anchors, dim]
    weights: np.ndarray  # [penalties, anchors, targets]
    leverages: np.ndarray | None  # If exact, [penalties, rows].
    whiteners: np.ndarray | None  # If not, [penalties, anchors, anchors]: h = |whitener k|^2.


@jax.default_matmul_precision("highest")
def kernel(a: Any, b: Any) -> Any:
    """exp(2 (cos - 1)) between the rows of a and b, by their distance, in NumPy or in JAX."""
    exponents = a @ b.T
    exponents -= (a * a).sum(axis=1)[:, None] / 2
    exponents -= (b * b).sum(axis=1)[None] / 2
    exponents *= _SHARPNESS
    return exponents.__array_namespace__().exp(exponents)


def gram(rows: np.ndarray) -> np.ndarray:
    """The `kernel` between each two rows."""
    return jax.device_get(sharding.pipe_formula(kernel, (rows,), rows))


@reuse.reused
def fit_exact(
    normalized: np.ndarray, targets: sparse.csr_array, penalties: Sequence[float]
) -> Ridge:
    """Regresses `targets` [m, n] on unit vectors [m, dim], once for each penalty."""
    similarities, dense = gram(normalized), targets.toarray()
    solved = [_solve(similarities, dense, penalty) for penalty in penalties]
    weights, leverages = (np.array(x, np.float32, order="C") for x in zip(*solved, strict=True))
    return Ridge(normalized, weights, leverages, None)


@reuse.reused
def fit_anchored(
    normalized: np.ndarray,
    targets: sparse.csr_array,
    penalties: Sequence[float],
    count: int,
    order: np.ndarray,
) -> Ridge:
    """As `fit_exact`, with `count` anchors, found among the first rows of a random `order` [m]."""
    anchors = _centres(normalized[order[: 16 * count]], count)
    fit = sharding.choose(_fit_in_float64, _fit_whitened)
    weights, whiteners = fit(normalized, targets, penalties, anchors)
    return Ridge(anchors, weights, None, whiteners)


def predict(ridge: Ridge, normalized: Rows, self_index: np.ndarray, targets: Rows) -> list[Rows]:
    """[q, targets] for each penalty. A query with a `self_index` is left out, with `targets`."""
    leverages = np.zeros((len(self_index), len(ridge.weights)), np.float32)
    if ridge.leverages is not None:
        leverages = ridge.leverages[:, self_index].T
    shared = *ridge[:2], ridge.whiteners if (self_index >= 0).any() else None
    rows = normalized, self_index >= 0, leverages, targets
    return sharding.pipe_formula(_predict, rows, *shared)


def _fit_in_float64(
    normalized: np.ndarray,
    targets: sparse.csr_array,
    penalties: Sequence[float],
    anchors: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Weights and whiteners. The normal equations square the condition number."""
    covariance, correlations = normal_equations.sums(kernel, normalized, targets, anchors)
    prior = gram(anchors) + _JITTER * np.eye(len(anchors), dtype=np.float32)
    weights = np.zeros((len(penalties), *correlations.shape[::-1]), np.float32)
    whiteners = np.zeros((len(penalties), *prior.shape), np.float32)
    for place, penalty in enumerate(penalties):
        matrix = (covariance + penalty * prior).T  # LAPACK's order, so that it works in place.
        matrix = linalg.cholesky(matrix, lower=True, overwrite_a=True)
        whiteners[place] = matrix = linalg.lapack.dtrtri(matrix, lower=True, overwrite_c=True)[0]
        inverse = matrix.T @ matrix
        for part in batching.slices(len(correlations), 1024):
            weights[place, :, part] = inverse @ correlations[part].T
    return weights, whiteners


def _fit_whitened(
    normalized: np.ndarray,
    targets: sparse.csr_array,
    penalties: Sequence[float],
    anchors: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The same in float32, for an accelerator."""
    whitener = _prior_whitener(sharding.resident(anchors))
    sums = normal_equations.sums(_whitened_rows, normalized, targets, anchors, whitener)
    solved = [_solve_whitened(*sums, whitener, sharding.stage(float(p))) for p in penalties]
    weights, whiteners = map(np.array, zip(*jax.device_get(solved), strict=True))
    return weights, whiteners


def _centres(sample: np.ndarray, count: int) -> np.ndarray:
    """A few steps of k-means on a sample. Centres span the images better than any of them do."""
    centres, staged = sample[:count], sharding.stage(sample)
    for _ in range(4):
        owner = neighbors.exact(staged, centres, 1, np.full(len(sample), -1))
        members = to_matrix(owner, np.ones(owner.shape), len(centres)).T
        sizes = members.sum(axis=1)[:, None]
        centres = np.where(sizes > 0, members @ sample / sizes.clip(1), centres)
    return centres


def _inverse_factor(matrix: Array) -> Array:
    """W such that W'W is the inverse of a positive definite matrix."""
    return solve_triangular(jnp.linalg.cholesky(matrix), jnp.eye(len(matrix)), lower=True)


@jax.jit
def _prior_whitener(anchors: Array) -> Array:
    """In its coordinates the penalty is a plain ridge, and float32 can solve the equations."""
    return _inverse_factor(kernel(anchors, anchors) + _JITTER * jnp.eye(len(anchors)))


def _whitened_rows(normalized: Array, anchors: Array, whitener: Array) -> Array:
    return kernel(normalized, anchors) @ whitener.T


@jax.jit
@jax.default_matmul_precision("highest")
def _solve_whitened(
    covariance: Array, correlations: Array, whitener: Array, penalty: Array
) -> tuple[Array, Array]:
    """`Ridge`'s weights and whitener for one penalty."""
    inverse_factor = _inverse_factor(covariance + penalty * jnp.eye(len(covariance)))
    whitener = inverse_factor @ whitener
    return whitener.T @ (inverse_factor @ correlations.T), whitener


def _solve(matrix: np.ndarray, targets: np.ndarray, penalty: float) -> tuple[Any, Any]:
    """The weights and the leverages, from the inverse of a Cholesky factor, by LAPACK in place."""
    matrix = matrix.copy().T
    matrix[np.diag_indices_from(matrix)] += penalty
    factor = linalg.cholesky(matrix, lower=True, overwrite_a=True, check_finite=False)
    weights = linalg.cho_solve((factor, True), targets, check_finite=False)
    inverse = linalg.get_lapack_funcs("trtri", [factor])(factor, lower=True, overwrite_c=True)[0]
    return weights, 1 - penalty * np.einsum("ij,ij->j", inverse, inverse)


def left_out(predictions: Any, leverages: Any, targets: Any) -> Any:
    """`predictions` [q, n] without each row's own `targets`, by its leverage [q], in place."""
    predictions -= leverages[:, None] * targets
    predictions /= 1 - leverages[:, None]
    return predictions


def _predict(
    normalized: Any,
    is_left_out: Any,
    leverages: Any,
    targets: Any,
    anchors: Any,
    weights: Any,
    whiteners: Any,
) -> list[Any]:
    similarities, each = kernel(normalized, anchors), leverages.T
    if whiteners is not None:
        each = (((similarities @ whitener.T) ** 2).sum(axis=1) for whitener in whiteners)
    pairs = zip(weights, each, strict=True)
    return [left_out(similarities @ matrix, h * is_left_out, targets) for matrix, h in pairs]
