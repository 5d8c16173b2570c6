"""Which metrics a protocol gives one row on one trial, and of which images."""

import warnings
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from ml_collections import ConfigDict

from tagjax import types
from tagjax.api import answers
from tagjax.api.model import Model
from tagjax.errors import InputError
from tagjax.evaluation import measures, metrics, open_pairs, simulated_owner
from tagjax.evaluation.measures import Measure
from tagjax.evaluation.protocols import Trial
from tagjax.runner import rows
from tagjax.runner.config import protocols
from tagjax.runner.finished import FinishedBatches

MAX_PAIRS = 1 << 28  # Of an image and a tag. Past it, a protocol that needs no scores has no mAP.


class Pairs(NamedTuple):
    """Masks of the measured images and tags, each [q, c]."""

    truth: np.ndarray
    known: np.ndarray
    is_open: np.ndarray  # Neither known nor absent.


class Learner:
    """Asks as `tagjax.ask` does, or with a `seed` at random, and learns by `tagjax.update`."""

    def __init__(self, model: Model, seed: int | None = None):
        if not model.calibrated:
            raise InputError(f"To use answers, {model.method} needs calibrate=True in its row.")
        self._model, self._rng = model, None if seed is None else np.random.default_rng(seed)

    def ask(self, tag: int, count: int, among: np.ndarray) -> np.ndarray:
        if self._rng:
            return self._rng.permutation(np.flatnonzero(among))[:count]
        return answers.ask_among(self._model, count, np.array([tag]), among)[0]

    def update(self, tag: int, images: np.ndarray, fits: np.ndarray) -> None:
        self._model = answers.update(self._model, images, np.full(len(images), tag), fits)

    def confidences(self, tag: int) -> np.ndarray:
        return answers.tag_confidences(self._model, tag)


def check_size(config: ConfigDict, trial: Trial) -> None:
    """Refuses a trial with too many scores to hold, or warns if only mAP would use them."""
    if scored_columns(trial) is None:
        cause = "{:,} images by {:,} tags is past the limit of {:,} scores"
        cause = cause.format(*trial.truth.shape, MAX_PAIRS)
        if (
            config.keep_scores
            or config.measures
            or protocols.main_measure(config) in ("mAP", "MiAP")
        ):
            raise InputError(f"{cause}, which keep_scores, measures and a main mAP need.")
        warnings.warn(f"{cause}, so mAP is left out.", stacklevel=1)


def scored_columns(trial: Trial) -> np.ndarray | None:
    """The tags whose scores are measured, or None if there are too many."""
    if trial.columns is not None:
        return trial.columns
    images, tags = trial.truth.shape
    return np.arange(tags) if images * tags <= MAX_PAIRS else None


def pairs(trial: Trial) -> Pairs:
    """The trial's pairs, for its `scored_columns`."""
    closed = trial.known
    if trial.absent is not None and trial.self_index is not None:
        closed = closed + trial.absent[trial.self_index]
    truth, known, is_closed = (_dense(tags, trial) for tags in (trial.truth, trial.known, closed))
    return Pairs(truth, known, ~is_closed)


def predict(
    config: ConfigDict,
    label: str,
    row: ConfigDict,
    fitted: rows.Fitted,
    trial: Trial,
    finished: FinishedBatches | None = None,
) -> rows.Outcome:
    """The suggestions and scores that the protocol measures."""
    top = config.max_n if protocols.of(config).measures == "top_n" else row.top or None
    return rows.score(label, row, fitted, top, finished, scored_columns(trial))


def groups(config: ConfigDict, trial: Trial) -> dict[str, np.ndarray]:
    """The query's rows in each group of images, by the suffix that it adds to a row's label."""
    tagged = types.counts(trial.known) > 0
    masks = {"": np.ones_like(tagged)}
    if protocols.of(config).measures == "top_n" and tagged.any() and not tagged.all():
        masks |= {" (tagged)": tagged, " (untagged)": ~tagged}
    return {suffix: np.flatnonzero(mask) for suffix, mask in masks.items()}


