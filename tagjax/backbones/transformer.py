"""A stack of pre-norm transformer layers."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax import Array
from jax.typing import DTypeLike

from tagjax.backbones.precision import gelu, round_to
from tagjax.backbones.tokens import Tokens, merge
from tagjax.backbones.weights import Affine
from tagjax.numerics.products import matmul


class Sizes(NamedTuple):
    """What a checkpoint's config says of its transformer."""

    width: int
    layers: int
    heads: int
    hidden: int  # The width of an MLP.
    positions: int  # The tokens of a text, or the patches along an image's side, in training.
    patch: int = 0  # A patch's side, in pixels.
    activation: str = "gelu"  # Or "tanh" for that form of it, or "swiglu".


class Linear(nnx.Module):
    """One or more linear layers over the same input, as one product."""

    def __init__(self, *layers: Affine):
        self.kernel = nnx.Param(np.concatenate([one.weight for one in layers]).T)
        self.bias = nnx.Param(np.concatenate([one.bias for one in layers]))

    @property
    def dtype(self) -> DTypeLike:
        """The kernel's dtype, which inputs are rounded to. Outputs are float32."""
        return self.kernel[...].dtype

    def __call__(self, x: Array) -> Array:
        rows = round_to(x.reshape(-1, x.shape[-1]), self.dtype)
        rows = matmul(rows, self.kernel[...], self.dtype) + self.bias[...][None]
        return rows.reshape(*x.shape[:-1], -1)


class Patches(nnx.Module):
    """The layer that makes a token of each square patch of an image."""

    def __init__(self, layer: Affine):
        width, _, self.side, _ = layer.weight.shape
        self.linear = Linear(
            Affine(layer.weight.transpose(0, 2, 3, 1).reshape(width, -1), layer.bias)
        )

    def cut(self, pixels: Any) -> Any:
        """NumPy's or JAX's [batch, height, width, 3] -> [batch, patches, values], row by row."""
        batch, height, _, _ = pixels.shape
        squares = pixels.reshape(batch, height // self.side, self.side, -1, self.side * 3)
        return squares.swapaxes(2, 3).reshape(batch, -1, self.side**2 * 3)

    def __call__(self, patches: Array) -> Array:
        return self.linear(patches)


def resample(grid: Any, rows: int, columns: int) -> Any:
    """NumPy's or JAX's position embeddings [side, side, width] -> [rows * columns, width]."""
    side, _, width = grid.shape
    by_row = (_bicubic(side, rows) @ grid.reshape(side, -1)).reshape(rows, side, width)
    return (_bicubic(side, columns)[None] @ by_row).reshape(-1, width)


def _bicubic(old: int, new: int) -> np.ndarray:
    """The matrix [new, old] that resamples as PyTorch's bicubic does.

    `jax.image.resize` has another kernel (a = -0.5) and another rule at the edges.
    """
    a = -0.75
    centres = (np.arange(new) + 0.5) * old / new - 0.5
    taps = np.floor(centres).astype(int)[:, None] + np.arange(-1, 3)
    d = np.abs(taps - centres[:, None])
    kernel = np.where(d <= 1, ((a + 2) * d - (a + 3)) * d**2 + 1, a * (((d - 5) * d + 8) * d - 4))
    matrix = np.zeros((new, old), np.float32)
    np.add.at(matrix, (np.arange(new)[:, None], taps.clip(0, old - 1)), kernel)
    return matrix


class LayerNorm(nnx.Module):
    """Layer normalisation over the last axis."""

    def __init__(self, norm: Affine, epsilon: float = 1e-6):
        self.scale = nnx.Param(norm.weight)
        self.bias = nnx.Param(norm.bias)
        self.epsilon = epsilon

    def __call__(self, x: Array) -> Array:
        rows = x.reshape(-1, x.shape[-1])
        centred = rows - rows.mean(axis=1, keepdims=True)
        unit = centred * jax.lax.rsqrt((centred**2).mean(axis=1, keepdims=True) + self.epsilon)
        return (unit * self.scale[...][None] + self.bias[...][None]).reshape(x.shape)


def attend(query: Array, key: Array, value: Array, sizes: Array | None) -> Array:
    """Attention over [batch, tokens, heads, dim], for a query already divided by root(dim).

    A key counts `sizes` [batch, tokens] times. The result has the operands' dtype. On a CPU, XLA
    keeps these products in bfloat16 only as einsums, and fuses the first with the exponential.
    """
    logits = jnp.einsum("bqhd,bkhd->bhqk", query, key, preferred_element_type=jnp.float32)
    if sizes is not None:
        logits += jnp.log(sizes)[:, None, None, :]
    weights = jnp.exp(logits - jax.lax.stop_gradient(logits.max(axis=3, keepdims=True)))
    mixed = jnp.einsum(
        "bhqk,bkhd->bhqd", round_to(weights, value.dtype), value, preferred_element_type=jnp.float32
    )
    return round_to(mixed / weights.sum(axis=3, keepdims=True), value.dtype).swapaxes(1, 2)


class Layer(nnx.Module):
    """x + attention(norm(x)), then x + mlp(norm(x)).

    With `keep`, tokens are merged to so many before the MLP.
    """

    def __init__(
        self,
        norms: Sequence[Affine],
        attention: Sequence[Affine],
        mlp: Sequence[Affine],
        sizes: Sizes,
        keep: int | None = None,
    ):
        query, key, value, output = attention
        self.attention_norm, self.mlp_norm = (LayerNorm(norm) for norm in norms)
        self.qkv = Linear(query.scaled((len(query.bias) // sizes.heads) ** -0.5), key, value)
        self.output = Linear(output)
        self.expand, self.contract = (Linear(layer) for layer in mlp)
        self.heads, self.activation, self.keep = sizes.heads, sizes.activation, keep

    def __call__(self, tokens: Tokens) -> Tokens:
        (batch, count, width), dtype = tokens.values.shape, self.qkv.dtype
        x, sizes = tokens.values.reshape(-1, width), tokens.sizes
        qkv = round_to(self.qkv(self.attention_norm(x)), dtype)
        query, key, value = (
            qkv.reshape(batch, count, 3, self.heads, -1)[:, :, i] for i in range(3)
        )
        x += self.output(attend(query, key, value, sizes).reshape(x.shape))
        if self.keep:
            keys = key.mean(axis=2, dtype=jnp.float32)
            x, sizes = merge(Tokens(x.reshape(batch, count, width), sizes), keys, self.keep)
            x = x.reshape(-1, width)
        hidden = self.expand(self.mlp_norm(x))
        if self.activation == "swiglu":
            gate, value = jnp.split(hidden, 2, axis=1)
            x += self.contract(jax.nn.silu(gate) * value)
        else:
            x += self.contract(gelu(hidden, dtype, self.activation == "tanh"))
        return Tokens(x.reshape(batch, -1, width), sizes)
