"""The figures of docs/context.md, on generated libraries of MIRFLICKR's photos.

    python -m experiments.benchmarks.measure_context [--seeds=3] [--first_seed=200]
        [--features_dir=DIR]

The photos and their visual tags are real. Their context, and the tags of it, are generated.
"""

import dataclasses
from collections.abc import Iterator
from typing import Any, NamedTuple
from unittest import mock

import numpy as np
from absl import app, flags

import tagjax
from experiments import common, feature_files
from tagjax import types
from tagjax.api import fitting, runtime, scoring
from tagjax.io import sources
from tagjax.methods.calibration import left_out
from tagjax.methods.calibration.context.groups import FACTORS
from tagjax.numerics.projection import normalize_rows

_SEEDS = flags.DEFINE_integer("seeds", 3, "The number of libraries for each case.")
_FIRST = flags.DEFINE_integer("first_seed", 200, "The factors were chosen on seeds below 200.")
_CASES = (
    "separate trips",
    "overlapping trips",
    "home town",
    "wrong clocks",
    "missing GPS",
    "no GPS",
    "no EXIF",
)
_EVENTS, _PHOTOS = 12, 30  # The last two events have no tags.
_UNTAGGED, _GIVEN = 0.25, 0.6
_CAMERAS = {"nikon": "NIKON D90", "canon": "Canon EOS 80D", "": "Pixel 8"}


class Library(NamedTuple):
    """m of MIRFLICKR's photos."""

    rows: np.ndarray  # [m]
    context: types.Context
    facts: dict[str, np.ndarray]  # For each tag that is not visual, the images that it fits.
    is_tagged: np.ndarray  # [m]


