"""Convolution and pooling over [batch, height, width, channels], with PyTorch's padding."""

import functools
import itertools

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax import Array

from tagjax.backbones.weights import Affine
from tagjax.numerics.products import matmul

_BAND_TILES = 112


def _powers(count: int) -> np.ndarray:
    """Evaluates a polynomial of `count` coefficients at 0, 1, -1, 2, -2 and infinity."""
    return np.vstack([np.vander([0, 1, -1, 2, -2], count, increasing=True), np.eye(count)[-1]])


# Winograd's algorithm is the transpose of multiplying polynomials by evaluation and interpolation.
_FILTER, _OUTPUT, _INPUT = _powers(3), _powers(4).T, np.linalg.inv(_powers(6)).T


class Conv(nnx.Module):
    """A padded convolution with a bias, from PyTorch's weight [out, in, side, side]."""

    def __init__(self, layer: Affine, stride: int = 1):
        self.kernel = nnx.Param(layer.weight.transpose(2, 3, 1, 0))
        self.bias = nnx.Param(layer.bias)
        self.stride = stride

    def __call__(self, x: Array) -> Array:
        return convolve(x, self.kernel[...], self.stride) + self.bias[...][None, None, None]


def convolve(x: Array, kernel: Array, stride: int) -> Array:
    """Convolves with a kernel [side, side, in, out], to whose dtype `x` is rounded, into float32.

    On a CPU, XLA's convolution falls well short of its matrix product at some shapes, and those go
    through products instead. The others run there in float32, which is no slower than bfloat16.
    """
    on_cpu, plain = (functools.partial(f, stride=stride) for f in (_on_cpu, _by_xla))
    return jax.lax.platform_dependent(x, kernel, cpu=on_cpu, default=plain)


def _on_cpu(x: Array, kernel: Array, stride: int) -> Array:
    side, _, channels, _ = kernel.shape
    if side == 1 or x[..., 0].size // stride**2 <= channels:
        return _by_windows(x, kernel, stride)
    kernel = kernel.astype(jnp.float32)
    if (side, stride) == (3, 1) and channels >= 64 and x[0].size >= 1 << 18:
        return _by_winograd(x, kernel)
    return _by_xla(x, kernel, stride)


def _by_xla(x: Array, kernel: Array, stride: int) -> Array:
    x, side = x.astype(kernel.dtype), len(kernel)
    padding, layout = [(side // 2, side // 2)] * 2, ("NHWC", "HWIO", "NHWC")
    return jax.lax.conv_general_dilated(
        x,
        kernel,
        (stride, stride),
        padding,
        dimension_numbers=layout,
        preferred_element_type=jnp.float32,
    )


def _by_windows(x: Array, kernel: Array, stride: int) -> Array:
    side, (_, height, width, _) = len(kernel), x.shape
    padded = jnp.pad(x, [(0, 0), (side // 2, side // 2), (side // 2, side // 2), (0, 0)])
    shifts = itertools.product(range(side), repeat=2)
    windows = jnp.concatenate(
        [padded[:, i : i + height : stride, j : j + width : stride] for i, j in shifts], axis=-1
    )
    taps = windows.shape[-1]
    rows = matmul(windows.reshape(-1, taps), kernel.reshape(taps, -1), kernel.dtype)
    return rows.reshape(*windows.shape[:3], -1)


def _by_winograd(x: Array, kernel: Array) -> Array:
    """F(4x4, 3x3) of Lavin and Gray 2016: 36 products for each 4 x 4 tile, in place of 144."""

    def transform(matrix: np.ndarray, values: Array) -> Array:
        both_ways = jnp.asarray(np.kron(matrix, matrix), values.dtype)
        return both_ways @ values.reshape(both_ways.shape[1], -1)

    batch, height, width, channels = x.shape
    # Bands of about 100 tiles go one at a time, so that the transformed tiles stay in the cache.
    columns = -(-width // 4)
    bands = -(-height * columns // (4 * _BAND_TILES))
    rows = -(-height // (4 * bands))
    margins = [(0, 0), (1, 4 * rows * bands - height + 1), (1, 4 * columns - width + 1), (0, 0)]
    padded, filters = jnp.pad(x, margins), transform(_FILTER, kernel).reshape(36, channels, -1)

    def one_band(index: Array) -> Array:
        image, band = jnp.divmod(index, bands)
        size = 1, 4 * rows + 2, 4 * columns + 2, channels
        part = jax.lax.dynamic_slice(padded, (image, 4 * rows * band, 0, 0), size)[0]
        shifts = itertools.product(range(6), repeat=2)
        tiles = jnp.stack([part[i::4, j::4][:rows, :columns] for i, j in shifts])
        products = transform(_INPUT, tiles).reshape(36, -1, channels) @ filters
        return (
            transform(_OUTPUT, products).reshape(4, 4, rows, columns, -1).transpose(2, 0, 3, 1, 4)
        )

    whole = jax.lax.map(one_band, jnp.arange(batch * bands))
    whole = whole.reshape(batch, 4 * rows * bands, 4 * columns, -1)
    return whole[:, :height, :width]


def max_pool(x: Array, size: int) -> Array:
    """Halves the height and width, by windows of 2 or 3 a side."""
    if size == 2:  # Windows that do not overlap need no reduction, which is slow on a CPU.
        rows = jnp.maximum(x[:, :-1:2], x[:, 1::2])
        return jnp.maximum(rows[:, :, :-1:2], rows[:, :, 1::2])
    return nnx.max_pool(x, (size, size), (2, 2), [(size // 2, size // 2)] * 2)
