"""Every metric of one trial, from a method's suggestions and scores."""

from collections.abc import Mapping
from typing import Literal

import numpy as np

from tagjax import types
from tagjax.evaluation import measures, metrics, open_pairs
from tagjax.evaluation.measures import Measure, OwnMeasure
from tagjax.evaluation.protocols import Trial
from tagjax.types import Suggestions

Family = Literal["top_n", "annotation", "open_pairs", "correction"]
MAX_PAIRS = 1 << 28  # Of an image and a tag. Past it, a protocol that needs no scores has no mAP.


class Referee:
    """Holds a trial's truth, for q images and c tags, and measures each method against it.

    Attributes:
        columns: The tags [c] whose scores are measured; none if there are too many.
        truth, known, is_open: Masks [q, c]. An open pair is neither known nor absent.
    """

    def __init__(self, trial: Trial, family: Family, max_n: int, own: Mapping[str, OwnMeasure]):
        self.trial, self.family, self.max_n, self._own = trial, family, max_n, own
        images, tags = trial.truth.shape
        every = np.arange(tags if images * tags <= MAX_PAIRS else 0)
        self.columns = every if trial.columns is None else trial.columns
        self.truth, self.known = self._dense(trial.truth), self._dense(trial.known)
        self.is_open = ~self.known
        if trial.absent is not None and trial.self_index is not None:
            self.is_open &= ~self._dense(trial.absent[trial.self_index])

    def groups(self) -> dict[str, np.ndarray]:
        """The query's rows in each group of images, by the suffix that it adds to a label."""
        tagged = types.counts(self.trial.known) > 0
        masks = {"": np.ones_like(tagged)}
        if self.family == "top_n" and tagged.any() and not tagged.all():
            masks |= {" (tagged)": tagged, " (untagged)": ~tagged}
        return {suffix: np.flatnonzero(mask) for suffix, mask in masks.items()}

    def measure(
        self, suggestions: Suggestions, scores: np.ndarray, calibrated: bool, rows: np.ndarray
    ) -> dict[str, Measure]:
        """Every metric of the query's `rows`. `scores` [q, c] are confidences if `calibrated`."""
        suggestions = Suggestions(*([part[row] for row in rows] for part in suggestions))
        truth, found = self.trial.truth[rows], dict[str, Measure]()
        if self.family == "annotation":
            found |= measures.annotation(suggestions, truth)
        elif self.family == "top_n":
            for n in range(1, self.max_n + 1):
                found |= measures.top_n(suggestions, truth, n)
        own = self.own_measures(scores, rows)
        scores, fits, known, is_open = (
            x[rows] for x in (scores, self.truth, self.known, self.is_open)
        )
        found |= measures.ranking(scores, fits, is_open) if fits.any() else {}
        if self.family == "open_pairs":
            suggested = self._dense(metrics.as_suggested(suggestions, truth, None))
            found |= measures.added(suggested, known) if known.any() else {}
            found |= measures.calibration(scores, fits, is_open) if calibrated else {}
            if fits.any():  # With complete tags, no open pair fits, and there is nothing to find.
                found |= measures.micro(suggested, fits, is_open)
                chosen = {"F_ceiling": open_pairs.isotonic_choice(scores, fits, is_open)}
                chosen |= {"F_at_half": scores >= 0.5} if calibrated else {}
                found |= {k: measures.micro(x, fits, is_open)["micro_F"] for k, x in chosen.items()}
        return found | own

    def own_measures(self, scores: np.ndarray, rows: np.ndarray | slice) -> dict[str, Measure]:
        """A researcher's own metrics of the query's `rows`."""
        arrays = scores, self.truth, self.known
        return {k: measures.own(k, f, *(x[rows] for x in arrays)) for k, f in self._own.items()}

    def reliability(self, suggestions: Suggestions, scores: np.ndarray) -> np.ndarray:
        """The reliability counts [3, 10] of the open pairs, or else of the suggestions."""
        if self.family != "open_pairs":
            return metrics.suggestion_bins(suggestions, self.trial.truth)
        return open_pairs.reliability_bins(scores[self.is_open], self.truth[self.is_open])

    def of_tags(
        self, suggestions: Suggestions, scores: np.ndarray, tags: np.ndarray, n: int
    ) -> float:
        """AR@n, F or mAP, as if only the tags of a mask were hidden; NaN if none of them is."""
        truth = types.as_tags(self.trial.truth.multiply(tags[None]))
        if not truth.nnz:
            return np.nan
        if self.family == "annotation":
            return metrics.annotation_metrics(suggestions, truth)["F"]
        if self.family == "top_n":
            return metrics.completion_metrics(suggestions, truth, n)[f"AR@{n}"]
        return measures.ranking(scores, self._dense(truth), self.is_open)["mAP"].value

    def _dense(self, tags: types.Tags) -> np.ndarray:
        return tags[:, self.columns].astype(bool).toarray()


def frequency_bands(trial: Trial) -> dict[str, np.ndarray]:
    """Masks [n] of about thirds of the measured tags, by how many fitted images have them."""
    uses = types.frequencies(trial.train_tags)
    if not len(measured := uses[types.frequencies(trial.truth) > 0]):
        return {}
    ends = np.unique(np.quantile(measured, [1 / 3, 2 / 3, 1], method="lower"))
    return {
        f"{low:,} to {high:,} images": (low <= uses) & (uses <= high)
        for low, high in zip([0, *(ends[:-1] + 1)], ends, strict=True)
    }
