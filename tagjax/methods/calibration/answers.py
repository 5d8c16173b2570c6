"""Answers, which observe whether a tag fits, and the questions whose answers would teach most.

A tag's logit has terms of its own, w . (features, bias, l + 1), where l is its logit from the given
tags and the features are an image's leading principal components. Given tags cannot identify w, so
it is 0 until there are answers. Its prior is Gaussian, and its posterior Laplace's approximation.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from tagjax.numerics import batching

COMPONENTS = 128
_MIN_CONFIDENCE = 0.003  # Below this, and above 1 less this, the method's logits are not trusted.
_MAX_STEPS, _MAX_MOVE, _TOLERANCE = 100, 2.0, 1e-3  # Of Newton's method, in logits.


class Prior(NamedTuple):
    """Standard deviations of the correction, which `experiments.tuning.answers` varies."""

    features: float = 2.5  # Up to twice this for a tag with few uses, of which little is known.
    bias: float = 1.5
    slope: float = 0.6


PRIOR = Prior()


class Posterior(NamedTuple):
    """A Gaussian over the d = components + 2 weights."""

    mean: Array  # [d]
    covariance: Array  # [d, d]


def deviations(uses: float, components: int) -> np.ndarray:
    """The prior's standard deviation [d] of each weight, for a tag that `uses` images have."""
    features = PRIOR.features * (1 + 1 / (1 + uses / 2))
    return np.array([*[features] * components, PRIOR.bias, PRIOR.slope], np.float32)


def fit(
    components: np.ndarray,
    confidences: np.ndarray,
    fits: np.ndarray,
    weights: np.ndarray,
    prior: np.ndarray,
) -> Posterior:
    """The posterior after k observations `fits` [k].

    Args:
        components: Of their images, [k, d - 2].
        confidences: The probabilities that they fit, before any answer, [k].
        fits: Whether they do.
        weights: What each counts for, [k].
        prior: From `deviations`.
    """
    size = max(64, 1 << (len(fits) - 1).bit_length())
    arrays = components, confidences, fits, weights
    return _fit(*(batching.pad(np.asarray(x, np.float32), size) for x in arrays), prior)


@jax.jit
def correct(components: Array, confidences: Array, weights: Array) -> Array:
    """Corrected confidences [q, t], from the method's [q, t] and the tags' weights [t, d]."""
    logits, (bias, slope) = _logits(confidences), weights[:, -2:].T[:, None]
    by_features = jnp.matmul(components, weights[:, :-2].T, precision="highest")
    return jax.nn.sigmoid(logits + by_features + bias + slope * (logits + 1))


def select(
    components: Array,
    confidences: np.ndarray,
    posterior: Posterior,
    is_open: np.ndarray,
    count: int,
) -> np.ndarray:
    """Up to `count` of the open images [m] whose answers would teach most, best first.

    Each has the largest expected information, p (1 - p) times the variance of its logit, given
    that those before it will have been answered. That keeps look-alikes out of one batch.
    """
    count = min(count, int(is_open.sum()))
    return np.asarray(_select(components, confidences, posterior, is_open, count))[:count]


def _logits(confidences: Array) -> Array:
    return jax.scipy.special.logit(confidences.clip(_MIN_CONFIDENCE, 1 - _MIN_CONFIDENCE))


def _design(components: Array, logits: Array) -> Array:
    return jnp.column_stack([components, jnp.ones_like(logits), logits + 1])


@jax.jit
@jax.default_matmul_precision("highest")
def _fit(
    components: Array, confidences: Array, fits: Array, weights: Array, prior: Array
) -> Posterior:
    offsets = _logits(confidences)
    # In units of the prior's deviations, where the Hessian is well conditioned.
    design = _design(components, offsets) * prior[None]

    def derivatives(w: Array) -> tuple[Array, Array]:
        p = jax.nn.sigmoid(offsets + design @ w)
        hessian = design.T @ (design * (weights * p * (1 - p))[:, None]) + jnp.eye(len(w))
        return weights * (p - fits) @ design + w, hessian

    def newton_step(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        w, _, steps = state
        gradient, hessian = derivatives(w)
        step = jax.scipy.linalg.solve(hessian, gradient, assume_a="pos")
        move = jnp.abs(design @ step * (weights > 0)).max()
        return w - step / jnp.maximum(move / _MAX_MOVE, 1), move, steps + 1

    w, _, _ = jax.lax.while_loop(
        lambda state: (state[1] > _TOLERANCE) & (state[2] < _MAX_STEPS),
        newton_step,
        (jnp.zeros_like(prior), jnp.float32(jnp.inf), jnp.int32(0)),
    )
    return Posterior(w * prior, jnp.linalg.inv(derivatives(w)[1]) * jnp.outer(prior, prior))


@jax.jit
@jax.default_matmul_precision("highest")
def _select(
    components: Array, confidences: Array, posterior: Posterior, is_open: Array, count: Array
) -> Array:
    offsets = _logits(confidences)
    design = _design(components, offsets)
    logits = offsets + design @ posterior.mean
    curvature = jax.nn.sigmoid(logits) * jax.nn.sigmoid(-logits)

    def pick(place: Array, state: tuple[Array, ...]) -> tuple[Array, ...]:
        picked, is_open, variance, covariance = state
        best = jnp.argmax(jnp.where(is_open, curvature * variance, -jnp.inf))
        gain = covariance @ design[best] / jnp.sqrt(1 / curvature[best] + variance[best])
        variance, covariance = variance - (design @ gain) ** 2, covariance - jnp.outer(gain, gain)
        return picked.at[place].set(best), is_open.at[best].set(False), variance, covariance

    variance = ((design @ posterior.covariance) * design).sum(axis=1)
    start = jnp.zeros(len(design), int), is_open, variance, posterior.covariance
    return jax.lax.fori_loop(0, count, pick, start)[0]
