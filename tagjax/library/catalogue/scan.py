"""Bringing the catalogue's images up to date with the disk. Only changed files are read."""

import collections
import functools
import hashlib
import itertools
import os
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

from msgspec.structs import replace
from tqdm import tqdm

from tagjax import types
from tagjax.io import collect, layouts, sources
from tagjax.io.photos import context, embedded, folders, sidecars
from tagjax.library import cache
from tagjax.library.catalogue import identity, merging
from tagjax.library.catalogue.records import Image, Memory
from tagjax.library.catalogue.store import Catalogue
from tagjax.numerics import batching

T = TypeVar("T")
_Read = tuple[sidecars.Photo, folders.Reading]
_THREADS, _SAMPLE = 4, 30
_IMPORT_SECONDS = 3600  # Images that come closer together are of one import.


class Scan(NamedTuple):
    """A source as it is now."""

    images: list[Image]  # In the order of `collection`.
    collection: types.Collection


def scan(catalogue: Catalogue, source: Path | str, layout: layouts.Layout) -> Scan:
    """Reads `source`, and records its images under the ids that they had."""
    edition, root = catalogue.revision()[0], sources.root_of(source)
    at = {image.name: image for image in catalogue.images() if image.is_present}

    def recorded(found: list[Image], read: dict[int, _Read]) -> list[Image]:
        is_same = len(found) == len(at) and all(image == at.get(image.name) for image in found)
        return found if is_same and not read else _record(catalogue, root, found, read, edition)

    if isinstance(source, Path) and source.is_dir():
        problems, read, states = list[str](), dict[int, _Read](), catalogue.states()
        photos = folders.walk(source, problems)
        found = _with_pixels(source, [name for name, _ in photos], at)
        for row, (_, photo) in enumerate(_shown(photos, "Reading tags")):
            image, others = found[row], [*photo.images[1:], *photo.sidecars, *photo.json_files]
            stamp = _files_stamp(image, photo.folder, others)
            # A problem may pass with no change to any file, and its text has a path in it.
            is_known = stamp and stamp == image.files_stamp and not image.problems
            is_written = image.memory.changes != states.get(image.id, {})  # In its keywords alone.
            if is_written or not is_known:
                earlier = [*image.tags, *(x.tag for x in image.memory.deleted)]
                camera = image.camera if is_written else {}
                first = embedded.Contents(photo.folder / photo.images[0], is_brief=bool(camera))
                read[row] = photo, folders.read_tags(photo, earlier, first)
                camera = camera or context.camera_fields(photo, first)
                found[row] = replace(image, files_stamp=stamp, camera=camera)
        found = recorded(found, read)
        problems += (problem for image in found for problem in image.problems)
        captions = [path for image in found for path in image.captions]
        tagged = {image.name: list(image.tags) for image in found}
        return Scan(found, folders.as_collection(source, tagged, layout, problems, captions))
    collection = sources.read(source, layout)
    found = [Image(0, name) for name in collection.images]
    if root:
        find = sidecars.photo_finder(root)
        found = [_with_camera(x, root, find) for x in _with_pixels(root, collection.images, at)]
    pairs = zip(found, types.names(collection), strict=True)
    return Scan(recorded([replace(image, tags=tags) for image, tags in pairs], {}), collection)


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
    number_of = functools.cache(lambda folder: cache.stamp(root / folder).partition(" ")[0])
    with cache.open_cache() as (table, *_):  # It lets an interrupted scan go on where it was.
        paths = {row: root / names[row] for row in stale}
        keys = {row: cache.fingerprint_keys(paths[row], stamps[row]) for row in stale}
        cached = table.get_all(itertools.chain(*keys.values()))

        def read(row: int) -> bytes:
            known = next(filter(None, map(cached.get, keys[row])), b"")
            return known or cache.take_fingerprint(paths[row])

        prints = batching.parallel_map(read, stale, _THREADS)
        for row, fingerprint in zip(_shown(stale, "Reading"), prints, strict=True):
            found[row] = replace(
                found[row],
                stamp=stamps[row],
                fingerprint=fingerprint,
                folder=number_of(os.path.split(names[row])[0]),
                digest=cache.digest_of(fingerprint) or found[row].digest,
            )
            for key in keys[row] if fingerprint and cached.keys().isdisjoint(keys[row]) else ():
                table.put(key, fingerprint)
    return found


def _files_stamp(image: Image, folder: Path, others: Sequence[str]) -> str:
    """What changes with an image's files or the code that reads them. None is too young to tell."""
    stamps = [image.stamp, *(cache.stamp(f"{folder}{os.sep}{name}") for name in others)]
    state = ascii((cache.code_digest(), stamps, others)).encode()
    return "" if "?" in "".join(stamps) else hashlib.blake2b(state, digest_size=8).hexdigest()


def _with_camera(image: Image, root: Path, find: Callable[[str], sidecars.Photo]) -> Image:
    stamp = _files_stamp(image, root, [])
    if not image.fingerprint or (stamp and stamp == image.files_stamp):
        return image
    return replace(image, files_stamp=stamp, camera=context.camera_fields(find(image.name)))


def _record(
    catalogue: Catalogue,
    root: Path | None,
    found: list[Image],
    read: dict[int, _Read],
    edition: int,
) -> list[Image]:
    """The images under their ids, with what was `read` of some merged into what was known."""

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
        states, names = catalogue.states(), {image.name for image in found}
        last = {row: matches[row].memory if row in matches else Memory() for row in read}
        news = {x for row in read for x in merging.unsettled(last[row], states[ids[row]])}
        own = collections.defaultdict(list)
        for change in catalogue.changes(ids=news):
            own[change.image].append(change)
        for row, (photo, reading) in read.items():
            old, image = matches.get(row), found[row]
            left = _left(root, old, image, photo, names) if old and root else ()
            tags, memory = merging.merge(
                last[row], photo, reading, left, states[image.id], own[image.id]
            )
            notes = {"problems": tuple(reading.problems), "captions": tuple(reading.captions)}
            found[row] = replace(image, tags=tags, memory=memory, **notes)
        if known and (new := [id_ for id_ in ids if id_ not in known]):
            first, came = catalogue.facts().arrival
            is_same_import = time.time() - came < _IMPORT_SECONDS
            catalogue.note(arrival=(first if is_same_import else min(new), time.time()))
        lost = [replace(known[id_], is_present=False) for id_ in known.keys() - set(ids)]
        # What was read while tagjax was writing may be out of date, so it is read again next time.
        stale = (
            {ids[row] for row in read} & known.keys() if catalogue.revision()[0] != edition else ()
        )
        catalogue.put_images(x for x in found + lost if x != known.get(x.id) and x.id not in stale)
    return found


def _left(root: Path, old: Image, new: Image, photo: sidecars.Photo, names: set[str]) -> set[str]:
    """The files that a photo has moved without. A manager may have made new ones in their place."""
    if old.is_present and old.name == new.name:
        return set()
    files = (*photo.images, *photo.sidecars, *photo.json_files)
    left = old.memory.files.keys() - {merging.ending(name, photo.stem) for name in files}
    stem, _, suffix = old.name.rpartition(".")
    if old.name not in names and stem != new.name.rpartition(".")[0]:
        left |= {x for x in old.memory.files if collect.is_file(root / (stem + x))} - {f".{suffix}"}
    return left


def _shown(items: Sequence[T], title: str) -> Iterable[T]:
    return tqdm(items, title, unit="image", delay=2, leave=False, disable=None)
