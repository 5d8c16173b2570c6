"""What the server knows of one library, kept in step with its catalogue and its files."""

import collections
import dataclasses
import threading
import time
import uuid
import warnings
from collections.abc import Sequence
from typing import NamedTuple

import msgspec
import numpy as np

from tagjax.errors import InputError
from tagjax.io import collect
from tagjax.library import tag_lists
from tagjax.library.catalogue import state
from tagjax.library.catalogue.library import Library
from tagjax.library.catalogue.records import Outcome, Step, Suggestion
from tagjax.library.learning import features, places, search, suggesting, supervision
from tagjax.library.review.photos import Photos
from tagjax.library.review.ranker import Ranker, Ranking
from tagjax.reports.wording import counted

_COMMANDS_ONLY = ("undone", "removed")  # Kinds of step.
_BACKUP_SECONDS, _RETRY_SECONDS = 300, 10
# While a page is open and nobody is answering, the files are read again after so many seconds, or
# after so many times as long as reading them takes.
_RESCAN_SECONDS, _RESCAN_RATIO = 3, 20
_UNRANKED = Ranking()


class _Sent(msgspec.Struct):
    """A step as a page sends it."""

    id: str
    kind: str
    ids: tuple[int, ...] = ()
    images: tuple[str, ...] = ()  # Names in place of ids, in version 1 of the browser's storage.
    tags: tuple[str, ...] = ()
    refs: tuple[str, ...] = ()
    if_open: bool = False  # It is only for the pairs that have no answer yet, in any tab.


class Stored(NamedTuple):
    """What the last `suggest` left in the catalogue."""

    outcome: Outcome
    rankings: dict[str, Ranking]  # By tag key.
    tags: list[str]  # Those that it suggested.
    doubts: list[Suggestion]


@dataclasses.dataclass(frozen=True, eq=False)
class Snapshot:
    """The answers and the files at one moment."""

    version: str
    last: int  # The number of the last step that it knows.
    library: Library  # Its state takes in later answers too, so copy a part to loop over it.
    photos: Photos
    stored: Stored
    known: supervision.Supervision
    unlearnt: dict[str, str]  # By key, the tags that have no column, such as --ignore_tags names.
    parts: dict[str, list[str]]  # `State.parts`.
    pending: int  # The accepted tags that are not in the files.

    @property
    def learns(self) -> bool:
        """Whether answers change the suggestions, as they do not with another library's model."""
        return _learns(self.library)


