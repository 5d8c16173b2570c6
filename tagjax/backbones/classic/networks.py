"""The hand-crafted descriptors as modules, in the order of their blocks."""

import jax
import jax.numpy as jnp
from flax import nnx
from jax import Array

from tagjax.backbones.classic import composite, descriptors, sift, surf
from tagjax.backbones.weights import Weights


class _Descriptors(nnx.Module):
    """The six descriptors that both have, followed by a subclass's own."""

    def __call__(self, pixels: Array) -> Array:
        """The descriptors end to end, for RGB pixels [batch, height, width, 3] in 0..1."""

        def describe(rgb: Array) -> Array:
            return jnp.concatenate(
                [
                    descriptors.rgb_histogram(rgb),
                    descriptors.correlogram(rgb),
                    descriptors.color_layout(rgb),
                    descriptors.scalable_color(rgb),
                    descriptors.edge_histogram(rgb),
                    descriptors.jpeg_histogram(rgb),
                    *self.others(rgb),
                ]
            )

        with jax.default_matmul_precision("highest"):  # Rounding would move values between bins.
            return jax.vmap(describe)(pixels)

    def others(self, rgb: Array) -> list[Array]:
        """The remaining descriptors of one image."""
        raise NotImplementedError


class Classic(_Descriptors):
    """The descriptors of `BLOCKS`, [batch, 2137]."""

    def __init__(self, weights: Weights):
        self.words = nnx.Variable(weights.array("words", sift.WORDS, sift.WIDTH))

    def others(self, rgb: Array) -> list[Array]:
        return [sift.bag_of_words(descriptors.luma(rgb), self.words[...])]


class Classic10(_Descriptors):
    """The descriptors of `TEN_BLOCKS`, [batch, 1897]."""

    def __init__(self, weights: Weights):
        self.words = nnx.Variable(weights.array("words", surf.WORDS, surf.WIDTH))

    def others(self, rgb: Array) -> list[Array]:
        # The papers quantise each share to 3 bits, finely near zero. A square root spreads the
        # small shares likewise, and gave better neighbours among Corel5k's training images.
        cedd, fcth = jnp.sqrt(composite.cedd(rgb)), jnp.sqrt(composite.fcth(rgb))
        words = surf.bag_of_words(descriptors.luma(rgb), self.words[...])
        return [cedd.ravel(), fcth.ravel(), composite.jcd(cedd, fcth).ravel(), words]
