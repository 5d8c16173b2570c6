"""The held-out samples that the stackers are trained on: (image, tag) pairs and their labels.

Every draw is a hash of an image's content and a tag's name. So the samples do not depend on the
order of the images, and a new image or tag changes no other pair's draw.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from tagjax.methods import hashing
from tagjax.methods.blend import base_scorers, stacker
from tagjax.methods.blend.base_scorers import BaseScores
from tagjax.methods.contract import Training
from tagjax.numerics import sharding

_MAX_IMAGES, _MAX_PAIRS = 10_000, 1 << 24
# A pair that is not tagged is drawn with probability 15 x its fixed-formula probability, and an
# image has about 6 more drawn evenly.
_HARD_NEGATIVES, _EASY_NEGATIVES = 15, 6


class Samples(NamedTuple):
    """Every given tag of the held-out images, and an importance sample of their other pairs."""

    scores: BaseScores  # Each [samples].
    tags: np.ndarray  # [samples]
    labels: np.ndarray  # [samples]; whether the tag was given.
    weights: np.ndarray  # [samples]; the number of pairs that each stands for.


def draw(training: Training, scorers: base_scorers.Scorers, keys: np.ndarray) -> Samples:
    """Scores up to 10,000 training images, each left out, and samples their pairs."""
    by_tag = hashing.tag_keys(training)
    rows = np.argsort(keys)[: min(_MAX_IMAGES, _MAX_PAIRS // len(by_tag))]
    query = training.left_out(rows)

    def sample(part: np.ndarray, scores: BaseScores) -> Samples:
        labels = query.known[part].toarray() > 0
        weights = sharding.map_pairs(_sample_weights, (scores, labels, keys[rows[part]]), by_tag)
        return _take(jax.device_get(scores), labels, weights)

    samples = base_scorers.map_batches(sample, scorers, query)
    return jax.tree.map(lambda *arrays: np.concatenate(arrays), *samples)


def _take(scores: BaseScores, labels: np.ndarray, weights: np.ndarray) -> Samples:
    pairs = np.nonzero(weights)
    drawn = jax.tree.map(lambda array: np.broadcast_to(array, labels.shape)[pairs], scores)
    return Samples(drawn, pairs[1], labels[pairs], weights[pairs])


@sharding.sharded(3)
def _sample_weights(scores: BaseScores, labels: Array, images: Array, tags: Array) -> Array:
    """One over the probability of drawing each pair if it is drawn, and otherwise 0."""
    uniform = hashing.scramble(images[:, None] ^ tags[None]) / 2.0**32  # type: ignore[arg-type]
    probability = _HARD_NEGATIVES * stacker.fixed_probability(scores) + _EASY_NEGATIVES / len(tags)
    probability = jnp.where(labels, 1, probability.clip(max=1))
    return jnp.where(uniform <= probability, 1 / probability, 0)
