"""From the tags that each image is to gain and lose to the edits of its sidecars and its JPEG."""

import collections
import dataclasses
import functools
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from lxml import etree

from tagjax.errors import InputError
from tagjax.io import collect
from tagjax.io.collect import tag_key
from tagjax.io.photos import embedded, folders, images, sidecars, tag_files, tiff, xmp
from tagjax.library import tag_lists
from tagjax.library.catalogue.library import Library
from tagjax.library.catalogue.records import Added, Change, Image
from tagjax.library.writing import places
from tagjax.library.writing.formats import jpeg_edits, keyword_lists, new_sidecars, xmp_edits
from tagjax.library.writing.formats.keyword_lists import Setting
from tagjax.library.writing.formats.naming import Naming
from tagjax.reports.wording import counted
from tagjax.types import Collection

MAX_BYTES = {"xmp": tiff.MAX_BYTES, "txt": tag_files.MAX_BYTES}  # Of a sidecar that tagjax reads.
Renames = Mapping[str, str | None]  # A keyword's key -> its new name, or None to remove it.


class Edit(NamedTuple):
    """A change to one file."""

    path: Path
    # The file's bytes, empty if it is new -> its new bytes, and the tags that they add and remove.
    add: Callable[[bytes], tuple[bytes, list[Added]]]
    image: Image | None = None  # That of a sidecar or a JPEG.
    kind: str = "table"  # Or "xmp", "txt" or "jpeg".


def of_photos(
    library: Library,
    to: str | None,
    rows: Sequence[Added],
    renames: Mapping[int, Renames],
    problems: list[str],
) -> list[Edit]:
    """The edits that carry out `rows`, and the `renames` in each image's files.

    `to` is "xmp", "txt" or "embedded", and by default the library's usual kind of sidecar. Running
    an edit appends to `problems` what its owner should know of it.
    """
    if (root := library.root) is None:
        raise InputError(f"{library.source} has no files to put sidecars beside; use --to=csv.")
    if not (rows or renames):
        return []
    photos = _photos(library, root, () if renames else rows)
    kind = "xmp" if to == "embedded" else to or _usual_kind(photos.values(), library.collection)
    naming = functools.cache(functools.partial(Naming, photos.values()))
    wanted = collections.defaultdict[int, list[Added]](list, {x: [] for x in renames})
    for row in rows:
        wanted[row.image].append(row)
    rejected = collections.defaultdict[int, set[str]](set)
    for (id_, key), answer in library.state.answers.items():
        if answer.kind in ("no", "removed"):
            rejected[id_].add(key)
    edits, others = [], 0
    for id_, its_rows in wanted.items():
        image = library.in_scope[id_]
        if not collect.is_file(path := root / image.name):
            edits.append(Edit(path, functools.partial(_refuse_missing, path)))
            continue
        writer = _Writer(
            image, photos[id_], its_rows, renames.get(id_, {}), rejected[id_], problems
        )
        edits += writer.edits(naming, kind, to == "embedded", library.spellings)
        others += to == "embedded" and bool(its_rows) and not is_jpeg(image.name)
    if others:
        problems.append(
            f"Only JPEGs are written into; sidecars serve {counted(others, 'other photo')}."
        )
    return edits


def is_jpeg(name: str) -> bool:
    """Whether a file is named as a JPEG."""
    return name[name.rfind(".") :].lower() in images.JPEG_SUFFIXES


def reverse(change: Change, path: Path, data: bytes) -> bytes:
    """A file that was edited after a change, less the tags that it added and with those removed."""
    renames = {tag_key(x.tag): None for x in change.added if x.origin != "removed"}
    tags = [x.tag for x in change.added if x.origin == "removed"]
    if change.kind == "jpeg":
        return jpeg_edits.edit(
            data, path, renames, tags, Setting(inherited=[x.tag for x in change.added])
        )
    if change.kind == "txt":
        return tag_files.add(tag_files.rename(data, path, renames), path, tags)[0]
    return keyword_lists.add(xmp_edits.rename(data, path, renames), path, tags)[0]


