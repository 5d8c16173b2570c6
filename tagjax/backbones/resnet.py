"""ResNet (He et al. 2016), from weights under the names of timm or of transformers.

Batch normalisation is folded into the convolutions, so its statistics stay fixed in fine-tuning.
"""

from typing import NamedTuple

import jax
import numpy as np
from flax import nnx
from jax import Array

from tagjax.backbones.convolution import Conv, max_pool
from tagjax.backbones.weights import Affine, Weights

_Names = tuple[str, str]  # Of a convolution and its norm.


class Sizes(NamedTuple):
    """The number of blocks in each stage, and the channels that it gives."""

    depths: tuple[int, ...]
    widths: tuple[int, ...] = (256, 512, 1024, 2048)
    bottleneck: bool = True
    stem: int = 64
    is_timm: bool = True


TIMM = {
    "resnet18": Sizes((2, 2, 2, 2), (64, 128, 256, 512), bottleneck=False),
    "resnet34": Sizes((3, 4, 6, 3), (64, 128, 256, 512), bottleneck=False),
    "resnet50": Sizes((3, 4, 6, 3)),
    "resnet101": Sizes((3, 4, 23, 3)),
    "resnet152": Sizes((3, 8, 36, 3)),
}


class Block(nnx.Module):
    """A residual block: two 3 x 3 convolutions, or with a bottleneck 1 x 1, 3 x 3 and 1 x 1."""

    def __init__(self, weights: Weights, sizes: Sizes, stage: int, index: int, inputs: int):
        outputs, stride = sizes.widths[stage], 2 if stage and not index else 1
        # (channels out, channels in, side, stride)
        shapes = [(outputs, inputs, 3, stride), (outputs, outputs, 3, 1)]
        if sizes.bottleneck:
            width = outputs // 4
            shapes = [(width, inputs, 1, 1), (width, width, 3, stride), (outputs, width, 1, 1)]
        if sizes.is_timm:
            weights = weights.under(f"layer{stage + 1}.{index}.")
            names = [(f"conv{i}", f"bn{i}") for i in (1, 2, 3)] + [("downsample.0", "downsample.1")]
        else:
            weights = weights.under(f"encoder.stages.{stage}.layers.{index}.")
            names = [_layer(name) for name in ("layer.0", "layer.1", "layer.2", "shortcut")]
        self.convs = nnx.data([_conv(weights, names[i], *x) for i, x in enumerate(shapes)])
        is_same = inputs == outputs and stride == 1
        self.shortcut = None if is_same else _conv(weights, names[-1], outputs, inputs, 1, stride)

    def __call__(self, x: Array) -> Array:
        y = self.convs[0](x)
        for conv in self.convs[1:]:
            y = conv(jax.nn.relu(y))
        return jax.nn.relu(y + (x if self.shortcut is None else self.shortcut(x)))


class ResNet(nnx.Module):
    """Normalised pixels [batch, height, width, 3] -> the last stage's mean over positions."""

    def __init__(self, weights: Weights, sizes: Sizes):
        stem = ("conv1", "bn1") if sizes.is_timm else _layer("embedder.embedder")
        weights = weights.beside(f"{stem[0]}.weight")
        self.stem = _conv(weights, stem, sizes.stem, 3, 7, 2)
        blocks, inputs = [], sizes.stem
        for stage, depth in enumerate(sizes.depths):
            for index in range(depth):
                blocks.append(Block(weights, sizes, stage, index, inputs))
                inputs = sizes.widths[stage]
        self.blocks = nnx.data(blocks)

    def __call__(self, pixels: Array) -> Array:
        x = jax.nn.relu(max_pool(self.stem(pixels), 3))
        for block in self.blocks:
            x = block(x)
        return x.mean(axis=(1, 2))


def _layer(name: str) -> _Names:
    return f"{name}.convolution", f"{name}.normalization"


def _conv(
    weights: Weights, names: _Names, outputs: int, inputs: int, side: int, stride: int
) -> Conv:
    conv, norm = names
    kernel = weights.array(f"{conv}.weight", outputs, inputs, side, side)
    mean, variance = (weights.array(f"{norm}.running_{name}", outputs) for name in ("mean", "var"))
    gain, shift = weights.affine(norm, outputs)
    factor = gain / np.sqrt(variance + 1e-5)
    return Conv(Affine(kernel * factor[:, None, None, None], shift - mean * factor), stride)


def from_timm(weights: Weights, name: str) -> ResNet:
    """The network that timm calls `name`."""
    return ResNet(weights, TIMM[name])
