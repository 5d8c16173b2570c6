"""Fitting and scoring an experiment's rows on one trial. A method never sees a hidden tag."""

import json
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import numpy as np
from ml_collections import ConfigDict
from tqdm import tqdm

from tagjax import types
from tagjax.api import answers, fitting, prediction
from tagjax.api.model import Model
from tagjax.errors import InputError
from tagjax.evaluation import correction, simulated_owner
from tagjax.evaluation.measures import Measure
from tagjax.evaluation.protocols import Trial
from tagjax.evaluation.referee import Referee
from tagjax.methods.contract import Query, batches
from tagjax.methods.ria.options import for_training
from tagjax.runner import hosts, ria_trainer, warning_log
from tagjax.runner.config import building
from tagjax.runner.data import Data
from tagjax.runner.finished import Batch, FinishedBatches


class Fitted(NamedTuple):
    """A row's model, the images that it is to score, and the seconds of fitting it."""

    model: Model
    query: Query
    seconds: float


class Fitter:
    """Fits rows on one trial. Rows that differ only in how RIA decodes share one training."""

    def __init__(self, data: Data, trial: Trial, seed: int, trainer: ria_trainer.Trainer | None):
        """Without a `trainer`, RIA is trained with no checkpoints and no fine-tuning."""
        self._data, self._trial, self._seed, self._trainer = data, trial, seed, trainer
        self._trained: dict[Any, tuple[Any, float]] = {}

    def fit(self, label: str, row: ConfigDict) -> Fitted:
        """Fits the row's method on the trial's training images."""
        data, trial, trainer, state, seconds = self._data, self._trial, self._trainer, None, 0.0
        model, training = fitting.prepare(
            *(row.method, types.take(data.features, trial.train), trial.train_tags),
            *(data.collection.vocabulary, self._seed, row.options.to_dict()),
            words=data.words if building.method_of(row).takes_words else None,
            calibrate=row.calibrate,
            propensity=row.propensity,
        )
        features = types.take(data.features, trial.query) if trial.self_index is None else None
        if row.method == "ria" and trainer:
            shared = for_training(model.options)
            (run, weights, state), seconds = self._once(
                shared, trainer.train, label, training, shared
            )
            if row.finetune_epochs:
                tuning = row.finetune_epochs, row.finetune_rate
                (state, features), more = self._once(
                    (shared, tuning), trainer.finetune, label, run, weights, *tuning
                )
                seconds += more
        started = time.perf_counter()
        model = fitting.finish(model, training, trial.absent, state)
        seconds += time.perf_counter() - started
        if features is None:
            return Fitted(model, prediction.fitted_query(model, trial.self_index), seconds)
        return Fitted(model, prediction.new_query(model, features, trial.known), seconds)

    def _once(self, key: Any, train: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
        """What the first training with this key returned, and its seconds, before a resume too."""
        if key not in self._trained and self._trainer:
            trained = train(*arguments)
            *_, history = self._trainer.histories.values()
            self._trained[key] = trained, history.seconds
        return self._trained[key]


def score(
    row: ConfigDict, fitted: Fitted, referee: Referee, finished: FinishedBatches | None = None
) -> tuple[types.Suggestions, np.ndarray, list[str]]:
    """The suggestions and scores [q, c] that the referee measures, and the warnings on the way."""
    model, query, _ = fitted
    top = referee.max_n if referee.family == "top_n" else row.top or None
    compute = prediction.batch_scorer(model, query, top, row.max_tags)

    def predict(part: slice) -> Batch:
        with warning_log.recorded(warned := list[str]()):
            suggestions, scores = compute(part)
        measured = np.asarray(scores[:, referee.columns], np.float32).ravel()
        lines = "".join(f"{json.dumps(message)}\n" for message in warned).encode()
        return Batch(*types.flatten(suggestions), measured, np.frombuffer(lines, np.uint8))

    parts = batches(query.known, min_batches=jax.process_count())
    each = hosts.share_batches(predict, parts, finished)
    done = tqdm(each, model.method, len(parts), unit="batch", delay=5, leave=False, disable=None)
    *flat, scores, warned = map(np.concatenate, zip(*done, strict=True))
    messages = [json.loads(line) for line in warned.tobytes().splitlines()]
    return types.unflatten(*flat), scores.reshape(referee.truth.shape), messages


def corrected(fitted: Fitted, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The tags [m, n] after an unattended correction, and how much each given one was doubted.

    A pair changes if its confidence is on the other side of a half. That of a known tag is
    `doubtful`'s, or for a researcher's own pair of functions its score.
    """
    model, known = fitted.model, fitted.model.tags.toarray() > 0
    if model.calibrated:
        images, tags, confidences = answers.doubtful(model)
        scores = np.where(known, 1, scores)
        scores[images, tags] = confidences
    elif not model.own:
        raise InputError(f"To correct labels, {model.method} needs calibrate=True in its row.")
    return scores >= 0.5, np.abs(known - scores)


def measure_labels(
    features: types.Blocks, trial: Trial, tags: np.ndarray, doubts: np.ndarray | None = None
) -> dict[str, Measure]:
    """The metrics of some `tags` [m, n] in place of a trial's given ones."""
    assert trial.held_out
    model = fitting.fit(
        "linear", types.take(features, trial.train) or None, tags, loss="assume_negative"
    )
    scores = prediction.score(model, types.take(features, trial.held_out.rows))
    return correction.measure(trial, tags, scores, doubts)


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

    def rounds(
        self, referee: Referee, most: int
    ) -> Iterator[tuple[int, np.ndarray, dict[str, Measure]]]:
        """After each round: the number of answers a tag, the confidences [q, c], and metrics."""
        for count, found in simulated_owner.rounds(self, referee.trial, most):
            scores = np.stack([*map(self.confidences, referee.columns)], 1)[referee.trial.query]
            yield count, scores, found | referee.own_measures(scores, slice(None))
