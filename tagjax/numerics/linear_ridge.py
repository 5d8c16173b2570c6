"""Linear ridge regression on standardised features, which can leave a training row out."""

from typing import Any, NamedTuple

import jax
import numpy as np
from scipy import sparse

from tagjax.numerics import batching, normal_equations, reuse, sharding
from tagjax.numerics.projection import normalize_rows
from tagjax.numerics.ridge import left_out
from tagjax.numerics.sharding import Rows

_ROWS = 16384
_MAX_DIM = 2048  # Wider features are hashed down to this many.
_CONSTANT = 3.0  # A large constant feature, so that the intercept is hardly penalised.


class LinearRidge(NamedTuple):
    """A regression on the rows of `design`, which have d values."""

    factors: np.ndarray  # [dim]; what standardises each feature.
    weights: np.ndarray  # [d, targets]
    inverse: np.ndarray  # [d, d]; of the penalised Gram matrix. A row x has leverage x' inverse x.


def design(features: Any, factors: Any) -> Any:
    """Centred `features` [q, dim], standardised and at unit length, then a constant."""
    x, pad = features * factors[None], features.__array_namespace__().pad
    if x.shape[1] > _MAX_DIM:
        x = pad(x, ((0, 0), (0, -x.shape[1] % _MAX_DIM))).reshape(len(x), -1, _MAX_DIM).sum(1)
    return pad(normalize_rows(x), ((0, 0), (0, 1)), constant_values=_CONSTANT)


@reuse.reused
def fit(features: np.ndarray, targets: sparse.csr_array, penalty: float) -> LinearRidge:
    """Regresses `targets` [m, n] on centred `features` [m, dim], a batch of rows at a time."""
    parts = batching.slices(len(features), _ROWS)
    squares = sum(np.square(features[part], dtype=float).sum(axis=0) for part in parts)
    # The floor keeps a nearly constant feature small. The signs are those of feature hashing.
    signs = np.random.default_rng(0).choice([-1, 1], features.shape[1])
    factors = (signs / np.sqrt(squares + 0.1 * np.mean(squares) + 1e-12)).astype(np.float32)
    sums = normal_equations.sums(design, features, targets, factors)
    gram, correlations = (np.asarray(x, float) for x in jax.device_get(sums))
    inverse = np.linalg.inv(gram + penalty * np.eye(len(gram)))
    return LinearRidge(
        factors, (inverse @ correlations.T).astype(np.float32), inverse.astype(np.float32)
    )


def predict(ridge: LinearRidge, features: Rows, self_index: np.ndarray, targets: Rows) -> Rows:
    """Predictions [q, n]. A query with a `self_index` is left out, with its `targets` [q, n]."""
    inverse = ridge.inverse if (self_index >= 0).any() else None
    return sharding.pipe_formula(
        _predict, (features, self_index >= 0, targets), *ridge[:2], inverse
    )


def _predict(
    features: Any, is_left_out: Any, targets: Any, factors: Any, weights: Any, inverse: Any
) -> Any:
    x = design(features, factors)
    if inverse is None:
        return x @ weights
    return left_out(x @ weights, ((x @ inverse) * x).sum(axis=1) * is_left_out, targets)
