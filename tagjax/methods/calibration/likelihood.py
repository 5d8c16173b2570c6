"""The likelihood of the given tags, from where they lie in their tags' rankings.

    fits ~ Bernoulli(prior)
    the image is ranked as a draw of Normal(separation * fits, 1) would be
    given ~ Bernoulli(propensity) if it fits; a share `noise` of the uses falls on any image

A tag's frequency fixes its prior, given the other three. Those are summed out on a grid, under
distributions that all the tags share, which are fitted by maximum marginal likelihood. A tag may
also be one that the scores cannot learn, and is then taken to be complete.

It is all NumPy, as the arrays are small and would take longer to compile for than to compute.
"""

import functools
from typing import NamedTuple

import numpy as np
from scipy import optimize, special

from tagjax.methods.calibration import ranks
from tagjax.numerics import batching

_NOISES = np.asarray([0.003, 0.04, 0.15, 0.4], np.float32)
# Of log(-log(propensity)). On this scale a spread that suits a rate of 0.2 vanishes near 1.
_RATES = np.asarray(np.r_[-6.9, -4.2, -3.3, -2.7, -2.25:-1:0.375, -0.8:2.01:0.2], np.float32)
_SEPARATIONS = np.asarray([0.01, 0.4, 0.8, 1.2, 1.6, 2, 2.4, 2.8, 3.3, 4, 5, 6.5], np.float32)
_PRIORS = np.linspace(-10, 4, 71, dtype=np.float32)  # As logits.
_MAX_PRIOR = 0.9  # Of a tag with missing uses. One that fitted every image could not be told apart.
_MAX_GIVEN = 0.98  # Even the most careful owner slips.
_TOLERANCES = {"ftol": 1e-7, "gtol": 1e-2, "maxiter": 100, "eps": 1e-6}
_TAGS = 512  # At a time. The shared distributions are fitted on the most used.


class Constants(NamedTuple):
    """What is not fitted. `python -m experiments.tuning.calibration` varies each."""

    max_spread: float = 0.45  # Of log(-log(propensity)) over the tags.
    spread_cost: float = 1.2  # Of its square, in nats a tag, as any misfit looks like some spread.
    max_uses: float = 200.0  # What any number of uses counts as at most, as no model is exact.
    separation: float = 0.4  # The mean of the tags that cannot be learnt. Others have 0.5 more.
    habit_separation: float = 0.35  # What habits add to that.
    prominence: float = 2.0  # In logits: how much more fits than owners' habits show.
    breadth: float = 0.05  # The prior at which half of that holds. Broad tags are in backgrounds.
    trusted_uses: float = 45.0  # With habits, those at which a tag's own propensity half counts.
    from_tags: float = 0.15  # With this share of the evidence from other tags, it does too.
    hard_to_see: float = 0.2  # The share of the noise that does fit.


CONSTANTS = Constants()


class Shared(NamedTuple):
    """The parameters of the distributions over tags, unconstrained."""

    rate: float  # The mean of log(-log(propensity)),
    rate_spread: float  # and its deviation.
    separation: float  # The mean for a learnable tag with the usual number of uses,
    separation_slope: float  # its rise with the log of the uses,
    separation_spread: float  # and its deviation.
    unlearnable: float  # The share of such tags.
    noise: np.ndarray  # [noises]; their probabilities.


# Weak Gaussian priors on those, in their order.
_MEANS = np.array([-1, 0, 2.5, 0, 0, -2, *[0] * len(_NOISES)], np.float32)
_DEVIATIONS = np.array([3, 2, 1, 0.5, 1.5, 1, *[5] * len(_NOISES)], np.float32)


class Posterior(NamedTuple):
    """Each tag's posterior means."""

    fits: np.ndarray  # [n, bins]; the probability that an image in the bin fits,
    given: np.ndarray  # [n, bins]; and that it fits and has the tag.
    learnable: np.ndarray  # [n]
    noise: np.ndarray  # [n]; the share of the uses, for a tag that can be learnt.


class _Tags(NamedTuple):
    uses: np.ndarray  # [tags, bins]
    frequency: np.ndarray  # [tags]
    log_uses: np.ndarray  # [tags]; less their mean.


class _Grid(NamedTuple):
    propensities: np.ndarray  # [rates + 1]; the last is of a tag that cannot be learnt.
    bin_shares: np.ndarray  # [priors, separations, bins]; of the images that fit.


