"""Fitting a calibration to a method's scores, and the confidences that it gives."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy import special

from tagjax import types
from tagjax.methods.calibration import likelihood, ranks, relations
from tagjax.methods.calibration.context import areas, explanations
from tagjax.methods.calibration.owner import Owner
from tagjax.methods.contract import Evidence, Query
from tagjax.numerics import sharding

_TOP_QUANTILE = 0.95  # Of P(given) over the uses: the propensity of the best-predicted tags.


class Curves(NamedTuple):
    """logit P(fits) is `fits` at the score, plus `weight` times the score."""

    scores: np.ndarray  # [n, bins]
    fits: np.ndarray  # [n, bins]
    log_missed: np.ndarray  # [n, bins]; of the probability that the tag is not given if it fits.
    weight: np.ndarray  # [n]; 0 unless the scores are logits of P(given).
    dispersion: float  # `Owner`'s.
    mean_tags: float  # On an image that was looked at.


class Calibration(NamedTuple):
    """All that lies between a method's scores and the confidences before any answer."""

    curves: Curves
    relations: relations.Relations
    learnable: np.ndarray  # [n]; the probability that the scores predict the tag.
    wrong: np.ndarray  # [n]; the probability that it is given where it does not fit.
    completeness: float  # The share of the tags that fit which are given.
    context: explanations.Explanations | None = None
    whereabouts: areas.Areas | None = None
    # [n]; the probability that a context explains the tag, if that context has been taken out.
    by_lost_context: np.ndarray | None = None
    # [m, n]; the training images' scores by folds, for any method but blend.
    by_folds: np.ndarray | None = None


class Sample(NamedTuple):
    """The left-out scores of s of the images that the owner looked at."""

    scores: np.ndarray  # [n, s]
    given: types.Tags  # [n, s]
    images: int  # How many were looked at.
    are_logits: bool  # Whether the scores are `Evidence.logits`.
    from_tags: float  # The share of the evidence for the uses that other tags give.


class Confidences(NamedTuple):
    """Both are [q, n]."""

    fits: np.ndarray  # Knowing that it was not given; for a known tag, as if nobody had looked.
    missed: np.ndarray  # The probability that a tag which fits is not given.


def fit(
    sample: Sample,
    tags: types.Tags,
    vocabulary: Sequence[str],
    owner: Owner,
    propensity: float | None,
    constants: likelihood.Constants,
) -> Calibration:
    """The calibration of the training `tags` [m, n], without a context."""
    ranking = ranks.of(sample.scores, sample.given)
    frequency = types.frequencies(tags).clip(0.5) / sample.images
    posterior, typical = likelihood.fit(
        ranking.uses, sample.scores.shape[1], frequency, owner.habit, propensity, constants
    )
    fits, given = (ranks.pool_ties(ranking.scores, x).clip(1e-9, 1 - 1e-6) for x in posterior[:2])

    uses, noise = ranking.uses.sum(axis=1), (posterior.noise * frequency)[:, None] * (1 - fits)
    # A tag's own propensity counts as far as it is identified. Other tags cannot show it: `sky`
    # ranks every `clouds` high, and yet half of those images have none. Nor can a few uses that
    # look alike, which may be one habit, such as a series. In its place, the tag is taken to be
    # given as often as the best-predicted tags are.
    doubt = (sample.from_tags / constants.from_tags) ** 4
    doubt += (owner.habit * constants.trusted_uses / uses.clip(0.5)) ** 4
    trust = 1 / (1 + doubt * (propensity is None))
    top = np.quantile(given, _TOP_QUANTILE, weights=ranking.uses, method="inverted_cdf")
    fits = trust[:, None] * fits + (1 - trust[:, None]) * np.minimum(fits, given / top)

    # A tag that cannot be learnt is no likelier than it is frequent, but can still be missing.
    unlearnt = (1 - typical) * (1 - posterior.learnable)
    missed = np.maximum(1 - given / fits, unlearnt[:, None]).clip(1e-4, 1)
    fits = (fits + constants.hard_to_see * noise / (1 - missed).clip(1e-3)).clip(max=1 - 1e-6)

    # Logits say more than their ranks do: P(fits) moves with them as P(given) does. They are of
    # the tagged images, of which a larger share has each tag.
    weight = (1 - owner.habit * trust) * sample.are_logits
    expected = special.logit((given + noise).clip(max=1 - 1e-6))
    expected -= np.log(tags.shape[0] / sample.images)
    tables = special.logit(fits) - weight[:, None] * expected, np.log(missed), weight
    curves = ranking.scores, *(table.astype(np.float32) for table in tables)
    missing = (fits * missed) @ ranks.WIDTHS
    return Calibration(
        Curves._make([*curves, owner.dispersion, frequency.sum()]),
        relations.fit(tags, vocabulary, sample.images),
        posterior.learnable * (uses > 0),
        np.asarray((1 - constants.hard_to_see) * posterior.noise * frequency, np.float32),
        propensity or float(frequency.sum() / (frequency + missing).sum()),
    )


