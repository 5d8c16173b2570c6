"""The stackers: from base scores to the logit of q, the probability that a tag is given.

Each is a logistic regression on the meta-features and their pairwise products, added to a fixed
formula. The problem is convex, so a small change to the tags makes a small change to the fit. The
order of the meta-features is part of the saved format.

The formulas take NumPy's arrays, which fit before XLA could compile, or JAX's, which score faster.
"""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tagjax.methods.blend.base_scorers import BaseScores
from tagjax.numerics import logistic

if TYPE_CHECKING:
    from tagjax.methods.blend.held_out import Samples

# The score at which each of the four estimates in `visual.Scores` turns from linear to logarithmic.
_KNEES = (0.02, 0.01, 0.003, 0.01)
_PENALTY = 5.0
_ONE_USE = -4.5  # The logit that a tag with one use and no name can reach.


class Stackers(NamedTuple):
    """The weights of `logistic.quadratic`, or None for the fixed formula."""

    visual: np.ndarray | None = None  # From the image alone.
    names: np.ndarray | None = None  # From the name alone, for a tag with under two uses.
    cooccurrence: np.ndarray | None = None  # What the other known tags add to either.


def fit(samples: "Samples", with_cooccurrence: bool) -> tuple[Stackers, np.ndarray]:
    """The stackers, fitted in turn by penalised likelihood, and the samples' visual logits."""
    scores, _, labels, weights = samples

    def regress(features: list, offsets: np.ndarray, where: np.ndarray) -> np.ndarray:
        return logistic.fit(features, offsets, labels, weights * where, _PENALTY)

    features, offsets = _visual_problem(scores)
    stackers = Stackers(visual=regress(features, offsets, scores.uses > 0))
    if scores.visual.matches:  # The rarer half of the tags stand in for new ones.
        rare = scores.uses <= np.median(scores.uses[labels])
        features, offsets = _name_problem(scores)
        stackers = stackers._replace(names=regress(features, offsets, rare))
    visual = logits(scores, stackers)[0]
    if not with_cooccurrence:
        return stackers, visual
    # How many tags an image has says how thorough its owner was, and not what fits. That effect is
    # fitted first, and is left out of the scores.
    has_others, thoroughness = scores.other_tags > 0, [np.log(scores.other_tags.clip(1))]
    offsets = visual + logistic.quadratic(regress(thoroughness, visual, has_others), thoroughness)
    features = _all_features(scores)
    return stackers._replace(cooccurrence=regress(features, offsets, has_others)), visual


def logits(scores: BaseScores, stackers: Stackers) -> tuple[Any, Any]:
    """The logit of q from the image alone, and what the other known tags add to it."""
    xp = scores.uses.__array_namespace__()
    features, visual = _visual_problem(scores)
    if stackers.visual is not None:
        visual += logistic.quadratic(stackers.visual, features)
    features, by_name = _name_problem(scores)
    if stackers.names is not None:
        by_name += logistic.quadratic(stackers.names, features)
    # A single use ranks the images, but hardly raises them over a ceiling that only a name lifts.
    capped = visual - 0.9 * xp.logaddexp(0, visual - xp.logaddexp(by_name, _ONE_USE))
    by_name = xp.where(scores.uses > 0, capped, by_name)
    visual = xp.where(scores.has_examples, visual, by_name)
    estimates = _present(scores.cooccurrence.conditional)
    added = xp.zeros_like(visual)
    if stackers.cooccurrence is not None:
        added = logistic.quadratic(stackers.cooccurrence, _all_features(scores))
    elif estimates:
        added = _logit(0.7 / (1 + xp.exp(-visual.clip(-80))) + 0.3 * _mean(estimates)) - visual
    return visual, xp.where((scores.other_tags > 0) & scores.has_examples, added, 0)


def fixed_probability(scores: BaseScores) -> Any:
    """The mean of the visual estimates of q. A tag's name gives way to its examples."""
    seen = scores.visual
    estimates = _present(seen.fine, seen.coarse, seen.votes) or [scores.frequency]
    probability = 0.98 * _mean(estimates) + 0.02 * scores.frequency
    if not seen.matches:
        return probability
    return probability + (0.5 * seen.matches.softmax - probability) / (1 + scores.uses / 2)


def _present(*arrays: np.ndarray | None) -> list[np.ndarray]:
    return [array for array in arrays if array is not None]


def _mean(estimates: list[np.ndarray]) -> Any:
    return sum(estimate.clip(0, 1) for estimate in estimates) / len(estimates)


def _arcsinh(x: Any) -> Any:
    """To within 1e-7. XLA's own keeps its relative precision near 0, and is much slower."""
    xp = x.__array_namespace__()
    return xp.copysign(xp.log(abs(x) + xp.sqrt(x * x + 1)), x)


def _logit(probability: Any) -> Any:
    probability = 0.002 + 0.95 * probability
    return probability.__array_namespace__().log(probability / (1 - probability))


def _name_features(scores: BaseScores) -> list[Any]:
    if not scores.visual.matches:
        return []
    lift, gap, softmax = scores.visual.matches
    return [lift / 2, gap / 2 + 1, _arcsinh(softmax / 0.02)]


def _name_problem(scores: BaseScores) -> tuple[list[Any], Any]:
    matches = scores.visual.matches
    return _name_features(scores), _logit(0.5 * matches.softmax if matches else scores.frequency)


def _visual_problem(scores: BaseScores) -> tuple[list[Any], Any]:
    """The meta-features of the visual stacker, and the logits that it corrects."""
    seen, features = scores.visual, [scores.uses.__array_namespace__().log(1 + scores.uses) - 3]
    for estimate, knee in zip(seen[: len(_KNEES)], _KNEES, strict=True):
        if estimate is not None:
            features.append(_arcsinh(estimate / (knee + 0.3 * scores.frequency)) - 1)
    if seen.matches and seen.smooth is not None:
        features.append(_arcsinh(seen.smooth))
    return features + _name_features(scores), _logit(fixed_probability(scores))


def _all_features(scores: BaseScores) -> list[Any]:
    conditional, pmi = scores.cooccurrence
    assert conditional is not None and pmi is not None
    return [*_visual_problem(scores)[0], _arcsinh(conditional / 0.02), pmi]