class Session:
    """A library, opened for review. It keeps nothing that is not on the disk, and is thread-safe.

    Attributes:
        problem: Why the library could not be read again or embedded, if so.
        looked_at: When a page last asked for anything.
    """

    def __init__(self, library: Library):
        self.catalogue, self.ranker, self.problem = library.catalogue, Ranker(), ""
        self.key, self.looked_at = self.catalogue.facts().key, 0.0
        self._lock, self._reading = threading.RLock(), threading.Lock()
        self._backed_up = self._answered = time.monotonic()
        self._wake, self._is_stopped = threading.Event(), False
        self._scored = _identities(library)
        self._publish(library, *_load(library))

    def close(self) -> None:
        """Ends `watch` and the ranker's thread, after the calls that they are in."""
        self._is_stopped = True
        self._wake.set()
        self.ranker.stop()

    @property
    def library(self) -> Library:
        """As it was last read. Unlike `snapshot`, this never waits."""
        return self._now.library

    def snapshot(self) -> Snapshot:
        """The current state, with whatever other tabs and commands have answered."""
        with self._lock:
            now, (edition, last) = self._now, self.catalogue.revision()
            if edition != now.library.revision[0]:
                self.look_again()
            if last != now.last and not self._take(self.catalogue.steps(now.last, last), last):
                self._publish(now.library, now.photos, now.stored)
            return self._now

    def ranking(self, now: Snapshot, key: str) -> Ranking:
        """A tag's latest ranking. What is stored counts until the model has one, and for places."""
        is_learnt = now.learns and key in now.known.columns
        learnt = self.ranker.rankings.get(key) if is_learnt else None
        found = [learnt] if learnt else []
        for part in (key, *now.parts.get(key, ())):
            if (stored := now.stored.rankings.get(part)) and not learnt:
                found.append(stored)
            elif stored and is_place(now.library, part):
                found.append(
                    Ranking(*(x[stored.confidences >= places.CONFIDENCE] for x in stored[:2]))
                )
        if len(found) < 2:
            return found[0] if found else _UNRANKED
        ids, confidences = (np.concatenate([x[field] for x in found]) for field in (0, 1))
        order = np.argsort(-confidences, kind="stable")
        order = order[np.sort(np.unique(ids[order], return_index=True)[1])]
        return Ranking(ids[order], confidences[order], found[0].questions)

    def look_again(self) -> None:
        """Has the files read again soon, as when the owner comes back from another program."""
        self._wake.set()

    def watch(self) -> None:
        """Until `close`, follows the files and other commands, embeds the rest, and backs up."""
        scanned, pause = time.monotonic(), float(_RESCAN_SECONDS)
        while True:
            is_asked = self._wake.wait(_RETRY_SECONDS if self.problem else 1)
            self._wake.clear()
            if self._is_stopped:
                return
            started = time.monotonic()
            is_idle = self.looked_at > scanned and started > max(scanned, self._answered) + pause
            try:
                if is_asked or is_idle or self.problem or self._is_behind():
                    library, scanned = self.rescan(), time.monotonic()
                    pause = max(_RESCAN_SECONDS, _RESCAN_RATIO * (scanned - started))
                    self._follow(library)
                    self.problem = ""
                if self._answered > self._backed_up < started - _BACKUP_SECONDS:
                    self._backed_up = started
                    self.catalogue.back_up()
            except Exception as error:  # Such as an unplugged disk. Answers are still saved.
                scanned, self.problem = time.monotonic(), f"The photos cannot be followed: {error}"
                warnings.warn(self.problem, stacklevel=1)

    def rescan(self) -> Library:
        """Reads the files' tags again, under the flags that the catalogue has now."""
        with self._reading:
            was, settings = self._now.library, self.catalogue.facts().settings
            library = dataclasses.replace(was, settings=settings).again()
            seen = [(x.images, x.revision[0], x.settings) for x in (was, library)]
            with self._lock:
                if seen[0] != seen[1]:
                    photos = dataclasses.replace(self._now.photos, library=library)
                    self._publish(library, photos, self._now.stored)
            return library

    def save(self, sent: object) -> tuple[int, list[str]]:
        """Adds a page's step. Returns a `Snapshot.last` that knows it, and any warnings."""
        with self._lock:
            now = self.snapshot()
            try:
                step, lost = _as_step(msgspec.convert(sent, _Sent), now)
                msgspec.json.encode(step)
            except (ValueError, msgspec.MsgspecError) as error:
                raise InputError(f"An answer was not saved, as {error}.") from error
            self.catalogue.add_steps([step])
        self._answered = time.monotonic()
        return self.catalogue.revision()[1], lost + _warnings(step, now)

    def _publish(self, library: Library, photos: Photos, stored: Stored) -> None:
        with self._lock:
            library = library.with_steps()
            suggested, learns = stored.tags, _learns(library)
            known = supervision.build(library, photos.embedded.images, () if learns else suggested)
            from_gps = (x for x in suggested if is_place(library, x))
            names = tag_lists.without_leaves([*library.collection.vocabulary, *from_gps])
            keys = {library.state.key(name): library.spelt(name) for name in names}
            unlearnt = {key: name for key, name in keys.items() if key not in known.columns}
            pending = len(library.accepted(library.in_files))
            fields = library, photos, stored, known, unlearnt, library.state.parts(), pending
            self._set(Snapshot("", library.revision[1], *fields))

    def _take(self, steps: list[Step], last: int) -> bool:
        """Makes the next snapshot, if it can at a cost that the earlier answers do not raise."""
        now, library = self._now, self._now.library
        if any(step.kind not in (*state.PAIR_KINDS, *state.IMAGE_KINDS) for step in steps):
            return False
        key = library.state.key
        pairs = {x for step in steps for x in zip(step.images, map(key, step.tags), strict=False)}
        pending = now.pending - len(library.accepted(library.in_files, pairs))
        for step in steps:
            library.state.take(step)
        pending += len(library.accepted(library.in_files, pairs))
        learnt = (pair for pair in pairs if pair[1] not in now.unlearnt)
        if not (known := now.known.with_answers(learnt, library.state)):
            return False
        if ids := [x for step in steps if step.kind in state.IMAGE_KINDS for x in step.images]:
            known = dataclasses.replace(known, finished=known.finished.copy())
            for image in now.photos.shown.keys() & ids:
                known.finished[known.rows[image]] = image in library.state.finished
        self._set(dataclasses.replace(now, last=last, known=known, pending=pending))
        return True

    def _set(self, now: Snapshot) -> None:
        self._now = now = dataclasses.replace(now, version=uuid.uuid4().hex[:12])
        if now.learns:
            self.ranker.follow(now.photos, now.known)

    def _is_behind(self) -> bool:
        outcome = self.catalogue.facts().outcome
        return outcome != self._now.stored.outcome or outcome.waiting > 0

    def _follow(self, library: Library) -> None:
        if _identities(library) != self._scored or self.catalogue.facts().outcome.waiting:
            suggesting.advance(library)
            self._scored = _identities(library)
        if self._is_behind():
            photos, stored = _load(library, self._now)
            with self._lock:
                library = self._now.library  # An apply may have ended meanwhile.
                self._publish(library, dataclasses.replace(photos, library=library), stored)


