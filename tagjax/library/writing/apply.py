"""Adding tags to a library's sidecars, or to a new table."""

import contextlib
from pathlib import Path

from tagjax.io import files
from tagjax.library import tag_lists
from tagjax.library.catalogue.library import Library
from tagjax.library.writing import edits, journal, plan, tables
from tagjax.library.writing.journal import Report
from tagjax.reports.wording import counted


def apply(
    library: Library,
    *,
    accepted: Path | None = None,
    least: float | None = None,
    to: str | None = None,
    out: Path | None = None,
    include_test: bool = False,
    dry_run: bool = False,
) -> Report:
    """Adds the accepted tags. A file that cannot be changed is a problem, and spoils no other.

    Args:
        library: Only the images in its scope are changed.
        accepted: A table of more answers, which are kept.
        least: The confidence from which unanswered suggestions are added too. By default none is.
        to: "xmp", "txt", "csv" or "jsonl". By default, what the source keeps its tags in.
        out: The folder for a table. By default it is the last --out.
        include_test: Change a table's test images too.
        dry_run: Say what would be added, and write nothing.
    """
    problems, lines = list[str](), list[str]()
    with contextlib.nullcontext(library) if dry_run else journal.locked(library) as library:
        if accepted:
            steps = plan.steps_of(library, accepted, problems)
            library.catalogue.add_steps([] if dry_run else steps)
            library = library.with_steps(steps if dry_run else ())
            if not dry_run and (count := sum(len(x.images) for x in steps if x.kind == "no")):
                lines.append(f"Noted {counted(count, 'rejection')}, not to be suggested again.")
        additions = plan.additions(library, least, problems)
        if kind := tables.kind_of(library, to):
            planned = tables.edits(library, kind, out, additions, include_test, problems)
            if planned and not dry_run:
                files.make_folder(planned[0].path.parent)
        else:
            kind, planned = edits.of_sidecars(library, to, additions, problems)
        outcome = journal.write(library, kind, planned, dry_run)
    problems += outcome.refused + outcome.failed
    is_unfinished = bool(outcome.failed or (outcome.refused and not outcome.added))
    summary = _summary(outcome.added, library.given_source, kind, dry_run)
    if least is None and not outcome.added and not is_unfinished:
        summary = [f"No accepted tag is waiting. {summary[0]}"]
        if rest := len(library.unanswered(library.in_files)):
            lines.append(
                f"Nobody has looked at {counted(rest, 'suggestion')}: answer them with `tagjax "
                "review`, or add them unseen with --min_confidence=C or --all."
            )
    return Report(summary + lines, list(dict.fromkeys(problems)), is_unfinished)


def _summary(added: dict[Path, list[str]], base: object, kind: str, dry_run: bool) -> list[str]:
    if not (added := {path: tags for path, tags in added.items() if tags}):
        return ["No file was changed."]
    lines = []
    if kind in edits.MAX_BYTES:
        lines = [f"{path}: {', '.join(tags)}" for path, tags in added.items() if dry_run]
        added = {path: tag_lists.without_leaves(tags) for path, tags in added.items()}
    where = (
        str(*added) if len(added) == 1 else f"{counted(len(added), f'{kind} sidecar')} in {base}"
    )
    tags = counted(sum(map(len, added.values())), "tag")
    return [*lines, f"{'Would add' if dry_run else 'Added'} {tags} to {where}."]
