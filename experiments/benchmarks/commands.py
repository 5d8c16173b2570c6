"""Times the commands on a generated library, beside an earlier release.

git worktree add ../earlier d7ff8a3
python -m experiments.benchmarks.commands --earlier=../earlier --work=../commands

The images are small, since a later run reads only their headers. They have EXIF, a third have an
XMP sidecar, and their features are generated too. The first run into --work takes minutes to make
the library and its thumbnails; the next ones only time it.
"""

import datetime
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
from absl import app, flags
from PIL import ExifTags, Image

from experiments import common
from experiments.benchmarks import review
from tagjax.library import cache
from tagjax.library.writing.formats import keyword_lists

_EARLIER = flags.DEFINE_string("earlier", "../earlier", "A checkout of the release to race.")
_WORK = flags.DEFINE_string("work", None, "A folder to keep the library in.", required=True)
_IMAGES = flags.DEFINE_integer("images", 30_000, "The size of the library.")
_PARTS = flags.DEFINE_list("parts", "suggest", "Any of first, suggest, apply and review.")
_SUBJECTS, _TAGS, _PER_FOLDER, _NEW = 300, 500, 200, 50


def add_photos(work: Path, count: int) -> None:
    """Adds images to photos/ in `work`, and their rows to features.npy."""
    fixed, exif, path = np.random.default_rng(0), Image.Exif(), work / "features.npy"
    tags, centres = fixed.integers(_TAGS, size=(_SUBJECTS, 6)), fixed.normal(size=(_SUBJECTS, 768))
    earlier = np.load(path) if path.exists() else np.zeros((0, 768))
    rng = np.random.default_rng(len(earlier) + 1)
    subjects = rng.integers(_SUBJECTS, size=count)
    for row, subject in enumerate(subjects, len(earlier)):
        trip, minute = divmod(row, _PER_FOLDER)
        (image := work / "photos" / name_of(row)).parent.mkdir(parents=True, exist_ok=True)
        taken = datetime.datetime(2015, 1, 1, 8) + datetime.timedelta(weeks=trip, minutes=minute)
        exif[ExifTags.Base.Make], exif[ExifTags.Base.Model] = "Generated", f"Camera {trip % 3}"
        exif[ExifTags.IFD.Exif] = {ExifTags.Base.DateTimeOriginal: f"{taken:%Y:%m:%d %H:%M:%S}"}
        noise = Image.fromarray(rng.integers(256, size=(4, 6, 3), dtype=np.uint8))
        noise.resize((48, 32)).save(image, exif=exif)
        if row % 3 == 0:
            names = [f"tag {tag}" for tag in rng.choice(tags[subject], 4)]
            Path(f"{image}.xmp").write_bytes(keyword_lists.add(b"", image, names)[0])
    features = centres[subjects] + rng.normal(size=(count, 768))
    np.save(path, np.vstack([earlier, features]).astype(np.float32))
    time.sleep(cache.SETTLED_AFTER)


def name_of(row: int) -> str:
    return f"{row // _PER_FOLDER:04}/{row:06}.jpg"


def start(checkout: Path, own: Path, *arguments: object) -> subprocess.Popen[str]:
    """Starts the `tagjax` of a checkout, with its cache and its catalogue in the folder `own`."""
    folders = {"TAGJAX_CACHE_DIR": own / "cache", "TAGJAX_CATALOGUE_DIR": own / "catalogues"}
    line = [sys.executable, "-m", "tagjax.cli", *map(str, arguments)]
    variables = os.environ | {x: str(y) for x, y in (folders | {"PYTHONPATH": checkout}).items()}
    return subprocess.Popen(line, cwd=checkout, env=variables, stdout=subprocess.PIPE, text=True)


def timed(checkout: Path, own: Path, *arguments: object) -> dict[str, float]:
    started, child = time.perf_counter(), start(checkout, own, *arguments)
    _, status, usage = os.wait4(child.pid, 0)
    assert status == 0, arguments
    seconds = time.perf_counter() - started
    return {"seconds": seconds, "processor_seconds": usage.ru_utime + usage.ru_stime}


def main(_: list[str]) -> None:
    work, now = Path(_WORK.value).resolve(), Path(__file__).parents[2]
    checkouts = {"earlier": Path(_EARLIER.value).resolve(), "now": now}
    if not (checkouts["earlier"] / "tagjax").is_dir():
        raise app.UsageError(f"{checkouts['earlier']} is not a checkout of tagjax.")

    def suggest(name: str) -> dict[str, float]:
        given = f"--out={work / name}/out", f"--features={work}/features.npy", "--top=3"
        return timed(checkouts[name], work / name, "suggest", work / "photos", *given)

    if not (work / "features.npy").exists():
        add_photos(work, _IMAGES.value)
    steps: dict[str, dict[str, Any]] = {}
    if "first" in _PARTS.value:  # With an empty cache and no catalogue.
        steps |= {"first_on_the_sample": {}, "first": {}}
        for name, checkout in checkouts.items():
            with tempfile.TemporaryDirectory() as own:
                given = "suggest", "sample", f"--out={own}/out"
                steps["first_on_the_sample"][name] = timed(checkout, Path(own), *given)
            shutil.rmtree(work / name, ignore_errors=True)
            steps["first"][name] = suggest(name)
    suggest("now")  # So that both are up to date, and have compiled their programs.
    if "suggest" in _PARTS.value:
        if not (work / "earlier").exists():
            shutil.copytree(work / "now/cache", work / "earlier/cache")  # For the thumbnails.
            suggest("earlier")
        steps["nothing_changed"] = {name: suggest(name) for name in checkouts}
        add_photos(work, _NEW)
        steps["new_photos"] = {name: suggest(name) for name in checkouts}
    if "apply" in _PARTS.value:
        steps |= {"apply": {}, "undo": {}}
        for name, checkout in checkouts.items():
            out, unseen = work / name / "out", ["--all"] * (name == "now")
            steps["apply"][name] = timed(checkout, work / name, "apply", out, *unseen)
            steps["undo"][name] = timed(checkout, work / name, "undo", out)
    for each in steps.values():
        each["speedup"] = {x: each["earlier"][x] / seconds for x, seconds in each["now"].items()}
    if "review" in _PARTS.value:
        with tempfile.TemporaryDirectory() as own:  # So that its answers are not kept.
            shutil.copytree(work / "now/catalogues", Path(own, "catalogues"))
            Path(own, "cache").symlink_to(work / "now/cache")
            line = "review", work / "photos", "--no_browser", "--port=0"
            steps["review"] = review.measure(lambda: start(now, Path(own), *line))
    print(json.dumps(common.rounded(steps), indent=1))
    common.save(f"commands_{'_'.join(_PARTS.value)}_{_IMAGES.value}", steps)


if __name__ == "__main__":
    app.run(main)
