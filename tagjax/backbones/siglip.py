"""SigLIP (Zhai et al. 2023) and SigLIP 2 (Tschannen et al. 2025).

Images and texts map to one space, where an image lies near the texts that describe it. The two
models have one architecture, and differ in their weights and tokenizers.
"""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax import Array

from tagjax.backbones.stages import Stage, Staged
from tagjax.backbones.tokens import Tokens
from tagjax.backbones.transformer import Layer, LayerNorm, Linear, Patches, Sizes, resample
from tagjax.backbones.weights import Affine, Weights

IMAGE = Sizes(
    width=768, layers=12, heads=12, hidden=3072, positions=14, patch=16, activation="tanh"
)
TEXT = IMAGE._replace(positions=64, patch=0)


class SiglipImage(Staged):
    """Pixels in -1..1, [batch, height, width, 3] -> the attention-pooled output.

    `keep` maps a layer's index to the number of tokens that it merges its own into. SigLIP 2's
    NaFlex models have a patch's weights `flat`, pixel by pixel.
    """

    def __init__(
        self,
        weights: Weights,
        keep: Mapping[int, int] = {},
        sizes: Sizes = IMAGE,
        flat: bool = False,
    ):
        weights, width, side = weights.beside("head.probe"), sizes.width, sizes.patch
        shape = (side * side * 3,) if flat else (3, side, side)
        kernel, bias = weights.affine("embeddings.patch_embedding", width, *shape)
        kernel = kernel.reshape(width, side, side, 3).transpose(0, 3, 1, 2) if flat else kernel
        self.patches, self.grid = Patches(Affine(kernel, bias)), sizes.positions
        self.encoder = _Encoder(weights, sizes, self.grid**2, "post_layernorm", keep)

        stacked = weights.array("head.attention.in_proj_weight", 3 * width, width)
        biases = weights.array("head.attention.in_proj_bias", 3 * width)
        query, key, value = map(Affine, np.split(stacked, 3), np.split(biases, 3))
        probe = weights.array("head.probe", 1, 1, width) @ query.weight.T + query.bias
        self.probe = nnx.Param(probe.reshape(1, sizes.heads, -1) * (width // sizes.heads) ** -0.5)
        self.key_value = Linear(key, value)
        self.output = Linear(weights.affine("head.attention.out_proj", width, width))
        self.norm = LayerNorm(weights.affine("head.layernorm", width))
        self.expand, self.contract = map(Linear, _mlp(weights.under("head."), sizes))

    def arrange(self, inputs: Any) -> Any:
        return self.patches.cut(inputs)

    def stages(self, shape: tuple[int, ...]) -> list[nnx.Module]:
        grid = self.encoder.positions[...].reshape(self.grid, self.grid, -1)
        positions = resample(grid, *(x // self.patches.side for x in shape[:2]))
        attention = self.encoder.norm, self.probe[...], self.key_value
        return [
            Stage(_embed_patches, self.patches, positions),
            *self.encoder.layers,
            Stage(_pool, *attention, self.output, self.norm, self.expand, self.contract),
        ]


def _embed_patches(patches: Array, layer: Patches, positions: Array) -> Tokens:
    return Tokens(layer(patches) + positions[None])


def _pool(
    tokens: Tokens,
    final_norm: LayerNorm,
    probe: Array,
    key_value: Linear,
    output: Linear,
    norm: LayerNorm,
    expand: Linear,
    contract: Linear,
) -> Array:
    """Attention from the probe, and an MLP.

    With one query, no token's key or value is needed: the probe is taken back through the keys'
    layer, whose bias the softmax ignores, and the values' layer is applied to the weighted means.
    """
    x, width = final_norm(tokens.values), probe.size
    kernel = key_value.kernel[...].astype(jnp.float32).reshape(width, 2, *probe.shape[1:])
    logits = x @ (kernel[:, 0] * probe).sum(axis=2)
    if tokens.sizes is not None:
        logits += jnp.log(tokens.sizes)[:, :, None]
    means = jnp.einsum("bth,btw->bhw", jax.nn.softmax(logits, axis=1), x)
    values = jnp.einsum("bhw,whd->bhd", means, kernel[:, 1]).reshape(-1, width)
    x = output(values + key_value.bias[...][None, width:])
    return x + contract(jax.nn.gelu(expand(norm(x))))


class SiglipText(Staged):
    """Tokens [batch, positions] -> the last position's output."""

    def __init__(self, weights: Weights, vocabulary: int, sizes: Sizes = TEXT, outputs: int = 768):
        weights, width = weights.under("text_model."), sizes.width
        table = weights.array("embeddings.token_embedding.weight", vocabulary, width)
        self.table = nnx.Param(table)
        self.encoder = _Encoder(weights, sizes, sizes.positions, "final_layer_norm", {})
        self.head = Linear(weights.affine("head", outputs, width))

    def stages(self, shape: tuple[int, ...]) -> list[nnx.Module]:
        return [
            Stage(_embed_words, self.table, self.encoder.positions),
            *self.encoder.layers,
            Stage(_last_position, self.encoder.norm, self.head),
        ]


def _embed_words(tokens: Array, table: Array, positions: Array) -> Tokens:
    return Tokens(table[tokens] + positions)


def _last_position(tokens: Tokens, norm: LayerNorm, head: Linear) -> Array:
    return head(norm(tokens.values[:, -1]))


class _Encoder(nnx.Module):
    def __init__(
        self, weights: Weights, sizes: Sizes, tokens: int, final_norm: str, keep: Mapping[int, int]
    ):
        width = sizes.width
        positions = weights.array("embeddings.position_embedding.weight", tokens, width)
        self.positions = nnx.Param(positions[None])
        self.layers = nnx.data(
            [
                _layer(weights.under(f"encoder.layers.{i}."), sizes, keep.get(i))
                for i in range(sizes.layers)
            ]
        )
        self.norm = LayerNorm(weights.affine(final_norm, width))


def _layer(weights: Weights, sizes: Sizes, keep: int | None) -> Layer:
    parts, width = ("q", "k", "v", "out"), sizes.width
    return Layer(
        norms=[weights.affine(f"layer_norm{i}", width) for i in (1, 2)],
        attention=[weights.affine(f"self_attn.{part}_proj", width, width) for part in parts],
        mlp=_mlp(weights, sizes),
        sizes=sizes,
        keep=keep,
    )


def _mlp(weights: Weights, sizes: Sizes) -> list[Affine]:
    return [
        weights.affine("mlp.fc1", sizes.hidden, sizes.width),
        weights.affine("mlp.fc2", sizes.width, sizes.hidden),
    ]
