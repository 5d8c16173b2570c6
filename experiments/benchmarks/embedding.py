"""The whole of `tagjax.embed` on folders of generated camera files.

    python -m experiments.benchmarks.embedding [--backbones=siglip2_base] [--images=32]

The images are Corel5k's: small, and enlarged to 24 megapixels. A pace includes loading the
weights, and leaves out compiling.
"""

import functools
import os
import statistics
import tempfile
from pathlib import Path
from typing import Any

import pillow_heif
from absl import app, flags

import tagjax
from experiments import common
from tagjax.io.photos import images
from tests import camera_files
from tests.camera_files import encoded

_NAMES = flags.DEFINE_list("backbones", ["siglip2_base"], "Which to measure.")
_IMAGES = flags.DEFINE_integer("images", 32, "The files of each kind.")
_ROUNDS = 3


def generate(work: Path, count: int) -> None:
    """Writes a folder of each kind under `work`."""
    pillow_heif.register_heif_opener()
    corel, noise = tagjax.read("corel5k"), camera_files.grain()
    for row, name in enumerate(corel.images[:: len(corel) // count][:count]):
        image = images.decode(corel.load(name), name, 256)
        large = camera_files.enlarged(image, noise)
        how: dict[str, Any] = {"quality": 92, "subsampling": "4:2:2"}
        jpeg, preview = encoded(large, "JPEG", **how), large.reduce(4)
        thumbnail = {"thumbnails": [400], "enc_params": {"preset": "ultrafast"}}
        files = {
            "small/{}.jpg": encoded(image.resize((384, 256)), "JPEG"),
            "jpeg/{}.jpg": jpeg,
            "jpeg with a preview/{}.jpg": camera_files.with_preview(large, preview, **how),
            "raw/{}.dng": camera_files.dng(jpeg, 1, large.size, encoded(preview, "JPEG", **how)),
            "heic/{}.heic": encoded(large, "HEIF", tile_size=512, **thumbnail),
        }
        for pattern, data in files.items():
            (path := work / pattern.format(row)).parent.mkdir(exist_ok=True)
            path.write_bytes(data)


def embed(folder: Path, backbone: str) -> None:
    """Embeds a folder, with nothing in the feature cache."""
    with tempfile.TemporaryDirectory() as os.environ["TAGJAX_CACHE_DIR"]:
        tagjax.embed(tagjax.read(folder), backbone)


def measure(work: Path, backbone: str) -> dict[str, Any]:
    embed(work / "small", backbone)
    runs = {x.name: functools.partial(embed, x, backbone) for x in sorted(work.iterdir())}
    seconds = common.race(runs, _ROUNDS)
    return {
        kind: {
            "megabytes": statistics.mean(x.stat().st_size for x in (work / kind).iterdir()) / 1e6,
            "images_per_second": _IMAGES.value / each,
            "over_small": seconds["small"] / each,
        }
        for kind, each in seconds.items()
    }


def main(_: list[str]) -> None:
    with tempfile.TemporaryDirectory() as work:
        generate(Path(work), _IMAGES.value)
        result = {name: measure(Path(work), name) for name in _NAMES.value}
    print(common.rounded(result))
    common.save("benchmark_embedding", result, "pillow", "pillow-heif")


if __name__ == "__main__":
    app.run(main)