def fit(
    uses: np.ndarray,
    images: int,
    frequency: np.ndarray,
    habit: float,
    propensity: float | None,
    constants: Constants,
) -> tuple[Posterior, float]:
    """Each tag's posterior, and the propensity of a typical tag.

    Args:
        uses: `Ranking.uses`, [n, bins].
        images: How many were ranked.
        frequency: The share of the images that have each tag, [n].
        habit: `Owner.habit`.
        propensity: That of every tag, if it is known.
        constants: What is not fitted.
    """
    totals = uses.sum(axis=1)
    logs, order = np.log1p(totals), np.argsort(-totals, kind="stable")
    tags = _Tags(
        uses,
        np.asarray(frequency, np.float32),
        np.asarray(logs - logs @ totals / totals.sum(), np.float32),
    )
    rates = np.exp(-np.exp(_RATES)) if propensity is None else np.full(len(_RATES), propensity)
    # People's habits make even a camera a little predictable, and their rates do differ by tag.
    constants = constants._replace(
        separation=constants.separation + habit * constants.habit_separation,
        spread_cost=(1 - habit) * constants.spread_cost,
    )
    grid = _Grid(np.asarray([*rates, 1], np.float32), _bin_shares())
    parts = [_Tags(*(x[order[part]] for x in tags)) for part in batching.slices(len(uses), _TAGS)]
    likelihoods = functools.partial(_likelihoods, images=images, grid=grid, constants=constants)
    used = _Tags(*(x[parts[0].uses.any(axis=1)] for x in parts[0]))
    given, options = (likelihoods(used).astype(float), used, constants), _TOLERANCES
    best = optimize.minimize(_loss, _MEANS.astype(float), given, "L-BFGS-B", options=options).x
    typical = propensity or float(np.exp(-np.exp(best[0])))
    # A stated propensity is of all that fits, whether it is prominent or not.
    prominence = 0.0 if propensity else habit * (1 - typical)
    each = [_posterior(best, likelihoods(x), x, grid, prominence, constants) for x in parts]
    joined = (np.concatenate(x, dtype=np.float32) for x in zip(*each, strict=True))
    return Posterior._make(x[np.argsort(order)] for x in joined), typical


@functools.cache
def _bin_shares() -> np.ndarray:
    """The binormal ROC curve of each prior and separation, as the fitting images' share by bin."""
    cuts = np.linspace(14, -7, 1500)
    false, shares = special.ndtr(-cuts), []
    for true in special.ndtr(_SEPARATIONS[:, None] - cuts):
        above = (
            prior * true + (1 - prior) * false for prior in special.expit(_PRIORS.astype(float))
        )
        shares.append([np.diff([0, *np.interp(ranks.EDGES[1:-1], x, true), 1]) for x in above])
    return np.asarray(shares, np.float32).swapaxes(0, 1).copy()


def _fits(grid: _Grid) -> np.ndarray:
    """The probability [priors, separations, bins] that an image in the bin fits."""
    fits = grid.bin_shares * special.expit(_PRIORS)[:, None, None] / ranks.WIDTHS
    return fits.astype(np.float32).clip(1e-9, 1 - 1e-6)


def _priors(tags: _Tags, grid: _Grid) -> tuple[np.ndarray, np.ndarray]:
    """Each prior [tags, noises, rates], and the weights [..., priors] that interpolate at it."""
    prior = tags.frequency[:, None, None] * ((1 - _NOISES)[:, None] / grid.propensities)
    ceiling = np.maximum(_MAX_PRIOR, tags.frequency)[:, None, None]
    place = special.logit(np.minimum(prior, ceiling).clip(max=1)).clip(_PRIORS[0], _PRIORS[-1])
    gaps = np.abs(place[..., None] - _PRIORS) / (_PRIORS[1] - _PRIORS[0])
    return prior / ceiling, np.maximum(1 - gaps, 0)


def _likelihoods(tags: _Tags, images: int, grid: _Grid, constants: Constants) -> np.ndarray:
    """The likelihood [tags, noises, rates, separations] of the given tags, over its maximum."""
    noises, widths = _NOISES[:, None, None, None], ranks.WIDTHS.astype(np.float32)
    by_bin = (1 - noises) * grid.bin_shares + noises * widths
    excess, weights = _priors(tags, grid)
    logs = weights @ np.tensordot(tags.uses, np.log(by_bin), (1, 3))
    # That is Poisson's likelihood. The binomial's has these terms too, of the pairs not given.
    given = _MAX_GIVEN * grid.propensities[:, None, None, None] * _fits(grid)
    rest = np.tensordot(images * widths - tags.uses, np.log1p(-given), (1, 3))
    rest += images * (given @ widths)
    logs += (weights.swapaxes(1, 2) @ rest).swapaxes(1, 2)
    logs /= 1 + tags.uses.sum(axis=1)[:, None, None, None] / constants.max_uses
    # A prior past its ceiling is ruled out, unless the propensity was stated and so has no rival.
    logs[(excess > 1) & (grid.propensities < grid.propensities[0])] = -np.inf
    logs -= logs.max(axis=(1, 2, 3), keepdims=True)
    return np.exp(logs) * (logs > -50)  # Denormal numbers are slow.


