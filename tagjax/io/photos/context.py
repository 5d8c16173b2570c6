"""What an image's file says beside its tags: the camera's EXIF, and a few facts of its pixels."""

import contextlib
import datetime
import functools
import math
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, Image
from tqdm import tqdm

from tagjax import types
from tagjax.errors import InputError
from tagjax.io import collect
from tagjax.io.photos import exif, images

FACTS_VERSION = 1  # Of `pixel_facts`, for caches of them.
_FACTS = {
    "color": ("grey", "toned", "color"),
    "shape": ("portrait", "square", "landscape", "panorama"),
    "tone": ("dark", "medium", "bright"),
}
_SIDE = 64  # The facts are of the image at this size.
_GREY = 2.5  # The chroma, of 128, within which 99% of a grey image's pixels lie.
_TONED = 2.0  # Likewise for a toned image, from the colour that its brightness predicts.
_DARK, _BRIGHT = 40, 200  # The median brightness of a low-key and a high-key image, of 255.
_Tag, _Gps = ExifTags.Base, ExifTags.GPS
_SETTINGS = {  # The tags that may give each field, the best first.
    "exposure": (_Tag.ExposureTime,),
    "focal_length": (_Tag.FocalLengthIn35mmFilm, _Tag.FocalLength),
    "iso": (_Tag.ISOSpeedRatings,),
}


def read(
    root: Path,
    names: Sequence[str],
    facts: Iterable[Iterable[float]] | None = None,
    cameras: Iterable[Mapping[str, Any]] | None = None,
) -> types.Context:
    """The context [m] of the files `names` under `root`. What cannot be read is missing.

    `facts` are each image's `pixel_facts`, or none, and `cameras` its `camera_fields`. Without
    them, each file is read.
    """
    from tagjax.numerics import batching  # It loads JAX, which reading tags does not need.

    def decoded_facts(name: str) -> Sequence[int]:
        with contextlib.suppress(InputError):
            return pixel_facts(images.decode(collect.read_file(root / name), name, _SIDE))
        return ()

    context = types.no_context(len(names))
    folder = functools.cache(lambda part: (root / part).as_posix())
    context["folder"] = [folder(os.path.split(name)[0]) for name in names]
    cameras = (camera_fields(root / name) for name in names) if cameras is None else cameras
    facts = batching.parallel_map(decoded_facts, names) if facts is None else facts
    shown = tqdm(names, "Reading the context", unit="image", delay=2, leave=False, disable=None)
    for row, (_, indices, camera) in enumerate(zip(shown, facts, cameras, strict=True)):
        fields = {fact: _FACTS[fact][int(i)] for fact, i in zip(_FACTS, indices, strict=False)}
        for field, value in {**fields, **camera}.items():
            context[field][row] = value
    return context


def pixel_facts(image: Image.Image) -> tuple[int, int, int]:
    """An upright RGB image's color, shape and tone, which backbones ignore, as indices."""
    pixels = image.resize((_SIDE, _SIDE), Image.Resampling.BOX).convert("YCbCr")
    values = np.asarray(pixels, float).reshape(-1, 3)
    brightness, chroma = values[:, 0], values[:, 1:] - 128
    curve = np.vander(brightness / 255, 4)
    residual = chroma - curve @ np.linalg.lstsq(curve, chroma)[0]
    strong, off_curve = (np.quantile(np.hypot(*x.T), 0.99) for x in (chroma, residual))
    return (
        0 if strong <= _GREY else 1 if off_curve <= _TONED else 2,
        int(np.searchsorted((0.95, 1.05, 1.9), image.width / image.height)),
        int(np.searchsorted((_DARK, _BRIGHT), np.median(brightness))),
    )


def camera_fields(path: Path) -> dict[str, Any]:
    """The fields that a file's EXIF gives, as JSON values."""
    with contextlib.suppress(*exif.DAMAGE):  # It is reported when the file's tags are read.
        if collect.is_file(path):
            with path.open("rb") as file:
                return _exif_fields(exif.read(file))
    return {}


def _exif_fields(found: Image.Exif) -> dict[str, Any]:
    details = found.get_ifd(ExifTags.IFD.Exif)
    make, model = (_text(found.get(tag)) for tag in (_Tag.Make, _Tag.Model))
    fields: dict[str, Any] = {"camera": f"{make} {model}".strip()}
    fields["lens"] = _text(details.get(_Tag.LensModel))
    for field, tags in _SETTINGS.items():
        values = (_number(details.get(tag)) for tag in tags)
        if value := next((x for x in values if 0 < x < math.inf), None):
            fields[field] = value
    if isinstance(flash := details.get(_Tag.Flash), int):
        fields["flash"] = float(flash & 1)
    taken = details.get(_Tag.DateTimeOriginal) or details.get(_Tag.DateTimeDigitized)
    with contextlib.suppress(ValueError, TypeError):  # Such as the zeros of a clock never set.
        parts = re.findall(r"\d+", _text(taken or found.get(_Tag.DateTime)))[:6]
        fields["time"] = datetime.datetime(*map(int, parts)).isoformat()  # type: ignore[arg-type]
    with contextlib.suppress(KeyError, ValueError, TypeError):
        gps = found.get_ifd(ExifTags.IFD.GPSInfo)
        north = _degrees(gps, _Gps.GPSLatitude, _Gps.GPSLatitudeRef)
        east = _degrees(gps, _Gps.GPSLongitude, _Gps.GPSLongitudeRef)
        if abs(north) <= 90 and abs(east) <= 180 and (north or east):  # Zeros mean no fix.
            fields |= {"latitude": north, "longitude": east}
    return fields


def _degrees(gps: Mapping[int, Any], value: int, hemisphere: int) -> float:
    degrees = sum(float(part) / 60**place for place, part in enumerate(gps[value]))
    return -degrees if _text(gps.get(hemisphere)).upper() in ("S", "W") else degrees


def _number(value: Any) -> float:
    with contextlib.suppress(TypeError, ValueError, IndexError):
        return float(value[0] if isinstance(value, tuple) else value)
    return math.nan


def _text(value: object) -> str:
    return collect.tidy(value) if isinstance(value, str) else ""
