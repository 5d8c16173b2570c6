"""What a backbone is: published weights, a preprocessing and a network."""

import math
import pkgutil
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from PIL import Image

from tagjax.backbones import precision
from tagjax.backbones.weights import Bundled, Release, Weights
from tagjax.errors import check_choice
from tagjax.numerics import sharding


class Preprocessing(NamedTuple):
    """How an image becomes a network's input. Caches and saved models depend on every field."""

    sizes: tuple[tuple[int, int], ...]  # (width, height); an image takes the nearest in shape.
    mean: tuple[float, float, float] = (0.485, 0.456, 0.406)
    deviation: tuple[float, float, float] = (0.229, 0.224, 0.225)
    resample: Image.Resampling = Image.Resampling.BICUBIC

    @property
    def recipe(self) -> tuple[object, ...]:
        """Its part of the feature cache's key. Existing caches were keyed without a filter."""
        bicubic = self.resample == Image.Resampling.BICUBIC
        return self.sizes, self.mean, self.deviation, *(() if bicubic else (self.resample.name,))

    @property
    def longest_side(self) -> int:
        """The longest side of any of `sizes`, in pixels."""
        return max(map(max, self.sizes))

    def resize(self, image: Image.Image) -> np.ndarray:
        """The whole image, uncropped, as uint8 [height, width, 3]."""
        aspect = image.width / image.height
        size = min(self.sizes, key=lambda size: abs(math.log(size[0] / size[1] / aspect)))
        return np.asarray(image.resize(size, self.resample))

    def normalize(self, pixels: Array) -> Array:
        """uint8 pixels, whose last axis is one or more RGB triples -> float32, standardized."""
        mean, deviation = (
            np.tile(np.array(rgb, np.float32), (*[1] * (pixels.ndim - 1), pixels.shape[-1] // 3))
            for rgb in (self.mean, self.deviation)
        )
        return (pixels.astype(jnp.float32) / 255 - mean) / deviation


def oriented(unit: int, *grids: tuple[int, int]) -> Preprocessing:
    """Sizes of several shapes at about one area, in multiples of `unit` pixels."""
    sizes = [(unit * x, unit * y) for grid in grids for x, y in (grid, grid[::-1])]
    return Preprocessing(tuple(dict.fromkeys(sizes)))


# The shapes that images take, for DINOv2 in patches and for ResNet in units of 32 pixels.
DINOV2_GRIDS = (11, 11), (13, 10), (14, 9), (16, 8)
RESNET_GRIDS = (7, 7), (8, 6), (9, 6), (10, 5)


def network(path: str, **options: Any) -> Callable[..., Any]:
    """What `path`, as "module:name", builds with `options`. Flax is imported only then."""

    def build(weights: Weights, **more: Any) -> Any:
        return pkgutil.resolve_name(f"{__package__}.{path}")(weights, **options | more)

    return build


class TextEncoder(NamedTuple):
    """The text half of a backbone that embeds images and words in one space."""

    tokenize: Callable[[Path, Sequence[str]], np.ndarray]  # From tokenizer.json.
    network: Callable[[Weights], Any]
    prompts: tuple[str, ...]  # Each with {} for the word.


class Backbone(NamedTuple):
    """A feature extractor: where its weights are, how images are prepared, and its network."""

    release: Release | Bundled
    preprocessing: Preprocessing
    network: Callable[[Weights], Any]
    width: int  # The number of features.
    cpu_batch: int = 4  # A CPU is fastest while the activations fit its cache.
    text: TextEncoder | None = None
    blocks: Mapping[str, int] | None = None  # The names and widths of the parts, if it has several.
    prefers_bfloat16: bool = False  # It is much faster, at a cosine of .999 to float32's features.

    @property
    def batch_size(self) -> int:
        """The images in one call, over all of this host's devices."""
        return sharding.batch(self.cpu_batch, 64)

    def dtypes(self, dtype: str) -> tuple[str, ...]:
        """The dtypes whose features satisfy a request for `dtype`. The last is the fastest."""
        if dtype != "auto":
            return (dtype,)
        faster = self.prefers_bfloat16 and precision.has_bfloat16()
        return ("float32", "bfloat16") if faster else ("float32",)

    def columns(self, descriptors: Sequence[str]) -> dict[str, slice]:
        """Where the blocks of these descriptors, or of all, lie in the features."""
        blocks, start = {}, 0
        for name, width in (self.blocks or {}).items():
            blocks[name.partition(":")[0]] = name, slice(start, start := start + width)
        for descriptor in descriptors:
            check_choice("descriptor", descriptor, blocks)
        return dict(blocks[descriptor] for descriptor in descriptors or blocks)

    def encoder(self, folder: Path | None = None) -> Any:
        """The network as a module, with NumPy's weights from `folder` or the published ones."""
        from tagjax.backbones.stages import Encoder

        return Encoder(self.preprocessing, self.network(Weights(self.release.find(folder))))

    def load(
        self, folder: Path | None = None, dtype: str = "float32"
    ) -> Callable[[np.ndarray], Array]:
        """A compiled function from uint8 pixels [batch, height, width, 3] to features.

        Its products round their operands to `dtype`.
        """
        from tagjax.backbones.stages import compiled, rounded

        return compiled(rounded(self.encoder(folder), dtype))
