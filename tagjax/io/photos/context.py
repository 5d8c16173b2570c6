"""What a photo's files say beside its tags: time, place and gear, and a few facts of its pixels."""

import bisect
import contextlib
import datetime
import functools
import math
import os
import re
import zoneinfo
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tzfpy
from PIL import Image
from tqdm import tqdm

from tagjax import types
from tagjax.errors import InputError
from tagjax.io import collect
from tagjax.io.photos import embedded, images, json_sidecars, sidecars, xmp
from tagjax.numerics import batching

FACTS_VERSION = 1  # Of `pixel_facts`, for caches of them.
_FACTS = {
    "color": ("grey", "toned", "color"),
    "shape": ("portrait", "square", "landscape", "panorama"),
    "tone": ("dark", "medium", "bright"),
}
_SIDE = 64  # The facts are of the image at this size, at most.
_GREY = 2.5  # The chroma, of 128, within which 99% of a grey image's pixels lie.
_TONED = 2.0  # Likewise for a toned image, from the colour that its brightness predicts.
_CUBIC, _RIDGE = np.vander(np.linspace(-1, 1, 256), 4), 1e-6 * np.eye(4)
_DARK, _BRIGHT = 40, 200  # The median brightness of a low-key and a high-key image, of 255.
_SETTINGS = {  # The tags that may give each field, the best first.
    "exposure": ("ExposureTime",),
    "focal_length": ("FocalLengthIn35mmFilm", "FocalLength"),
    "iso": ("ISOSpeedRatings", "PhotographicSensitivity"),
}
_TIME = re.compile(
    r"(\d{4})\D?(\d\d?)\D?(\d\d?)(?:\D+(\d\d?)\D?(\d\d?)(?:[:.-]?(\d\d?))?)?(?:\.\d+)? ?(.*)"
)
# Where clocks start, and what a fault in Android wrote on every photo.
_UNSET = re.compile(r"(19(00|04|70|80)|2000)-01-01 00:00:00|2002-12-08 12:00:00")
_NUMBER = re.compile(r"(nan|\d+\.?\d*(?:e-\d+)?)(?:/(\d+))?")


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

    def decoded_facts(name: str) -> Sequence[int]:
        with contextlib.suppress(InputError):
            return pixel_facts(images.decode(collect.read_file(root / name), name, _SIDE))
        return ()

    context = types.no_context(len(names))
    folder = functools.cache(lambda part: (root / part).as_posix())
    context["folder"] = [folder(os.path.split(name)[0]) for name in names]
    if cameras is None:
        cameras = map(camera_fields, map(sidecars.photo_finder(root), names))
    facts = batching.parallel_map(decoded_facts, names) if facts is None else facts
    shown = tqdm(names, "Reading the context", unit="image", delay=2, leave=False, disable=None)
    for row, (_, indices, camera) in enumerate(zip(shown, facts, cameras, strict=True)):
        fields = {fact: _FACTS[fact][int(i)] for fact, i in zip(_FACTS, indices, strict=False)}
        for field, value in {**fields, **camera}.items():
            context[field][row] = value
    return context


def pixel_facts(image: Image.Image) -> tuple[int, int, int]:
    """An upright RGB image's color, shape and tone, which backbones ignore, as indices."""
    size = min(image.width, _SIDE), min(image.height, _SIDE)
    pixels = np.frombuffer(image.resize(size, Image.Resampling.BOX).convert("YCbCr").tobytes(), "B")
    brightness, colours = pixels[::3].astype(int), np.array([pixels[1::3], pixels[2::3]]) - 128.0
    counts = np.bincount(brightness, minlength=256)

    def is_within(values: np.ndarray, radius: float) -> bool:
        squares = values * values
        return int(np.count_nonzero(squares[0] + squares[1] > radius**2)) < 0.01 * len(brightness)

    color = 0
    if not is_within(colours, _GREY):  # Least squares, on the sums at each brightness.
        sums = np.array([np.bincount(brightness, x, 256) for x in colours]) @ _CUBIC
        curve = np.linalg.solve(_CUBIC.T * counts @ _CUBIC + _RIDGE, sums.T).T @ _CUBIC.T
        color = 1 if is_within(colours - curve.take(brightness, axis=1), _TONED) else 2
    median = np.searchsorted(counts.cumsum(), len(brightness) / 2)
    shape = bisect.bisect_left((0.95, 1.05, 1.9), image.width / image.height)
    return color, shape, bisect.bisect_left((_DARK, _BRIGHT), int(median))