def is_place(library: Library, tag: str) -> bool:
    """Whether --places may have suggested a tag."""
    return library.settings.places and places.is_one(collect.tag_key(tag))


def _learns(library: Library) -> bool:
    return not (library.settings.model or library.settings.learn_from)


def _identities(library: Library) -> list[tuple[int, bytes]]:
    return [(image.id, image.fingerprint) for image in library.images]


def _load(library: Library, earlier: Snapshot | None = None) -> tuple[Photos, Stored]:
    """The features that the last `suggest` used, and its results."""
    catalogue, learns = library.catalogue, _learns(library)
    outcome = catalogue.facts().outcome
    was = earlier and (earlier.stored.outcome.inputs, earlier.stored.outcome.waiting)
    if earlier and was == (outcome.inputs, outcome.waiting):
        photos = earlier.photos
    else:
        # With another library's model, the features are only for searching, so they are its own.
        settings = library.settings if learns else outcome.settings
        looks = features.uses_looks(settings.method) if learns else bool(settings.backbone)
        embedded = features.gather(library, settings, looks, has_context=learns, more=0)
        index = search.Index(embedded.features, settings.network, settings.weights_folder)
        photos = Photos(library, embedded, index)
    suggested = catalogue.suggestions()
    tags = list(dict.fromkeys(row.tag for row in suggested))
    return photos, Stored(outcome, _as_rankings(suggested), tags, catalogue.doubts())


def _as_rankings(suggested: Sequence[Suggestion]) -> dict[str, Ranking]:
    by_tag = collections.defaultdict(list)
    for image, tag, confidence in sorted(suggested, key=lambda row: -row.confidence):
        by_tag[collect.tag_key(tag)].append((image, confidence))
    return {key: Ranking(*map(np.array, zip(*x, strict=True))) for key, x in by_tag.items()}


def _as_step(sent: _Sent, now: Snapshot) -> tuple[Step, list[str]]:
    """A checked step, and a warning if it names images that the library has never had."""
    library, ids = now.library, list(sent.ids)
    if sent.kind in _COMMANDS_ONLY:
        raise ValueError("only a command may take that step")
    known: set[int] = {*ids} & now.photos.shown.keys()
    if sent.images or len(known) < len({*ids}):  # One may have gone since the page sent this.
        every = sorted(library.catalogue.images(), key=lambda image: image.is_present)
        names = {x: y for x, y, _ in library.catalogue.listed()} | {x.name: x.id for x in every}
        ids += (names.get(library.scope + name, names.get(name, -1)) for name in sent.images)
        known = {image.id for image in every}
    tags = state.checked_tags(sent.kind, ids, sent.tags)
    for tag in {*tags} if sent.kind == "new_tag" else ():
        if not all(level.strip() for level in tag.split("|")):
            raise ValueError(f"a level of the tag {tag!r} has no name")
    lost = sum(image not in known for image in ids)
    if sent.kind in state.PAIR_KINDS:
        closed = library.state.answers if sent.if_open else {}
        pairs = zip(ids, tags, strict=True)
        kept = [(x, y) for x, y in pairs if x in known and (x, library.state.key(y)) not in closed]
        ids, tags = [x for x, _ in kept], tuple(y for _, y in kept)
    step = Step(sent.id, sent.kind, tuple(x for x in ids if x in known), tags, sent.refs)
    return step, [f"An answer was about {counted(lost, 'photo')} that this library lacks."] * bool(
        lost
    )


def _warnings(step: Step, now: Snapshot) -> list[str]:
    ends = now.library.spellings.keys() - now.known.columns.keys() - now.unlearnt.keys()
    return [
        f"{tag!r} is not learnt, as it is the end of a longer tag."
        for tag in dict.fromkeys(step.tags)
        if step.kind in ("yes", "new_tag", "merge") and collect.tag_key(tag) in ends
    ]
