"""The page's changes to the files. Each is listed first, and made only if that list holds."""

import collections
import functools
import hashlib
import os
from collections.abc import Callable
from typing import Any

from tagjax.errors import InputError
from tagjax.library.catalogue.library import Library
from tagjax.library.catalogue.records import Pair
from tagjax.library.review.session import Session
from tagjax.library.writing import apply, journal, undo, upkeep


def rejected(library: Library) -> list[Pair]:
    """The tags that the files have, and that the owner has said do not fit."""
    noes = (pair for pair, answer in library.state.answers.copy().items() if answer.kind == "no")
    return [pair for pair in noes if pair in library.in_files and pair[0] in library.in_scope]


def unwritten_merges(library: Library) -> dict[str, str]:
    """The merged tags that the files in scope still have, and what each was merged into."""
    merges, spellings = library.state.merges, library.spellings
    there = {key for image, key in library.in_source if key in merges and image in library.in_scope}
    return {spellings[key]: library.spelt(key) for key in sorted(there)}


def _remove(library: Library, dry_run: bool) -> journal.Report:
    """It takes each spelling of a merged tag."""
    pairs, state = set(rejected(library)), library.state
    found = sorted(x for x in library.in_source if (x[0], state.key(x[1])) in pairs)
    return upkeep.remove(library, found, dry_run=dry_run)


ACTIONS: dict[str, Callable[..., journal.Report]] = {
    "apply": apply.apply,
    "sync": functools.partial(apply.apply, sync=True),
    "rename": lambda x, dry_run: upkeep.rename(x, unwritten_merges(x), dry_run=dry_run),
    "remove": _remove,
    "undo": undo.undo,
}


def preview(session: Session, action: str) -> dict[str, Any]:
    """What one of the `ACTIONS` would change, with a digest that `perform` must be given."""
    library = session.rescan()
    report = ACTIONS[action](library, dry_run=True)
    accepted = library.accepted(library.in_files) if action in ("apply", "sync") else {}
    digest = hashlib.sha256(ascii((report.lines, list(accepted))).encode()).hexdigest()
    counts = collections.Counter(answer.tag for answer in accepted.values()).most_common()
    return _as_json(library, report) | {"tags": counts, "digest": digest}


def perform(session: Session, action: str, digest: object) -> dict[str, Any]:
    """Makes the change, if it is still just what the page showed."""
    if preview(session, action)["digest"] != digest:
        raise InputError("Something has changed since this list was made; look at it again.")
    library = session.snapshot().library
    try:
        return _as_json(library, ACTIONS[action](library, dry_run=False))
    finally:
        session.rescan()
        session.catalogue.back_up()


def _as_json(library: Library, report: journal.Report) -> dict[str, Any]:
    """The lines that are about one file each are set apart from the rest."""
    root = f"{library.root}{os.sep}"
    return {
        "files": [line.removeprefix(root) for line in report.lines if line.startswith(root)],
        "lines": [line for line in report.lines if not line.startswith(root)],
        "problems": report.problems,
    }
