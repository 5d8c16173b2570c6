"""Adding tags to a library's sidecars, to its JPEGs, or to a new table."""

import contextlib
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from msgspec.structs import replace

from tagjax.io import files
from tagjax.library import tag_lists
from tagjax.library.catalogue.library import Library
from tagjax.library.catalogue.records import Added, Step
from tagjax.library.writing import edits, journal, plan, tables
from tagjax.library.writing.journal import Report
from tagjax.reports.wording import counted

_FILES = {"xmp": "xmp sidecar", "txt": "txt sidecar", "jpeg": "JPEG"}
_VERBS = {"apply": ("add", "Added", "to"), "rename": ("rename", "Renamed", "in")}
_VERBS["remove"] = "remove", "Removed", "from"
_LIGHTROOM = re.compile(rb"Lightroom|camera-raw-settings")
_NOTHING = "No file was changed."
_SAMPLE, _HEAD = 30, 1 << 17


class Work(NamedTuple):
    """What one command is to do."""

    command: str
    rows: list[Added]  # The tags that the images gain and lose.
    renames: dict[int, edits.Renames]  # What becomes of the keywords in each image's files.
    steps: Sequence[Step] = ()  # They are taken with it, and undone with it.


class Options(NamedTuple):
    """Where a command writes, and whether."""

    # "xmp", "txt", "embedded", "csv" or "jsonl". By default, what the source keeps its tags in.
    to: str | None = None
    out: Path | None = None  # The folder for a table. By default it is the last --out.
    include_test: bool = False  # Whether a table's test images change too.
    dry_run: bool = False


def apply(
    library: Library,
    *,
    accepted: Path | None = None,
    least: float | None = None,
    sync: bool = False,
    **options: Any,
) -> Report:
    """Adds the accepted tags. A file that cannot be changed is a problem, and spoils no other.

    Args:
        library: Only the images in its scope are changed.
        accepted: A table of more answers, which are kept.
        least: The confidence from which unanswered suggestions are added too. By default none is.
        sync: Also carry a deletion in one of a photo's files over to the others.
        options: The fields of `Options`.
    """
    to, _, _, dry_run = chosen = Options(**options)
    problems, lines = list[str](), list[str]()
    with contextlib.nullcontext(library) if dry_run else journal.locked(library) as library:
        if accepted:
            steps = plan.steps_of(library, accepted, problems)
            library.catalogue.add_steps([] if dry_run else steps)
            library = library.with_steps(steps if dry_run else ())
            if not dry_run and (count := sum(len(x.images) for x in steps if x.kind == "no")):
                lines.append(f"Noted {counted(count, 'rejection')}, not to be suggested again.")
        work = Work("apply", plan.additions(library, least, problems), {})
        if is_for_photos := library.is_folder and not tables.kind_of(library, to):
            work.rows.extend(plan.copies(library, work.rows, to == "embedded", sync))
            work.renames.update(plan.deletions(library, to == "embedded") if sync else {})
        elif not library.is_folder and tables.kind_of(library, to):
            work.rows.extend(plan.rejected(library))
        done = carry_out(library, work, chosen)
    summary = done.lines
    if least is None and summary == [_NOTHING] and not done.unfinished:
        summary = [f"No accepted tag is waiting. {summary[0]}"]
        if rest := len(library.unanswered(library.in_files)):
            lines.append(
                f"Nobody has looked at {counted(rest, 'suggestion')}: answer them with `tagjax "
                "review`, or add them unseen with --min_confidence=C or --all."
            )
    if is_for_photos and not sync and (stale := len(library.out_of_step().stale)):
        lines.append(
            "A keyword that you deleted elsewhere is still in a sidecar of "
            f"{counted(stale, 'photo')}; `apply --sync` takes it out."
        )
    if is_for_photos and to is None and _needs_embedding(library, work.rows):
        lines.append(
            "This looks like Lightroom's library, and Lightroom ignores a JPEG's sidecar; "
            "`apply --to=embedded` writes the tags into the JPEGs, and can be undone."
        )
    return Report(summary + lines, problems + done.problems, done.unfinished)


def carry_out(library: Library, work: Work, options: Options) -> Report:
    """Writes the work, as one run. Unless it is a dry run, the library must be locked."""
    (to, out, include_test, dry_run), problems = options, list[str]()
    if kind := tables.kind_of(library, to):
        planned = tables.edits(library, kind, out, work.rows, include_test, problems)
        for edit in () if dry_run else planned:
            files.make_folder(edit.path.parent)
    else:
        planned = edits.of_photos(library, to, work.rows, work.renames, problems)
    outcome = journal.write(library, work.command, planned, dry_run)
    lines = _summary(work.command, outcome, planned, library.given_source, dry_run)
    if outcome.changed and not dry_run:
        start = f"{outcome.run} {library.catalogue.revision()[1]}"
        library.catalogue.add_steps(
            [replace(x, id=f"{start} {n}") for n, x in enumerate(work.steps)]
        )
        # Now, so that whatever changes in these files later is known for the owner's doing.
        after = library.again() if library.is_folder else library
        inside = len(work.renames.keys() & after.deleted_inside())
        if inside and work.command != "apply":
            lines.append(
                f"The old tag is overruled, but still inside {counted(inside, 'image')}; "
                f"`{work.command}` with --to=embedded changes a JPEG itself."
            )
    problems += outcome.refused + outcome.failed
    is_unfinished = bool(outcome.failed or (outcome.refused and not outcome.changed))
    return Report(lines, list(dict.fromkeys(problems)), is_unfinished)


def _summary(
    command: str, outcome: journal.Outcome, planned: list[edits.Edit], base: object, dry_run: bool
) -> list[str]:
    if not (changed := {path: rows for path, rows in outcome.changed.items() if rows}):
        return [_NOTHING]
    kind_of = {edit.path: edit.kind for edit in planned}
    kinds = [kind_of[path] for path in changed]
    lines = [journal.described(*x) for x in changed.items() if dry_run and kinds[0] in _FILES]
    places = [counted(kinds.count(kind), name) for kind, name in _FILES.items() if kind in kinds]
    where = (
        next(iter(changed)) if not (kinds[1:] and places) else f"{' and '.join(places)} in {base}"
    )

    def count(is_removal: bool) -> int:
        lists = (
            [x.tag for x in rows if (x.origin == "removed") == is_removal]
            for rows in changed.values()
        )
        return sum(map(len, map(tag_lists.without_leaves, lists) if places else lists))

    verb, past, preposition = _VERBS[command]
    tags = counted(count(command != "apply"), "tag")
    summary = f"{f'Would {verb}' if dry_run else past} {tags} {preposition} {where}"
    removed = command == "apply" and count(True)
    more = f", and {'take' if dry_run else 'took'} out {removed:,}" if removed else ""
    return [*lines, f"{summary}{more}."]


def _needs_embedding(library: Library, rows: Sequence[Added]) -> bool:
    """Whether JPEGs get tags, and Lightroom's catalogue is near or a sample has its marks."""
    root, images = Path(library.source), library.images
    if not any(edits.is_jpeg(library.in_scope[row.image].name) for row in rows):
        return False
    for folder in (root, root / "Lightroom", root.parent, root.parent / "Lightroom"):
        if any(folder.glob("*.lrcat")):
            return True
    for image in images[:: len(images) // _SAMPLE + 1]:
        for path in (root / image.name, (root / image.name).with_suffix(".xmp")):
            with contextlib.suppress(OSError), path.open("rb") as file:
                if _LIGHTROOM.search(file.read(_HEAD)):
                    return True
    return False
