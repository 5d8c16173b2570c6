"""The likelihood of the given tags, from where they lie in their tags' rankings.

    fits ~ Bernoulli(prior)
    the image is ranked as a draw of Normal(separation * fits, 1) would be
    given ~ Bernoulli(propensity) if it fits; a share `noise` of the uses falls on any image

A tag's frequency fixes its prior, given the other three. Those are summed out on a grid, under
distributions that all the tags share, which are fitted by maximum marginal likelihood. A tag may
also be one that the scores cannot learn, and is then taken to be complete.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import logit, ndtr
from scipy import optimize, special

from tagjax.methods.calibration import ranks
from tagjax.numerics import batching, sharding

_NOISES = np.asarray([0.003, 0.04, 0.15, 0.4], np.float32)
# Of log(-log(propensity)). On this scale a spread that suits a rate of 0.2 vanishes near 1.
_RATES = np.asarray(np.r_[-6.9, -4.2, -3.3, -2.7, -2.25:-1:0.375, -0.8:2.01:0.2], np.float32)
_SEPARATIONS = np.asarray([0.01, 0.4, 0.8, 1.2, 1.6, 2, 2.4, 2.8, 3.3, 4, 5, 6.5], np.float32)
_PRIORS = np.linspace(-10, 4, 71, dtype=np.float32)  # As logits.
_MAX_PRIOR = 0.9  # Of a tag with missing uses. One that fitted every image could not be told apart.
_MAX_GIVEN = 0.98  # Even the most careful owner slips.
_TAGS = 32, 128, 512  # In one call. The shared distributions are fitted on the most used.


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

    rate: Array  # The mean of log(-log(propensity)),
    rate_spread: Array  # and its deviation.
    separation: Array  # The mean for a learnable tag with the usual number of uses,
    separation_slope: Array  # its rise with the log of the uses,
    separation_spread: Array  # and its deviation.
    unlearnable: Array  # The share of such tags.
    noise: Array  # [noises]; their probabilities.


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
    images: np.ndarray  # [tags]; ranked.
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
        np.full(len(uses), images, np.float32),
        np.asarray(logs - logs @ totals / totals.sum(), np.float32),
    )
    rates = np.exp(-np.exp(_RATES)) if propensity is None else np.full(len(_RATES), propensity)
    # People's habits make even a camera a little predictable, and their rates do differ by tag.
    constants = constants._replace(
        separation=constants.separation + habit * constants.habit_separation,
        spread_cost=(1 - habit) * constants.spread_cost,
    )
    grid, constants = sharding.stage(
        (_Grid(np.asarray([*rates, 1], np.float32), _bin_shares()), constants)
    )

    size = next((size for size in _TAGS if size >= len(uses)), _TAGS[-1])

    def chunk(part: slice) -> tuple[Array, _Tags]:
        some = sharding.stage(_Tags(*(batching.pad(x[order[part]], size) for x in tags)))
        return _likelihoods(some, grid, constants), some

    parts = batching.slices(len(uses), size)
    most_used = chunk(parts[0])

    def objective(vector: np.ndarray) -> list[np.ndarray]:
        both = _loss(sharding.stage(np.asarray(vector, np.float32)), *most_used, constants)
        return [np.asarray(x, float) for x in jax.device_get(both)]

    start, tolerances = _MEANS, {"ftol": 1e-7, "gtol": 1e-2, "maxiter": 100}
    best = optimize.minimize(objective, start, jac=True, method="L-BFGS-B", options=tolerances).x
    typical = propensity or float(np.exp(-np.exp(best[0])))
    # A stated propensity is of all that fits, whether it is prominent or not.
    prominence = 0.0 if propensity else habit * (1 - typical)
    shared, prominence = sharding.stage((np.asarray(best, np.float32), prominence))
    each = [_posterior(shared, *chunk(part), grid, prominence, constants) for part in parts]
    places = np.argsort(order)
    return jax.tree.map(lambda *x: np.concatenate(x)[places], *jax.device_get(each)), typical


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


def _fits(grid: _Grid) -> Array:
    """The probability [priors, separations, bins] that an image in the bin fits."""
    fits = grid.bin_shares * special.expit(_PRIORS)[:, None, None] / ranks.WIDTHS[None, None]
    return jnp.clip(fits, 1e-9, 1 - 1e-6)


def _priors(tags: _Tags, grid: _Grid) -> tuple[Array, Array]:
    """Each prior [tags, noises, rates], and the weights [..., priors] that interpolate at it."""
    prior = tags.frequency[:, None, None] * ((1 - _NOISES)[:, None] / grid.propensities[None])[None]
    ceiling = jnp.maximum(_MAX_PRIOR, tags.frequency)[:, None, None]
    place = logit(jnp.minimum(prior, ceiling)).clip(_PRIORS[0], _PRIORS[-1])[..., None]
    gaps = jnp.abs(place - _PRIORS[None, None, None]) / (_PRIORS[1] - _PRIORS[0])
    return prior / ceiling, (1 - gaps).clip(0)


@jax.jit
@jax.default_matmul_precision("highest")
def _likelihoods(tags: _Tags, grid: _Grid, constants: Constants) -> Array:
    """The likelihood [tags, noises, rates, separations] of the given tags, over its maximum."""
    noises = _NOISES[:, None, None, None]
    by_bin = (1 - noises) * grid.bin_shares[None] + noises * ranks.WIDTHS[None, None, None]
    excess, weights = _priors(tags, grid)
    logs = jnp.einsum("tb,epdb->tepd", tags.uses, jnp.log(by_bin))
    logs = jnp.einsum("tecp,tepd->tecd", weights, logs)
    # That is Poisson's likelihood. The binomial's has these terms too, of the pairs not given.
    given = _MAX_GIVEN * grid.propensities[:, None, None, None] * _fits(grid)[None]
    sizes = tags.images[:, None] * ranks.WIDTHS[None]
    rest = jnp.einsum("tb,cpdb->tcpd", sizes - tags.uses, jnp.log1p(-given))
    rest += tags.images[:, None, None, None] * (given @ ranks.WIDTHS)[None]
    logs += jnp.einsum("tecp,tcpd->tecd", weights, rest)
    logs /= 1 + tags.uses.sum(axis=1)[:, None, None, None] / constants.max_uses
    # A prior past its ceiling is ruled out, unless the propensity was stated and so has no rival.
    is_too_low = (excess > 1) & (grid.propensities < grid.propensities[0])[None, None]
    logs = jnp.where(is_too_low[..., None], -jnp.inf, logs)
    return jnp.exp(logs - logs.max(axis=(1, 2, 3), keepdims=True))


def _normal(points: np.ndarray, mean: Array | float, deviation: Array | float) -> Array:
    """The mass [..., points] of a normal distribution that is nearest to each point."""
    edges = np.r_[-1e3, (points[1:] + points[:-1]) / 2, 1e3][None]
    return jnp.diff(ndtr((edges - jnp.asarray(mean).reshape(-1, 1)) / deviation)) + 1e-7


def _distributions(vector: Array, tags: _Tags, constants: Constants) -> tuple[Array, Array]:
    """The probabilities of the noises, and of [tags, rates, separations], under `Shared`."""
    shared = Shared._make([*vector[: -len(_NOISES)], vector[-len(_NOISES) :]])
    spread = 0.08 + (constants.max_spread - 0.08) * jax.nn.sigmoid(shared.rate_spread)
    rates = _normal(_RATES, shared.rate, spread)
    mean = shared.separation + shared.separation_slope * tags.log_uses
    separations = _normal(_SEPARATIONS, mean, 0.3 + jnp.exp(shared.separation_spread))
    separations *= (constants.separation + 0.5 < _SEPARATIONS)[None]
    learnt = rates[:, :, None] * (separations / separations.sum(axis=1, keepdims=True))[:, None]
    unlearnt = _normal(_SEPARATIONS, constants.separation, 0.4)[None]
    share = jax.nn.sigmoid(shared.unlearnable)
    prior = jnp.hstack([(1 - share) * learnt, jnp.tile(share * unlearnt, (len(mean), 1, 1))])
    return jax.nn.softmax(shared.noise), prior * jnp.exp(-constants.spread_cost * spread**2)


@jax.jit
@jax.default_matmul_precision("highest")
@jax.value_and_grad
def _loss(vector: Array, likelihoods: Array, tags: _Tags, constants: Constants) -> Array:
    """The negative log of the marginal likelihood and of the prior on `Shared`."""
    noises, others = _distributions(vector, tags, constants)
    marginals = jnp.einsum("tecd,tcd->te", likelihoods, others) @ noises
    deviations = (vector - _MEANS) / _DEVIATIONS
    return (deviations**2).sum() / 2 - jnp.log(marginals + 1e-30).sum(where=tags.uses.any(axis=1))


@jax.jit
@jax.default_matmul_precision("highest")
def _posterior(
    vector: Array,
    likelihoods: Array,
    tags: _Tags,
    grid: _Grid,
    prominence: Array,
    constants: Constants,
) -> Posterior:
    noises, others = _distributions(vector, tags, constants)
    joint = likelihoods * noises[None, :, None, None] * others[:, None]
    joint /= joint.sum(axis=(1, 2, 3), keepdims=True)
    weights, learnt = _priors(tags, grid)[1], np.arange(len(_RATES) + 1) < len(_RATES)

    def mean(by_rate: Array | np.ndarray, table: Array) -> Array:
        mass = jnp.einsum("tecp,tecd->tpd", weights, joint * by_rate[None, None, :, None])
        return jnp.einsum("tpd,pdb->tb", mass, table)

    fits = _fits(grid)
    # People name what is prominent. The ranks cannot show the rest, so it is assumed.
    shift = prominence * constants.prominence * np.sqrt(2 * _SEPARATIONS.clip(max=3))
    by_breadth = jax.nn.sigmoid(_PRIORS - logit(constants.breadth))
    with_the_rest = jax.nn.sigmoid(logit(fits) + jnp.outer(by_breadth, shift)[:, :, None])
    by_noise = joint[:, :, :-1].sum(axis=(2, 3))
    return Posterior(
        mean(learnt, with_the_rest) + mean(~learnt, fits),  # type: ignore[arg-type]
        mean(grid.propensities, fits),  # type: ignore[arg-type]
        by_noise.sum(axis=1),  # type: ignore[arg-type]
        by_noise @ _NOISES,  # type: ignore[arg-type]
    )
