"""A model's scores of a batch of images: the method's, then its calibration, then the answers."""

import numpy as np
from scipy import special

from tagjax import types
from tagjax.api.model import Model
from tagjax.methods.calibration import answers as correction
from tagjax.methods.calibration import confidence, decision, names
from tagjax.methods.calibration.confidence import Confidences
from tagjax.methods.calibration.left_out import Scorer
from tagjax.methods.contract import Query
from tagjax.numerics import batching
from tagjax.numerics.projection import Projection, project

_TAGS = 32  # Corrected in one call.


def scores(model: Model, scorer: Scorer, query: Query) -> np.ndarray:
    """The scores [q, n], by `scorer` in place of the model's. An answered pair has its answer."""
    if not model.calibrated:
        return scorer(query).logits
    values, answers = before_answers(model, scorer, query).fits, model.answers
    if answers is None or answers.projection is None:
        return values
    tags = np.flatnonzero(answers.weights.any(axis=1))
    rows = max(128, 1 << (len(values) - 1).bit_length())
    points = batching.pad(components(answers.projection, query.features, len(values)), rows)
    for part in batching.slices(len(tags), _TAGS):
        columns = batching.pad(batching.pad(values.T[tags[part]], _TAGS).T, rows)
        corrected = correction.correct(
            points, columns, batching.pad(answers.weights[tags[part]], _TAGS)
        )
        values[:, tags[part]] = np.asarray(corrected)[: len(values), : len(tags[part])]
    for fits in (False, True):
        values[answered(model, query, fits).nonzero()] = fits
    return values


def before_answers(model: Model, scorer: Scorer, query: Query) -> Confidences:
    """A calibrated model's confidences from the given tags, the names and the context."""
    by_name, state = by_names(model.names, query), model.calibration
    if state is None:
        return Confidences(by_name, np.ones_like(by_name))
    fitted = query._replace(known=query.known[:, : (n := len(state.learnable))])
    fits, missed = confidence.apply(state, scorer(fitted), fitted)
    if model.names:
        weights = model.names.weights[:n]
        fits, missed = fits + weights * (by_name[:, :n] - fits), missed + weights * (1 - missed)
    fits = confidence.in_context(state, fits, fitted)
    if not (added := by_name[:, n:]).size:
        return Confidences(fits, missed)
    return Confidences(np.hstack([fits, added]), np.hstack([missed, np.ones_like(added)]))


def by_names(named: names.Names | None, query: Query) -> np.ndarray:
    """The confidences [q, n] by the names alone, or [q, 0] if there are none."""
    if named and named.words.any():
        return special.expit(names.logits(named, *query.features.values()))
    offsets = named.offsets if named else np.zeros(0, np.float32)
    return np.tile(special.expit(offsets), (len(query.self_index), 1))


def thresholds(model: Model) -> np.ndarray:
    """The confidence [n] at which a calibrated model suggests each tag."""
    rule = model.options if isinstance(model.options, decision.Rule) else decision.Rule()
    n = len(model.vocabulary)
    answers = np.bincount(model.answers.tags, minlength=n) if model.answers else np.zeros(n)
    learnable = batching.pad(model.calibration.learnable, n) if model.calibration else np.zeros(n)
    by_name = model.names.weights if model.names else np.zeros(n)
    return decision.thresholds(rule, types.frequencies(model.tags), learnable, by_name, answers)


def answered(model: Model, query: Query, fits: bool | None = None) -> types.Tags:
    """The query's pairs [q, n] that have the answer `fits`, or any answer."""
    if model.answers is None or query.model_rows is None:
        return types.no_tags(*query.known.shape)
    images, tags, answers, *_ = model.answers
    kept = slice(None) if fits is None else answers == fits
    return types.tags_from_pairs(images[kept], tags[kept], model.tags.shape)[query.model_rows]


def components(projection: Projection, features: types.Blocks, count: int) -> np.ndarray:
    """The unit vectors [count, d] that the correction is linear in. Without features, d is 0."""
    return project(projection, features) if features else np.zeros((count, 0), np.float32)
