"""The `answers` protocol: the truth answers a learner's questions, in rounds."""

from collections.abc import Iterator
from typing import Protocol

import numpy as np

from tagjax.evaluation import measures
from tagjax.evaluation.measures import Measure
from tagjax.evaluation.protocols import Trial

ROUND = 10  # Answers a tag.


class Learner(Protocol):
    """A model that is told of the truth only what it asks."""

    def ask(self, tag: int, count: int, among: np.ndarray) -> np.ndarray:
        """Up to `count` images of the mask `among` [m] to ask about."""

    def update(self, tag: int, images: np.ndarray, fits: np.ndarray) -> None:
        """Learns from the answers."""

    def confidences(self, tag: int) -> np.ndarray:
        """Every fitted image's confidence [m]."""


def rounds(learner: Learner, trial: Trial, most: int) -> Iterator[tuple[int, dict[str, Measure]]]:
    """The number of answers a tag so far, from 0 to `most`, and the metrics after them.

    An answered pair has its answer as its confidence. Brier, ECE, mAP_open and micro_F_open leave
    those pairs out.
    """
    assert trial.answerable and trial.columns is not None
    rows, _, complete = trial.answerable
    fits = np.zeros((len(trial.train), len(trial.columns)), bool)
    fits[rows] = complete[:, trial.columns].toarray()
    not_given = trial.train_tags[:, trial.columns].toarray() == 0
    if trial.absent is not None:
        not_given &= trial.absent[:, trial.columns].toarray() == 0
    unanswered = not_given & np.isin(trial.train, rows)[:, None]
    done = 0
    for total in (*range(0, most, ROUND), most):
        for place, tag in enumerate(trial.columns):
            images = learner.ask(tag, total - done, unanswered[:, place])
            learner.update(tag, images, fits[images, place])
            unanswered[images, place] = False
        done, confidences = total, np.stack([learner.confidences(t) for t in trial.columns], 1)
        yield total, _measure(*(x[trial.query] for x in (confidences, fits, not_given, unanswered)))


def _measure(
    confidences: np.ndarray, fits: np.ndarray, not_given: np.ndarray, unanswered: np.ndarray
) -> dict[str, Measure]:
    metrics = measures.ranking(confidences, fits, not_given)
    metrics |= measures.micro(confidences >= 0.5, fits, not_given)
    if (unanswered & fits).any():
        metrics["mAP_open"] = measures.ranking(confidences, fits, unanswered)["mAP"]
        metrics["micro_F_open"] = measures.micro(confidences >= 0.5, fits, unanswered)["micro_F"]
    # Once every pair is answered, each has its answer as its confidence, and so no error.
    counted = unanswered if unanswered.any() else not_given
    return metrics | measures.calibration(confidences, fits, counted)
