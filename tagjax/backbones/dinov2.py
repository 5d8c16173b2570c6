"""DINOv2 (Oquab et al. 2023), from weights under the names that transformers gives them."""

from collections.abc import Mapping
from typing import Any

import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax import Array

from tagjax.backbones.stages import Stage, Staged
from tagjax.backbones.tokens import Tokens
from tagjax.backbones.transformer import Layer, LayerNorm, Patches, Sizes, resample
from tagjax.backbones.weights import Affine, Weights

SMALL = Sizes(width=384, layers=12, heads=6, hidden=1536, positions=37, patch=14)


class Dinov2(Staged):
    """Normalised pixels [batch, height, width, 3] -> the class token and the mean patch token.

    `keep` maps a layer's index to the number of tokens that it merges its own into. An image's
    patches are padded to the next of `counts`, so that its shapes share programs.
    """

    def __init__(
        self,
        weights: Weights,
        keep: Mapping[int, int] = {},
        counts: tuple[int, ...] = (126, 130),
        sizes: Sizes = SMALL,
    ):
        self.counts, weights = counts, weights.beside("embeddings.cls_token")
        width, grid, side = sizes.width, sizes.positions, sizes.patch
        self.patches = Patches(
            weights.affine("embeddings.patch_embeddings.projection", width, 3, side, side)
        )
        positions = weights.array("embeddings.position_embeddings", 1, 1 + grid**2, width)[0]
        token = weights.array("embeddings.cls_token", 1, 1, width)
        self.class_token = nnx.Param(token + positions[0])
        self.positions = nnx.Param(positions[1:].reshape(grid, grid, width))
        self.layers = nnx.data(
            [
                _layer(weights.under(f"encoder.layer.{i}."), sizes, keep.get(i))
                for i in range(sizes.layers)
            ]
        )
        self.norm = LayerNorm(weights.affine("layernorm", width))

    def arrange(self, inputs: Any) -> Any:
        patches = self.patches.cut(inputs)
        padding = (0, 0), (0, self._padding(patches.shape[1])), (0, 0)
        return patches.__array_namespace__().pad(patches, padding)

    def stages(self, shape: tuple[int, ...]) -> list[nnx.Module]:
        positions = resample(self.positions[...], *(x // self.patches.side for x in shape[:2]))
        padding = self._padding(len(positions))
        sizes = np.pad(np.ones(1 + len(positions), np.float32), (0, padding))
        positions = positions.__array_namespace__().pad(positions, ((0, padding), (0, 0)))
        first = Stage(_embed, self.patches, self.class_token[...], positions, sizes)
        return [first, *self.layers, Stage(_pool, self.norm)]

    def _padding(self, patches: int) -> int:
        return next((count - patches for count in self.counts if count >= patches), 0)


def _embed(patches: Array, layer: Patches, token: Array, positions: Array, sizes: Array) -> Tokens:
    values = [jnp.repeat(token, len(patches), axis=0), layer(patches) + positions[None]]
    return Tokens(jnp.concatenate(values, axis=1), jnp.repeat(sizes[None], len(patches), axis=0))


def _pool(tokens: Tokens, norm: LayerNorm) -> Array:
    assert tokens.sizes is not None
    x, sizes = norm(tokens.values), tokens.sizes[:, 1:, None]
    return jnp.concatenate([x[:, 0], (x[:, 1:] * sizes).sum(axis=1) / sizes.sum(axis=1)], axis=1)


def _layer(weights: Weights, sizes: Sizes, keep: int | None) -> Layer:
    width, hidden, is_gated = sizes.width, sizes.hidden, sizes.activation == "swiglu"
    expand, contract = ("weights_in", "weights_out") if is_gated else ("fc1", "fc2")

    def square(name: str) -> Affine:
        return weights.affine(f"attention.{name}", width, width)

    # Each branch's LayerScale is folded into its last linear layer.
    first, second = (weights.array(f"layer_scale{i}.lambda1", width) for i in (1, 2))
    return Layer(
        norms=[weights.affine(f"norm{i}", width) for i in (1, 2)],
        attention=[
            *(square(f"attention.{name}") for name in ("query", "key", "value")),
            square("output.dense").scaled(first),
        ],
        mlp=[
            weights.affine(f"mlp.{expand}", (1 + is_gated) * hidden, width),
            weights.affine(f"mlp.{contract}", width, hidden).scaled(second),
        ],
        sizes=sizes,
        keep=keep,
    )
