"""A library at one moment: its images, their tags and where each came from, and the answers."""

import dataclasses
import functools
import os
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from tagjax import types
from tagjax.io import collect, sources
from tagjax.io.photos import sidecars
from tagjax.library import tag_lists
from tagjax.library.catalogue import scan, state
from tagjax.library.catalogue.records import (
    CHOSEN,
    Image,
    Pair,
    Settings,
    Step,
    Suggestion,
    Written,
)
from tagjax.library.catalogue.state import ACCEPTED, Answer, State
from tagjax.library.catalogue.store import Catalogue


class OutOfStep(NamedTuple):
    """The tags on which the files of a photo disagree, by the images' ids."""

    lost: dict[int, list[str]]  # It was moved without the file that has them.
    behind: dict[int, list[str]]  # They were added inside the image, and no sidecar has them.
    stale: dict[int, list[str]]  # They were deleted, and a sidecar still has them.


@dataclasses.dataclass(frozen=True, eq=False)
class Library:
    """The m images of a source, and what its catalogue says of them.

    Attributes:
        catalogue: It stays open while the library is in use.
        source: The whole library's folder or table, or a benchmark's name.
        scope: What the names start with in the folder that the command was given.
        settings: The remembered flags, with those that were given.
        images: In the order of `collection`.
        collection: Their tags, as the files have them now.
        journal: The tags that tagjax has written and removed, and not undone.
        state: The answers.
        revision: The catalogue's, when they were read.
    """

    catalogue: Catalogue
    source: Path | str
    scope: str
    settings: Settings
    images: list[Image]
    collection: types.Collection
    journal: list[Written]
    state: State
    revision: tuple[int, int]

    @property
    def root(self) -> Path | None:
        """The folder that the images' names are relative to, if they are files."""
        return sources.root_of(self.source)

    @functools.cached_property
    def is_folder(self) -> bool:
        """Whether the tags are read from the images and their sidecars."""
        return self.root == self.source

    @property
    def given_source(self) -> Path | str:
        """The source, or the part of it that the command was given."""
        return Path(self.source, self.scope) if self.scope else self.source

    @functools.cached_property
    def in_scope(self) -> dict[int, Image]:
        """The images of that part, by their ids."""
        return {image.id: image for image in self.images if image.name.startswith(self.scope)}

    @functools.cached_property
    def tested(self) -> set[int]:
        """The ids of the images in a table's test split."""
        test = self.collection.test
        return set() if test is None else {self.images[row].id for row in test.nonzero()[0]}

    @functools.cached_property
    def spellings(self) -> dict[str, str]:
        """Each tag's key -> its name as the collection spells it."""
        return {collect.tag_key(tag): tag for tag in self.collection.vocabulary}

    @functools.cached_property
    def in_source(self) -> set[Pair]:
        """The tags that the source gives."""
        return self._pairs(self.collection.tags)

    @functools.cached_property
    def absent(self) -> set[Pair]:
        """The tags that the source's table says do not fit."""
        return set() if self.collection.absent is None else self._pairs(self.collection.absent)

    @functools.cached_property
    def written(self) -> dict[Pair, Written]:
        """The tags that are there because tagjax wrote them. A table's are in another file."""
        rows = self._last_rows.items()
        return {pair: x for pair, x in rows if x.origin in CHOSEN and pair in self._present}

    @functools.cached_property
    def given(self) -> set[Pair]:
        """The tags that a person put in the source, less those removed from a table since."""
        given, key = self.in_source - self.written.keys(), self.state.key
        return given - {x for x in given - self._present if (x[0], key(x[1])) not in self.in_files}

    @functools.cached_property
    def in_files(self) -> set[Pair]:
        """The tags that the images have, with merged tags as one."""
        return self.merged(self._present)

    @functools.cached_property
    def _last_rows(self) -> dict[Pair, Written]:
        """The journal's last word on each pair. A copy does not change whose tag it is."""
        exists, rows = functools.cache(os.path.exists), dict[Pair, Written]()
        for x in self.journal:
            last = rows.get(pair := (x.image, collect.tag_key(x.tag)))
            holds = self.is_folder or (x.state == "done" and (not x.table or exists(x.table)))
            if holds and not (x.origin == "copied" and last and last.origin in CHOSEN):
                rows[pair] = x
        return rows

    @functools.cached_property
    def _present(self) -> set[Pair]:
        if self.is_folder:
            return self.in_source
        removed = {pair for pair, x in self._last_rows.items() if x.origin == "removed"}
        return (self.in_source | self._last_rows.keys()) - removed

    @functools.cached_property
    def excluded(self) -> set[str]:
        """The keys of the tags that --ignore_tags names."""
        return tag_lists.ignored(self.settings.ignore_tags, self.collection.vocabulary)

    @functools.cached_property
    def suggested(self) -> list[Suggestion]:
        """The stored suggestions. Some may have been answered or written since."""
        return self.catalogue.suggestions()

    def merged(self, pairs: set[Pair]) -> set[Pair]:
        """The same pairs, with merged tags as one."""
        return {(x, self.state.key(key)) for x, key in pairs} if self.state.merges else pairs

    def spelt(self, tag: str) -> str:
        """The name to write for a tag: that of any that it was merged into, as usually spelt."""
        return self.spellings.get(self.state.key(tag), self.state.merged(tag))

    def accepted(
        self, unless: set[Pair], among: Iterable[Pair] | None = None
    ) -> dict[Pair, Answer]:
        """The accepted tags of the images in scope, less those `unless`, or in bulk and ignored."""
        return {
            pair: answer
            for pair in (self.state.answers if among is None else among)
            if (answer := self.state.answers.get(pair))
            and answer.kind in ACCEPTED
            and pair[0] in self.in_scope
            and pair not in unless
            and (answer.kind == "yes" or pair[1] not in self.state.ignored)
        }

    def unanswered(self, unless: set[Pair]) -> list[Suggestion]:
        """The suggestions for the images in scope that nobody has answered, less those `unless`."""
        now, ignored = self.state, self.state.ignored | self.excluded
        if removed := {now.key(x.tag) for x in self.journal if x.origin == "removed"}:
            ignored |= removed - {key for _, key in self.in_files}  # Renamed, or removed from all.
        names = {tag: (self.spelt(tag), now.key(tag)) for tag in {x.tag for x in self.suggested}}
        found: dict[Pair, Suggestion] = {}
        for row in self.suggested:
            image, (name, key) = row.image, names[row.tag]
            is_closed = (pair := (image, key)) in unless or pair in now.answers or key in ignored
            if image in self.in_scope and not (is_closed or image in now.finished):
                found.setdefault(pair, row if name == row.tag else row._replace(tag=name))
        return list(found.values())

    def doubtful(self) -> list[Suggestion]:
        """The doubtful tags in scope that are still there, and were not dismissed."""
        return [
            row
            for row in self.catalogue.doubts()
            if row.image in self.in_scope
            and (pair := (row.image, collect.tag_key(row.tag))) in self.in_files
            and pair not in self.state.kept
        ]

    def tags_by_image(self) -> dict[int, list[str]]:
        """Each image's tags, as its own files spell them."""
        found = {image.id: list(image.tags) for image in self.images}
        for (image, _), x in self._last_rows.items() if not self.is_folder else ():
            rest = collect.lacking([x.tag], found.get(image, ()))
            found[image] = rest if x.origin == "removed" else [*rest, x.tag]
        return found

    def out_of_step(self) -> OutOfStep:
        """Where the files of the photos in scope disagree."""
        found = OutOfStep({}, {}, {})
        for image in (x for x in self.in_scope.values() if x.memory.owed or x.memory.deleted):
            owed = [x for x in image.memory.owed if not self._is_rejected(image.id, x)]
            lost = collect.lacking(image.tags, owed)
            in_xmp = [
                x for name, x in image.memory.files.items() if sidecars.kind_of(name) == "xmp"
            ]
            behind = collect.lacking([*lost, *(tag for x in in_xmp for tag in x.every)], owed)
            lists = lost, behind if in_xmp else [], _deleted_in(image, True)
            for by_image, tags in zip(found, lists, strict=True):
                by_image.update({image.id: tags} if tags else {})
        return found

    def deleted_inside(self) -> set[int]:
        """The images in scope that have a deleted keyword in some file that is not a sidecar."""
        return {x.id for x in self.in_scope.values() if x.memory.deleted and _deleted_in(x, False)}

    def tag_checksums(self) -> dict[int, int]:
        """For each image, a number that changes with the tags that a person gave it."""
        sums = dict.fromkeys((image.id for image in self.images), 0)
        for image, key in self.given:
            sums[image] += zlib.crc32(key.encode())
        return sums

    def again(self) -> "Library":
        """The same library, as it is now."""
        return read(self.catalogue, self.source, self.scope, self.settings)

    def with_flags(self, given: dict[str, Any]) -> "Library":
        """The same library with other settings, which are not remembered."""
        return dataclasses.replace(self, settings=self.settings.updated(given))

    def with_steps(self, unsaved: Iterable[Step] = ()) -> "Library":
        """The same files, with the catalogue's steps as they are now, and perhaps some more."""
        revision = self.revision[0], self.catalogue.revision()[1]
        steps = self.catalogue.steps(until=revision[1])
        if images := [image for image in self.images if image.memory.deleted]:
            key = state.replay(steps).key  # A tag that is there under a merged name is not deleted.
            steps += (
                Step("", "removed", (image.id,), (tag,), time=time)
                for image in images
                for tag, _, time in image.memory.deleted
                if key(tag) not in map(key, image.tags)
            )
            steps.sort(key=lambda step: step.time)
        return dataclasses.replace(self, state=state.replay([*steps, *unsaved]), revision=revision)

    def _is_rejected(self, image: int, tag: str) -> bool:
        answer = self.state.answers.get((image, self.state.key(tag)))
        return answer is not None and answer.kind == "no"

    def _pairs(self, tags: types.Tags) -> set[Pair]:
        keys, (rows, columns) = list(self.spellings), tags.nonzero()
        pairs = zip(rows.tolist(), columns.tolist(), strict=True)
        return {(self.images[row].id, keys[column]) for row, column in pairs}