def _normal(points: np.ndarray, mean: np.ndarray | float, deviation: float) -> np.ndarray:
    """The mass [..., points] of a normal distribution that is nearest to each point."""
    edges = np.concatenate([[-1e3], (points[1:] + points[:-1]) / 2, [1e3]])
    return np.diff(special.ndtr((edges - np.asarray(mean)[..., None]) / deviation)) + 1e-7


def _distributions(vector: np.ndarray, tags: _Tags, constants: Constants) -> list[np.ndarray]:
    """Under `Shared`, the probabilities of the noises, and of the rates with the last for none.

    Then those of the separations, [tags, separations] if it can be learnt and else [separations].
    """
    shared = Shared._make([*vector[: -len(_NOISES)], vector[-len(_NOISES) :]])
    spread = 0.08 + (constants.max_spread - 0.08) * special.expit(shared.rate_spread)
    share = special.expit(shared.unlearnable)
    rates = np.append((1 - share) * _normal(_RATES, shared.rate, spread), share)
    mean = shared.separation + shared.separation_slope * tags.log_uses.astype(float)
    learnt = _normal(_SEPARATIONS, mean, 0.3 + np.exp(shared.separation_spread))
    learnt *= constants.separation + 0.5 < _SEPARATIONS
    return [
        special.softmax(shared.noise),
        rates * np.exp(-constants.spread_cost * spread**2),
        learnt / learnt.sum(axis=1, keepdims=True),
        _normal(_SEPARATIONS, constants.separation, 0.4),
    ]


def _loss(vector: np.ndarray, likelihoods: np.ndarray, tags: _Tags, constants: Constants) -> float:
    """The negative log of the marginal likelihood and of the prior on `Shared`."""
    noises, rates, learnt, unlearnt = _distributions(vector, tags, constants)
    by_rate = (noises @ likelihoods.reshape(len(learnt), len(noises), -1)).reshape(
        len(learnt), len(rates), -1
    )
    marginals = (rates[:-1] @ by_rate[:, :-1] * learnt).sum(axis=1)
    marginals += rates[-1] * by_rate[:, -1] @ unlearnt
    return (((vector - _MEANS) / _DEVIATIONS) ** 2).sum() / 2 - np.log(marginals + 1e-30).sum()


def _posterior(
    vector: np.ndarray,
    likelihoods: np.ndarray,
    tags: _Tags,
    grid: _Grid,
    prominence: float,
    constants: Constants,
) -> Posterior:
    noises, rates, learnt, unlearnt = _distributions(vector, tags, constants)
    joint = likelihoods * np.outer(noises, rates)[:, :, None]
    joint[:, :, :-1] *= learnt[:, None, None]
    joint[:, :, -1] *= unlearnt
    joint /= joint.sum(axis=(1, 2, 3), keepdims=True)
    weights = (
        _priors(tags, grid)[1].reshape(len(joint), -1, len(_PRIORS)).swapaxes(1, 2).astype(float)
    )
    is_learnt = np.arange(len(rates)) < len(_RATES)

    def mean(by_rate: np.ndarray, table: np.ndarray) -> np.ndarray:
        mass = (joint * by_rate[:, None]).reshape(len(joint), -1, len(_SEPARATIONS))
        return np.tensordot(weights @ mass, table, 2)

    fits = _fits(grid)
    # People name what is prominent. The ranks cannot show the rest, so it is assumed.
    shift = prominence * constants.prominence * np.sqrt(2 * _SEPARATIONS.clip(max=3))
    by_breadth = special.expit(_PRIORS - special.logit(constants.breadth))
    with_the_rest = special.expit(special.logit(fits) + np.outer(by_breadth, shift)[:, :, None])
    by_noise = joint[:, :, :-1].sum(axis=(2, 3))
    either = mean(is_learnt, with_the_rest) + mean(~is_learnt, fits)
    return Posterior(either, mean(grid.propensities, fits), by_noise.sum(1), by_noise @ _NOISES)
