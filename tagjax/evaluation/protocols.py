"""Protocols: the images that a method is fitted on and scores, and the tags that it may see."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tagjax import types
from tagjax.errors import InputError, check_choice, check_count, check_number
from tagjax.types import Tags

# Each use of a seed draws from a stream of its own.
_HIDING, _VALIDATION, _UNTAGGING, _KEEPING_ONE, _PROPENSITIES, PLANTING = range(6)
MIN_GIVEN = 5  # `real` and `biased` measure the tags that are given on at least so many images.
# `biased` draws propensities log-uniformly from this range. Their mean is 1/8, as on MIRFLICKR.
PROPENSITIES = 0.01, 0.5


class Truth(NamedTuple):
    """Complete tags, for t of a collection's images and c of its tags."""

    rows: np.ndarray  # [t]; the collection's rows, in the order of the truth's table.
    columns: np.ndarray  # [c]
    tags: Tags  # [t, n]; empty outside `columns`.


class Trial(NamedTuple):
    """One seed's task. A method is given its images, `train_tags`, `known` and `absent` alone."""

    train: np.ndarray  # [m]; the collection's rows to fit on.
    train_tags: Tags  # [m, n]
    query: np.ndarray  # [q]; the collection's rows to score.
    known: Tags  # [q, n]
    truth: Tags  # [q, n]; the hidden tags.
    self_index: np.ndarray | None = None  # [q]; the queries' rows in `train`, if they are in it.
    columns: np.ndarray | None = None  # [c]; the tags to measure, if open pairs are measured.
    answerable: Truth | None = None  # What `answers` may tell a method that asks.
    absent: Tags | None = None  # [m, n]; the pairs of `train` that are known not to fit.
    wrong: Tags | None = None  # [q, n]; those of `known` that were planted, and do not fit.
    held_out: Truth | None = None  # Images with true tags, to test what is trained on `train`.


def hide_tags(tags: types.TagsLike, fraction: float = 0.4, seed: int = 0) -> tuple[Tags, Tags]:
    """Splits tags [m, n] at random into (known, hidden), both scipy CSR.

    An image hides `fraction` of its tags, one at least, and keeps one at least; an image with a
    single tag keeps it. The number is rounded up or down at random, in proportion. On Corel5k that
    hides 1.4 an image as the LSR paper does, where rounding to the nearest would hide 1.54.
    """
    matrix = types.as_tags(tags)
    check_number("fraction", fraction, high=1)
    check_count("seed", seed, low=0)
    rng = np.random.default_rng([seed, _HIDING])
    counts = types.counts(matrix)
    num_hidden = np.floor(fraction * counts + rng.random(len(counts)))
    num_hidden = np.minimum(np.maximum(num_hidden, fraction > 0), counts - 1)
    rows = np.repeat(np.arange(len(counts)), counts)
    columns = matrix.indices[np.lexsort((rng.random(matrix.nnz), rows))]
    hidden = np.arange(matrix.nnz) - matrix.indptr[rows] < num_hidden[rows]
    return (
        types.tags_from_pairs(rows[~hidden], columns[~hidden], matrix.shape),
        types.tags_from_pairs(rows[hidden], columns[hidden], matrix.shape),
    )


