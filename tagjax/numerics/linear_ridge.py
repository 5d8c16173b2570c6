"""Linear ridge regression on standardised features, which can leave a training row out."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy import sparse

from tagjax.numerics import batching, normal_equations, reuse, sharding
from tagjax.numerics.sharding import Rows

_ROWS = 16384
_MAX_DIM = 2048  # Wider features are hashed down to this many.
_CONSTANT = 3.0  # A large constant feature, so that the intercept is hardly penalised.


class LinearRidge(NamedTuple):
    """A regression on the rows of `design`, which have d values."""

    factors: np.ndarray  # [dim]; what standardises each feature.
    weights: np.ndarray  # [d, targets]
    inverse: np.ndarray  # [d, d]; of the penalised Gram matrix. A row x has leverage x' inverse x.


def design(features: Array, factors: Array | np.ndarray) -> Array:
    """Centred `features` [q, dim], standardised and at unit length, then a constant."""
    x = features * factors[None]
    if x.shape[1] > _MAX_DIM:
        x = jnp.pad(x, ((0, 0), (0, -x.shape[1] % _MAX_DIM))).reshape(len(x), -1, _MAX_DIM).sum(1)
    x /= jnp.linalg.norm(x, axis=1, keepdims=True).clip(1e-12)
    return jnp.pad(x, ((0, 0), (0, 1)), constant_values=_CONSTANT)


@reuse.reused
def fit(features: np.ndarray, targets: sparse.csr_array, penalty: float) -> LinearRidge:
    """Regresses `targets` [m, n] on centred `features` [m, dim], a batch of rows at a time."""
    parts = batching.slices(len(features), _ROWS)
    squares = sum(np.square(features[part], dtype=float).sum(axis=0) for part in parts)
    # The floor keeps a nearly constant feature small. The signs are those of feature hashing.
    signs = np.random.default_rng(0).choice([-1, 1], features.shape[1])
    factors = (signs / np.sqrt(squares + 0.1 * np.mean(squares) + 1e-12)).astype(np.float32)
    sums = normal_equations.sums(_design_rows, features, targets, factors, size=128)
    gram, correlations = (np.asarray(x, float) for x in jax.device_get(sums))
    inverse = np.linalg.inv(gram + penalty * np.eye(len(gram)))
    return LinearRidge(
        factors, (inverse @ correlations.T).astype(np.float32), inverse.astype(np.float32)
    )


def predict(ridge: LinearRidge, features: Rows, self_index: np.ndarray, targets: Rows) -> Rows:
    """Predictions [q, n]. A query with a `self_index` is left out, with its `targets` [q, n]."""
    return sharding.pipe_rows(_predict, (features, self_index >= 0, targets), ridge)


_design_rows = sharding.sharded(1)(design)


@sharding.sharded(3)
def _predict(features: Array, left_out: Array, targets: Array, ridge: LinearRidge) -> Array:
    x = design(features, ridge.factors)
    with jax.default_matmul_precision("highest"):
        leverages = (((x @ ridge.inverse) * x).sum(axis=1) * left_out)[:, None]
        return (x @ ridge.weights - leverages * targets) / (1 - leverages)
