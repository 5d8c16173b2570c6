"""Measures over open pairs: the pairs of an image and a tag that were not given as known."""

from typing import Any

import numpy as np
from scipy import sparse

from tagjax import types
from tagjax.errors import InputError


def ranking_metrics(
    scores: np.ndarray, truth: types.TagsLike, where: types.TagsLike | None = None
) -> dict[str, float]:
    """mAP, the mean over tags of average precision, and MiAP, its mean over images.

    Average precision is scikit-learn's `average_precision_score`: the mean, over the pairs that
    fit, of the precision among all pairs that score at least as high. A tag or an image with no
    counted pair that fits has none, and is left out of its mean.

    Args:
        scores: [q, n]; higher is likelier. Those of the pairs that count must be finite.
        truth: Zeros and ones [q, n], with a one where the tag fits.
        where: A mask of the pairs that count, which broadcasts to [q, n]; all by default.
    """
    fits = types.as_tags(truth, "truth").astype(bool).toarray()
    values = _as_array(scores, "scores")
    if values.shape != fits.shape:
        raise InputError(f"scores has shape {values.shape}, but truth has shape {fits.shape}.")
    counted = _as_mask(True if where is None else where, fits.shape)
    if not np.isfinite(values[counted]).all():
        raise InputError("scores must be finite, or masked by where, but has NaN or infinity.")
    if not fits[counted].any():
        raise InputError("No pair that counts is true, so there is nothing to measure.")
    return {
        "mAP": float(np.nanmean(average_precisions(values.T, fits.T, counted.T))),
        "MiAP": float(np.nanmean(average_precisions(values, fits, counted))),
    }


def micro_metrics(suggested: np.ndarray, fits: np.ndarray) -> dict[str, float]:
    """micro_P, micro_R and micro_F of the pooled pairs, from two masks [pairs].

    With nothing suggested, the precision is zero.
    """
    counts = (mask.sum() for mask in (suggested & fits, suggested, fits))
    return {name: float(value) for name, value in pooled(*counts).items()}


def pooled(right: np.ndarray, given: np.ndarray, true: np.ndarray) -> dict[str, np.ndarray]:
    """`micro_metrics` from the numbers of right, suggested and true pairs."""
    return {
        "micro_P": right / np.maximum(given, 1),
        "micro_R": right / np.maximum(true, 1),
        "micro_F": 2 * right / np.maximum(given + true, 1),
    }


def calibration_metrics(confidence: np.ndarray, fits: np.ndarray) -> dict[str, float]:
    """The Brier score and the expected calibration error of `confidence` against `fits`, [pairs].

    Brier is the mean squared error. ECE is the mean over ten equal bins, weighted by their sizes,
    of the gap between a bin's mean confidence and the share of its pairs that fit.
    """
    _, expected, right = reliability_bins(confidence, fits)
    return {
        "Brier": float(np.mean((confidence.astype(float) - fits) ** 2)),
        "ECE": float(np.abs(expected - right).sum() / len(fits)),
    }


def reliability_bins(confidence: np.ndarray, fits: np.ndarray) -> np.ndarray:
    """The counts behind a reliability diagram, [3, 10], from `confidence` and `fits` [pairs].

    For each of ten equal bins of confidence, the rows hold the number of pairs, the sum of their
    confidences, and the number that fit.
    """
    bins = bin_of(confidence)
    return np.array([np.bincount(bins, values, 10) for values in (None, confidence, fits)], float)


def isotonic_choice(scores: np.ndarray, fits: np.ndarray, counted: np.ndarray) -> np.ndarray:
    """The pairs [q, c] that each tag's isotonic regression on the truth puts above a half.

    They are the top of the tag's ranking, cut where right suggestions most outnumber wrong ones.
    """
    chosen = np.zeros_like(counted)
    for tag in np.flatnonzero((fits & counted).any(axis=0)):
        rows = counted[:, tag]
        levels, level = np.unique(-scores[rows, tag], return_inverse=True)
        gains = np.bincount(level, 2.0 * fits[rows, tag] - 1, len(levels))
        chosen[rows, tag] = level < np.argmax([0, *np.cumsum(gains)])
    return chosen


def bin_of(confidence: np.ndarray) -> np.ndarray:
    """Which of ten equal bins each confidence is in."""
    return np.searchsorted(np.arange(1, 10) / 10, confidence, side="right")


def average_precisions(scores: np.ndarray, fits: np.ndarray, counted: np.ndarray) -> np.ndarray:
    """Each row's average precision over its counted pairs, or NaN if none of them fits."""
    precisions = np.full(len(scores), np.nan)
    for row in np.flatnonzero((fits & counted).any(axis=1)):
        every = np.sort(scores[row, counted[row]])
        true = np.sort(scores[row, counted[row] & fits[row]])
        right, retrieved = (len(some) - np.searchsorted(some, true) for some in (true, every))
        precisions[row] = np.mean(right / retrieved)
    return precisions


def _as_array(value: Any, name: str) -> np.ndarray:
    """In float64, because rounding to float32 would make new ties."""
    try:
        return np.asarray(value.toarray() if sparse.issparse(value) else value, float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be an array of numbers: {error}") from error


def _as_mask(where: Any, shape: tuple[int, ...]) -> np.ndarray:
    mask = _as_array(where, "where")
    if not np.isin(mask, (0, 1)).all():
        raise InputError("where must be a mask, of booleans or of zeros and ones.")
    try:
        return np.broadcast_to(mask > 0, shape)
    except ValueError as error:
        raise InputError(f"where has shape {mask.shape}, but truth has shape {shape}.") from error
