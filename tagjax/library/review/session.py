"""What the server knows of one library: its images, its answers, and a ranker."""

import collections
import threading
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np

from tagjax.errors import InputError
from tagjax.io import collect
from tagjax.library.catalogue import state
from tagjax.library.catalogue.library import Library
from tagjax.library.catalogue.records import Image, Step, Suggestion
from tagjax.library.learning import features, models, search, supervision
from tagjax.library.review.ranker import Ranker, Ranking
from tagjax.library.writing import plan

_COMMANDS_ONLY = ("undone", "removed", "applied")  # Kinds of step.
_BACKUP_SECONDS = 300


class _Sent(msgspec.Struct, forbid_unknown_fields=True):
    """A step as a page sends it. One that an earlier release's page left unsent has names."""

    id: str
    kind: str
    ids: tuple[int, ...] = ()
    images: tuple[str, ...] = ()
    tags: tuple[str, ...] = ()
    refs: tuple[str, ...] = ()


class Snapshot(NamedTuple):
    """The answers and the files at one moment."""

    version: int
    last: int  # The number of the last step that it knows.
    library: Library  # Its state takes in later answers too.
    known: supervision.Supervision
    pending: int  # The accepted tags that are not in the files.
    doubtful: list[Suggestion]


class Session:
    """A library, opened for review. It keeps nothing that is not on the disk, and is thread-safe.

    The images are those that could be read when it was opened, under the names that they had then.
    Their tags are read again after any apply or undo, here or in another process, and on `refresh`.
    """

    def __init__(self, library: Library):
        self.library, self.key, settings = library, library.catalogue.facts().key, library.settings
        learns = not (settings.model or settings.learn_from)
        if not learns:  # The features are only for searching, so they are the model's.
            settings = library.catalogue.facts().outcome.settings
        looks = features.uses_looks(settings.method) if learns else bool(settings.backbone)
        embedded = features.gather(library, settings, looks, has_context=learns)
        self.images = embedded.images
        self.rows = {image.id: row for row, image in enumerate(self.images)}
        self.index = search.Index(embedded.features, settings.network, settings.weights_folder)
        self.progress: dict[str, tuple[Any, dict[str, Any]]] = {}  # What `views` has counted.
        self._ids = {image.name: image.id for image in self.images}
        self._present = {image.id: image for image in library.images}

        suggested = [row for row in library.suggested if row.image in self.rows]
        self._more_tags = [] if learns else list(dict.fromkeys(row.tag for row in suggested))
        fit = (lambda known: models.kept(library, embedded, known)) if learns else None
        self.ranker = Ranker(fit, settings, self._as_rankings(suggested))
        self._lock, self._reading = threading.Lock(), threading.Lock()
        self._backed_up, self._snapshot = time.monotonic(), self._build(0)
        self.ranker.follow(self._snapshot.known)

    def snapshot(self) -> Snapshot:
        """The current state, with whatever other tabs and commands have done."""
        catalogue = self.library.catalogue
        if catalogue.revision()[0] != self.library.revision[0]:
            self.refresh(wait=False)
        with self._lock:
            now, last = self._snapshot, catalogue.revision()[1]
            if now.library is not self.library or now.last != last:
                is_same = now.library is self.library
                quick = is_same and self._answer(now, catalogue.steps(now.last, last), last)
                self._snapshot = quick or self._build(now.version + 1)
                self.ranker.follow(self._snapshot.known)
            return self._snapshot

    def refresh(self, wait: bool = True) -> None:
        """Reads the images' tags again. Without `wait`, not if another thread is at it."""
        if not self._reading.acquire(blocking=wait):
            return
        try:
            library = self.library.again()
            with self._lock:
                was = self.library
                if (library.images, library.revision[0]) != (was.images, was.revision[0]):
                    self.library, self._present = library, {x.id: x for x in library.images}
        finally:
            self._reading.release()

    def image(self, row: int) -> Image | None:
        """An image as it was at the last `refresh`, unless it was missing."""
        return self._present.get(self.images[row].id)

    def save(self, sent: Sequence[object]) -> list[str]:
        """Adds a page's steps to the catalogue, and returns any warnings about them."""
        try:
            steps = [self._as_step(each) for each in msgspec.convert(sent, list[_Sent])]
            msgspec.json.encode(steps)
        except (ValueError, msgspec.MsgspecError) as error:
            raise InputError(f"The page sent something that is not valid: {error}.") from error
        self.library.catalogue.add_steps(steps)
        if time.monotonic() - self._backed_up > _BACKUP_SECONDS:
            self._backed_up = time.monotonic()
            self.library.catalogue.back_up()
        return [text for step in steps for text in self._warnings(step)]

    def _as_step(self, sent: _Sent) -> Step:
        ids = (*sent.ids, *(self._ids.get(name, -1) for name in sent.images))
        if sent.kind in _COMMANDS_ONLY:
            raise ValueError("only a command may take that step")
        strangers = set(ids) - self.rows.keys()  # One may have gone since the page sent this.
        if strangers and strangers - {image.id for image in self.library.catalogue.images()}:
            raise ValueError("it names an image that is not in the library")
        tags = state.checked_tags(sent.kind, ids, sent.tags)
        return Step(sent.id, sent.kind, ids, tags, sent.refs, on_page=True)

    def _build(self, version: int) -> Snapshot:
        self.library = library = self.library.with_steps()
        known = supervision.build(library, self.images, self._more_tags)
        doubtful = [row for row in library.doubtful() if row.image in self.rows]
        pending = len(library.accepted(library.in_files))
        return Snapshot(version, library.revision[1], library, known, pending, doubtful)

    def _answer(self, now: Snapshot, steps: list[Step], last: int) -> Snapshot | None:
        """The next snapshot, if it can be had at a cost that the earlier answers do not raise."""
        library = now.library
        if any(step.kind not in state.ANSWER_KINDS for step in steps):
            return None
        key = library.state.key
        pairs = [x for step in steps for x in zip(step.images, map(key, step.tags), strict=True)]
        before = len(library.accepted(library.in_files, pairs))
        for step in steps:
            library.state.answer(step)
        pending = now.pending + len(library.accepted(library.in_files, pairs)) - before
        known = now.known.with_answers(pairs, library.state)
        if known is None:
            return None
        return Snapshot(now.version + 1, last, library, known, pending, now.doubtful)

    def _warnings(self, step: Step) -> list[str]:
        library, keys = self.library, [collect.tag_key(tag) for tag in step.tags]
        if step.kind == "no":
            return [
                plan.still_there(self._present[image].name, tag, (image, key) in library.written)
                for image, tag, key in zip(step.images, step.tags, keys, strict=True)
                if (image, key) in library.in_files and image in self._present
            ]
        return [
            f"{tag!r} is not learnt, as it is in --ignore_tags or is the end of a longer tag."
            for tag, key in dict(zip(step.tags, keys, strict=True)).items()
            if step.kind in ("yes", "new_tag", "merge")
            and key in library.spellings.keys() - self._snapshot.known.columns.keys()
        ]

    def _as_rankings(self, suggested: Sequence[Suggestion]) -> dict[str, Ranking]:
        by_tag = collections.defaultdict(list)
        for image, tag, confidence in sorted(suggested, key=lambda row: -row.confidence):
            by_tag[collect.tag_key(tag)].append((self.rows[image], confidence))
        return {
            key: Ranking(np.array([x[0] for x in pairs]), np.array([x[1] for x in pairs]))
            for key, pairs in by_tag.items()
        }
