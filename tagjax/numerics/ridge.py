"""Kernel ridge regression on unit vectors, which can leave a training row out in closed form.

With a row's leverage h, its prediction from the other rows is (prediction - h y) / (1 - h). Up to
`most` rows, all are anchors and the fit is exact. Past that, `most` of them are (Nystroem's
approximation), and time is linear in the rows.
"""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.linalg import cho_solve, solve_triangular
from scipy import linalg, sparse

from tagjax.numerics import chunks

_SHARPNESS = 2.0
_ROWS = 2048
_JITTER = 0.01  # Duplicates among the anchors would make their kernel singular.

# Some rows -> their targets, as groups of columns.
Targets = Callable[[slice], Sequence[np.ndarray | sparse.csr_array]]


class Ridge(NamedTuple):
    """One regression for each of several penalties."""

    anchors: np.ndarray  # [anchors, dim]
    weights: np.ndarray  # [penalties, anchors, targets]
    leverages: np.ndarray | None  # If exact, [penalties, rows].
    whiteners: np.ndarray | None  # If not, [penalties, anchors, anchors]: h = |whitener k|^2.


@jax.jit
def kernel(a: Array, b: Array) -> Array:
    """exp(2 (cos - 1)) between the rows of a and b, as a function of their distance."""
    squares = (a**2).sum(axis=1)[:, None] + (b**2).sum(axis=1)[None]
    return jnp.exp(_SHARPNESS * (jnp.matmul(a, b.T, precision="highest") - squares / 2))


def fit_ridge(
    units: np.ndarray, targets: Targets, penalties: Sequence[float], most: int, seed: int
) -> Ridge:
    if len(units) <= most:
        gram, whole = kernel(units, units), targets(slice(None))
        dense = np.hstack([part.toarray() if sparse.issparse(part) else part for part in whole])
        solved = [jax.device_get(_solve(gram, dense, float(penalty))) for penalty in penalties]
        weights, leverages = map(np.stack, zip(*solved, strict=True))
        return Ridge(units, weights, leverages, None)

    anchors = units[np.sort(np.random.default_rng(seed).choice(len(units), most, replace=False))]
    # The normal equations square the condition number, so their sums are kept in float64.
    covariance, correlations = np.zeros((most, most)), None
    for part in chunks.slices(len(units), _ROWS):
        block = np.asarray(kernel(chunks.pad(units[part], _ROWS), anchors))[: len(units[part])]
        covariance += block.T @ block
        more = np.vstack([columns.T @ block for columns in targets(part)])
        correlations = (
            more if correlations is None else np.add(correlations, more, out=correlations)
        )
    assert correlations is not None
    prior = np.asarray(kernel(anchors, anchors), float) + _JITTER * np.eye(most)
    weights = np.zeros((len(penalties), most, len(correlations)), np.float32)
    whiteners = np.zeros((len(penalties), most, most), np.float32)
    for i, penalty in enumerate(penalties):
        whitener = linalg.lapack.dtrtri(linalg.cholesky(covariance + penalty * prior, True), 1)[0]
        whiteners[i] = whitener
        for part in chunks.slices(len(correlations), _ROWS):
            weights[i][:, part] = whitener.T @ (whitener @ correlations[part].T)
    return Ridge(anchors, weights, None, whiteners)


def predict(ridge: Ridge, units: np.ndarray, own: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """[penalties, q, targets]. A query with an `own` row is left out, with its `targets`."""
    anchors, weights, whiteners = jax.device_put((ridge.anchors, ridge.weights, ridge.whiteners))
    if not (own >= 0).any():
        whiteners = None
    known = np.zeros((len(own), len(weights)), np.float32)
    if ridge.leverages is not None:
        known = ridge.leverages[:, own].T
    function = functools.partial(_predict, anchors, weights, whiteners)
    return chunks.map_rows(function, units, own >= 0, known, targets).swapaxes(0, 1)


@jax.jit
def _solve(gram: Array, targets: Array, penalty: Array) -> tuple[Array, Array]:
    size = len(gram)
    factor = jnp.linalg.cholesky(gram + penalty * jnp.eye(size), symmetrize_input=False)
    # The inverse's diagonal, from the factor's inverse, whose upper triangle is not worked on.
    diagonal = []
    for part in chunks.slices(size, 1024):
        start = jnp.eye(size - part.start, part.stop - part.start)
        columns = solve_triangular(factor[part.start :, part.start :], start, lower=True)
        diagonal.append((columns**2).sum(axis=0))
    return cho_solve((factor, True), targets), 1 - penalty * jnp.concatenate(diagonal)


@jax.jit
def _predict(
    anchors: Array,
    weights: Array,
    whiteners: Array | None,
    units: Array,
    left_out: Array,
    leverages: Array,
    targets: Array,
) -> Array:
    with jax.default_matmul_precision("highest"):
        similarities = kernel(units, anchors)
        fitted = jnp.stack([similarities @ matrix for matrix in weights], axis=1)
        if whiteners is not None:
            leverages = ((whiteners @ similarities.T) ** 2).sum(axis=1).T
    h = jnp.where(left_out[:, None], leverages, 0)[:, :, None]
    return (fitted - h * targets[:, None]) / (1 - h)
