"""Fitting and scoring an experiment's rows on one trial."""

import inspect
import json
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
from ml_collections import ConfigDict
from tqdm import tqdm

from tagjax import methods, types
from tagjax.api import fitting, prediction
from tagjax.api.model import Model
from tagjax.evaluation.protocols import Trial
from tagjax.methods import own
from tagjax.methods.contract import Method
from tagjax.methods.descriptions import DESCRIPTIONS
from tagjax.methods.ria.options import for_training
from tagjax.runner import hosts, ria_trainer, warning_log
from tagjax.runner.finished import Batch, FinishedBatches
from tagjax.types import Blocks, Suggestions


class Task(NamedTuple):
    """A trial as a method may see it: without the hidden tags."""

    train_features: Blocks  # Each [m, d].
    train_tags: types.Tags  # [m, n]
    features: Blocks  # Of the query images, each [q, d].
    known: types.Tags  # [q, n]
    self_index: np.ndarray | None  # [q]; their rows among the training images, if they are there.
    vocabulary: tuple[str, ...]
    seed: int
    words: np.ndarray | None = None
    absent: types.Tags | None = None  # [m, n]


class Fitted(NamedTuple):
    """A row after fitting."""

    model: Model
    task: Task  # After fine-tuning, it has the tuned backbone's features.
    seconds: float


class Outcome(NamedTuple):
    """A row's suggestions for the query images, and the seconds of "fit" and "predict"."""

    suggestions: Suggestions
    seconds: dict[str, float]
    scores: np.ndarray | None = None  # [q, c]; those of the `columns` that `score` was given.
    warnings: tuple[str, ...] = ()


def make_task(
    trial: Trial,
    features: Blocks,
    vocabulary: tuple[str, ...],
    seed: int,
    words: np.ndarray | None = None,
) -> Task:
    """The trial's task, from the whole collection's `features` and tag embeddings `words`."""
    train, query = types.take(features, trial.train), types.take(features, trial.query)
    given = train, trial.train_tags, query, trial.known, trial.self_index
    return Task(*given, vocabulary, seed, words, trial.absent)


def method_of(row: ConfigDict) -> Method:
    """The row's method."""
    return methods.find(row.method) if isinstance(row.method, str) else own.method(row.method)


def describe(row: ConfigDict) -> str:
    """What the row's method is, in a line. For an own pair, that is from `fit`'s docstring."""
    if isinstance(row.method, str):
        return DESCRIPTIONS.get(row.method, "")
    written = inspect.getdoc(row.method[0]) if inspect.isroutine(row.method[0]) else ""
    return " ".join((written or "A method from the config.").split("\n\n")[0].split())


class Fitter:
    """Fits rows on one task. Rows that differ only in how RIA decodes share one training."""

    def __init__(self, task: Task, trainer: ria_trainer.Trainer | None = None):
        """Without a `trainer`, RIA is trained with no checkpoints and no fine-tuning."""
        self._task, self._trainer = task, trainer
        self._trained: dict[Any, tuple[Any, float]] = {}

    def fit(self, label: str, row: ConfigDict) -> Fitted:
        """Fits the row's method on the task's training images."""
        task, started = self._task, time.perf_counter()
        words = task.words if method_of(row).takes_words else None
        given = task.train_features, task.train_tags, task.vocabulary, task.seed
        model, training = fitting.prepare(
            row.method,
            *given,
            row.options.to_dict(),
            words,
            calibrate=row.calibrate,
            propensity=row.propensity,
        )
        if row.method != "ria" or not self._trainer:
            model = fitting.finish(model, training, task.absent)
            return Fitted(model, task, time.perf_counter() - started)
        shared, trainer = for_training(model.options), self._trainer
        (run, weights, state), seconds = self._once(shared, trainer.train, label, training, shared)
        if row.finetune_epochs:
            tuning = row.finetune_epochs, row.finetune_rate
            (state, features), more = self._once(
                (shared, tuning), trainer.finetune, label, run, weights, *tuning
            )
            task, seconds = task._replace(features=features, self_index=None), seconds + more
        started = time.perf_counter()
        model = fitting.finish(model, training, task.absent, state)
        return Fitted(model, task, seconds + time.perf_counter() - started)

    def _once(self, key: Any, train: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
        """What the first training with this key returned, and its seconds, before a resume too."""
        if key not in self._trained:
            assert self._trainer
            started, trained = time.perf_counter(), train(*arguments)
            *_, history = self._trainer.histories.values()
            self._trained[key] = trained, getattr(history, "seconds", time.perf_counter() - started)
        return self._trained[key]


def score(
    label: str,
    row: ConfigDict,
    fitted: Fitted,
    top: int | None,
    finished: FinishedBatches | None = None,
    columns: np.ndarray | None = None,
) -> Outcome:
    """The `top` best tags of each query image, or as many as the method picks if that is None.

    With `columns` [c], the outcome also has every query image's scores of those tags.
    """
    started = time.perf_counter()
    batches = prediction.batches(fitted.task.known, min_batches=jax.process_count())
    each = hosts.share_batches(_predictor(row, fitted, top, columns), batches, finished)
    done = tqdm(each, label, len(batches), unit="batch", delay=5, leave=False, disable=None)
    *suggestions, scores, warned = map(np.concatenate, zip(*done, strict=True))
    return Outcome(
        types.unflatten(*suggestions),
        {"fit": fitted.seconds, "predict": time.perf_counter() - started},
        None if columns is None else scores.reshape(-1, len(columns)),
        tuple(map(json.loads, warned.tobytes().splitlines())),
    )


def _predictor(
    row: ConfigDict, fitted: Fitted, top: int | None, columns: np.ndarray | None
) -> Callable[[slice], Batch]:
    model, task, _ = fitted
    if task.self_index is None:
        query = prediction.new_query(model, task.features, task.known)
    else:
        query = prediction.fitted_query(model, task.self_index)
    make = prediction.batch_predictor if columns is None else prediction.batch_scorer
    compute: Callable[[slice], Any] = make(model, query, top, row.max_tags)

    def predict(part: slice) -> Batch:
        with warning_log.recorded(warned := list[str]()):
            suggestions, scores = (compute(part), None) if columns is None else compute(part)
        measured = np.asarray(() if scores is None else scores[:, columns], np.float32).ravel()
        lines = "".join(f"{json.dumps(message)}\n" for message in warned).encode()
        return Batch(*types.flatten(suggestions), measured, np.frombuffer(lines, np.uint8))

    return predict
