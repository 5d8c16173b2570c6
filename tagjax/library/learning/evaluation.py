"""What a collection's owner will get: by the model's own estimate, and by hiding known tags."""

import collections
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from tqdm import tqdm

from tagjax import methods, types
from tagjax.api import answers, fitting, prediction
from tagjax.api.model import Model
from tagjax.errors import InputError
from tagjax.evaluation import cross_validation, metrics
from tagjax.evaluation.protocols import Trial
from tagjax.library.learning import evaluation_report as text
from tagjax.library.learning import near_duplicates
from tagjax.methods.calibration.context import explanations, groups
from tagjax.reports.wording import counted

_THRESHOLDS = (0.3, 0.5, 0.7, 0.9)
_TOP = 2
_MIN_IMAGES, _ADVISED_IMAGES = 2 * cross_validation.FOLDS, 50


class _Data(NamedTuple):
    features: types.Blocks
    tags: types.Tags
    vocabulary: Sequence[str]
    absent: types.Tags
    context: types.Context | None
    words: np.ndarray | None

    def of_images(self, rows: np.ndarray | slice) -> dict[str, Any]:
        context = None if self.context is None else self.context[rows]
        return {"features": types.take(self.features, rows), "context": context}

    def fit(self, method: str, rows: np.ndarray | slice, **how: Any) -> Model:
        words = self.words if methods.find(method).takes_words else None
        known = {"tags": self.tags[rows], "absent": self.absent[rows], "words": words}
        return fitting.fit(method, vocabulary=self.vocabulary, **self.of_images(rows) | known | how)


def report(
    names: Sequence[str],
    features: types.Blocks,
    tags: types.Tags,
    vocabulary: Sequence[str],
    *,
    absent: types.Tags | None = None,
    context: types.Context | None = None,
    words: np.ndarray | None = None,
    propensity: float | None = None,
    top: int | None = None,
    by_tag: bool = False,
) -> str:
    """What `tagjax evaluate` prints of the methods `names`. The first one's estimates are shown."""
    absent = types.no_tags(*tags.shape) if absent is None else absent
    data, duplicates = _Data(features, tags, vocabulary, absent, context, words), None
    if features:
        duplicates = near_duplicates.group(near_duplicates.unit_points(features))
    folds = _folds(data, np.arange(tags.shape[0]) if duplicates is None else duplicates)

    results: dict[str, dict[str, text.Check]] = collections.defaultdict(dict)
    kept = []
    for name in tqdm(names, "Evaluating", delay=2, leave=False, disable=None):
        try:
            for kind, check in _checks(name, data, folds, top or _TOP):
                results[kind][name] = check
            kept.append(name)
        except InputError as error:  # Such as a collection that is too large for it.
            if not kept and name == names[-1]:
                raise
            warnings.warn(f"Left out {name}: {error}", stacklevel=1)

    model = data.fit(kept[0], slice(None), calibrate=True, propensity=propensity)
    tagged = None if duplicates is None else duplicates[types.counts(tags) > 0]
    grouped = None if tagged is None else int(np.sum(np.bincount(tagged)[tagged] > 1))
    own = prediction.complete(model)
    parts = [text.by_tag(model, own, results, _verdicts(model))] if by_tag else []
    ranked = prediction.complete(model, prediction.MAX_TAGS)
    parts.append(text.estimates(model, answers.completeness(model), own, ranked, _THRESHOLDS))
    return "\n\n".join([*parts, text.checks(results, top or _TOP, grouped, absent.nnz > 0)])


def _folds(data: _Data, duplicates: np.ndarray) -> list[dict[str, Trial]]:
    """For each set of training images, a trial of each kind. Near-duplicates stay together."""
    tags, tagged = data.tags, duplicates[types.counts(data.tags) > 0]
    _check_enough(len(tagged), len(set(tagged)))
    folds = [
        {"partly tagged": fold.partly_tagged, "untagged": fold.untagged}
        for fold in cross_validation.folds(tags, duplicates)
    ]
    if data.context is not None:
        for _, trial in cross_validation.folds(tags, groups.events(data.context, data.context)):
            train = trial.train[~np.isin(duplicates[trial.train], duplicates[trial.query])]
            if len(trial.query) and len(train) >= _MIN_IMAGES:
                folds.append({"new trip": trial._replace(train=train, train_tags=tags[train])})
    return folds


def _check_enough(tagged: int, distinct: int) -> None:
    have = counted(tagged, "tagged image")
    if distinct < tagged:
        have += f" ({distinct:,} without near-duplicates)"
    if distinct < _MIN_IMAGES:
        raise InputError(
            f"With {have} there are too few to learn from; tag {_ADVISED_IMAGES} or more."
        )
    if distinct < _ADVISED_IMAGES:
        warnings.warn(
            f"With {have} there are too few to learn from well, and these figures are rough; "
            f"tag {_ADVISED_IMAGES} or more.",
            stacklevel=1,
        )


def _checks(
    method: str, data: _Data, folds: Sequence[Mapping[str, Trial]], top: int
) -> Iterator[tuple[str, text.Check]]:
    """How each kind of held-out image's `top` best tags compare with its hidden and absent ones."""
    found, trials = collections.defaultdict(list), collections.defaultdict(list)
    for fold in folds:
        model = data.fit(method, next(iter(fold.values())).train)
        # A call for each kind, or a transductive method would see the other's known tags.
        for kind, trial in fold.items():
            if len(trial.query):
                images = data.of_images(trial.query)
                found[kind].append(prediction.predict(model, known=trial.known, top=top, **images))
                trials[kind].append(trial)
    for kind, each in trials.items():
        best, hidden = types.join(found[kind]), cross_validation.truth_of(each)
        absent = data.absent[np.concatenate([trial.query for trial in each])]
        refused = int(cross_validation.count(best, absent).right.sum())
        scores = metrics.completion_metrics(best, hidden, top)
        yield kind, text.Check(cross_validation.count(best, hidden), refused, scores)


def _verdicts(model: Model) -> list[str]:
    """For each tag, the context that explains it, or else whether it can be learnt."""
    assert model.calibration
    learnable, context = model.calibration.learnable, model.calibration.context
    by_looks = [("no", "maybe", "yes")[i] for i in np.searchsorted((0.3, 0.7), learnable)]
    kinds = np.zeros(len(by_looks), int) if context is None else context.kinds.argmax(axis=1)
    named = (f"by {explanations.KINDS[kind]}" if kind else "" for kind in kinds)
    return [by_context or word for by_context, word in zip(named, by_looks, strict=True)]
