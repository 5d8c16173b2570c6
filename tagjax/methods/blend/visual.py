"""The base scorers that look at an image: ridge regression, neighbour votes and tag names."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from tagjax import types
from tagjax.methods.blend import names
from tagjax.methods.blend.options import Options
from tagjax.methods.contract import Query, Training
from tagjax.numerics import linear_ridge, neighbors, ridge, sharding, tag_rows
from tagjax.numerics.projection import Scaling, fit_scaling, normalize_rows, pipe_normalized
from tagjax.numerics.sharding import Rows

_KERNEL_PENALTIES = 0.4, 2.5  # For tags that are given consistently, and for those that are not.
# With fewer images, the linear penalty falls in proportion. Otherwise a left-out score would be
# mostly the shift of the mean that leaving the image out makes, which ranks a tag's uses last.
_LINEAR_PENALTY, _FULL_PENALTY_IMAGES = 80.0, 4000
_NEIGHBORS = 100
_TEMPERATURE = 0.08  # The fall in cosine that divides a vote by e.
_NAME_SAMPLE = 4096


class Scorers(NamedTuple):
    """The fitted visual scorers. One that is switched off is None."""

    scaling: Scaling
    pool: np.ndarray | None  # [m, dim]; the normalised features, for the votes.
    kernel: ridge.Ridge | None
    linear: linear_ridge.LinearRidge | None
    names: names.Names | None
    weights: names.Weights | None = None


class Scores(NamedTuple):
    """Their outputs, each [q, n] or None. The first four estimate P(tag is given | image)."""

    fine: np.ndarray | None = None
    coarse: np.ndarray | None = None
    linear: np.ndarray | None = None
    votes: np.ndarray | None = None
    matches: names.Matches | None = None
    smooth: np.ndarray | None = None  # The linear ridge, weighed against the name if there is one.


def fit(training: Training, options: Options, order: np.ndarray) -> Scorers:
    """Fits the scorers. `order` [m] is a random order of the images, for drawing samples."""
    scaling, tags = fit_scaling(training.features), training.tags
    normalized = sharding.fetch(pipe_normalized(scaling, training.features))
    kernel, linear = None, None
    if options.ridge:
        if len(normalized) <= options.exact_up_to:
            kernel = ridge.fit_exact(normalized, tags, _KERNEL_PENALTIES)
        else:
            kernel = ridge.fit_anchored(normalized, tags, _KERNEL_PENALTIES, options.anchors, order)
        share = min(len(normalized) / _FULL_PENALTY_IMAGES, 1)
        linear = linear_ridge.fit(normalized, tags, _LINEAR_PENALTY * share)
    # The votes add nothing to an exact kernel, and restore the detail that anchors lose.
    votes = options.votes and (kernel is None or kernel.leverages is None)
    scorers = Scorers(scaling, normalized if votes else None, kernel, linear, None)
    if not options.names or training.words is None:
        return scorers
    sample = training.left_out(order[:_NAME_SAMPLE])
    units = normalize_rows(training.words), normalize_rows(*sample.features.values())
    scorers = scorers._replace(names=sharding.fetch(names.fit(*sharding.stage(units))))
    if not linear:
        return scorers
    given = sample.known.toarray()
    seen = jax.device_get(score(scorers._replace(pool=None, kernel=None), tags, sample, given))
    return scorers._replace(weights=names.weigh(seen.linear, seen.matches.lift, given))


def score(scorers: Scorers, tags: types.Tags, query: Query, self_tags: Rows) -> Scores:
    """Scores the query. A fitted image is left out, with its training tags `self_tags` [q, n]."""
    normalized, scores = pipe_normalized(scorers.scaling, query.features), dict[str, Any]()
    inputs = normalized, query.self_index, self_tags
    if scorers.kernel:
        scores["fine"], scores["coarse"] = _kernel_scores(scorers.kernel, *inputs)
    if scorers.linear:
        scores["linear"] = scores["smooth"] = linear_ridge.predict(scorers.linear, *inputs)
    if scorers.pool is not None:
        k = min(_NEIGHBORS, len(scorers.pool))
        near, cosines = neighbors.most_similar(normalized, scorers.pool, k, query.self_index)
        scores["votes"] = tag_rows.mix(tags, near, sharding.pipe_rows(_vote_weights, (cosines,)))
    if scorers.names:
        unit = normalize_rows(*query.features.values())
        scores["matches"] = sharding.pipe_rows(names.match, (unit,), scorers.names)
    if scorers.weights:
        both = scores["linear"], scores["matches"].lift
        scores["smooth"] = sharding.pipe_formula(_weighed, both, scorers.weights)
    return Scores(**scores)


def _kernel_scores(
    kernel: ridge.Ridge, normalized: Rows, self_index: np.ndarray, self_tags: Rows
) -> list[Rows]:
    """`ridge.predict`. An exact fit's residual is its penalty times its weight, with no kernel."""
    if kernel.leverages is None or (self_index < 0).any():
        return ridge.predict(kernel, normalized, self_index, self_tags)
    factors = np.asarray(_KERNEL_PENALTIES, np.float32)[:, None] / (
        1 - kernel.leverages[:, self_index]
    )
    return list(jax.device_get(self_tags) - factors[:, :, None] * kernel.weights[:, self_index])


def _weighed(examples: np.ndarray, lift: np.ndarray, weights: names.Weights) -> np.ndarray:
    by_examples, by_name, offset = (x[None] for x in weights)
    return examples * by_examples + lift * by_name + offset


@sharding.sharded(1)
def _vote_weights(cosines: Array) -> Array:
    return jax.nn.softmax(cosines / _TEMPERATURE, where=jnp.isfinite(cosines))
