"""Chooses the settings of near-duplicates, on Corel5k's training images.

python -m experiments.tuning.checks
"""

import io
from typing import Any

import numpy as np
from absl import app
from PIL import Image, ImageEnhance

import tagjax
from experiments import common
from tagjax.io import collect
from tagjax.library.learning import near_duplicates

_BURSTS = 150


def next_frame(data: bytes, rng: np.random.Generator) -> bytes:
    """A generated frame of a burst: turned by up to 3°, cut by up to 8% a side, and relit."""
    image = Image.open(io.BytesIO(data)).convert("RGB")
    left, top, right, bottom = rng.uniform(0.02, 0.08, 4) * np.tile(image.size, 2)
    box = left, top, image.width - right, image.height - bottom
    turned = image.rotate(rng.uniform(-3, 3), Image.Resampling.BICUBIC)
    frame, encoded = turned.resize(image.size, box=box), io.BytesIO()
    ImageEnhance.Brightness(frame).enhance(rng.uniform(0.8, 1.2)).save(encoded, "JPEG", quality=90)
    return encoded.getvalue()


def bursts(features: np.ndarray, originals: list[bytes]) -> list[dict[str, Any]]:
    """`originals` are the files of the first rows. Each gets a second frame."""
    rng = np.random.default_rng(0)
    frames = {str(row): next_frame(data, rng) for row, data in enumerate(originals)}
    added = tagjax.embed(
        collect.collect(dict.fromkeys(frames, ()), frames.__getitem__), dtype="float32"
    )
    points, results = near_duplicates.unit_points({"features": np.vstack([features, added])}), []
    for distance in (0.02, 0.05, 0.075, 0.1, 0.15, 0.2):
        groups = near_duplicates.group(points, distance)
        sizes = np.bincount(groups[: len(features)])
        results.append(
            {
                "distance": distance,
                "frames_grouped": float(np.mean(groups[len(features) :] == groups[: len(added)])),
                "others_grouped": float(sizes[sizes > 1].sum() / len(features)),
                "largest_group": int(sizes.max()),
            }
        )
    return results


def main(_: list[str]) -> None:
    corel = tagjax.read("corel5k")
    assert corel.test is not None
    rows = np.random.default_rng(0).permutation(np.flatnonzero(~corel.test))
    features = tagjax.embed(corel, dtype="float32")[rows]
    result = {
        "near_duplicates": bursts(features, [corel.load(corel.images[r]) for r in rows[:_BURSTS]]),
    }
    print(*result["near_duplicates"], sep="\n")
    common.save("tune_checks", result)


if __name__ == "__main__":
    app.run(main)
