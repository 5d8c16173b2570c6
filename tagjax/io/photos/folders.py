"""A folder of images, with their tags inside them and in sidecars."""

import collections
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from tqdm import tqdm

from tagjax.errors import InputError
from tagjax.io import collect, layouts
from tagjax.io.photos import (
    embedded,
    images,
    joined_keywords,
    json_sidecars,
    passed_over,
    sidecars,
    tag_files,
    xmp,
)
from tagjax.types import Collection


class Reading(NamedTuple):
    """The tags of a photo's files."""

    files: dict[str, xmp.Held]  # By their names, the XMP sidecars first.
    damaged: set[str]  # Those that may hold more than was read.
    problems: list[str]
    captions: list[str]  # The paths of its text files that hold no tags.

    @property
    def tags(self) -> list[str]:
        """Those of all the files."""
        return collect.lacking([], (tag for held in self.files.values() for tag in held.every))


def read_folder(folder: Path, layout: layouts.Layout = layouts.DEFAULT) -> Collection:
    """Photos at any depth, by sorted path, each with the tags of all its files."""
    tagged, problems, captions = {}, list[str](), list[str]()
    photos = walk(folder, problems)
    for image, photo in tqdm(
        photos, "Reading tags", delay=2, leave=False, disable=None, unit="image"
    ):
        tagged[image] = (found := read_tags(photo)).tags
        problems += found.problems
        captions += found.captions
    return as_collection(folder, tagged, layout, problems, captions)


def walk(folder: Path, problems: list[str]) -> list[tuple[str, sidecars.Photo]]:
    """The photos at any depth with their names, sorted. None at all is an error."""
    if not (photos := sorted(_photos(folder, problems), key=lambda named: named[0])):
        formats = "JPEG, PNG, WebP, TIFF, GIF, BMP, AVIF, HEIC or RAW"
        raise InputError(" ".join([f"{folder} holds no images ({formats}).", *problems[-1:]]))
    return photos


def read_tags(
    photo: sidecars.Photo, earlier: Sequence[str] = (), first: embedded.Contents | None = None
) -> Reading:
    """Reads a photo's files. IPTC may garble `earlier` tags. The `first` image may be given."""
    found = Reading({}, set(), [], [])
    for name in (*photo.named("xmp"), *photo.images, *photo.named("txt"), *photo.json_files):
        path, problems, held, is_whole = photo.folder / name, list[str](), xmp.Held(), True
        try:
            if name in photo.images:
                inside = first if first and first.path == path else embedded.Contents(path)
                held, problems = inside.keywords([*found.tags, *earlier]), inside.problems
            elif name in photo.json_files:
                held = xmp.Held(xmp.usable(json_sidecars.read(path)))
            elif name.lower().endswith(".xmp"):
                held, is_whole = xmp.held(*(roots := photo.packets(name, problems))), bool(roots)
            else:
                tags = tag_files.read(collect.read_file(path, tag_files.MAX_BYTES), path)
                held = xmp.Held(tuple(filter(None, map(collect.tidy, tags))))
        except tag_files.CaptionError:
            found.captions.append(str(path))
            is_whole = False
        except InputError as error:
            problems.append(str(error))
        found.files[name] = held
        found.problems.extend(problems)
        found.damaged.update([name] if problems or not is_whole else [])
    return found


def as_collection(
    folder: Path,
    tagged: dict[str, list[str]],
    layout: layouts.Layout,
    problems: list[str],
    captions: list[str],
) -> Collection:
    """The collection of what `read_tags` found for each image of a folder."""
    if captions:
        problems.append(f"Passed over as prose or data, not tags: {passed_over.listed(captions)}.")
    tagged = joined_keywords.settle(tagged, layout, folder, problems)
    return collect.collect(tagged, collect.loader(folder), problems=tuple(dict.fromkeys(problems)))


def is_entered(name: str) -> bool:
    """Whether `walk` goes into a folder of this name."""
    return not (
        name.startswith(".") or passed_over.holds_copies(name) or passed_over.is_bundle(name)
    )


def photo_key(image: str) -> str:
    """Equal for `x.jpg` and `x.nef`, which are one photo."""
    stem, dot, suffix = image.rpartition(".")
    return stem if dot + suffix.lower() in images.RAW_SUFFIXES | images.JPEG_SUFFIXES else image


def _photos(root: Path, problems: list[str]) -> Iterator[tuple[str, sidecars.Photo]]:
    """Each folder is read once. Links wait till last, so that a folder keeps its real name."""
    waiting, seen = collections.deque([""]), set()
    other_files: list[Path] = []
    while waiting:
        prefix = waiting.popleft()
        if (real := (root / prefix).resolve()) in seen:
            continue
        seen.add(real)
        try:
            photos, subfolders, others = sidecars.listing(root / prefix)
        except InputError as error:
            if not prefix:
                raise
            problems.append(str(error))
            continue
        other_files += (root / prefix / name for name in others)
        for photo in photos:
            if os.path.isfile(file := f"{photo.folder}{os.sep}{photo.images[0]}"):  # noqa: PTH113
                yield prefix + photo.images[0], photo
            else:
                problems.append(f"{file} is a broken link, or is not a file that can be read.")
        for name in subfolders:
            if passed_over.holds_copies(name):
                continue
            if passed_over.is_bundle(Path(os.path.realpath(path := root / prefix / name)).name):
                problems.append(f"Passed over, as it is a photo manager's own library: {path}.")
            elif not os.path.islink(path):  # noqa: PTH114
                waiting.appendleft(f"{prefix}{name}/")
            elif not root.resolve().is_relative_to(path.resolve()):  # Not up and out of the source.
                waiting.append(f"{prefix}{name}/")
    problems += passed_over.unread_images(other_files)