@dataclasses.dataclass
class _Writer:
    """The edits of one photo's files. That of its JPEG runs first."""

    image: Image
    photo: sidecars.Photo
    rows: list[Added]
    renames: Renames
    rejected: set[str]
    problems: list[str]
    is_refused: bool = False  # Whether the JPEG turned out not to take its keywords.

    def __post_init__(self) -> None:
        self._tags = [x.tag for x in self.rows if x.origin != "removed"]
        self._removed = [x.tag for x in self.rows if x.origin == "removed"]
        gone = {tag_key(x.tag) for x in self.image.memory.deleted}
        wanted = {tag_key(y) for x in self._tags for y in (x, tag_lists.leaf(x))}
        self._deleted = gone | (self.renames.keys() - wanted)
        # These come back, which the journal must say even of a file that never lost them.
        self._revived = [tag for tag in self._tags if tag_key(tag) in gone]

    def edits(
        self,
        naming: Callable[[str], Naming],
        kind: str,
        is_embedded: bool,
        known: Mapping[str, str],
    ) -> list[Edit]:
        """New tags go to the usual sidecars, and a rename or a removal to the files with the tag.

        If one of those cannot be edited, XMP sidecars overrule it. With `is_embedded`, a JPEG's new
        sidecar is a spare, which is written only if the JPEG is refused.
        """
        photo, first = self.photo, self.photo.images[0]
        files = folders.read_tags(photo, self.image.tags).files if self.renames else {}
        holders = {name for name, held in files.items() if self._changes(held.every)}
        is_adding = bool(self._tags and not self._removed)
        has_jpeg = is_embedded and is_jpeg(first) and (is_adding or first in holders)
        kinds = {name: x for x in ("xmp", "txt") for name in photo.own(x) if name in holders}
        is_overruled = bool(self._removed and (holders - {*kinds, first * has_jpeg} or not holders))
        kind, spare = kind if is_adding else "xmp", set()
        for name in (path.name for path in naming(kind).targets(photo)):
            is_needed = name in photo.sidecars or not has_jpeg or photo.described(name)[0] != first
            if (is_adding or is_overruled) and is_needed:
                kinds[name] = kind
            elif has_jpeg and self.rows and name not in kinds:
                kinds[name] = kind
                spare.add(name)

        def run(name: str, kind: str, data: bytes) -> tuple[bytes, list[Added]]:
            path = photo.folder / name
            if name in spare and not self.is_refused:
                return data, []
            if kind == "jpeg":
                return self._jpeg(path, data)
            if kind == "txt":
                return self._text(path, data, known)
            return self._xmp(path, data, is_overruled or (self.is_refused and bool(self._removed)))

        every = {first: "jpeg"} | kinds if has_jpeg else kinds
        return [
            Edit(photo.folder / name, functools.partial(run, name, kind), self.image, kind)
            for name, kind in every.items()
        ]

    def _changes(self, tags: Iterable[str]) -> list[str]:
        return [tag for tag in tags if self.renames.get(tag_key(tag), tag) != tag]

    def _xmp(self, path: Path, data: bytes, overrules: bool) -> tuple[bytes, list[Added]]:
        photo, is_new = self.photo, not data.strip()
        beside = {name: photo.packets(name, []) for name in photo.named("xmp") if name != path.name}
        others = xmp.held(*(root for roots in beside.values() for root in roots)).every
        described = (photo.folder / name for name in photo.described(path.name))
        inside = [embedded.Contents(x, is_brief=not is_new) for x in described]
        properties: list[etree._Element] = []
        if is_new:
            for each in (x for x in inside if x.problems):
                collect.read_file(each.path)  # A sidecar must not hide what cannot be opened.
            hidden = (x for x in beside if inside[0].path.name in photo.described(x))
            properties += (y for x in hidden for y in new_sidecars.of_packets(beside[x]))
            properties += (x for each in inside for x in new_sidecars.of_image(each))
        held = [each.keywords([*others, *self.image.tags, *self._deleted]) for each in inside]
        copies = [x.tag for x in self.rows if x.origin == "copied" and not self._removed]
        before = keyword_lists.held(data, path).every if self.renames or copies else ()
        must_list = overrules or bool(collect.lacking(before, copies))
        setting = Setting(held, others, properties, self.rejected, self._deleted, must_list)
        edited = xmp_edits.rename(data, path, self.renames) if self.renames else data
        edited, added = keyword_lists.add(edited, path, self._tags, setting)
        if any(mark in tag for tag in self._tags for mark in ",/"):
            tags = tag_lists.without_leaves(self._tags)
            self.problems += keyword_lists.misreadings(tags, keyword_lists.held(edited, path))
        return edited, self._rows(before, added, self._removed if overrules else ())

    def _text(self, path: Path, data: bytes, known: Mapping[str, str]) -> tuple[bytes, list[Added]]:
        """Managers list the end of a path as a flat keyword too, where this library does."""
        ends = (tag_key(tag_lists.leaf(tag)) for tag in self._tags)
        flat = [known[x] for x in ends if x in known and x not in self.rejected]
        edited = tag_files.rename(data, path, self.renames) if self.renames else data
        edited, added = tag_files.add(edited, path, self._tags + flat)
        return edited, self._rows(tag_files.read(data, path), added)

    def _jpeg(self, path: Path, data: bytes) -> tuple[bytes, list[Added]]:
        known = [*self.image.tags, *(x.tag for x in self.image.memory.deleted)]
        setting = Setting(inherited=known, rejected=self.rejected, deleted=self._deleted)
        try:
            edited = jpeg_edits.edit(data, path, self.renames, self._tags, setting)
        except InputError as error:
            self.is_refused = True
            self.problems.append(f"{error} It is left as it is, and its sidecar serves.")
            return data, []
        before, after = (embedded.Contents(path, x).keywords(known).every for x in (data, edited))
        return edited, self._rows(before, collect.lacking(before, after))

    def _rows(
        self, before: Sequence[str], added: Sequence[str], overruled: Sequence[str] = ()
    ) -> list[Added]:
        """What an edit did. The flat tag that a path brings along has the path's origin."""
        wanted = [x for x in self.rows if x.origin != "removed"]
        origins = {tag_key(tag_lists.leaf(x.tag)): x.origin for x in wanted}
        origins |= {tag_key(x.tag): x.origin for x in wanted}
        changed = self._changes(before)
        names = [name for tag in changed if (name := self.renames[tag_key(tag)])]
        kept = [tag for tag in before if tag not in changed]
        new = collect.lacking(kept, [*names, *added, *map(tag_lists.leaf, names)])
        new += collect.lacking(new, self._revived)
        removed = collect.lacking(kept, [*changed, *overruled])
        return [Added(self.image.id, tag, "removed") for tag in removed] + [
            Added(self.image.id, tag, origins.get(tag_key(tag), "copied")) for tag in new
        ]


