"""The JSON file that Google Takeout, ExifTool or a downloader leaves beside an image."""

import collections
import contextlib
import datetime
import json
import re
import unicodedata
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from tagjax.errors import InputError
from tagjax.io import collect, structures, texts
from tagjax.io.photos import tiff

_ENDING = ".supplemental-metadata"  # Takeout cuts a name, with this ending, to `_LONGEST`.
_LONGEST = 46
_COUNTER = re.compile(r"(.*?)(\(\d+\))?", re.DOTALL)
_COPY = re.compile(r"(.+)-[^-\d()]+(\(\d+\))?")  # "-edited", in the account's language.
_LISTS = ("people", "tags", "keywords", "subject", "hierarchicalsubject", "personinimage", "labels")


def match(folder: Path, images: Sequence[str], others: Sequence[str]) -> dict[str, list[str]]:
    """Each image's JSON files, from the names of a folder's images and of its other files."""
    files = collections.defaultdict(list)
    for name in (name for name in others if name.lower().endswith(".json")):
        start, counter = _split_counter(_normal(name).removesuffix(".json"))
        image, dot, ending = start.rpartition(".")
        files[(image if dot and _ENDING.startswith(dot + ending) else start) + counter].append(name)
        if len(start + counter) >= _LONGEST:  # Only its title tells whose it is.
            title = _normal(str(_peek(folder / name).get("title")))
            files[title + counter].append(name)
            files[f"/{title}"].append(name)  # The counter may be of names that were cut alike.
    if not files:
        return {}
    found, by_stem = {}, dict[str, list[str]]()
    starts = collections.Counter(_normal(name)[:_LONGEST] for name in images)
    for name in images:
        stem, _, suffix = (whole := _normal(name)).rpartition(".")
        original, counter = _split_counter(stem)  # `a(1).jpg` has `a.jpg(1).json`.
        keys = [whole, f"{original}.{suffix}{counter}", stem, f"/{whole}"]
        if starts[whole[:_LONGEST]] == 1:
            keys += [f"{original}.{suffix}"[:_LONGEST] + counter, whole[:_LONGEST]]
        found[name] = next((files[key] for key in keys if key in files), [])
        by_stem[stem] = by_stem.get(stem) or found[name]
    for name in (name for name in images if not found[name]):  # An edited copy has no file.
        if copy := _COPY.fullmatch(stem := _normal(name).rpartition(".")[0]):
            original, counter, suffix = copy[1], copy[2] or "", _normal(name).removeprefix(stem)
            shared = by_stem.get(original + counter) or files.get(original + suffix + counter, [])
            is_known = "-edited" in stem
            found[name] = [x for x in shared if is_known or "photoTakenTime" in _peek(folder / x)]
    return found


def context(paths: Iterable[Path]) -> dict[str, str]:
    """The time and the position that Takeout's files give, under EXIF's names for them."""
    found = {}
    for record in map(_peek, paths):
        with contextlib.suppress(KeyError, TypeError, ValueError, OverflowError, OSError):
            since = datetime.timedelta(seconds=int(record["photoTakenTime"]["timestamp"]))
            found["DateTimeOriginal"] = f"{datetime.datetime(1970, 1, 1) + since}Z"
        for place in map(record.get, ("geoDataExif", "geoData")):
            with contextlib.suppress(KeyError, TypeError, ValueError):
                north, east = (float((place or {})[x]) for x in ("latitude", "longitude"))
                found |= {"GPSLatitude": f"{north}", "GPSLongitude": f"{east}"} if north else {}
    return found


def read(path: Path) -> list[str]:
    """The people, tags and keywords in a file. One that is about something else has none."""
    record, tags = _load(path), []
    for key, value in record.items():
        name = key.rpartition(":")[2].lower()  # Without ExifTool's group, as in "XMP:Subject".
        if name == "tag_string" and isinstance(value, str):  # Danbooru's.
            tags += value.split()
        elif name == "tags" and isinstance(value, str):
            listed = texts.split(value, ",;")
            if len(listed) == 1 and " " in listed[0]:
                raise InputError(f"{path} has tags with no separator but spaces; make them a list.")
            tags += listed
        # But for ExifTool's single keywords, a `subject` or `people` that is text is no tag.
        elif name in _LISTS and (
            name == "keywords" or "SourceFile" in record or not isinstance(value, str)
        ):
            try:
                tags += structures.tags(value)
            except ValueError as error:
                raise InputError(f"{path}: `{key}` is not a list of names.") from error
    return tags


def _load(path: Path) -> dict[str, Any]:
    text = texts.read(collect.read_file(path, tiff.MAX_BYTES), path)
    try:
        record = json.loads(text.strip() or "{}", parse_int=str, parse_float=str)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not JSON ({error}).") from error
    if isinstance(record, list) and len(record) == 1:  # As ExifTool writes it.
        record = record[0]
    return record if isinstance(record, dict) else {}


def _peek(path: Path) -> dict[str, Any]:
    with contextlib.suppress(InputError):  # `read` reports it.
        return _load(path)
    return {}


def _normal(name: str) -> str:
    return unicodedata.normalize("NFC", name).lower()


def _split_counter(stem: str) -> tuple[str, str]:
    match = _COUNTER.fullmatch(stem)
    assert match
    return match[1], match[2] or ""
