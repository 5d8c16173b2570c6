"""The equations of Lin et al., "Image Tag Completion via Image-Specific and Tag-Specific Linear
Sparse Reconstructions" (CVPR 2013), for one image or one tag.

These are what the solvers minimise and differentiate: edit one, and `fit` follows. They are pure,
and safe under `jit`, `vmap` and `grad`. Only a solver passes `terms`. Images are rows here, so
`atoms` and `atom_tags` are the transposes of the paper's F and T-hat.
"""

from typing import Any

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from tagjax.methods.lsr.terms import PLAIN, Terms


def feature_objective(
    alpha: ArrayLike,
    features: ArrayLike,
    atoms: ArrayLike,
    lam: ArrayLike = 2.0,
    *,
    terms: Terms = PLAIN,
) -> Array:
    """Equation 2: |f - F alpha|^2 + lam |alpha|_1, for alpha [k], features [d], atoms [k, d]."""
    return terms.squared_error(features, alpha, atoms) + lam * terms.lasso(alpha)


def tag_vector_objective(
    beta: ArrayLike,
    tags: ArrayLike,
    atom_tags: ArrayLike,
    omega: ArrayLike = 2.0,
    *,
    terms: Terms = PLAIN,
) -> Array:
    """Equation 3: |W (t - T beta)|^2 + omega sum_i |g_i|, with W = diag(exp(t)).

    For beta [k], tags [n] and atom_tags [k, n]. Group g_i holds the weights of the neighbours that
    carry tag i, so a neighbour is in as many groups as it has tags.
    """
    error = jnp.sum(tag_loss(tags, terms.combine(beta, atom_tags)))
    return error + omega * terms.group_lasso(beta, atom_tags)


def image_objective(
    alpha: ArrayLike,
    beta: ArrayLike,
    features: ArrayLike,
    tags: ArrayLike,
    atoms: ArrayLike,
    atom_tags: ArrayLike,
    lam: ArrayLike = 2.0,
    mu: ArrayLike = 0.2,
    omega: ArrayLike = 2.0,
    nu: ArrayLike = 1.0,
    ridge: ArrayLike = 0.0,
    *,
    terms: Terms = PLAIN,
) -> Array:
    """Equation 4: equation 2 + mu (equation 3) + nu |alpha - beta|^2.

    Args:
        alpha: The neighbours' weights in reconstructing the features, [k].
        beta: Their weights in reconstructing the tags, [k].
        features: The image's features, [d].
        tags: Its known tags as zeros and ones, [n].
        atoms: The neighbours' features, [k, d].
        atom_tags: Their tags, dense [k, n].
        lam, mu, omega, nu: The paper's penalties, at its values.
        ridge: The weight of an added |alpha|^2, which the paper does not have.
    """
    return (
        feature_objective(alpha, features, atoms, lam, terms=terms)
        + mu * tag_vector_objective(beta, tags, atom_tags, omega, terms=terms)
        + nu * jnp.sum(jnp.subtract(alpha, beta) ** 2)
        + ridge * jnp.sum(jnp.square(alpha))
    )


def tag_objective(
    gamma: ArrayLike,
    column: ArrayLike,
    other_columns: ArrayLike,
    xi: ArrayLike = 5.0,
    *,
    terms: Terms = PLAIN,
) -> Array:
    """Equation 6: |W' (tau - R gamma)|^2 + xi |gamma|_1, with W' = diag(exp(tau)).

    Args:
        gamma: The other tags' weights, [n - 1].
        column: tau, which images carry the tag, [m].
        other_columns: R, dense [m, n - 1]. The whole tag matrix does as well, with a column of
            `solve_tags`' gamma, whose own entry is zero.
        xi: The paper's penalty, at its value.
    """
    return terms.total(tag_loss, column, gamma, other_columns) + xi * terms.lasso(gamma)


def tag_loss(tags: ArrayLike, reconstructed: Array) -> Array:
    """Each entry's share of equations 3 and 6: its squared error, weighted by exp(tag)."""
    return (jnp.exp(tags) * (tags - reconstructed)) ** 2


def merge_weights(alpha: Any, beta: Any, rho: ArrayLike) -> Any:
    """Equation 5's rho alpha + (1 - rho) beta; T-hat times this is the reconstructed tag vector."""
    return rho * alpha + (1 - rho) * beta


def merge_scores(by_image: Any, by_tag: Any, delta: float) -> Any:
    """Equation 1: delta T + (1 - delta) R, for normalised reconstructions T and R."""
    return delta * by_image + (1 - delta) * by_tag
