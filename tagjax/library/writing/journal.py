"""Carrying out edits so that each can be taken back, in batches that wait for the disk together.

A change is in the catalogue, with the bytes that it replaces, before its file is touched, and the
file is then replaced in one step. If a kill leaves a change "planned", its file's bytes tell.
"""

import contextlib
import functools
import hashlib
import os
import time
import uuid
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import filelock
from tqdm import tqdm

from tagjax.errors import InputError
from tagjax.io import collect, files
from tagjax.io.photos import passed_over
from tagjax.library.catalogue.database import StorageError
from tagjax.library.catalogue.library import Library
from tagjax.library.catalogue.records import Added, Change, ChangeState, Run
from tagjax.library.catalogue.store import Catalogue
from tagjax.library.writing import edits, places, user_files
from tagjax.library.writing.edits import Edit
from tagjax.library.writing.user_files import Draft, StoppedError, Target
from tagjax.reports.wording import counted

BATCH = 100  # Files that are open at once. macOS allows a process 256.
_BATCH_BYTES = 64 << 20  # Of the files in a batch, which are held in memory.
_SYNCS = 8  # At once. A file system commits them together, and a share overlaps their round trips.


class Report(NamedTuple):
    """What a command that writes did, for the user to read."""

    lines: list[str]  # For standard output.
    problems: list[str]  # For standard error.
    unfinished: bool = False  # Some file could not be changed, and it is worth running again.


class Outcome(NamedTuple):
    """What became of the edits."""

    run: str
    changed: dict[Path, Sequence[Added]]  # The files, and the tags that each gained and lost.
    refused: list[str]  # Why each file that cannot take its tags was skipped.
    failed: list[str]  # Why each other file could not be written.


class _Ready(NamedTuple):
    path: Path
    change: Change
    draft: Draft


@contextlib.contextmanager
def locked(library: Library) -> Iterator[Library]:
    """Keeps out other commands that write, and settles any that a kill has left half done."""
    catalogue = library.catalogue
    try:
        lock = filelock.FileLock(f"{catalogue.path}.lock", timeout=0).acquire()
    except filelock.Timeout as error:
        raise InputError(f"Another command is at work on {library.source}; wait for it.") from error
    with lock:
        if catalogue.revision()[0] != library.revision[0]:
            library = library.again()
        catalogue.mark(settled := _settle(library))
        yield library.again() if settled else library.with_steps()


def write(library: Library, command: str, planned: list[Edit], dry_run: bool) -> Outcome:
    """Carries out the edits, as one run. That of the same command, if it was cut short, goes on."""
    catalogue, bundle_around = library.catalogue, functools.cache(passed_over.bundle_around)
    prefix, run = str(library.root).rstrip(os.sep) + os.sep, _begin(catalogue, command)
    outcome = Outcome(run.id, {}, [], [])

    def prepare(edit: Edit, target: Target) -> Iterator[_Ready]:
        if edit.image and (bundle := bundle_around(target.folder)):
            raise InputError(
                f"{bundle} belongs to a photo manager; export the photos, or use --to=csv."
            )
        limit = edits.MAX_BYTES.get(edit.kind, collect.MAX_BYTES)
        before = user_files.current(edit.path, limit)
        after, added = edit.add(before or b"")
        if len(after) > limit:
            raise InputError(f"{edit.path} would pass the limit of {limit >> 20} MiB.")
        # A file may overrule another as it is. That goes in the journal too.
        if after == (before or b"") and not added:
            return
        file: tuple[str, int | None, str] = str(edit.path), None, ""
        if edit.image:
            name = str(edit.path).removeprefix(prefix).replace(os.sep, "/")
            file = name, edit.image.id, edit.image.name
        packed = None if before is None else places.packed(edit.kind, before, after)
        digest = hashlib.sha256(after).hexdigest()
        change = Change(
            uuid.uuid4().hex, run.id, edit.kind, *file, packed, digest, added=tuple(added)
        )
        with skipping(outcome.failed):
            user_files.check_writable(target)
            yield _Ready(edit.path, change, Draft(target, before, after, change.id))

    shown = tqdm(planned, "Writing tags", delay=2, leave=False, disable=None, unit="file")
    try:
        for batch in _batches(shown):
            ready: list[_Ready] = []
            for edit, target in batch:
                with skipping(outcome.refused):
                    ready += prepare(edit, target)
            if dry_run:
                outcome.changed.update((x.path, x.change.added) for x in ready)
            elif ready:
                _make(catalogue, run, ready, outcome)
    except (StoppedError, StorageError) as error:
        raise InputError(
            f"{str(error).rstrip('.')}; stopped after {counted(len(outcome.changed), 'file')}, all "
            f"whole, so {command} again to go on, or undo."
        ) from error
    if not dry_run and any(x.id == run.id for x in catalogue.runs()):
        is_partial = outcome.failed or outcome.refused
        with catalogue.transaction():
            catalogue.put_run(run._replace(state="partial" if is_partial else "finished"))
            catalogue.next_edition()
    return outcome


