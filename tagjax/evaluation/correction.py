"""Correcting labels with planted errors: how many errors are left, and what training gains."""

import numpy as np

from tagjax import types
from tagjax.errors import check_number
from tagjax.evaluation import measures, protocols
from tagjax.evaluation.measures import Measure
from tagjax.evaluation.protocols import Trial, Truth

REVIEWED = 100
MEASURES = "errors", f"found@{REVIEWED}", "linear_mAP"


def trial(
    collection: types.Collection, which: str, seed: int, hidden: float, wrong: float
) -> Trial:
    """The collection's tags are the truth, and the training images are given them with errors.

    Each tag is hidden with the probability `hidden`, unless that leaves its image with none.
    `wrong` times as many as there are tags are added at random. The split's images are kept clean,
    to test what is trained on the others.
    """
    check_number("wrong", wrong, high=1)
    train, test = protocols.split(collection, which, seed, min_tags=1)
    fits = collection.tags[train].toarray() > 0
    draws = np.random.default_rng([seed, protocols.PLANTING, which == "test"]).random(fits.shape)
    given = np.where(fits, draws >= hidden, draws < wrong * fits.sum() / max((~fits).sum(), 1))
    known = types.as_tags(np.where(given.any(axis=1, keepdims=True), given, fits))
    columns, missing = np.arange(fits.shape[1]), types.as_tags(collection.tags[train] > known)
    return Trial(train, known, train, known, missing, np.arange(len(train)), columns)._replace(
        wrong=types.as_tags(known > collection.tags[train]),
        held_out=Truth(test, columns, collection.tags[test]),
    )


def true_tags(planted: Trial) -> np.ndarray:
    """The fitted images' tags [m, n] before the errors were planted."""
    return (planted.known + planted.truth - planted.wrong).toarray() > 0


def measure(
    planted: Trial, corrected: np.ndarray, test_scores: np.ndarray, doubts: np.ndarray | None
) -> dict[str, Measure]:
    """The metrics, with weights on the fitted images and then on the held-out ones.

    Args:
        planted: What `trial` gave.
        corrected: The fitted images' tags [m, n] after the correction.
        test_scores: The scores [t, n] of a linear model that was trained on those.
        doubts: How much each pair [m, n] is suspected of being an error, if they are ranked.
    """
    assert planted.held_out
    fits, m = true_tags(planted), len(corrected)
    left, truth = (corrected != fits).sum(axis=1), planted.held_out.tags.toarray() > 0
    trained = measures.ranking(test_scores, truth, np.ones_like(truth))["mAP"]
    errors, found, linear = MEASURES
    metrics = {errors: Measure(float(left.sum()), lambda w: m * (left @ w[:m]) / w[:m].sum(axis=0))}
    if doubts is not None:
        first = np.argsort(-doubts, axis=None, kind="stable")[:REVIEWED]
        rows, is_error = first // fits.shape[1], (planted.known.toarray() != fits).ravel()[first]
        metrics[found] = Measure(
            float(is_error.sum()),
            lambda w: len(rows) * (is_error @ w[rows]) / w[rows].sum(axis=0).clip(1),
        )
    return metrics | {linear: Measure(trained.value, lambda w: trained.weighted(w[m:]))}