def of_outcome(
    config: ConfigDict, outcome: rows.Outcome, trial: Trial, calibrated: bool, group: np.ndarray
) -> dict[str, Measure]:
    """Every metric of the query's rows `group`."""
    suggestions = types.Suggestions(*([part[row] for row in group] for part in outcome.suggestions))
    truth, found = trial.truth[group], dict[str, Measure]()
    if config.protocol == "annotation":
        found |= measures.annotation(suggestions, truth)
    elif protocols.of(config).measures == "top_n":
        for n in range(1, config.max_n + 1):
            found |= measures.top_n(suggestions, truth, n)
    if outcome.scores is None:
        return found
    scores, (fits, known, is_open) = outcome.scores[group], (mask[group] for mask in pairs(trial))
    found |= measures.ranking(scores, fits, is_open) if truth.nnz else {}
    if protocols.of(config).measures == "open_pairs":
        suggested = _dense(metrics.as_suggested(suggestions, truth, None), trial)
        found |= measures.added(suggested, known) if known.any() else {}
        found |= measures.calibration(scores, fits, is_open) if calibrated else {}
        if truth.nnz:  # With complete tags, no open pair fits, and there is nothing to find.
            found |= measures.micro(suggested, fits, is_open)
            chosen = {"F_ceiling": open_pairs.isotonic_choice(scores, fits, is_open)}
            chosen |= {"F_at_half": scores >= 0.5} if calibrated else {}
            found |= {k: measures.micro(x, fits, is_open)["micro_F"] for k, x in chosen.items()}
    own = config.measures.items()
    return found | {name: measures.own(name, f, scores, fits, known) for name, f in own}


def of_answers(
    config: ConfigDict, learner: Learner, trial: Trial
) -> Iterator[tuple[int, dict[str, Measure]]]:
    """The number of answers a tag, and every metric after them, for each round."""
    for count, found in simulated_owner.rounds(learner, trial, config.num_answers):
        if config.measures:
            given = answered_scores(learner, trial), *pairs(trial)[:2]
            found |= {name: measures.own(name, f, *given) for name, f in config.measures.items()}
        yield count, found


def answered_scores(learner: Learner, trial: Trial) -> np.ndarray:
    """The learner's confidences [q, c] after its answers so far."""
    assert trial.columns is not None
    return np.stack([learner.confidences(tag)[trial.query] for tag in trial.columns], axis=1)


def reliability(outcome: rows.Outcome, trial: Trial) -> np.ndarray:
    """The reliability counts [3, 10] of the open pairs, or else of the suggestions."""
    if trial.columns is None or outcome.scores is None:
        return metrics.suggestion_bins(outcome.suggestions, trial.truth)
    fits, _, is_open = pairs(trial)
    return open_pairs.reliability_bins(outcome.scores[is_open], fits[is_open])


def of_tags(config: ConfigDict, outcome: rows.Outcome, trial: Trial, tags: np.ndarray) -> float:
    """The protocol's usual measure, as if only `tags` were hidden; NaN if none of them is."""
    truth = types.as_tags(
        trial.truth.multiply(np.isin(np.arange(trial.truth.shape[1]), tags)[None])
    )
    if not truth.nnz:
        return np.nan
    if config.protocol == "annotation":
        return metrics.annotation_metrics(outcome.suggestions, truth)["F"]
    if protocols.of(config).measures == "top_n":
        found = metrics.completion_metrics(outcome.suggestions, truth, config.table_n)
        return found[f"AR@{config.table_n}"]
    assert outcome.scores is not None
    arrays = outcome.scores, _dense(truth, trial), pairs(trial).is_open
    return float(np.nanmean(open_pairs.average_precisions(*(array.T for array in arrays))))


def _dense(tags: types.Tags, trial: Trial) -> np.ndarray:
    return (tags if trial.columns is None else tags[:, trial.columns]).astype(bool).toarray()
