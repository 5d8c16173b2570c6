"""The base scorer that matches an image with each tag's name, and its weight against examples."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from tagjax.numerics import sharding

_POOLED_USES = 5.0  # A tag's own evidence counts as much as all tags' at so many uses.
_SHARPNESS = 4.0  # The weights are the evidence to this power.


class Names(NamedTuple):
    """The names' embeddings, scaled so that their products with images have deviation 1."""

    words: np.ndarray  # [n, dim]
    means: np.ndarray  # [n]; of those products.


class Matches(NamedTuple):
    """Of each name with each image, [q, n]."""

    lift: np.ndarray  # Their product, less its mean over the images.
    gap: np.ndarray  # The same product, less the image's largest.
    softmax: np.ndarray  # Over the vocabulary.


class Weights(NamedTuple):
    """Each tag's smooth score is examples * by_examples + lift * by_name + offset, all [n]."""

    by_examples: np.ndarray
    by_name: np.ndarray
    offset: np.ndarray


@jax.jit
@jax.default_matmul_precision("highest")
def fit(words: Array, images: Array) -> Names:
    """The scorer for the unit vectors `words` [n, dim], scaled on a sample of `images` [s, dim]."""
    # Damps what all the names share, so that each is matched by what sets it apart.
    words = jnp.linalg.solve(words.T @ words + 3 * jnp.eye(words.shape[1]), words.T).T
    words /= jnp.linalg.norm(words, axis=1, keepdims=True).clip(1e-12)
    products = images @ words.T
    deviation = products.std().clip(1e-6)
    return Names(words / deviation, products.mean(axis=0) / deviation)  # type: ignore[arg-type]


@sharding.sharded(1)
def match(images: Array, names: Names) -> Matches:
    """The matches of the unit vectors `images` [q, dim]."""
    products = jnp.matmul(images, names.words.T, precision="highest")
    lift, gap = products - names.means[None], products - products.max(axis=1, keepdims=True)
    return Matches(lift, gap, jax.nn.softmax(2 * products))  # type: ignore[arg-type]


def weigh(examples: np.ndarray, lift: np.ndarray, given: np.ndarray) -> Weights:
    """Each tag's weights, from a sample's left-out scores and the mask of its tags, all [s, n].

    A score's evidence is how many of its deviations it puts the tag's uses above its mean.
    """
    scores, uses = np.stack([examples, lift]), given.sum(axis=0)
    means, deviations = scores.mean(axis=1), scores.std(axis=1).clip(1e-9)
    totals = (np.einsum("ksn,sn->kn", scores, given) - uses * means) / deviations
    pooled = totals.sum(axis=1, keepdims=True) / max(uses.sum(), 1)
    evidence = ((totals + _POOLED_USES * pooled) / (uses + _POOLED_USES)).clip(0.01)
    evidence[0] *= (uses > 1) * uses / (uses + 1)
    shares = evidence**_SHARPNESS / np.linalg.norm(evidence**_SHARPNESS, axis=0)
    weights = np.asarray(shares / deviations, np.float32)
    return Weights._make([*weights, -(weights * means).sum(axis=0)])
