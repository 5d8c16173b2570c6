"""A model's scores of a batch of images: the method's, then its calibration, then the answers."""

import numpy as np
from scipy import special

from tagjax import types
from tagjax.api.model import Model, NewTags
from tagjax.methods.calibration import answers as correction
from tagjax.methods.calibration import confidence, decision
from tagjax.methods.calibration.confidence import Confidences
from tagjax.methods.calibration.left_out import Scorer
from tagjax.methods.contract import Query
from tagjax.numerics import batching
from tagjax.numerics.projection import Projection, normalize_rows, project

_NEW_TAG_LOGIT = -4.0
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
    """A calibrated model's confidences: those of its method, then those of `model.new_tags`."""
    parts = []
    if model.calibration:
        fitted = query._replace(known=query.known[:, : len(model.calibration.learnable)])
        parts.append(confidence.apply(model.calibration, scorer(fitted), fitted))
    if model.new_tags:
        by_name = new_tag_scores(model.new_tags, query)
        parts.append(Confidences(by_name, np.ones_like(by_name)))
    return parts[0] if len(parts) == 1 else Confidences(*map(np.hstack, zip(*parts, strict=True)))


def new_tag_scores(new: NewTags, query: Query) -> np.ndarray:
    """The confidences [q, k] of tags that the method was not fitted on: low, unless a name fits."""
    logits = np.tile(_NEW_TAG_LOGIT + new.offsets, (len(query.self_index), 1))
    if new.words.any():
        logits += normalize_rows(*query.features.values()) @ new.words.T
    return special.expit(logits).astype(np.float32)


def thresholds(model: Model) -> np.ndarray:
    """The confidence [n] at which a calibrated model suggests each tag."""
    rule = model.options if isinstance(model.options, decision.Rule) else decision.Rule()
    n = len(model.vocabulary)
    answers = np.bincount(model.answers.tags, minlength=n) if model.answers else np.zeros(n)
    values = np.full(n, 0.5)  # That of a tag which the method was not fitted on.
    if model.calibration:
        fitted = slice(len(learnable := model.calibration.learnable))
        uses = types.frequencies(model.tags)[fitted]
        values[fitted] = decision.thresholds(rule, uses, learnable, answers[fitted])
    return values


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
