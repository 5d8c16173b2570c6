"""The figures of docs/context.md, on generated libraries of MIRFLICKR's photos.

    python -m experiments.benchmarks.measure_context [--seeds=20] [--first_seed=200]
        [--features_dir=DIR]

The photos and their visual tags are real. The trips, their EXIF and their place and gear tags are
generated. One more library is written as files, and goes through the command.
"""

import csv
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from absl import app, flags
from PIL import ExifTags, Image

import tagjax
from experiments import common, feature_files
from tagjax import types
from tagjax.api import runtime
from tagjax.io import sources
from tagjax.numerics.projection import normalize_rows

_SEEDS = flags.DEFINE_integer("seeds", 20, "The number of libraries for each case.")
_FIRST = flags.DEFINE_integer("first_seed", 200, "The priors were chosen on seeds below 200.")
_TRIPS, _PHOTOS, _UNTAGGED = 6, 40, 0.25  # A seventh trip is the new one.
_CAMERAS = {"nikon": "NIKON D90", "canon": "Canon EOS 80D", "fuji": "FUJIFILM X100", "": "Pixel 8"}
# The rate at which place and gear tags are given, and the fields of the context that are missing.
_CASES: dict[str, tuple[float, tuple[str, ...]]] = {
    "always given": (1.0, ()),
    "given 60% of the time": (0.6, ()),
    "given 60% of the time, no GPS": (0.6, ("latitude", "longitude")),
    "given 30% of the time": (0.3, ()),
}


class Library(NamedTuple):
    """Seven trips of 40 photos."""

    rows: np.ndarray  # [m]; in MIRFLICKR.
    trips: np.ndarray  # [m]
    context: dict[str, np.ndarray]
    fits: np.ndarray  # [m, n]; the visual tags come first.
    given: np.ndarray  # [m, n]
    vocabulary: list[str]
    visual: int  # The number of visual tags.


