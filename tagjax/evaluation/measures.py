"""The metrics of one set of suggestions, each with its form under weights on the images.

A bootstrap resample gives each image a weight, the number of times that it was drawn. With whole
weights, `Measure.weighted` equals the plain metric of the images so repeated, at far less cost.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import sparse

from tagjax import types
from tagjax.errors import InputError
from tagjax.evaluation import metrics, open_pairs

# A measure that is not a mean over images is called again on this many resamples.
_OWN_RESAMPLES = 200

OwnMeasure = Callable[[np.ndarray, np.ndarray, np.ndarray], float | np.ndarray]


class Measure(NamedTuple):
    """A metric of q images."""

    value: float
    weighted: Callable[[np.ndarray], np.ndarray]  # Weights [q, b] -> values [b], NaN if undefined.
    per_image: np.ndarray | None = None  # [q], if `value` is the mean of those that are not NaN.


def top_n(found: types.Suggestions, hidden: types.Tags, top: int) -> dict[str, Measure]:
    """AP@N, AR@N and C@N, as in `completion_metrics`."""
    return {
        name: _mean(values)
        for name, values in metrics.completion_per_image(found, hidden, top).items()
    }


def annotation(found: types.Suggestions, truth: types.Tags) -> dict[str, Measure]:
    """P, R, F, F_per_class and N+, as in `annotation_metrics`."""
    suggested = metrics.as_suggested(found, truth, None)
    counted = suggested.multiply(truth), suggested, truth
    return _with_weights(
        metrics.annotation_metrics(found, truth),
        lambda weights: metrics.per_tag_means(*(tags.T @ weights for tags in counted)),
    )


def ranking(scores: np.ndarray, fits: np.ndarray, counted: np.ndarray) -> dict[str, Measure]:
    """mAP and MiAP, as in `ranking_metrics`, from scores and two masks [q, c]."""
    value = np.nanmean(open_pairs.average_precisions(scores.T, fits.T, counted.T))
    return {
        "mAP": Measure(float(value), lambda weights: _weighted_map(scores, fits, counted, weights)),
        "MiAP": _mean(open_pairs.average_precisions(scores, fits, counted)),
    }


def micro(suggested: np.ndarray, fits: np.ndarray, counted: np.ndarray) -> dict[str, Measure]:
    """micro_P, micro_R and micro_F, as in `micro_metrics`, from three masks [q, c]."""
    sums = np.stack([(mask & counted).sum(axis=1) for mask in (suggested & fits, suggested, fits)])
    return _with_weights(
        open_pairs.micro_metrics(suggested[counted], fits[counted]),
        lambda weights: open_pairs.pooled(*(sums @ weights)),
    )


def added(suggested: np.ndarray, known: np.ndarray) -> dict[str, Measure]:
    """The number of suggestions over the number of known tags, from two masks [q, c]."""
    new, given = suggested.sum(axis=1), known.sum(axis=1)
    return {"added": Measure(float(new.sum() / given.sum()), lambda w: _ratio(new @ w, given @ w))}


def calibration(
    confidence: np.ndarray, fits: np.ndarray, counted: np.ndarray
) -> dict[str, Measure]:
    """Brier and ECE, as in `calibration_metrics`, from confidences and two masks [q, c]."""

    def weighted(weights: np.ndarray) -> dict[str, np.ndarray]:
        errors = np.where(counted, confidence.astype(float) - fits, 0)
        cells = open_pairs.bin_of(confidence) * len(errors) + np.arange(len(errors))[:, None]
        gaps = np.bincount(cells.ravel(), errors.ravel(), 10 * len(errors)).reshape(10, -1)
        pairs = counted.sum(axis=1) @ weights
        return {
            "Brier": _ratio((errors**2).sum(axis=1) @ weights, pairs),
            "ECE": _ratio(np.abs(gaps @ weights).sum(axis=0), pairs),
        }

    return _with_weights(
        open_pairs.calibration_metrics(confidence[counted], fits[counted]), weighted
    )


def own(name: str, function: OwnMeasure, *arrays: np.ndarray) -> Measure:
    """A researcher's function of scores, truth and known tags, each [q, c]."""
    returned = function(*(array.copy() for array in arrays))
    values, images = np.asarray(returned), len(arrays[0])
    if values.dtype.kind not in "biuf" or values.shape not in ((), (images,)):
        raise InputError(
            f"The measure {name} must return a number, or one for each of the {images} images, "
            f"not {type(returned).__name__} of shape {values.shape}."
        )
    if np.isinf(values).any() or np.isnan(values).all():
        raise InputError(f"The measure {name} returned infinity, or nothing but NaN.")
    if values.ndim:
        return _mean(values.astype(float))

    def weighted(weights: np.ndarray) -> np.ndarray:
        draws = (np.repeat(np.arange(images), w.astype(int)) for w in weights.T[:_OWN_RESAMPLES])
        return np.array([function(*(array[rows] for array in arrays)) for rows in draws], float)

    return Measure(float(values), weighted)


def _mean(values: np.ndarray) -> Measure:
    counts = ~np.isnan(values)
    return Measure(
        float(np.mean(values[counts])),
        lambda weights: _ratio(np.nan_to_num(values) @ weights, counts @ weights),
        values,
    )


def _with_weights(
    values: dict[str, float], weighted: Callable[[np.ndarray], dict[str, np.ndarray]]
) -> dict[str, Measure]:
    def measure(name: str) -> Measure:
        return Measure(values[name], lambda weights: weighted(weights)[name])

    return {name: measure(name) for name in values}


def _weighted_map(
    scores: np.ndarray, fits: np.ndarray, counted: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Only the scores of the pairs that fit are thresholds, so the others are summed between."""
    total, tags = np.zeros((2, weights.shape[1]))
    for tag in np.flatnonzero((fits & counted).any(axis=0)):
        costs, is_true = -scores[:, tag], fits[:, tag] & counted[:, tag]
        thresholds = np.unique(costs[is_true])
        level = np.searchsorted(thresholds, costs)
        within = counted[:, tag] & (level < len(thresholds))
        shape = len(thresholds), len(costs)
        true, every = (
            sparse.csr_array((np.ones(len(rows), weights.dtype), (level[rows], rows)), shape)
            @ weights
            for rows in map(np.flatnonzero, (is_true, within))
        )
        right = np.cumsum(true, axis=0, dtype=float)
        precision = right / np.maximum(np.cumsum(every, axis=0, dtype=float), 1)
        total += (true * precision).sum(axis=0) / np.maximum(right[-1], 1)
        tags += right[-1] > 0
    return _ratio(total, tags)


def _ratio(total: np.ndarray, count: np.ndarray) -> np.ndarray:
    return total / np.where(count > 0, count, np.nan)
