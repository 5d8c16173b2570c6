"""LSR's six variants as methods. Each is the full model with some terms switched off."""

import dataclasses
import functools
import itertools
import warnings
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from tagjax import types
from tagjax.errors import ConvergenceWarning
from tagjax.methods.contract import Method, Query, Training
from tagjax.methods.lsr import objectives
from tagjax.methods.lsr import options as lsr_options
from tagjax.methods.lsr.image_solver import reconstruct
from tagjax.methods.lsr.options import Options, SolverOptions
from tagjax.methods.lsr.problems import Custom, Penalties
from tagjax.methods.lsr.tag_solver import solve_tags
from tagjax.numerics import batching, distances, reuse, sharding
from tagjax.numerics.neighbors import nearest
from tagjax.numerics.projection import Projection, fit_projection, pipe_projected, project
from tagjax.numerics.ranking import break_ties
from tagjax.numerics.sparse import mix_rows

_SCALE_SAMPLE = 128


class Pool(NamedTuple):
    """What the image-specific reconstruction needs besides the tags."""

    projection: Projection
    features: np.ndarray  # [m, pca], at unit length.
    space: distances.Space | None = None  # For the neighbours, if the blocks name their distances.


class State(NamedTuple):
    """A fitted LSR: the training tags [m, n], the image dictionary, and gamma [n, n]."""

    tags: types.Tags
    pool: Pool | None  # None where delta is 0.
    gamma: sparse.csr_array | None  # None where delta is 1.
    # The paper divides T and R by their largest entries, which would make an image's result depend
    # on the others in its call. These stand in for them, from a sample of the training images.
    image_scale: float = 1.0
    tag_scale: float = 1.0


def fit(training: Training, chosen: SolverOptions, fixed: dict[str, float]) -> State:
    """Fits the projection and gamma. `fixed` holds the options that the variant sets itself."""
    options = _full_options(chosen, fixed)
    with batching.limit(options.chunk_size):
        pool = _fit_pool(training.features, options.pca) if options.delta > 0 else None
        state = State(training.tags, pool, _gamma(training.tags, options))
        if not 0 < options.delta < 1:
            return state
        order = np.random.default_rng(training.seed).permutation(training.tags.shape[0])
        sample = training.left_out(order[:_SCALE_SAMPLE])
        return state._replace(
            image_scale=_largest(_by_image(state, options, sample)),
            tag_scale=_largest(_by_tag(state, sample)),
        )


def score(state: State, chosen: SolverOptions, query: Query, fixed: dict[str, float]) -> np.ndarray:
    """Equation 1, [q, n]: the image-specific and tag-specific reconstructions, merged."""
    options = _full_options(chosen, fixed)
    with batching.limit(options.chunk_size):
        merged = objectives.merge_scores(
            _by_image(state, options, query) / state.image_scale if options.delta > 0 else 0,
            _by_tag(state, query) / state.tag_scale if options.delta < 1 else 0,
            options.delta,
        )
    return break_ties(merged, state.tags)


def join_pool(state: State, options: Options, query: Query) -> tuple[State, Query]:
    """pi-LSR: the call's tagged images join the pool, and gamma is fitted again with them."""
    joining, query = query.join(state.tags.shape[0])
    if not len(joining.self_index):
        return state, query
    tags = sparse.vstack([state.tags, joining.known], format="csr")
    if (pool := state.pool) is not None:
        pool = pool._replace(
            features=np.concatenate([pool.features, project(pool.projection, joining.features)]),
            space=pool.space and distances.extend(pool.space, joining.features),
        )
    return state._replace(tags=tags, pool=pool, gamma=_gamma(tags, options)), query


@reuse.reused
def _fit_pool(features: types.Blocks, pca: int) -> Pool:
    staged = sharding.stage(features)
    projection = fit_projection(staged, pca)
    space = distances.fit_space(features) if any(map(distances.measure_of, features)) else None
    return Pool(projection, sharding.fetch(pipe_projected(projection, staged)), space)


def _by_image(state: State, options: Options, query: Query) -> np.ndarray:
    """The rows of T: equation 4, then equation 5."""
    assert state.pool is not None
    reconstructed = np.zeros(query.known.shape, np.float32)
    in_pool, tagged = query.self_index >= 0, types.counts(query.known) > 0
    # An image with no tags is unlabelled, not known to lack them all: it gets equation 2 alone.
    features_only = dataclasses.replace(options, mu=0.0, nu=0.0, rho=1.0)
    for is_in_pool, is_tagged in itertools.product((True, False), repeat=2):
        rows = np.flatnonzero((in_pool == is_in_pool) & (tagged == is_tagged))
        if not len(rows) or not (k := min(options.k, state.tags.shape[0] - is_in_pool)):
            continue
        part, settings = query.take(rows), options if is_tagged else features_only
        features = pipe_projected(state.pool.projection, part.features)
        if space := state.pool.space:
            neighbors = distances.neighbors(space, part.features, part.self_index, k).rows
        else:
            neighbors = nearest(features, state.pool.features, k, exclude=part.self_index)
        penalties = Penalties._make(getattr(settings, name) for name in Penalties._fields)
        solved = reconstruct(
            *(features, part.known, sharding.resident(state.pool.features), state.tags, neighbors),
            *(penalties, settings.tol, settings.max_steps, settings.length),
            Custom(options.extra, options.prox),
        )
        _warn_unconverged(solved.converged, "images")
        weights = objectives.merge_weights(solved.alpha, solved.beta, settings.rho)
        reconstructed[rows] = mix_rows(state.tags, neighbors, weights)
    return reconstructed


def _by_tag(state: State, query: Query) -> np.ndarray:
    """The rows of R."""
    return (query.known @ state.gamma).toarray()


def _gamma(tags: types.Tags, options: Options) -> sparse.csr_array | None:
    if options.delta == 1:
        return None
    limits = {"max_steps": options.max_steps, "chunk_size": options.chunk_size}
    solved = solve_tags(tags, options.xi, tol=options.tol, **limits)
    _warn_unconverged(solved.converged, "tags")
    return solved.gamma


def _largest(reconstructed: np.ndarray) -> float:
    return float(reconstructed.max()) if reconstructed.max() > 0 else 1.0


def _warn_unconverged(converged: np.ndarray, what: str) -> None:
    if not converged.all():
        warnings.warn(
            f"{(~converged).sum()} of {len(converged)} {what} did not converge; "
            "raise max_steps or tol.",
            ConvergenceWarning,
            stacklevel=2,
        )


def _full_options(chosen: SolverOptions, fixed: dict[str, float]) -> Options:
    values: dict[str, Any] = vars(chosen) | fixed
    return Options(**values)


def _variant(options: type[SolverOptions], **fixed: float) -> Method:
    return Method(
        options,
        State,
        functools.partial(fit, fixed=fixed),
        functools.partial(score, fixed=fixed),
        needs_features=fixed.get("delta") != 0,
        takes_features=fixed.get("delta") != 0,
    )


LSR = _variant(Options)
PI_LSR = LSR._replace(adapt=join_pool)
LSR_TAG = _variant(lsr_options.TagOptions, delta=0.0)
LSR_IMG = _variant(lsr_options.ImageOptions, delta=1.0)
LSR_IMG_FEAT = _variant(lsr_options.FeatureOptions, delta=1.0, mu=0.0, nu=0.0, rho=1.0)
LSR_IMG_TVEC = _variant(lsr_options.TagVectorOptions, delta=1.0, mu=1.0, nu=0.0, rho=0.0)