def generate(points: np.ndarray, truth: tagjax.Collection, rate: float, seed: int) -> Library:
    """Each trip is photos of two subjects, and the new trip has the subjects of the first."""
    rng, rows = np.random.default_rng(seed), list[int]()
    subjects = rng.choice(len(points), (_TRIPS, 2), replace=False)
    for subject in [*subjects.ravel(), *subjects[0]]:
        alike = np.setdiff1d(np.argsort(-points @ points[subject])[:300], rows)
        rows += rng.choice(alike, _PHOTOS // 2, replace=False).tolist()
    trips = np.arange(len(rows)) // _PHOTOS
    cameras = np.append(rng.permutation(np.arange(_TRIPS) % 3), 3)[trips]
    days = 150 * trips + rng.integers(0, 6, len(rows))
    seconds = 86400 * days + rng.integers(9 * 3600, 19 * 3600, len(rows))
    places = rng.uniform(-60, 60, (_TRIPS + 1, 2))[trips] + rng.normal(0, 0.15, (len(rows), 2))
    context = {
        "time": np.datetime64("2019-01-01", "s") + seconds,
        "latitude": places[:, 0],
        "longitude": places[:, 1],
        "camera": np.array([*_CAMERAS.values()])[cameras],
        "folder": np.array([f"trip{trip}" for trip in trips]),
    }
    visual = truth.tags[rows].toarray() > 0
    others = np.hstack([trips[:, None] == np.arange(_TRIPS), cameras[:, None] == np.arange(3)])
    fits = np.hstack([visual, others])
    rates = np.repeat([0.6, rate], [visual.shape[1], others.shape[1]])
    is_tagged = (trips < _TRIPS) & (rng.random(len(rows)) > _UNTAGGED)
    given = fits & (rng.random(fits.shape) < rates) & is_tagged[:, None]
    names = [*truth.vocabulary, *(f"place{trip}" for trip in range(_TRIPS)), *[*_CAMERAS][:3]]
    return Library(np.array(rows), trips, context, fits, given, names, visual.shape[1])


def count(library: Library, suggested: np.ndarray) -> dict[str, np.ndarray]:
    """For each measure, its numerator and denominator, from the suggestions [m, n]."""
    is_new, v = library.trips == _TRIPS, library.visual
    is_untagged = ~is_new & ~library.given.any(axis=1)

    def share(part: np.ndarray, whole: np.ndarray, rows: np.ndarray, tags: slice) -> np.ndarray:
        return np.array([(part & whole)[rows, tags].sum(), whole[rows, tags].sum()])

    fits, visual, others = library.fits, slice(v), slice(v, None)
    return {
        "new trip: impossible tags a photo": np.array([suggested[is_new, v:].sum(), is_new.sum()]),
        "new trip: visual recall": share(suggested, fits, is_new, visual),
        "new trip: visual precision": share(fits, suggested, is_new, visual),
        "known trip: place and gear recall": share(suggested, fits, is_untagged, others),
        "known trip: place and gear precision": share(fits, suggested, is_untagged, others),
        "known trip: visual recall": share(suggested, fits, is_untagged, visual),
        "known trip: visual precision": share(fits, suggested, is_untagged, visual),
    }


def suggest(library: Library, features: np.ndarray, context: Any) -> np.ndarray:
    """The default suggestions [m, n]."""
    model = tagjax.fit("blend", features, library.given, library.vocabulary, context=context)
    sizes, tags, _ = types.flatten(tagjax.complete(model))
    suggested = np.zeros_like(library.fits)
    suggested[np.repeat(np.arange(len(sizes)), sizes), tags] = True
    return suggested


def through_the_command(library: Library, photos: tagjax.Collection) -> dict[str, Any]:
    """Writes the library with EXIF and runs `suggest`. A tenth of the photos are made grey."""
    is_grey, names = np.arange(len(library.rows)) % 10 == 0, []
    with tempfile.TemporaryDirectory() as temporary:
        root = Path(temporary, "library")
        for i, row in enumerate(library.rows):
            names.append(f"{library.context['folder'][i]}/{i}.jpg")
            (path := root / names[-1]).parent.mkdir(parents=True, exist_ok=True)
            image = Image.open(photos.open(photos.images[row]))
            image.convert("L" if is_grey[i] else "RGB").save(path, exif=_exif(library.context, i))
            if tags := [library.vocabulary[tag] for tag in np.flatnonzero(library.given[i])]:
                path.with_suffix(".txt").write_text(", ".join(tags + ["bw"] * int(is_grey[i])))
        out = Path(temporary, "out")
        places = f"--out={out}", f"--catalogue={temporary}/catalogue.sqlite"
        subprocess.run([sys.executable, "-m", "tagjax.cli", "suggest", root, *places], check=True)
        with (out / "suggestions.csv").open(encoding="utf-8-sig") as file:
            pairs = {(row["image"], row["tag"]) for row in csv.DictReader(file)}
    suggested = np.array([[(x, tag) in pairs for tag in library.vocabulary] for x in names])
    is_open, got_bw = ~library.given.any(axis=1), np.array([(x, "bw") in pairs for x in names])
    counts = count(library, suggested)
    counts["grey photos that get bw"] = np.array([got_bw[is_grey].sum(), (is_grey & is_open).sum()])
    return {name: pair.tolist() for name, pair in counts.items()}


def _exif(context: dict[str, np.ndarray], row: int) -> Image.Exif:
    exif, time = Image.Exif(), context["time"][row].item()
    exif[ExifTags.Base.Model] = str(context["camera"][row])
    exif[ExifTags.IFD.Exif] = {ExifTags.Base.DateTimeOriginal: f"{time:%Y:%m:%d %H:%M:%S}"}
    north, east = (float(context[name][row]) for name in ("latitude", "longitude"))
    gps = "NS"[north < 0], (abs(north), 0, 0), "EW"[east < 0], (abs(east), 0, 0)
    exif[ExifTags.IFD.GPSInfo] = dict(enumerate(gps, 1))
    return exif


def main(_: list[str]) -> None:
    runtime.keep_compiled_programs()
    photos, truth = tagjax.read("mirflickr"), tagjax.read(sources.TRUTHS["mirflickr"]())
    types.check_same("images", photos=len(photos), truth=len(truth))
    features = feature_files.read(photos, "mirflickr", "dinov2_small")
    points, results = normalize_rows(features - features.mean(axis=0)), dict[str, Any]()
    for case, (rate, missing) in _CASES.items():
        counts: dict[str, list[dict[str, np.ndarray]]] = {"with context": [], "without": []}
        for seed in range(_FIRST.value, _FIRST.value + _SEEDS.value):
            library = generate(points, truth, rate, seed)
            context = {name: x for name, x in library.context.items() if name not in missing}
            for each, given in zip(counts.values(), (context, None), strict=True):
                each.append(count(library, suggest(library, features[library.rows], given)))
        results[case] = {
            label: {
                name: float(np.divide(*np.sum([x[name] for x in each], axis=0))) for name in each[0]
            }
            for label, each in counts.items()
        }
        clean = [not x["new trip: impossible tags a photo"][0] for x in counts["with context"]]
        results[case]["libraries with no impossible tag"] = sum(clean)
        print(case, json.dumps(common.rounded(results[case]), indent=1), flush=True)
    results["files"] = through_the_command(generate(points, truth, 0.6, _FIRST.value), photos)
    common.save("context", results | {"seeds": _SEEDS.value})


if __name__ == "__main__":
    app.run(main)