def generate(case: str, points: np.ndarray, is_night: np.ndarray, seed: int) -> Library:
    """Each event is photos of two subjects. The last two look like the first two.

    The last is also where the second was, years later. The one before it is somewhere new.
    """
    rng, rows = np.random.default_rng(seed), list[int]()
    subjects = rng.choice(len(points), 2 * _EVENTS - 4, replace=False)
    for subject in [*subjects, *subjects[:4]]:
        alike = np.setdiff1d(np.argsort(-points @ points[subject])[:300], rows)
        rows += rng.choice(alike, _PHOTOS // 2, replace=False).tolist()
    m, each = len(rows), np.arange(_EVENTS)
    event = np.arange(m) // _PHOTOS

    town, start = np.append(each[:-1], 1), 130 * each + rng.integers(0, 60, _EVENTS)
    camera, days = rng.permutation(each % 3)[event], rng.integers(0, 4, m)
    days[(event == 4) & (np.arange(m) % 2 == 0)] = 0  # The day of the reunion.
    if case == "overlapping trips":  # Two people, who are often apart, share the library.
        start, camera = start[each // 2 * 2] + each % 2, event % 2
    if case == "home town":  # Every other event is months at home, a few photos at a time.
        town[1::2], days = 1, np.where(event % 2, 9 * rng.integers(0, 8, m), days)
    spot = rng.integers(0, 3, (_EVENTS, 72))[event, days]
    places = rng.uniform(-55, 55, (_EVENTS, 1, 2)) + rng.normal(0, 0.08, (_EVENTS, 3, 2))
    places[6::2] = places[6] + rng.normal(0, 1, (3, 1, 2))  # Three towns of one country.
    north, east = (places[town[event], spot] + rng.normal(0, 0.003, (m, 2))).T
    north = abs(north) if case == "no GPS" else north
    night = is_night[rows]
    hours = np.where(night, rng.uniform(20, 24, m), rng.uniform(7, 20, m))
    time = np.datetime64("2019-01-01", "s") + (3600 * (24 * (start[event] + days) + hours)).astype(
        int
    )
    month = (time.astype("datetime64[M]").astype(int) + 6 * (north < 0)) % 12
    has_tripod = rng.random(_EVENTS)[event] < 0.4
    exposure = np.exp(rng.normal(-5.5 + 2 * night, 1) + 5 * has_tripod * (rng.random(m) < 0.4))
    focal_length = np.exp(rng.normal(3.6 + rng.normal(0, 0.6, _EVENTS)[event], 0.6))
    iso, flash = np.exp(rng.normal(5.5 + 2 * night, 1)), rng.random(m) < 0.05 + 0.3 * night

    facts = {f"town{x}": town[event] == x for x in range(5)}
    facts["highlands"] = np.arange(m) < _PHOTOS // 2  # One subject of the first place.
    facts["country"] = np.isin(town[event], (6, 8, 10))
    facts |= {"corner": (town[event] == 1) & (spot == 0), "holiday": event == 2}
    facts |= {
        "reunion": (event == 4) & (days == 0),
        "2020": time.astype("M8[Y]") == np.datetime64("2020"),
    }
    facts |= {name: camera == x for x, name in enumerate(_CAMERAS) if name}
    facts |= {"winter": (month + 1) % 12 < 3, "long exposure": exposure > 0.4, "flash": flash}
    facts |= {"zoom": focal_length > 100, "grainy": iso > 1600, "morning": hours < 10.5}

    if case == "wrong clocks":  # One camera was never set, and another stays at home time.
        time[camera == 0] -= np.timedelta64(19 * 365 * 24 + 7, "h")
        time += ((camera == 1) * east // 15 * 3600).astype(int)
    if case == "missing GPS":  # Only the phone has it, and not always.
        north[(camera != 2) | (rng.random(m) < 0.3)] = np.nan
    fields = {"time": time, "latitude": north, "longitude": east + 0 * north, "iso": iso}
    fields |= {"exposure": exposure, "focal_length": focal_length, "flash": flash}
    fields |= {"camera": np.array([*_CAMERAS.values()])[camera], "folder": event}
    if case == "no GPS":  # All in the north, and in one folder.
        del fields["latitude"], fields["longitude"], fields["folder"]
    context = types.as_context({"folder": event} if case == "no EXIF" else fields, m)
    assert context is not None
    return Library(
        np.array(rows), context, facts, (event < _EVENTS - 2) & (rng.random(m) > _UNTAGGED)
    )


def variants(model: tagjax.Model, training: Any) -> Iterator[tuple[str, tagjax.Model]]:
    """The model, and then the same without its context, or without one part of that."""
    assert model.calibration
    plain = model.calibration._replace(context=None, whereabouts=None)
    yield "all", model
    yield "no context", dataclasses.replace(model, calibration=plain)
    without = model.calibration._replace(whereabouts=None)
    yield "no areas", dataclasses.replace(model, calibration=without)
    for name, factor in FACTORS.items():
        if np.isfinite(factor.points(training.context)).any():
            with mock.patch.dict(FACTORS, {name: factor._replace(prior=1e-200)}):
                without = left_out.with_context(plain, model.scorer, training)
            yield f"no {name}", dataclasses.replace(model, calibration=without)


def count(model: tagjax.Model, fits: np.ndarray, visual: int) -> np.ndarray:
    """[2, 4]: the open pairs' hits, suggestions, fits and squared error. Visual tags first."""
    scores, is_open = tagjax.score(model), model.tags.toarray() == 0
    suggested = scores >= scoring.thresholds(model)
    terms = np.stack([suggested & fits, suggested, fits, (scores - fits) ** 2]) * is_open
    return np.array([x.sum(axis=(1, 2)) for x in np.split(terms, [visual], axis=2)])


def main(_: list[str]) -> None:
    runtime.keep_compiled_programs()
    photos, truth = tagjax.read("mirflickr"), tagjax.read(sources.TRUTHS["mirflickr"]())
    features, seen = (
        feature_files.read(photos, "mirflickr", "dinov2_small"),
        truth.tags.toarray() > 0,
    )
    points, is_night = (
        normalize_rows(features - features.mean(axis=0)),
        seen[:, truth.vocabulary.index("night")],
    )
    results: dict[str, Any] = {}
    for case in _CASES:
        totals: dict[str, Any] = {}
        for seed in range(_FIRST.value, _FIRST.value + _SEEDS.value):
            rows, context, facts, is_tagged = generate(case, points, is_night, seed)
            fits = np.column_stack([seen[rows], *facts.values()])
            given = fits & (np.random.default_rng(seed).random(fits.shape) < _GIVEN)
            inputs = features[rows], given & is_tagged[:, None], [*truth.vocabulary, *facts]
            model, training = fitting.prepare("blend", *inputs, 0, {}, context=context)
            for name, each in variants(fitting.finish(model, training, None), training):
                totals[name] = totals.get(name, 0) + count(each, fits, seen.shape[1])
        results[case] = {
            name: {
                kind: {"precision": hits / made, "recall": hits / true, "squared error": error}
                for kind, (hits, made, true, error) in zip(
                    ("visual", "facts"), x.tolist(), strict=True
                )
            }
            for name, x in totals.items()
        }
        for name, result in common.rounded(results[case]).items():
            print(case, name, *(list(x.values()) for x in result.values()), sep="\t", flush=True)
    common.save("context", results | {"seeds": _SEEDS.value})


if __name__ == "__main__":
    app.run(main)
