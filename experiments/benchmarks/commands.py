"""Times a second `suggest`, and `apply`, on a generated library, beside an earlier release.

git worktree add ../earlier e9fe838
python -m experiments.benchmarks.commands --earlier=../earlier

The images are small, since a second run reads only their headers. They have EXIF, a third have
an XMP sidecar, and their features are generated too. Each release has a cache of its own.
"""

import datetime
import json
import os
import tempfile
import time
from pathlib import Path

import numpy as np
from absl import app, flags
from PIL import ExifTags, Image

from experiments import common
from experiments.tools.try_command import command, write_sidecar
from tagjax.library import image_cache

_EARLIER = flags.DEFINE_string("earlier", "../earlier", "A checkout of the release to race.")
_IMAGES = flags.DEFINE_integer("images", 30_000, "The size of the library.")
_SUBJECTS, _TAGS, _PER_FOLDER = 300, 500, 200


def generate(work: Path, count: int) -> None:
    """Writes photos/ and features.npy in `work`."""
    rng, exif = np.random.default_rng(0), Image.Exif()
    subjects, tags = rng.integers(_SUBJECTS, size=count), rng.integers(_TAGS, size=(_SUBJECTS, 6))
    for row, subject in enumerate(subjects):
        trip, minute = divmod(row, _PER_FOLDER)
        (path := work / f"photos/{trip:04}/{row:06}.jpg").parent.mkdir(parents=True, exist_ok=True)
        taken = datetime.datetime(2015, 1, 1, 8) + datetime.timedelta(weeks=trip, minutes=minute)
        exif[ExifTags.Base.Make], exif[ExifTags.Base.Model] = "Generated", f"Camera {trip % 3}"
        exif[ExifTags.IFD.Exif] = {
            ExifTags.Base.DateTimeOriginal: taken.strftime("%Y:%m:%d %H:%M:%S")
        }
        noise = Image.fromarray(rng.integers(256, size=(4, 6, 3), dtype=np.uint8))
        noise.resize((48, 32)).save(path, exif=exif)
        write_sidecar(path, [f"tag {tag}" for tag in rng.choice(tags[subject], 4 * (row % 3 == 0))])
    features = rng.normal(size=(_SUBJECTS, 768))[subjects] + rng.normal(size=(count, 768))
    np.save(work / "features.npy", features.astype(np.float32))
    time.sleep(image_cache.SETTLED_AFTER)


def measure(checkout: Path, work: Path, name: str) -> dict[str, dict[str, float]]:
    """What each step takes with the tagjax in `checkout`."""
    if not (checkout / "tagjax").is_dir():
        raise app.UsageError(f"{checkout} is not a checkout of tagjax.")
    os.environ["TAGJAX_CACHE_DIR"], out = str(work / name / "cache"), work / name / "out"
    code = f"import sys; sys.path.insert(0, {str(checkout)!r}); from tagjax import cli; cli.run()"
    suggest = "suggest", work / "photos", f"--out={out}", f"--features={work}/features.npy"
    steps = {"suggest": [*suggest, "--top=3"], "suggest_again": [*suggest, "--top=3"]}
    steps |= {"suggest_with_a_new_flag": [*suggest, "--top=3", "--min_confidence=0"]}
    steps |= {"apply": ["apply", out], "undo": ["undo", out]}
    return {step: command(*arguments, code=code) for step, arguments in steps.items()}


def main(_: list[str]) -> None:
    checkouts = {"earlier": Path(_EARLIER.value).resolve(), "now": Path(__file__).parents[2]}
    with tempfile.TemporaryDirectory() as work:
        generate(Path(work), _IMAGES.value)
        steps = {name: measure(path, Path(work), name) for name, path in checkouts.items()}
    speedups = {
        step: {x: steps["earlier"][step][x] / now[x] for x in ("seconds", "processor_seconds")}
        for step, now in steps["now"].items()
    }
    result = {"images": _IMAGES.value, "speedups": speedups} | steps
    print(json.dumps(common.rounded(result), indent=1))
    common.save("benchmark_commands", result)


if __name__ == "__main__":
    app.run(main)
