"""From the tags that each image is to gain to the edits of files that add them."""

import collections
import dataclasses
import functools
import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from tagjax.errors import InputError
from tagjax.io import collect
from tagjax.io.photos import keyword_lists, new_sidecars, sidecars, tag_files, xmp, xmp_edits
from tagjax.library import tag_lists
from tagjax.library.catalogue.library import Library
from tagjax.library.catalogue.records import Added, Image, Pair
from tagjax.library.writing import places
from tagjax.types import Collection

MAX_BYTES = {"xmp": xmp.MAX_BYTES, "txt": tag_files.MAX_BYTES}  # Of a sidecar that tagjax reads.


class Edit(NamedTuple):
    """A change to one file."""

    path: Path
    # The file's bytes, empty if it is new -> its new bytes, and the tags that they add.
    add: Callable[[bytes], tuple[bytes, list[Added]]]
    image: Image | None = None  # That of a sidecar.


def of_sidecars(
    library: Library, kind: str | None, additions: Sequence[Added], problems: list[str]
) -> tuple[str, list[Edit]]:
    """The kind of sidecar, which by default is the library's usual one, and the edits.

    Running an edit appends to `problems` the tags that a photo manager will misread.
    """
    if (root := library.root) is None:
        raise InputError(f"{library.source} has no files to put sidecars beside; use --to=csv.")
    if not additions:
        return kind or "xmp", []
    written, unfinished = _earlier_work(library, additions)
    photos = _photos(root, library.collection.images, unfinished)
    kind = kind or _usual_kind(photos.values(), library.collection)
    naming, spellings = sidecars.Naming(photos.values(), kind), library.spellings
    refused, edits = collections.defaultdict(set), []
    for (id_, key), answer in library.state.answers.items():
        if answer.kind in ("no", "removed"):
            refused[id_].add(key)
    for id_, tags in _by_image(additions).items():
        image = library.in_scope[id_]
        if (photo := photos.get(image.name)) is None:
            edits.append(Edit(path := root / image.name, functools.partial(_refuse_missing, path)))
            continue
        for path in naming.targets(photo):
            new = [x for x in tags if path not in written.get((id_, collect.tag_key(x)), ())]
            if kind == "xmp":
                add = functools.partial(_add_xmp, photo, path, new, refused[id_], problems)
            else:  # Managers list the end of a path as a flat keyword too, where this one does.
                ends = (collect.tag_key(tag_lists.leaf(tag)) for tag in new)
                flat = [spellings[x] for x in ends if x in spellings and x not in refused[id_]]
                add = functools.partial(tag_files.add, name=path, tags=new + flat)
            edits += [Edit(path, functools.partial(_with_origins, add, tags), image)] * bool(new)
    return kind, edits


def _by_image(additions: Iterable[Added]) -> dict[int, dict[str, Added]]:
    found = collections.defaultdict[int, dict[str, Added]](dict)
    for each in additions:
        found[each.image][each.tag] = each
    return found


def _with_origins(
    add: Callable[[bytes], tuple[bytes, list[str]]], wanted: dict[str, Added], data: bytes
) -> tuple[bytes, list[Added]]:
    """The flat tag that a path brings along has the path's origin."""
    by_key = {collect.tag_key(tag_lists.leaf(tag)): x for tag, x in wanted.items()}
    by_key |= {collect.tag_key(tag): x for tag, x in wanted.items()}
    edited, tags = add(data)
    return edited, [by_key[collect.tag_key(tag)]._replace(tag=tag) for tag in tags]


def _earlier_work(
    library: Library, additions: Sequence[Added]
) -> tuple[dict[Pair, set[Path]], set[Path]]:
    """What earlier applies mean for this one.

    First, for each pair that an image still has, the sidecars that `apply` has put it in. If one of
    them lacks it now, the owner has deleted it there. Second, the sidecars that an unfinished apply
    made, which say nothing of how the owner names them.
    """
    wanted = {(x.image, collect.tag_key(x.tag)) for x in additions} & library.written.keys()
    done = [x for x in library.journal if x.state == "done" and not x.table]
    ids = {x.change for x in done if (x.image, collect.tag_key(x.tag)) in wanted}
    finder, written, unfinished = places.Finder(library), collections.defaultdict(set), set()
    for change in library.catalogue.changes(ids=ids):
        if path := finder.place(change):
            for image, tag, _ in change.added:
                written[image, collect.tag_key(tag)].add(path)
            if change.before is None:
                unfinished.add(path)
    return {pair: written[pair] for pair in wanted}, unfinished


def _add_xmp(
    photo: sidecars.Photo,
    path: Path,
    tags: Sequence[str],
    unwanted: set[str],
    problems: list[str],
    data: bytes,
) -> tuple[bytes, list[str]]:
    others = dataclasses.replace(photo, images=[]).keywords([])
    inside = [new_sidecars.of_image(photo.folder / x, others) for x in photo.described(path.name)]
    shared = [x for x in photo.named("xmp") if photo.is_short(x) and not data]
    properties = [x for name in shared for x in new_sidecars.of_sidecar(photo.folder / name)]
    properties += [x for each in inside for x in each.properties]
    held = [each.keywords for each in inside]
    edited, added = xmp_edits.add(data, path, tags, others, held, unwanted, properties)
    if any(mark in tag for tag in added for mark in ",/"):
        root = xmp.parse(xmp.decode(edited, path)[0], path)
        problems += keyword_lists.misreadings(tag_lists.without_leaves(added), root)
    return edited, added


def _refuse_missing(path: Path, _: bytes) -> tuple[bytes, list[Added]]:
    raise InputError(f"There is no image {path} to put a sidecar beside.")


def _photos(root: Path, images: Sequence[str], unseen: set[Path]) -> dict[str, sidecars.Photo]:
    """The photo of each image that has a file, less the `unseen` sidecars."""

    @functools.cache
    def listed(folder: Path) -> dict[str, sidecars.Photo]:
        photos = sidecars.listing(folder)[0] if os.path.isdir(folder) else []  # noqa: PTH112
        for photo in photos:
            photo.sidecars = [name for name in photo.sidecars if folder / name not in unseen]
        return {name: photo for photo in photos for name in photo.images}

    paths = {image: root / image for image in images}
    return {
        image: photo
        for image, path in paths.items()
        if (photo := listed(path.parent).get(path.name))
    }


def _usual_kind(photos: Iterable[sidecars.Photo], collection: Collection) -> str:
    """Text files if most of the tagged photos have their tags in one, and otherwise XMP."""
    in_text = sum(any(map(_holds_tags, (p.folder / n for n in p.named("txt")))) for p in photos)
    return "txt" if 2 * in_text > (collection.tags.sum(axis=1) > 0).sum() else "xmp"


def _holds_tags(path: Path) -> bool:
    try:
        return bool(tag_files.read(collect.read_file(path, tag_files.MAX_BYTES), path))
    except InputError:
        return False