@contextlib.contextmanager
def skipping(problems: list[str]) -> Iterator[None]:
    """Turns the failure of one file into a problem."""
    try:
        yield
    except (StoppedError, StorageError):
        raise
    except InputError as error:
        problems.append(f"Skipped: {error}")


def described(path: Path, rows: Iterable[Added]) -> str:
    """A dry run's line for one file, with a minus before the tags that go."""
    tags = dict.fromkeys("-" * (row.origin == "removed") + row.tag for row in rows)
    return f"{path}: {', '.join(tags)}"


def _begin(catalogue: Catalogue, command: str) -> Run:
    last = next(iter(catalogue.runs()), Run("", 0, "finished"))
    if (last.state, last.command) == ("running", command):  # So that one undo takes back both.
        return last
    return Run(uuid.uuid4().hex, max(time.time(), last.time), "running", command)


def _settle(library: Library) -> dict[str, ChangeState]:
    """What became of the changes that a kill interrupted. One whose image is away must wait."""
    ids = {x.change for x in library.journal if x.state in ("planned", "undoing")}
    finder, states = places.Finder(library), dict[str, ChangeState]()
    for change in library.catalogue.changes(ids=ids):
        with contextlib.suppress(InputError):
            if path := finder.place(change):
                user_files.remove_draft(path, change.id)
                saved = library.catalogue.earlier(change.name, change.before)
                if places.is_made(change, now := user_files.current(path)):
                    states[change.id] = "done"
                elif change.state == "planned" or now == places.earlier(change, saved, now):
                    states[change.id] = "undone"
    return states


def _batches(planned: Iterable[Edit]) -> Iterator[list[tuple[Edit, Target]]]:
    """A file that two images share is edited again only after its first edit is written."""
    batch: dict[str, tuple[Edit, Target]] = {}
    real_folder, size = functools.cache(os.path.realpath), 0
    for edit in planned:
        target = user_files.locate(edit.path, real_folder)
        if target.real in batch or len(batch) == BATCH or size > _BATCH_BYTES:
            yield list(batch.values())
            batch, size = {}, 0
            real_folder.cache_clear()
        batch[target.real] = edit, target
        with contextlib.suppress(OSError):
            size += edit.path.stat().st_size if edit.kind == "jpeg" else 0
    yield list(batch.values())


def _make(catalogue: Catalogue, run: Run, ready: list[_Ready], outcome: Outcome) -> None:
    """No file is replaced before both its change and its draft are on the disk."""
    with catalogue.transaction():
        catalogue.put_run(run)
        catalogue.add_changes([x.change for x in ready])
        catalogue.next_edition()
    states: dict[str, ChangeState] = {x.change.id: "undone" for x in ready}
    try:
        written = []
        for each in ready:
            with skipping(outcome.failed):
                each.draft.write()
                written.append(each)
        with ThreadPoolExecutor(_SYNCS) as pool:
            syncs = [pool.submit(x.draft.sync) for x in written]
        for (path, change, draft), sync in zip(written, syncs, strict=True):
            states[change.id] = "planned"  # As it stays if Ctrl-C lands here.
            with skipping(outcome.failed):
                sync.result()
                draft.commit()
                states[change.id], outcome.changed[path] = "done", change.added
        for folder in {x.path.parent for x in written}:
            files.sync_folder(folder)
    finally:
        for each in ready:
            each.draft.discard()
        catalogue.mark(states)
