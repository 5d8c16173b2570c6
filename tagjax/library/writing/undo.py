"""Taking back the last apply, rename or remove, from the journal."""

import collections
import contextlib
import os
from pathlib import Path

from tqdm import tqdm

from tagjax.errors import InputError
from tagjax.io import collect
from tagjax.library.catalogue.library import Library
from tagjax.library.catalogue.records import CHOSEN, Change, ChangeState, Run, new_step
from tagjax.library.writing import edits, journal, places, user_files
from tagjax.library.writing.journal import Report
from tagjax.reports.wording import counted

_Placed = tuple[Change, Path | None]


def undo(library: Library, dry_run: bool = False) -> Report:
    """Takes back the last run, as far as it is in the library's scope.

    It stays the last while one of its files cannot be written. A file that cannot be found is set
    aside instead, and a later undo reverts it if it comes back.
    """
    with contextlib.nullcontext(library) if dry_run else journal.locked(library) as library:
        run, left = _last(library)
        if not run:
            return Report(["There is nothing to undo."], [])
        # All of them first, so that damage stops it before any file has changed.
        earlier = {x.id: library.catalogue.earlier(x.name, x.before) for x, _ in left}
        if dry_run:
            lines = [journal.described(path, change.added) for change, path in left if path]
            return Report([*lines, f"Would revert {counted(len(lines), 'file')}."], [])
        if run.command == "apply":
            _withdraw(library, [change for change, _ in left])
        elif steps := library.catalogue.step_ids(f"{run.id} "):
            library.catalogue.remove_steps(steps)
        outcomes, problems = _revert_all(library, left, earlier)
        if library.is_folder:
            library.again()  # So that what changes later is known for the owner's doing.
    tables = [change.name for change, _ in left if change.image is None and change.added]
    lines = [
        f"Undoing the last {run.command} in {tables[0] if tables else library.root}.",
        f"Restored {counted(outcomes['restored'], 'file')}.",
    ]
    if edited := outcomes["edited"]:
        lines.append(f"Reverted only the tags in {counted(edited, 'file')} changed since.")
    if missing := outcomes["missing"]:
        problems.append(
            f"{counted(missing, 'file')} could not be found; undo reverts any that comes back."
        )
    if failed := outcomes["failed"]:
        problems.append(
            f"{counted(failed, 'file')} could not be undone; put that right, or move the file "
            "away, and undo again."
        )
    return Report(lines, problems, failed > 0)


def _last(library: Library) -> tuple[Run | None, list[_Placed]]:
    """The latest change first, but new files before all, which makes room on a full disk."""
    finder, scope = places.Finder(library), library.scope
    present = {image.id for image in library.images}
    for run in library.catalogue.runs():
        left = []
        for change in library.catalogue.changes([run.id])[::-1]:
            is_here = change.image not in present and change.name.startswith(scope)
            if change.state != "undone" and (is_here or change.image in library.in_scope):
                path = finder.place(change)
                if change.state != "set aside" or (path and os.path.lexists(path)):
                    left.append((change, path))
        if left:
            replaced = {change.name for change, _ in left if change.before is not None}
            return run, sorted(left, key=lambda each: each[0].name in replaced)
    return None, []


def _withdraw(library: Library, changes: list[Change]) -> None:
    """Ends what was accepted unseen, first, lest after a kill an apply write it again."""
    state = library.state
    pairs = {
        (image, collect.tag_key(tag)): (image, tag)
        for change in changes
        for image, tag, origin in change.added
        if origin in CHOSEN
        if (answer := state.answers.get((image, state.key(tag)))) and answer.kind == "bulk"
    }
    library.catalogue.add_steps([new_step("undone", pairs.values())] if pairs else [])


def _revert_all(
    library: Library, left: list[_Placed], earlier: dict[str, bytes | None]
) -> tuple[collections.Counter[str], list[str]]:
    outcomes, problems = collections.Counter[str](), []
    with tqdm(total=len(left), desc="Undoing", delay=2, leave=False, disable=None) as progress:
        for start in range(0, len(left), journal.BATCH):
            batch = left[start : start + journal.BATCH]
            # Marked first, lest after a kill their tags seem to have been deleted by hand.
            library.catalogue.mark({x.id: "undoing" for x, path in batch if path})
            states: dict[str, ChangeState] = {}
            for change, path in batch:
                try:
                    outcome = _revert(change, path, earlier[change.id]) if path else "missing"
                    states[change.id] = "set aside" if outcome == "missing" else "undone"
                    if outcome == "missing":
                        problems.append(f"Cannot find {path or f'{change.name} or its image'}.")
                except InputError as error:
                    outcome, states[change.id] = "failed", change.state
                    problems.append(str(error))
                outcomes[outcome] += 1
            library.catalogue.mark(states)
            progress.update(len(batch))
    return outcomes, problems


def _revert(change: Change, path: Path, saved: bytes | None) -> str:
    """Says how: "restored", "edited", "missing", or "" if nothing of the change was left."""
    if not path.parent.is_dir():  # Its disk may be unplugged.
        return "missing"
    user_files.remove_draft(path, change.id)
    earlier = places.earlier(change, saved, now := user_files.current(path))
    if places.is_made(change, now) and (earlier or change.kind != "jpeg"):
        user_files.replace(path, now, earlier, change.id)
        return "restored"
    if now == earlier:
        return ""
    if now is None:
        return "missing"
    if change.image is None:
        raise InputError(f"{path} has been changed.")
    if (edited := edits.reverse(change, path, now)) == now:
        return ""
    user_files.replace(path, now, edited, change.id)
    return "edited"
