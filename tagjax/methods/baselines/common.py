"""What several baselines share."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from tagjax import types
from tagjax.errors import InputError
from tagjax.methods import contract
from tagjax.methods.contract import Method, Query, Training
from tagjax.numerics import distances
from tagjax.numerics.projection import Projection, fit_projection, normalize_rows, project
from tagjax.numerics.ranking import break_ties
from tagjax.numerics.sparse import mix_rows

_SIGNED_WIDTH = 200
_UNTAGGED_NEIGHBORS = 10


@dataclasses.dataclass(frozen=True, kw_only=True)
class MemoryLimit(contract.Options):
    """The options of a method whose memory grows with images x tags, or worse."""

    max_gigabytes: float = 4.0

    def check_size(self, method: str, tags: types.Tags, values: int) -> None:
        """Refuses a problem that would hold so many 4-byte values at once."""
        if (gigabytes := 4 * values / 1e9) > self.max_gigabytes:
            raise InputError(
                f"{tags.shape[0]:,} images with {tags.shape[1]:,} tags are too large for {method}, "
                f"which would need about {gigabytes:,.1f} GB of memory; use blend or lsr, or raise "
                f"max_gigabytes from {self.max_gigabytes:g}."
            )


class Pool(NamedTuple):
    """The training images' features and tags [m, n]: the state of a nearest-neighbour method."""

    space: distances.Space
    tags: types.Tags


def fit_pool(training: Training, options: Any = None) -> Pool:
    """The `fit` of a method that only stores the training images."""
    return Pool(distances.fit_space(training.features), training.tags)


def local_mean(values: np.ndarray, space: distances.Space, query: Query, k: int) -> np.ndarray:
    """The mean of the training images' `values` over each query's k nearest, by their affinity."""
    near = distances.neighbors(space, query.features, query.self_index, k)
    weights = distances.affinity(near.distances)
    return mix_rows(values, near.rows, weights / weights.sum(axis=1, keepdims=True).clip(1e-9))


def fit_non_negative(features: types.Blocks) -> Projection | None:
    """The projection that `non_negative` needs, or None if no feature is negative."""
    signed = any(block.min() < 0 for block in features.values())
    return fit_projection(features, _SIGNED_WIDTH) if signed else None


def non_negative(projection: Projection | None, features: types.Blocks) -> np.ndarray:
    """Non-negative rows of unit length.

    Adding a constant would make every pair of images look alike. So each principal component
    becomes two features, for how far it is above or below one typical deviation.
    """
    if projection is None:
        parts = [normalize_rows(np.maximum(features[name], 0)) for name in sorted(features)]
        return normalize_rows(np.hstack(parts))
    normalized = project(projection, features)
    return normalize_rows(
        np.maximum(np.hstack([normalized, -normalized]) - normalized.shape[1] ** -0.5, 0)
    )


class TransductiveState(NamedTuple):
    """The state of a transductive method."""

    features: types.Blocks
    pool: Pool
    completed: np.ndarray | None = None  # [m, n], once a call's images have joined.


def transductive(
    options: type,
    check: Callable[[Any, types.Tags], None],
    solve: Callable[[types.Blocks, Pool, Any], np.ndarray],
) -> Method:
    """A method that completes one matrix, of the training images and each call's tagged ones.

    An untagged image stays out of the matrix, and gets its neighbours' completed rows.
    """

    def fit(training: Training, chosen: Any) -> TransductiveState:
        check(chosen, training.tags)
        return TransductiveState(training.features, fit_pool(training))

    def adapt(
        state: TransductiveState, chosen: Any, query: Query
    ) -> tuple[TransductiveState, Query]:
        joining, query = query.join(state.pool.tags.shape[0])
        tags = sparse.vstack([state.pool.tags, joining.known], format="csr")
        check(chosen, tags)
        features = {n: np.concatenate([b, joining.features[n]]) for n, b in state.features.items()}
        pool = Pool(distances.extend(state.pool.space, joining.features), tags)
        return TransductiveState(features, pool, solve(features, pool, chosen)), query

    def score(state: TransductiveState, chosen: Any, query: Query) -> np.ndarray:
        assert state.completed is not None
        scores = state.completed[query.self_index]
        if (outside := query.self_index < 0).any():
            untagged, space = query.take(outside), state.pool.space
            scores[outside] = local_mean(state.completed, space, untagged, _UNTAGGED_NEIGHBORS)
        return break_ties(scores, state.pool.tags)

    return Method(options, TransductiveState, fit, score, adapt=adapt)
