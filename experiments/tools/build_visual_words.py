"""Builds the visual words of `classic` or `classic10`, by k-means on generated images.

    python -m experiments.tools.build_visual_words --descriptor=surf

The images are "dead leaves": overlapping shapes whose sizes follow a power law, which have the
edge statistics of photographs. So the words owe nothing to a benchmark or to a user's collection.
Saved models depend on the shipped words, so other words need a backbone of another name.
"""

import jax
import numpy as np
import safetensors.numpy
from absl import app, flags
from PIL import Image, ImageDraw, ImageFilter
from sklearn.cluster import MiniBatchKMeans

from tagjax.backbones import classic
from tagjax.backbones.classic import sift, surf
from tagjax.io import files

_DESCRIPTOR = flags.DEFINE_enum("descriptor", None, ["sift", "surf"], "Whose.", required=True)
_IMAGES = 400


def dead_leaves(rng: np.random.Generator) -> np.ndarray:
    image = Image.new("L", (384, 256), 128)
    draw, smallest, contrast = ImageDraw.Draw(image), rng.uniform(2, 30), rng.uniform(5, 70)
    for _ in range(2000):
        centre = rng.uniform(0, 1, 2) * image.size
        radii = smallest * rng.random() ** -0.5 * rng.lognormal(0, 0.8, 2)
        shape = draw.ellipse if rng.random() < 0.75 else draw.rectangle
        shape(
            [*(centre - radii), *(centre + radii)], int(np.clip(rng.normal(128, contrast), 0, 255))
        )
    blurred = image.filter(ImageFilter.GaussianBlur(rng.uniform(0, 2))).reduce(2)
    return np.asarray(blurred, np.float32) / 255


def sift_patches(rng: np.random.Generator) -> np.ndarray:
    """250 of the descriptors of a new image."""
    return rng.permutation(np.asarray(jax.jit(sift.describe)(dead_leaves(rng))))[:250]


def surf_patches(rng: np.random.Generator) -> np.ndarray:
    """The descriptors of a new image's interest points."""
    points, descriptors = jax.device_get(jax.jit(surf.describe)(dead_leaves(rng)))
    return descriptors[points.strength > 0]


def main(_: list[str]) -> None:
    patches, count, bundled = {
        "sift": (sift_patches, sift.WORDS, classic.SIFT_WORDS),
        "surf": (surf_patches, surf.WORDS, classic.SURF_WORDS),
    }[_DESCRIPTOR.value]
    rng = np.random.default_rng(0)
    clusters = MiniBatchKMeans(count, batch_size=4096, n_init=1, random_state=0)
    words = clusters.fit(np.concatenate([patches(rng) for _ in range(_IMAGES)])).cluster_centers_
    with files.writing(bundled.path) as file:
        file.write(safetensors.numpy.save({"words": words.astype(np.float16)}))


if __name__ == "__main__":
    app.run(main)
