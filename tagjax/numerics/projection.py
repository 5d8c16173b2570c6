"""Centring, PCA and scaling, learnt from the training features.

A CPU works in NumPy, and learns in float64. An accelerator runs the same formulas in float32.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy import linalg

from tagjax.numerics import batching, reuse, sharding
from tagjax.numerics.sharding import Rows
from tagjax.types import Blocks

_ROWS = 4096


class Projection(NamedTuple):
    """A mean [dim] and axes [dim, kept] for each block."""

    means: Blocks
    axes: Blocks


class Scaling(NamedTuple):
    """A mean and a factor for each value of the joined blocks."""

    mean: np.ndarray
    factor: np.ndarray


def fit_scaling(features: Blocks, deviation: float = 1.0) -> Scaling:
    """Centres the blocks and gives them equal variance; a typical value has this `deviation`."""
    blocks = [features[name] for name in sorted(features)]
    share = sum(block.shape[1] for block in blocks) / len(blocks)
    means = [block.mean(axis=0, dtype=np.float64) for block in blocks]
    factors = []
    for block, mean in zip(blocks, means, strict=True):
        squares = sum(
            ((block[part] - mean) ** 2).sum() for part in batching.slices(len(block), _ROWS)
        )
        factors.append(np.full(block.shape[1], np.sqrt(share / (squares / len(block) or share))))
    mean, factor = np.concatenate(means), deviation * np.concatenate(factors)
    return Scaling(mean.astype(np.float32), factor.astype(np.float32))


def scale(scaling: Scaling, features: Blocks) -> np.ndarray:
    """The blocks joined by sorted name, centred and scaled: [images, total dim]."""
    joined = _join([features[name] for name in sorted(features)])
    return (joined - scaling.mean[None]) * scaling.factor[None]


def normalize(scaling: Scaling, features: Blocks) -> np.ndarray:
    """The scaled features, with each row at unit length (or zero, at the mean)."""
    return sharding.in_numpy(_normalize, (features,), scaling)


def pipe_normalized(scaling: Scaling, features: Blocks) -> Rows:
    """`normalize`, for a kernel to read."""
    return sharding.pipe_formula(_normalize, (features,), scaling)


@reuse.reused
def fit_projection(features: Blocks, dim: int) -> Projection:
    """PCA of each block on its own, to at most `dim` values in all and equal variance a block."""
    means, axes = {}, {}
    # Narrow blocks come first, so that wider ones get the share that they cannot use.
    for done, name in enumerate(sorted(features, key=lambda name: features[name].shape[1])):
        block = features[name]
        kept = min(max(dim // (len(features) - done), 1), *block.shape)
        dim -= kept
        learn = sharding.choose(_principal_axes, _principal_axes_on_device)
        mean, variances, directions = learn(block, kept)
        # Directions that the training images do not span are arbitrary, so they are left out.
        of_largest, of_mean = sharding.choose((1e-9, 1e-13), (1e-6, 1e-11))
        spanned = variances > max(of_largest * variances.max(), of_mean * (mean @ mean))
        spread = np.sqrt(variances[spanned].sum()) or 1.0
        means[name] = mean.astype(np.float32)
        axes[name] = (directions * spanned / spread).astype(np.float32)
    return Projection(means, axes)


def project(projection: Projection, features: Blocks) -> np.ndarray:
    """The blocks projected and joined, with each row at unit length (or zero, at the mean)."""
    return jax.device_get(pipe_projected(projection, features))


def pipe_projected(projection: Projection, features: Blocks) -> Rows:
    """`project`, for a kernel to read."""
    return sharding.pipe_formula(_project, (features,), projection)


def normalize_rows(matrix: Any) -> Any:
    """Each row of `matrix` [rows, dim] at unit Euclidean length. A zero row stays zero."""
    xp = matrix.__array_namespace__()
    return matrix / xp.maximum(xp.linalg.norm(matrix, axis=1, keepdims=True), 1e-12)


def eigh(matrix: Rows) -> tuple[np.ndarray, np.ndarray]:
    """A symmetric matrix's eigenvalues, in rising order, and its eigenvectors as columns."""
    solve: Any = sharding.choose(lambda x: linalg.eigh(np.asarray(x), driver="evd"), _eigh)
    return jax.device_get(solve(sharding.stage(matrix)))


def _join(blocks: list[Any]) -> Any:
    return blocks[0].__array_namespace__().concat(blocks, axis=1)


def _normalize(features: Blocks, scaling: Scaling) -> np.ndarray:
    return normalize_rows(scale(scaling, features)).astype(np.float32)


def _project(features: Blocks, projection: Projection) -> np.ndarray:
    means, axes = projection
    projected = _join([(features[n] - means[n][None]) @ axes[n] for n in sorted(features)])
    return normalize_rows(projected).astype(np.float32)


def _principal_axes(block: np.ndarray, kept: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The mean [dim], the largest variances [kept], and their directions [dim, kept]."""
    (count, width), mean = block.shape, block.mean(axis=0, dtype=np.float64)
    if count < width:
        _, values, directions = linalg.svd(block - mean, full_matrices=False)
        return mean, values[:kept] ** 2 / count, directions[:kept].T
    covariance = np.zeros((width, width))
    for part in batching.slices(count, _ROWS):
        centred = block[part] - mean
        covariance += centred.T @ centred
    variances, directions = eigh(covariance / count)
    return mean, variances[::-1][:kept], directions[:, ::-1][:, :kept]


def _principal_axes_on_device(block: Rows, kept: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    moments: Any = None
    for batch in sharding.row_batches((block, np.ones(len(block), bool)), sharding.batch(1, _ROWS)):
        moments = jax.block_until_ready(_add_moments(moments, *batch))
    variances, directions = eigh(moments[2])
    return jax.device_get(moments[1]), variances[::-1][:kept], directions[:, ::-1][:, :kept]


@jax.jit
@jax.default_matmul_precision("highest")
def _add_moments(
    moments: tuple[Array, Array, Array] | None, rows: Array, is_real: Array
) -> tuple[Array, Array, Array]:
    """The count, mean and covariance with some more rows, by Chan's update."""
    added, mean = is_real.sum(), rows.mean(axis=0, where=is_real[:, None])
    centred = jnp.where(is_real[:, None], rows - mean[None], 0)
    covariance = centred.T @ centred / added
    if moments is None:
        return added, mean, covariance
    share, shift = added / (moments[0] + added), mean - moments[1]
    covariance = share * covariance + (1 - share) * (moments[2] + share * jnp.outer(shift, shift))
    return moments[0] + added, moments[1] + share * shift, covariance


@jax.jit
@jax.default_matmul_precision("highest")
def _eigh(matrix: Array) -> tuple[Array, Array]:
    return tuple(jnp.linalg.eigh(matrix))