def camera_fields(photo: sidecars.Photo, inside: embedded.Contents | None = None) -> dict[str, Any]:
    """The fields that a photo's files give, as JSON values. Damage is reported with the tags.

    A sidecar has what the owner corrected, so it comes first; then EXIF, the image's XMP and IPTC,
    and Google Takeout's record. `inside` spares reading the first image again.
    """
    inside = inside or embedded.Contents(photo.folder / photo.images[0], is_brief=False)
    beside = xmp.values(*(x for name in photo.named("xmp") for x in photo.packets(name, [])))
    exif, in_xmp = inside.exif, xmp.values(*inside.packets)
    in_iptc = b" ".join(x for n in (55, 60) for x in inside.iptc.others.get(n, ())).decode("latin")
    takeout = json_sidecars.context(photo.folder / name for name in photo.json_files)
    fields = next(filter(None, map(position_in, (beside, exif, in_xmp, takeout))), {})
    taken = "DateTimeOriginal", "DateCreated"
    times = [(x, taken) for x in (beside, exif, in_xmp, {"DateCreated": in_iptc})]
    times += [(x, ("DateTimeDigitized", "CreateDate")) for x in (exif, beside, in_xmp)]
    times += [(takeout, taken), (exif, ("DateTime", ""))]
    if time := next(filter(None, (time_in(x, *names) for x, names in times)), None):
        fields["time"] = _local(time, fields, time_in(exif, taken[0])).isoformat()
    tags = {name: text for x in (beside, in_xmp, exif) for name, text in x.items() if text}
    fields["camera"] = collect.tidy(f"{tags.get('Make', '')} {tags.get('Model', '')}")
    fields["lens"] = collect.tidy(tags.get("LensModel") or tags.get("Lens", ""))
    for field, names in _SETTINGS.items():
        values = (x for name in names for x in _numbers(tags.get(name, ""))[:1])
        if value := next((x for x in values if 0 < x < math.inf), None):
            fields[field] = value
    if (flash := exif.get("Flash", "")).isdecimal():
        fields["flash"] = float(flash[-1] in "13579")  # Its lowest bit.
    return fields


def time_in(tags: Mapping[str, str], *names: str) -> datetime.datetime | None:
    """The first real time among some tags. It has a zone only if it is given in UTC, with a Z."""
    for match in filter(None, (_TIME.match(tags[name]) for name in names if name in tags)):
        year, month, day, hour, minute, second = (int(x or 0) for x in match.groups()[:6])
        if (ending := match[7].lower())[:2] in ("am", "pm"):
            hour = hour % 12 + 12 * (ending[0] == "p")
        with contextlib.suppress(ValueError):  # Some phones call the hour after midnight 24.
            time = datetime.datetime(year, month, day, hour * (hour != 24), minute, min(second, 59))
            if 1800 < year < 2200 and not _UNSET.match(str(time)):
                return time.replace(tzinfo=datetime.UTC if ending == "z" else None)
    return None


def position_in(tags: Mapping[str, str]) -> dict[str, Any]:
    """The latitude and longitude among some tags, if they are a place. Zeros mean no fix."""
    if "GPSLatitude" not in tags:
        return {}
    found = []
    for name in ("GPSLatitude", "GPSLongitude"):
        degrees, *parts = _numbers(text := tags.get(name, ""))[:3] or [math.nan]
        degrees += sum(
            x / 60**place for place, x in enumerate(parts, 1) if x == x
        )  # 0/0 is unused.
        sides = text[:1] + text[-1:] + tags.get(name + "Ref", "")[:1]
        found.append(-degrees if re.search("[-SW]", sides.upper()) else degrees)
    is_place = abs(found[0]) <= 90 and abs(found[1]) <= 180 and any(found)
    return {"latitude": found[0], "longitude": found[1]} if is_place else {}


def _local(
    time: datetime.datetime, place: dict[str, Any], on_camera: datetime.datetime | None
) -> datetime.datetime:
    """A time in UTC as the place's clocks showed it, or else the camera's, if it is that moment."""
    if time.tzinfo and place:
        with contextlib.suppress(zoneinfo.ZoneInfoNotFoundError, ValueError):
            zone = zoneinfo.ZoneInfo(tzfpy.get_tz(place["longitude"], place["latitude"]))
            time = time.astimezone(zone)
    elif time.tzinfo and on_camera and abs(time - on_camera.replace(tzinfo=time.tzinfo)).days < 1:
        time = on_camera
    return time.replace(tzinfo=None)


def _numbers(text: str) -> list[float]:
    """The magnitudes in a text such as "46,27.6N" or "1/250"."""
    return [float(a) / (float(b or 1) or math.nan) for a, b in _NUMBER.findall(text)]
