"""Generated collections, for sizes at which no public data set is to be had."""

from pathlib import Path

import numpy as np

from tagjax import types
from tagjax.numerics import batching

_TOPICS = 300


def long_tailed_tags(images: int = 27_838, tags: int = 2_513, seed: int = 0) -> types.Tags:
    """Generated sparse tags [images, tags] with long-tailed frequencies."""
    return _topics_and_tags(images, tags, seed)[1]


def collection(path: Path, images: int, tags: int, dim: int = 384) -> tuple[np.ndarray, types.Tags]:
    """Long-tailed tags, and clustered features in a memory-mapped file at `path`.

    An image is its topic's centre, plus a direction for each of its tags, plus noise.
    """
    (topic, matrix), rng = _topics_and_tags(images, tags, 0), np.random.default_rng(1)
    centres, directions = (rng.standard_normal((rows, dim), np.float32) for rows in (_TOPICS, tags))
    features = np.lib.format.open_memmap(path, "w+", np.float32, (images, dim))
    for part in batching.slices(images, 1 << 15):
        by_tags = matrix[part] @ directions / np.sqrt(types.counts(matrix[part]))[:, None]
        noise = rng.standard_normal(by_tags.shape, np.float32)
        features[part] = centres[topic[part]] + 0.7 * by_tags + noise
    features.flush()
    return np.load(path, mmap_mode="r"), matrix


def _topics_and_tags(images: int, tags: int, seed: int) -> tuple[np.ndarray, types.Tags]:
    """Tags in the shape of Flickr30Concepts: about 8.3 an image, and at most 70.

    Each image has one of 300 topics. Seven draws in ten are from the topic's 60 tags, and the
    rest from the whole vocabulary, both by Zipf's law.
    """
    rng = np.random.default_rng(seed)

    def zipf(size: int, offset: int) -> np.ndarray:
        weights = 1 / (np.arange(size) + offset)
        return weights / weights.sum()

    topics = np.stack([rng.choice(tags, 60, False, zipf(tags, 10)) for _ in range(_TOPICS)])
    draws = np.round(rng.lognormal(2.04, 0.6, images)).clip(2, 70).astype(int)
    rows = np.repeat(np.arange(images), draws)
    topic = rng.integers(len(topics), size=images)
    of_topic = topics[topic[rows], rng.choice(60, len(rows), p=zipf(60, 3))]
    of_all = rng.choice(tags, len(rows), p=zipf(tags, 10))
    columns = np.where(rng.random(len(rows)) < 0.7, of_topic, of_all)
    return topic, types.tags_from_pairs(rows, columns, (images, tags))
