"""Calibrating any method, on scores that did not see the tag that they are of.

blend leaves each image out in closed form. Any other method is fitted again by folds.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse, special

from tagjax import types
from tagjax.errors import InputError
from tagjax.methods import hashing
from tagjax.methods.calibration import confidence, likelihood, owner
from tagjax.methods.calibration.confidence import Calibration, Sample
from tagjax.methods.calibration.context import areas, explanations
from tagjax.methods.contract import Evidence, Method, Query, Training, batches
from tagjax.numerics.projection import fit_scaling, normalize

_FOLDS = 5
_ROUNDS = 3  # Of withholding known tags. An image with no more than this has each withheld alone.
_MAX_KEPT_PAIRS = 1 << 29  # Of the scores by folds: 2 GiB.
_MAX_IMAGES, _MAX_PAIRS = 10_000, 1 << 25  # Of the sample that the likelihood is fitted on.


class Scorer(NamedTuple):
    """A fitted method."""

    method: Method
    state: Any
    options: Any
    by_folds: np.ndarray | None = None  # As in `Calibration`.

    def adapt(self, query: Query) -> tuple["Scorer", Query]:
        """Shows a transductive method all the images of a call."""
        if not self.method.adapt or (self.by_folds is not None and (query.self_index >= 0).all()):
            return self, query
        state, joined = self.method.adapt(self.state, self.options, query)
        return self._replace(state=state), joined

    def __call__(self, query: Query) -> Evidence:
        """The scores of a batch of images, each left out."""
        if self.by_folds is None:
            scores = self.method.score(self.state, self.options, query)
            return scores if self.method.calibrated else Evidence(scores)
        # A transductive method numbers the new images on from the training ones.
        is_new = (query.self_index < 0) | (query.self_index >= len(self.by_folds))
        scores = self.by_folds[np.where(is_new, 0, query.self_index)]
        if len(new := np.flatnonzero(is_new)):
            scores[new] = self.method.score(self.state, self.options, query.take(new))
        return Evidence(scores)

    def whole(self, query: Query) -> np.ndarray:
        """The `Evidence.logits` of any number of images."""
        scorer, query = self.adapt(query)
        return np.concatenate([scorer(query.take(part)).logits for part in batches(query.known)])


def calibrate(
    scorer: Scorer, training: Training, images: Query, propensity: float | None
) -> Calibration:
    """The calibration of a method that was fitted on `training`, the tagged ones of `images`."""
    if not scorer.method.calibrated:
        scorer = scorer._replace(by_folds=_by_folds(scorer, training))
    tags, person = training.tags, owner.fit(training.tags)
    sample = draw(scorer, training, images, person)
    given = sample, tags, training.vocabulary, person, propensity, likelihood.CONSTANTS
    state = confidence.fit(*given)._replace(by_folds=scorer.by_folds)
    return state if training.context is None else with_context(state, scorer, training)


def with_context(state: Calibration, scorer: Scorer, training: Training) -> Calibration:
    """A calibration that also knows what the training images' context explains."""
    tags = training.tags

    def visual_logits(mask: sparse.csr_array) -> np.ndarray:
        everything = training.left_out(np.arange(tags.shape[0]))
        adapted, query = scorer.adapt(everything._replace(known=types.no_tags(*tags.shape)))
        each = []
        for part in batches(tags):
            logits = confidence.given_logits(state, adapted(query.take(part)).logits)
            each.append(logits[mask[part].nonzero()])
        return np.concatenate(each)

    features = training.features
    points = normalize(fit_scaling(features), features) if features else None
    explained = explanations.fit(training, points, visual_logits)
    return state._replace(context=explained, whereabouts=areas.fit(training))


def draw(scorer: Scorer, training: Training, images: Query, person: owner.Owner) -> Sample:
    """Scores the tagged images, and as many others as the owner seems to have passed over."""
    order = np.argsort(hashing.image_keys(training, images), kind="stable")
    tagged, untagged = (order[(images.self_index[order] >= 0) == x] for x in (True, False))
    # An owner who gives every image several tags has passed over none, whatever Poisson says.
    singles = np.count_nonzero(types.counts(training.tags) == 1)
    untagged = untagged[: round(person.passed_over) if singles else 0]
    count, n = len(tagged) + len(untagged), len(training.vocabulary)
    share = min(_MAX_IMAGES / count, _MAX_PAIRS / (count * n), 1)
    query = images.take(np.concatenate([x[: round(share * len(x))] for x in (tagged, untagged)]))
    scorer, query = scorer.adapt(query)
    scores, by_tags = np.zeros(query.known.shape[::-1], np.float32), 0.0
    for part in batches(query.known):
        logits, _, of_tags = scorer(some := query.take(part))
        scores[:, part] = logits.T
        by_tags += 0 if of_tags is None else of_tags[some.known.nonzero()].sum()
        del logits, _, of_tags  # Before the next batch's are made.
    # The share of what raises the known tags' logits over their frequencies that other tags give.
    given, known = query.known.T.tocsr(), query.known
    base = special.logit(types.frequencies(known) / (known.shape[0] + 1))[known.indices]
    gain = max(scores[given.nonzero()].sum(dtype=float) - base.sum(), 1e-6)
    from_tags = float(np.clip(by_tags / gain, 0, 1)) if training.features else 1.0
    return Sample(scores, given, count, scorer.method.calibrated, from_tags)


def _by_folds(scorer: Scorer, training: Training) -> np.ndarray:
    """Each training image's scores [m, n] by the method, fitted again without the image's fold.

    A method may read an image's known tags, so each of those is scored while it is withheld.
    """
    m, n = training.tags.shape
    if m * n > _MAX_KEPT_PAIRS:
        raise InputError(
            f"{m:,} tagged images with {n:,} tags are more than the {_MAX_KEPT_PAIRS:,} pairs that "
            "this method can be calibrated on; use blend, which has no such limit."
        )
    folds = np.argsort(np.argsort(hashing.image_keys(training), kind="stable")) % _FOLDS
    scores = np.zeros((m, n), np.float32)
    for fold in np.unique(folds) if m > 1 else ():
        held, rest = np.flatnonzero(folds == fold), np.flatnonzero(folds != fold)
        without = scorer._replace(state=scorer.method.fit(training.take(rest), scorer.options))
        query = training.left_out(held)._replace(self_index=np.full(len(held), -1))
        scores[held], (images, tags) = without.whole(query), query.known.nonzero()
        rounds = (np.arange(len(images)) - query.known.indptr[images]) % _ROUNDS
        for now in (rounds == each for each in np.unique(rounds)):
            known = types.tags_from_pairs(images[~now], tags[~now], query.known.shape)
            rows, places = np.unique(images[now], return_inverse=True)
            found = without.whole(query._replace(known=known).take(rows))
            scores[held[images[now]], tags[now]] = found[places, tags[now]]
    return scores
