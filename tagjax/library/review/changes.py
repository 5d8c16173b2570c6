"""The page's changes to the files. Each is listed first, and made only if that list holds."""

import collections
import hashlib
from collections.abc import Callable
from typing import Any

from tagjax.errors import InputError
from tagjax.library.review.session import Session
from tagjax.library.writing import apply, journal, undo

ACTIONS: dict[str, Callable[..., journal.Report]] = {"apply": apply.apply, "undo": undo.undo}


def preview(session: Session, action: str) -> dict[str, Any]:
    """What one of the `ACTIONS` would change, with a digest that `perform` must be given."""
    library = session.rescan()
    report = ACTIONS[action](library, dry_run=True)
    accepted = library.accepted(library.in_files) if action == "apply" else {}
    digest = hashlib.sha256(ascii((report.lines, list(accepted))).encode()).hexdigest()
    counts = collections.Counter(answer.tag for answer in accepted.values()).most_common()
    return {"lines": report.lines, "problems": report.problems, "tags": counts, "digest": digest}


def perform(session: Session, action: str, digest: object) -> dict[str, Any]:
    """Makes the change, if it is still just what the page showed."""
    if preview(session, action)["digest"] != digest:
        raise InputError("Something has changed since this list was made; look at it again.")
    try:
        report = ACTIONS[action](session.snapshot().library)
    finally:
        session.rescan()
        session.catalogue.back_up()
    return {"lines": report.lines, "problems": report.problems, "tags": [], "digest": ""}