def hold_out(rows: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Splits training rows into those to fit on and a seeded ninth to validate on."""
    shuffled = np.random.default_rng([seed, _VALIDATION]).permutation(rows)
    ninth = round(len(rows) / 9)
    return np.sort(shuffled[ninth:]), np.sort(shuffled[:ninth])


def split(
    collection: types.Collection, which: str, seed: int, min_tags: int
) -> tuple[np.ndarray, np.ndarray]:
    """The rows to fit on and the "test" or "validation" rows, of images with enough tags.

    A collection with no standard split tests on a tenth that is the same for every seed, so that
    no seed's validation images are another's test images. One with no validation split of its own
    validates on a seeded ninth of the rest. For "test", validation images are fitted on.
    """
    check_choice("split", which, ("test", "validation"))
    test = collection.test
    if test is not None and which == "test" and not test.any():
        raise InputError("The source's split has no test image; give --config.split=validation.")
    if test is None:
        test = np.random.default_rng(0).permutation(len(collection)) % 10 == 0
    usable = types.counts(collection.tags) >= min_tags
    train, query = np.flatnonzero(usable & ~test), np.flatnonzero(usable & test)
    if which == "validation" and collection.validation is not None:
        train, query = (train[collection.validation[train] == held] for held in (False, True))
    elif which == "validation":
        train, query = hold_out(train, seed)
    if not len(train) or not len(query):
        raise InputError(
            f"Only {usable.sum()} images have {min_tags} or more tags, which is too few to set "
            f"a {which} split apart."
        )
    return train, query


def completion(
    collection: types.Collection, which: str, seed: int, fraction: float, complete_training: bool
) -> Trial:
    """The LSR paper's protocol: hide tags of every image, and recover the held-out images'.

    Args:
        collection: The images and their tags. Those with fewer than two tags are left out.
        which: The split to measure, "test" or "validation".
        seed: Draws the hidden tags and the validation images.
        fraction: The fraction of each image's tags to hide.
        complete_training: Whether the training images keep all their tags.
    """
    train, query = split(collection, which, seed, min_tags=2)
    known, hidden = hide_tags(collection.tags, fraction, seed)
    train_tags = collection.tags if complete_training else known
    return Trial(train, train_tags[train], query, known[query], hidden[query])


def own_images(
    collection: types.Collection, which: str, seed: int, fraction: float, untagged: float
) -> Trial:
    """A user's task: completing the training images, a fraction of which is `untagged`.

    For "validation" only the validation ninth is measured; test images play no part.
    """
    check_number("untagged", untagged, high=1)
    train, query = split(collection, which, seed, min_tags=2)
    if which == "validation":
        train = np.union1d(train, query)
    self_index = np.arange(len(train)) if which == "test" else np.searchsorted(train, query)
    tags = collection.tags[train]
    order = np.random.default_rng([seed, _UNTAGGING]).permutation(len(train))
    tagged = order >= untagged * len(train)
    known = types.as_tags(hide_tags(tags, fraction, seed)[0].multiply(tagged[:, None]))
    return Trial(
        train, known, train[self_index], known[self_index], (tags - known)[self_index], self_index
    )


def annotation(collection: types.Collection, which: str, seed: int) -> Trial:
    """The RIA paper's protocol: training tags are complete, and held-out images have none."""
    train, query = split(collection, which, seed, min_tags=1)
    no_tags = types.no_tags(len(query), len(collection.vocabulary))
    return Trial(train, collection.tags[train], query, no_tags, collection.tags[query])


def real(collection: types.Collection, which: str, truth: Truth) -> Trial:
    """Tags as people gave them: fit on every image, and complete those that `truth` covers.

    The truth's images keep the collection's split, and if none of them is for validation, all but
    the test images are. With no split, the first third is for "validation" and the rest for "test".
    Questions may be about any of the truth's images, but for "validation" only about that split.
    """
    check_choice("split", which, ("test", "validation"))
    test, validation = (
        np.zeros(len(truth.rows), bool) if mask is None else mask[truth.rows]
        for mask in (collection.test, collection.validation)
    )
    if not (test | validation).any():
        test = np.arange(len(truth.rows)) >= len(truth.rows) // 3
    validation = validation if validation.any() else ~test
    part = np.flatnonzero(validation if which == "validation" else test)
    train, query = np.arange(len(collection)), truth.rows[part]
    complete = truth.tags[part]
    if collection.absent is not None:  # Such a pair is not open, whatever the truth says.
        complete = types.as_tags(complete > collection.absent[query])
    trial = _completing(train, collection.tags, query, complete, truth.columns)
    askable = np.flatnonzero(validation | (which == "test"))
    answerable = Truth(truth.rows[askable], truth.columns, truth.tags[askable])
    return trial._replace(answerable=answerable, absent=collection.absent)


def biased(collection: types.Collection, which: str, seed: int) -> Trial:
    """`real` with simulated owners, who give each tag with a propensity of its own.

    The collection's tags are the truth. The split's images are fitted along with the training
    images, and only they are measured. For "validation", test images play no part.
    """
    train, query = split(collection, which, seed, min_tags=1)
    known, n = _given(collection.tags, PROPENSITIES, seed), len(collection.vocabulary)
    fitted = np.union1d(train, query)
    self_index = np.searchsorted(fitted, query)
    return _completing(fitted, known[fitted], self_index, collection.tags[query], np.arange(n))


def owner(
    collection: types.Collection, which: str, seed: int, propensities: Sequence[float]
) -> Trial:
    """A simulated owner of the whole collection, whose tags are the truth. All of it is measured.

    Each tag's propensity is log-uniform between the ends of `propensities`, which may be one
    number. For "validation" the collection is its images outside the test split, or with no split
    its first third.
    """
    check_choice("split", which, ("test", "validation"))
    for value in propensities or [0]:
        check_number("propensities", value, low=1e-6, high=1)
    rows, n = np.arange(len(collection)), len(collection.vocabulary)
    if which == "validation":
        rows = rows[: len(rows) // 3] if collection.test is None else rows[~collection.test]
    known, every = _given(collection.tags, propensities, seed)[rows], np.arange(len(rows))
    is_complete = min(propensities) == 1
    return _completing(rows, known, every, collection.tags[rows], np.arange(n), is_complete)


def single_positive(collection: types.Collection, which: str, seed: int) -> Trial:
    """Cole et al. 2021: a training image keeps one tag at random, and held-out images have none."""
    trial, tags = annotation(collection, which, seed), collection.tags
    draws = np.random.default_rng([seed, _KEEPING_ONE]).integers(types.counts(tags).clip(1))
    kept = tags.indices[(tags.indptr[:-1] + draws)[trial.train]]
    train_tags = types.tags_from_pairs(np.arange(len(kept)), kept, trial.train_tags.shape)
    return trial._replace(train_tags=train_tags, columns=np.arange(tags.shape[1]))


def without(trial: Trial, rows: np.ndarray) -> Trial:
    """A trial that does not measure the collection's `rows`."""
    kept = np.flatnonzero(~np.isin(trial.query, rows))
    self_index = None if trial.self_index is None else trial.self_index[kept]
    query, known, truth = trial.query[kept], trial.known[kept], trial.truth[kept]
    return trial._replace(query=query, known=known, truth=truth, self_index=self_index)


def with_absent(trial: Trial, absent: Tags | None) -> Trial:
    """A trial that hides tags, with the collection's `absent` pairs of its training images.

    Those of a measured image are withheld, since they would narrow down its hidden tags.
    """
    if absent is None:
        return trial
    unmeasured = ~np.isin(trial.train, trial.query)
    return trial._replace(absent=types.as_tags(absent[trial.train].multiply(unmeasured[:, None])))


def _given(tags: Tags, propensities: Sequence[float], seed: int) -> Tags:
    """Keeps each use of a tag with the tag's propensity, which is log-uniform in this range."""
    rng, pairs = np.random.default_rng([seed, _PROPENSITIES]), tags.tocoo()
    low, high = np.log([min(propensities), max(propensities)])
    propensity = np.exp(rng.uniform(low, high, tags.shape[1]))
    given = rng.random(pairs.nnz) < propensity[pairs.col]
    return types.tags_from_pairs(pairs.row[given], pairs.col[given], pairs.shape)


def _completing(
    train: np.ndarray,
    given: Tags,
    self_index: np.ndarray,
    complete: Tags,
    covered: np.ndarray,
    is_complete: bool = False,
) -> Trial:
    """The trial of finding the `complete` tags [q, n] that some rows of `given` [m, n] lack."""
    columns = np.intersect1d(covered, np.flatnonzero(types.frequencies(given) >= MIN_GIVEN))
    if not len(columns):
        raise InputError(
            f"No tag of the truth is given on {MIN_GIVEN} images or more, so there is nothing to "
            "measure."
        )
    known = given[self_index]
    measured = np.isin(np.arange(given.shape[1]), columns)
    missing = types.as_tags((complete > known).multiply(measured[None]))
    if not (missing.nnz or is_complete):
        raise InputError(
            f"None of the split's {len(self_index)} images lacks a measured tag that the truth "
            "gives it, so there is nothing to measure."
        )
    return Trial(train, given, train[self_index], known, missing, self_index, columns)