def _refuse_missing(path: Path, _: bytes) -> tuple[bytes, list[Added]]:
    raise InputError(f"There is no image {path} to put a sidecar beside.")


def _photos(library: Library, root: Path, rows: Iterable[Added]) -> dict[int, sidecars.Photo]:
    """Each image's files, less its captions and the sidecars that an unfinished try at `rows` made.

    Those say nothing of how the owner names sidecars, and that run may have made only some.
    """
    tried = (library.written.get((row.image, tag_key(row.tag))) for row in rows)
    pairs = {x[:2] for x in tried if x and not x.is_finished}
    ids = {x.change for x in library.journal if x[:2] in pairs and not x.table}
    finder, find = places.Finder(library), sidecars.photo_finder(root)
    made = (finder.place(x) for x in library.catalogue.changes(ids=ids) if x.before is None)
    unseen = {str(path) for path in made} | {x for image in library.images for x in image.captions}
    photos = {image.id: find(image.name) for image in library.images}
    for photo in photos.values():
        photo.sidecars = [x for x in photo.sidecars if f"{photo.folder}{os.sep}{x}" not in unseen]
    return photos


def _usual_kind(photos: Iterable[sidecars.Photo], collection: Collection) -> str:
    """Text files if most of the tagged photos have their tags in one, and otherwise XMP."""
    in_text = sum(any(map(_holds_tags, (p.folder / n for n in p.named("txt")))) for p in photos)
    return "txt" if 2 * in_text > (collection.tags.sum(axis=1) > 0).sum() else "xmp"


def _holds_tags(path: Path) -> bool:
    try:
        return bool(tag_files.read(collect.read_file(path, tag_files.MAX_BYTES), path))
    except InputError:
        return False
