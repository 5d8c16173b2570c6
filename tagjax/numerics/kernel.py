"""A Nystroem feature map, under which a linear layer acts as a kernel machine."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from tagjax.numerics import reuse, ridge, sharding
from tagjax.numerics.projection import Scaling, eigh, fit_scaling, normalize
from tagjax.types import Blocks, take

_MAX_ANCHORS = 4096
# Dividing by the eigenvalues to the power 0.5 is Nystroem's map. A little more lifts the fine
# detail that tells near neighbours apart.
_WHITENING = 0.6


class KernelMap(NamedTuple):
    """Maps normalized features x to kernel(x, anchors) @ axes."""

    scaling: Scaling
    anchors: np.ndarray  # [anchors, dim], at unit length.
    axes: np.ndarray  # [anchors, size]


@reuse.reused
def fit_kernel_map(features: Blocks, size: int, rows: np.ndarray) -> KernelMap:
    """The top `size` eigenfunctions of exp(2 (cos - 1)), anchored at the first 4,096 `rows`."""
    scaling = fit_scaling(features)
    anchors = normalize(scaling, take(features, rows[:_MAX_ANCHORS]))
    values, vectors = eigh(ridge.gram(anchors))
    kept = np.flatnonzero(values > 1e-5 * values[-1])[-size:]
    return KernelMap(scaling, anchors, vectors[:, kept] / values[kept] ** _WHITENING)


def map_features(kernel: KernelMap | None, features: Blocks) -> Blocks:
    """The mapped features as one block; with no map, the features as they are."""
    if kernel is None:
        return features
    normalized = normalize(kernel.scaling, features)
    return {"features": sharding.map_rows(_map, (normalized,), kernel.anchors, kernel.axes)}


@sharding.sharded(1)
def _map(normalized: Array, anchors: Array, axes: Array) -> Array:
    return jnp.matmul(ridge.kernel(normalized, anchors), axes, precision="highest")
