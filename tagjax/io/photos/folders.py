"""A folder of images, with their tags inside them and in sidecars."""

import collections
import os
from collections.abc import Iterator
from pathlib import Path

from tqdm import tqdm

from tagjax.errors import InputError
from tagjax.io import collect, layouts
from tagjax.io.photos import (
    images,
    joined_keywords,
    json_sidecars,
    passed_over,
    sidecars,
    tag_files,
)
from tagjax.types import Collection


def read_folder(folder: Path, layout: layouts.Layout = layouts.DEFAULT) -> Collection:
    """Photos at any depth, by sorted path, each with the tags of all its files."""
    tagged, problems, captions = {}, list[str](), list[str]()
    photos = walk(folder, problems)
    for image, photo in tqdm(
        photos, "Reading tags", delay=2, leave=False, disable=None, unit="image"
    ):
        tagged[image], its_problems, its_captions = read_tags(photo)
        problems += its_problems
        captions += its_captions
    return as_collection(folder, tagged, layout, problems, captions)


def walk(folder: Path, problems: list[str]) -> list[tuple[str, sidecars.Photo]]:
    """The photos at any depth with their names, sorted. None at all is an error."""
    if not (photos := sorted(_photos(folder, problems), key=lambda named: named[0])):
        formats = "JPEG, PNG, WebP, TIFF, GIF, BMP, AVIF, HEIC or RAW"
        raise InputError(" ".join([f"{folder} holds no images ({formats}).", *problems[-1:]]))
    return photos


def read_tags(photo: sidecars.Photo) -> tuple[list[str], list[str], list[str]]:
    """The tags of all a photo's files, any problems, and its text files that hold no tags."""
    problems, captions = list[str](), list[str]()
    tags = photo.keywords(problems)
    for path in (photo.folder / name for name in photo.named("txt")):
        try:
            tags += tag_files.read(collect.read_file(path, tag_files.MAX_BYTES), path)
        except tag_files.CaptionError:
            captions.append(str(path))
        except InputError as error:
            problems.append(str(error))
    for name in photo.json_files:
        try:
            tags += json_sidecars.read(photo.folder / name)
        except InputError as error:
            problems.append(str(error))
    return tags, problems, captions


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