def read(catalogue: Catalogue, source: Path | str, scope: str, settings: Settings) -> Library:
    """Scans the source, and notes any tag that tagjax wrote and the owner has deleted since."""
    # In this order, lest the tags of an apply that runs meanwhile seem to have been deleted.
    revision, earlier = catalogue.revision(), catalogue.written()
    images, collection = scan.scan(catalogue, source, settings.layout)
    is_quiet = catalogue.revision()[0] == revision[0]
    journal = earlier if is_quiet else catalogue.written()
    library = Library(
        catalogue, source, scope, settings, images, collection, journal, State(), revision
    )
    if is_quiet and library.is_folder and journal:
        _note_removals(library)
    return library.with_steps()


def _deleted_in(image: Image, is_sidecar: bool) -> list[str]:
    files = image.memory.files.items()
    tags = [
        tag for name, x in files if bool(sidecars.kind_of(name)) == is_sidecar for tag in x.every
    ]
    return collect.lacking(collect.lacking((x.tag for x in image.memory.deleted), tags), tags)


def _note_removals(library: Library) -> None:
    """Those that went unseen by the merge, as with a whole sidecar. One may come back."""
    explained = {
        (x.id, collect.tag_key(tag))
        for x in library.images
        for tag in (*x.memory.owed, *(each.tag for each in x.memory.deleted))
    }
    catalogue, readable = library.catalogue, {x.id for x in library.images if not x.problems}
    noted, gone, back = catalogue.step_ids("removed "), [], []
    for x in (x for x in library.journal if x.origin in CHOSEN):
        name = f"removed {x.change} {(key := collect.tag_key(x.tag))}"
        if (x.image, key) in library.in_source:
            back += [name] * (name in noted)
        elif x.state == "done" and not x.table and x.image in readable and name not in noted:
            gone += [Step(name, "removed", (x.image,), (x.tag,))] * (
                (x.image, key) not in explained
            )
    if gone or back:
        with catalogue.transaction():
            if catalogue.revision()[0] == library.revision[0]:
                catalogue.add_steps(gone)
                catalogue.remove_steps(back)
