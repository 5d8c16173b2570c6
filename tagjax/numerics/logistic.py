"""Logistic regression on a few features and their pairwise products, by Newton's method."""

from collections.abc import Sequence

import numpy as np
from jax import Array
from scipy import special

from tagjax.numerics import batching

_ROWS, _WARM_UP = 1 << 13, 7
_PRODUCT_SCALE = 0.15  # Products are scaled down, so that the penalty holds their weights closer.
_MAX_STEPS, _TOLERANCE = 40, 0.01  # The tolerance is on the Newton decrement, in nats.


def quadratic(weights: Array | np.ndarray, features: Sequence[Array | np.ndarray]) -> Array:
    """The logits, elementwise over `features` that broadcast together.

    `weights` are the intercept, one for each feature, and one for each product of two.
    """
    count = len(features)
    products = iter(weights[count + 1 :] * _PRODUCT_SCALE)
    logits = weights[0]
    for i, feature in enumerate(features):
        logits = logits + feature * sum((next(products) * x for x in features[i:]), weights[1 + i])
    return logits


def fit(
    features: Sequence[np.ndarray],
    offsets: np.ndarray,
    labels: np.ndarray,
    sample_weights: np.ndarray,
    penalty: float,
) -> np.ndarray:
    """The weights w that minimise the weighted cross-entropy plus penalty |w|^2 / 2.

    The logits are `offsets + quadratic(w, features)`, for d `features`, each [samples].
    """
    used = np.flatnonzero(sample_weights)
    arrays = np.stack(features), offsets, labels, sample_weights
    parts = (used[part] for part in batching.slices(len(used), _ROWS))
    batches = [[x[..., part].astype(np.float32) for x in arrays] for part in parts]
    size = (len(features) + 1) * (len(features) + 2) // 2
    step: np.ndarray = np.zeros(size)
    best, lowest = step, np.inf
    if len(batches) > 2 * _WARM_UP:  # Most of the steps can be taken on a part of the samples.
        some = arrays[0][:, used[::_WARM_UP]], *(x[used[::_WARM_UP]] for x in arrays[1:])
        best = fit(list(some[0]), some[1], some[2], _WARM_UP * some[3], penalty).astype(float)
    for _ in range(_MAX_STEPS):
        w = best - step
        # The batches' sums are added in float64, where their order does not matter.
        totals = [penalty * w @ w / 2, penalty * w, penalty * np.eye(size)]
        for terms in (_derivatives(w.astype(np.float32), *batch) for batch in batches):
            totals = [total + x.astype(float) for total, x in zip(totals, terms, strict=True)]
        loss, gradient, hessian = totals
        if loss > lowest:
            step = step / 2
            continue
        best, lowest, step = w, float(loss), np.linalg.solve(hessian, gradient)
        if gradient @ step < _TOLERANCE:
            return (best - step).astype(np.float32)
    return best.astype(np.float32)


def _derivatives(
    weights: np.ndarray,
    features: np.ndarray,
    offsets: np.ndarray,
    labels: np.ndarray,
    counts: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """One batch's loss, gradient and Hessian. NumPy is done sooner than XLA could compile this."""
    products = (_PRODUCT_SCALE * feature * features[i:] for i, feature in enumerate(features))
    design = np.vstack([np.ones_like(offsets), features, *products])
    logits = offsets + weights @ design
    p = special.expit(logits)
    loss = (counts * (np.logaddexp(0, logits) - labels * logits)).sum(dtype=float)
    gradient = design @ (counts * (p - labels))
    design *= np.sqrt(counts * p * (1 - p))
    return loss, gradient, design @ design.T
