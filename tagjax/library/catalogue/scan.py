"""Bringing the catalogue's images up to date with the disk. Only changed files are read."""

import hashlib
import itertools
import os
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple, TypeVar

from msgspec.structs import replace
from tqdm import tqdm

from tagjax import types
from tagjax.io import collect, layouts, sources
from tagjax.io.photos import context, folders, sidecars
from tagjax.library import cache
from tagjax.library.catalogue import identity
from tagjax.library.catalogue.records import Image
from tagjax.library.catalogue.store import Catalogue

T = TypeVar("T")
_THREADS, _SAMPLE = 4, 30


class Scan(NamedTuple):
    """A source as it is now."""

    images: list[Image]  # In the order of `collection`.
    collection: types.Collection


def scan(catalogue: Catalogue, source: Path | str, layout: layouts.Layout) -> Scan:
    """Reads `source`, and records its images under the ids that they had."""
    known, root = catalogue.images(), sources.root_of(source)
    at = {image.name: image for image in known if image.is_present}
    if isinstance(source, Path) and source.is_dir():
        problems: list[str] = []
        photos = folders.walk(source, problems)
        found = _with_pixels(source, [name for name, _ in photos], at)
        pairs = zip(_shown(found, "Reading tags"), photos, strict=True)
        found = [_with_tags(image, photo) for image, (_, photo) in pairs]
        problems += (problem for image in found for problem in image.problems)
        captions = [path for image in found for path in image.captions]
        tagged = {image.name: list(image.tags) for image in found}
        collection = folders.as_collection(source, tagged, layout, problems, captions)
    else:
        collection = sources.read(source, layout)
        names = collection.images
        found = _with_pixels(root, names, at) if root else [Image(0, name) for name in names]
        found = [_with_camera(image, root) for image in found] if root else found
        pairs_ = zip(found, tags_by_image(collection), strict=True)
        found = [replace(image, tags=tags) for image, tags in pairs_]
    if len(found) != len(at) or any(image != at.get(image.name) for image in found):
        found = _record(catalogue, root, found)
    return Scan(found, collection)


def tags_by_image(collection: types.Collection) -> list[tuple[str, ...]]:
    """Each image's tags, in the collection's spelling."""
    names = [collection.vocabulary[tag] for tag in collection.tags.indices.tolist()]
    return [tuple(names[a:b]) for a, b in itertools.pairwise(collection.tags.indptr.tolist())]


def resembles(root: Path, names: Sequence[str], images: Iterable[Image]) -> bool:
    """Whether most of the files `names` under `root` are among `images`, judging by a sample."""
    sample = _with_pixels(root, names[:: len(names) // _SAMPLE + 1], {})
    digests = {image.digest for image in images} - {""}
    return 2 * sum(image.digest in digests for image in sample) > len(sample)


def _with_pixels(root: Path, names: Sequence[str], at: dict[str, Image]) -> list[Image]:
    """The image that the catalogue has `at` each name, with a new fingerprint if it has changed."""
    found = [at.get(name) or Image(0, name) for name in names]
    stamps = [cache.stamp(f"{root}{os.sep}{name}") for name in names]
    stale = [
        row
        for row, (image, stamp) in enumerate(zip(found, stamps, strict=True))
        if stamp != image.stamp or stamp.endswith("?") or (stamp and not image.fingerprint)
    ]
    if not stale:
        return found
    pool = ThreadPoolExecutor(_THREADS)
    with cache.open_cache() as (table, *_):  # It lets an interrupted scan go on where it was.
        keys = {row: cache.fingerprint_keys(root / names[row], stamps[row]) for row in stale}
        cached = {row: next(filter(None, map(table.get, keys[row])), b"") for row in stale}

        def read(row: int) -> Image:
            path = root / names[row]
            fingerprint = cached[row] or cache.take_fingerprint(path)
            image = replace(found[row], stamp=stamps[row], fingerprint=fingerprint)
            return replace(image, digest=cache.digest_of(fingerprint) or image.digest)

        try:
            for row, image in zip(_shown(stale, "Reading"), pool.map(read, stale), strict=True):
                found[row] = image
                for key in keys[row] if image.fingerprint and not cached[row] else ():
                    table.put(key, image.fingerprint)
        finally:
            pool.shutdown(cancel_futures=True)
    return found


def _files_stamp(image: Image, folder: Path, others: Sequence[str]) -> str:
    """What changes with an image's files or the code that reads them. None is too young to tell."""
    stamps = [image.stamp, *(cache.stamp(f"{folder}{os.sep}{name}") for name in others)]
    state = ascii((cache.code_digest(), stamps, others)).encode()
    return "" if "?" in "".join(stamps) else hashlib.blake2b(state, digest_size=8).hexdigest()


def _with_camera(image: Image, root: Path) -> Image:
    stamp = _files_stamp(image, root, [])
    if not image.fingerprint or (stamp and stamp == image.files_stamp):
        return image
    return replace(image, files_stamp=stamp, camera=context.camera_fields(root / image.name))


def _with_tags(image: Image, photo: sidecars.Photo) -> Image:
    others = [*photo.images[1:], *photo.sidecars, *photo.json_files]
    stamp = _files_stamp(image, photo.folder, others)
    # A problem may pass with no change to any file, and its text has a path in it.
    if stamp and stamp == image.files_stamp and not image.problems:
        return image
    tags, problems, captions = map(tuple, folders.read_tags(photo))
    image = replace(image, camera=context.camera_fields(photo.folder / photo.images[0]))
    return replace(image, files_stamp=stamp, tags=tags, problems=problems, captions=captions)


def _record(catalogue: Catalogue, root: Path | None, found: list[Image]) -> list[Image]:
    def is_same_picture(old: Image, new: Image) -> bool:
        assert root
        if old.name != new.name and collect.is_file(root / old.name):  # Its JPEG has joined it.
            return cache.digest_of(cache.take_fingerprint(root / old.name)) == old.digest
        return cache.looks_the_same(root / new.name, old.fingerprint)

    with catalogue.transaction():
        known = {image.id: image for image in catalogue.images()}
        matches = identity.match(known.values(), found, is_same_picture)
        fresh = itertools.count(max(known, default=0) + 1)
        ids = [matches[row].id if row in matches else next(fresh) for row in range(len(found))]
        found = [replace(image, id=id_) for image, id_ in zip(found, ids, strict=True)]
        lost = [replace(known[id_], is_present=False) for id_ in known.keys() - set(ids)]
        catalogue.put_images(image for image in found + lost if image != known.get(image.id))
    return found


def _shown(items: Sequence[T], title: str) -> Iterable[T]:
    return tqdm(items, title, unit="image", delay=2, leave=False, disable=None)