def apply(state: Calibration, evidence: Evidence, query: Query) -> Confidences:
    """The confidences of the query's images by the method's scores of them, before any context."""
    rows = evidence, query.known.toarray() > 0, relations.excluded(state.relations, query.known)
    return Confidences(*sharding.map_pairs(_apply, rows, state.curves))


def in_context(state: Calibration, fits: np.ndarray, query: Query) -> np.ndarray:
    """The confidences `fits` [q, n], after what the images' context and the hierarchy say."""
    if state.by_lost_context is not None:
        fits *= 1 - state.by_lost_context
    if state.context is not None and query.context is not None:
        fits = explanations.adjust(state.context, query.context, fits)
    if state.whereabouts is not None and query.context is not None:
        fits[areas.is_far(state.whereabouts, query.context, fits.shape[1])] = 0
    return relations.raise_parents(state.relations, query.known, fits)


def given_logits(state: Calibration, scores: np.ndarray) -> np.ndarray:
    """The logits [q, n] that tags are given, by their `scores` [q, n] alone."""
    nothing = np.zeros_like(scores)
    fits, missed = sharding.map_pairs(
        _apply, (Evidence(scores), nothing > 0, nothing), state.curves
    )
    return special.logit((fits * (1 - missed)).clip(1e-6, 1 - 1e-6))


def if_given(state: Calibration, tags: np.ndarray, confidences: Confidences) -> np.ndarray:
    """The probability [k] that each of some known `tags` [k] fits, now that it was given."""
    right = confidences.fits * (1 - confidences.missed)
    return right / (right + (1 - confidences.fits) * state.wrong[tags]).clip(1e-30)


def without_context(state: Calibration) -> Calibration:
    """A calibration that holds no time, place or folder, nor suggests their tags from looks."""
    if state.context is not None:
        state = state._replace(by_lost_context=state.context.exclusive.sum(0).clip(0, 1))
    return state._replace(context=None, whereabouts=None)


@sharding.sharded(3)
def _apply(
    evidence: Evidence, known: Array, excluded: Array, curves: Curves
) -> tuple[Array, Array]:
    scores = jnp.asarray(evidence.logits)
    logits, log_missed = ranks.look_up(scores, *map(jnp.asarray, curves[:3]))
    logits += curves.weight[None] * scores + (0 if evidence.added is None else evidence.added)
    # An exclusion is a soft ceiling on P(fits), as the method may have counted it already.
    logits = -jnp.logaddexp(-logits, jax.scipy.special.logit(excluded))
    # The more tags an image has, the more it means that this one is missing. With none, nobody may
    # have looked.
    others = known.sum(axis=1, keepdims=True) - known
    log_missed *= (1 + curves.dispersion * others) / (1 + curves.dispersion * curves.mean_tags)
    not_given = jnp.where(known | (others == 0), 0, log_missed)
    return jax.nn.sigmoid(logits + not_given), jnp.exp(log_missed)
