"""The whole of `tagjax.embed` on folders of generated camera files, and on a first run.

    python -m experiments.benchmarks.embedding [--backbones=dinov2_small] [--images=64]

The images are Corel5k's: small, and enlarged to 24 megapixels. A pace includes loading the
weights, and leaves out compiling. Writing HEIC files needs pillow-heif.
"""

import importlib.util
import os
import statistics
import tempfile
import time
from pathlib import Path
from typing import Any

from absl import app, flags

import tagjax
from experiments import common
from tagjax.api import runtime
from tagjax.io.photos import images
from tests import camera_files
from tests.camera_files import encoded

_NAMES = flags.DEFINE_list("backbones", ["dinov2_small", "siglip_base"], "Which to measure.")
_IMAGES = flags.DEFINE_integer("images", 64, "The JPEG files. There are fewer RAW and HEIC ones.")
_ROUNDS = 3
_SHAPES = (384, 256), (256, 384), (384, 288), (288, 384), (320, 320), (384, 216)


def generate(work: Path, count: int) -> None:
    """Writes a folder of each kind under `work`."""
    corel, noise = tagjax.read("corel5k"), camera_files.grain()
    for row, name in enumerate(corel.images[:: len(corel) // count][:count]):
        image = images.decode(corel.load(name), name, 256)
        large = camera_files.enlarged(image, noise)
        jpeg = encoded(large, "JPEG", quality=92, subsampling="4:2:2")
        files = {"jpeg/{}.jpg": jpeg, "small/{}.jpg": encoded(image.resize(_SHAPES[0]), "JPEG")}
        files["shapes/{}.jpg"] = encoded(image.resize(_SHAPES[row % len(_SHAPES)]), "JPEG")
        if row < count // 2:
            files["raw/{}.dng"] = camera_files.dng(jpeg, 1, camera_files.SIZE)
        if row < count // 16 and importlib.util.find_spec("pillow_heif"):
            importlib.import_module("pillow_heif").register_heif_opener()
            quickly = {"preset": "ultrafast"}
            files["heic/{}.heic"] = encoded(large, "HEIF", enc_params=quickly, tile_size=512)
        for pattern, data in files.items():
            (path := work / pattern.format(row)).parent.mkdir(exist_ok=True)
            path.write_bytes(data)


def embed(folder: Path, backbone: str) -> dict[str, float]:
    """What embedding a folder takes, with nothing in the feature cache."""
    photos = tagjax.read(folder)
    with tempfile.TemporaryDirectory() as cache, runtime.compile_times() as compiles:
        os.environ["TAGJAX_CACHE_DIR"], before = cache, time.process_time()
        seconds, _ = common.timed(lambda: tagjax.embed(photos, backbone))
    return {
        "images": len(photos),
        "seconds": seconds,
        "busy_cores": (time.process_time() - before) / seconds,
        "compile_seconds": sum(compiles),
    }


def measure(work: Path, backbone: str) -> dict[str, Any]:
    result: dict[str, Any] = {"first_run": common.apart(embed, work / "shapes", backbone)}
    kinds = [kind for kind in ("small", "jpeg", "raw", "heic") if (work / kind).exists()]
    embed(work / "small", backbone)
    laps = [{kind: embed(work / kind, backbone) for kind in kinds} for _ in range(_ROUNDS)]
    medians = {
        kind: {key: statistics.median(lap[kind][key] for lap in laps) for key in laps[0][kind]}
        for kind in kinds
    }
    for kind, each in medians.items():
        result[kind] = {
            "megabytes": statistics.mean(x.stat().st_size for x in (work / kind).iterdir()) / 1e6,
            "images_per_second": each["images"] / each["seconds"],
            "busy_cores": each["busy_cores"],
        }
    return result


def main(_: list[str]) -> None:
    with tempfile.TemporaryDirectory() as work:
        generate(Path(work), _IMAGES.value)
        result = {name: measure(Path(work), name) for name in _NAMES.value}
    print(common.rounded(result))
    common.save("benchmark_embedding", result, "pillow")


if __name__ == "__main__":
    app.run(main)
