"""Adding suggested tags to a collection, and taking them back."""

import contextlib
import functools
import unicodedata
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from tqdm import tqdm

from tagjax.errors import InputError, check_choice
from tagjax.io import (
    collect,
    files,
    folders,
    journal,
    json_tables,
    sidecars,
    sources,
    suggestions,
    tables,
    tag_files,
    xmp,
    xmp_edits,
)
from tagjax.io.json_tables import Tagged
from tagjax.types import Collection

_TABLES = {"csv": tables.encode, "jsonl": json_tables.encode}
_REMOVE = {"xmp": xmp_edits.remove, "txt": tag_files.remove}


class Report(NamedTuple):
    lines: list[str]  # For standard output.
    problems: list[str]  # For standard error.


class _Edit(NamedTuple):
    path: Path
    # The file's bytes, empty if it is new -> its new bytes, and the tags that they add.
    add: Callable[[bytes], tuple[bytes, list[str]]]


def apply(
    folder: Path, accepted: Path | None = None, to: str | None = None, dry_run: bool = False
) -> Report:
    """Adds the suggestions in `folder` to the sidecars of its source, or to a new table.

    A file that cannot be changed is a problem in the report, and the others are changed still.

    Args:
        folder: What `suggest` wrote.
        accepted: A review's rows, in place of all the suggestions. Its rejections are kept.
        to: "xmp", "txt", "csv" or "jsonl". By default, what the source keeps its tags in.
        dry_run: Say what would be added, and write nothing.
    """
    if to is not None:
        check_choice("value for --to", to, (*sidecars.KINDS, *_TABLES))
    source, problems = _find_source(folder), list[str]()
    with contextlib.nullcontext() if dry_run else journal.locked(folder, source):
        collection = sources.read(source)
        chosen, rejected = _choose(folder, accepted, collection, problems)
        kind, edits = _plan(folder, source, collection, chosen, rejected, to, problems)
        if not dry_run and rejected != suggestions.rejected(folder):
            suggestions.write_rejected(folder, rejected)
        added = _carry_out(folder, source, kind, edits, dry_run, problems)
    lines = [
        f"{path}: {', '.join(tags)}"
        for path, tags in added.items()
        if dry_run and kind not in _TABLES
    ]
    if added:
        where = str(*added) if len(added) == 1 else _count(len(added), f"{kind} sidecar")
        tags = _count(sum(map(len, added.values())), "tag")
        lines.append(f"{'Would add' if dry_run else 'Added'} {tags} to {where}.")
    return Report(lines or ["No file was changed."], list(dict.fromkeys(problems)))


def undo(folder: Path) -> Report:
    """Takes back the last apply. It stays the last for as long as some file resists."""
    source, problems = _find_source(folder), list[str]()
    with journal.locked(folder, source):
        if (log := journal.last(folder)) is None:
            return Report(["There is nothing to undo."], [])
        outcomes, failed = list[str](), 0
        for change, state in tqdm(log.to_undo(), "Undoing", delay=2, leave=False, unit="file"):
            try:
                outcomes.append(_take_back(_path(folder, source, change), change, state, problems))
                log.mark(change, "undone")
            except InputError as error:
                problems.append(str(error))
                failed += 1
        if failed:
            problems.append(
                f"{_count(failed, 'file')} could not be undone; put that right and undo again, "
                f"or delete {log.path} to keep the tags."
            )
        else:
            files.remove(log.path)
    lines = [f"Restored {_count(outcomes.count('restored'), 'file')}."]
    if edited := outcomes.count("edited"):
        lines.append(f"Took only the added tags out of {_count(edited, 'file')} changed since.")
    return Report(lines, problems)


def _find_source(folder: Path) -> Path | str:
    source = suggestions.source_of(folder)
    if isinstance(source, Path) and not source.exists():
        raise InputError(f"{source} is missing; if it has moved, edit {folder / 'source.json'}.")
    return source


def _choose(
    folder: Path, accepted: Path | None, collection: Collection, problems: list[str]
) -> tuple[Tagged, set[tuple[str, str]]]:
    """The tags to add, in the collection's own spelling, and all the rejections so far."""
    path = accepted or folder / suggestions.TABLE
    decisions, rejected = suggestions.read_decisions(path), suggestions.rejected(folder)
    find, spellings = _finder(collection.images), _spellings(collection)
    if decisions and not any(find(decision.image) for decision in decisions):
        raise InputError(f"{path} names no picture of {suggestions.source_of(folder)}.")
    chosen: dict[tuple[str, str], str] = {}
    for name, tag, is_accepted in decisions:
        key = collect.tag_key(tag)
        if not (image := find(name)):
            problems.append(f"{name} is in {path}, but is not a picture of the source.")
        elif key not in spellings and _is_garbled(tag):
            problems.append(
                f"A spreadsheet seems to have spoilt the tag {tag!r}; save {path} as UTF-8."
            )
        elif not is_accepted:
            rejected.add((image, key))
            chosen.pop((image, key), None)
        elif accepted or (image, key) not in rejected:
            rejected.discard((image, key))
            chosen[image, key] = spellings.setdefault(key, tag)
    tagged: Tagged = {}
    for (image, _), tag in chosen.items():
        tagged.setdefault(image, []).append(tag)
    return tagged, rejected


def _finder(images: tuple[str, ...]) -> Callable[[str], str | None]:
    """From a name, as another system may have spelt it, to the one image that it can mean."""

    def loose(name: str) -> str:
        name = unicodedata.normalize("NFC", name.strip()).replace("\\", "/")
        return folders.photo_key(name.removeprefix("./"))

    exact, near = set(images), dict[str, str | None]()
    for image in images:
        near[loose(image)] = None if loose(image) in near else image
    return lambda name: name if name in exact else near.get(loose(name))


def _spellings(collection: Collection) -> dict[str, str]:
    return {collect.tag_key(tag): tag for tag in collection.vocabulary}


def _is_garbled(tag: str) -> bool:
    """Whether letters that an encoding lacks have become "?", or a formula its error."""
    return "?" in tag.removesuffix("?") or "\ufffd" in tag or tag in ("?", "#NAME?", "#VALUE!")


def _plan(
    folder: Path,
    source: Path | str,
    collection: Collection,
    chosen: Tagged,
    rejected: set[tuple[str, str]],
    to: str | None,
    problems: list[str],
) -> tuple[str, list[_Edit]]:
    if to is None and not (isinstance(source, Path) and source.is_dir()):
        to = "jsonl" if str(source).lower().endswith(json_tables.SUFFIXES) else "csv"
    if to in _TABLES:
        path = folder / f"completed.{to}"
        if isinstance(source, Path) and path.resolve() == source.resolve():
            raise InputError(f"{path} is the source itself; suggest into another folder.")
        return to, [_Edit(path, functools.partial(_merge, path, to, collection, chosen))]
    photos = _photos(_root(source), collection.images)
    kind = to or _usual_kind(photos.values(), collection)
    naming, spellings, edits = sidecars.Naming(photos.values(), kind), _spellings(collection), []
    for image, tags in chosen.items():
        if (photo := photos.get(image)) is None:
            problems.append(f"There is no picture {_root(source) / image} to put a sidecar beside.")
            continue
        # Managers list the end of a path as a flat keyword too; so do we, where this one does.
        ends = [collect.tag_key(tag.rpartition("|")[2]) for tag in tags]
        flat = [spellings[end] for end in ends if end in spellings and (image, end) not in rejected]
        inherited = photo.keywords([])
        for path in naming.targets(photo):
            if kind == "xmp":
                add = functools.partial(
                    xmp_edits.add, name=path, tags=tags + flat, inherited=inherited
                )
            else:
                add = functools.partial(tag_files.add, name=path, tags=tags)
            edits.append(_Edit(path, add))
    return kind, edits


def _root(source: Path | str) -> Path:
    if isinstance(source, str):
        raise InputError(f"{source} is a benchmark, which has no sidecars; use --to=csv or jsonl.")
    return source if source.is_dir() else source.parent


def _photos(root: Path, images: tuple[str, ...]) -> dict[str, sidecars.Photo]:
    """The photo of each image that has a file."""

    @functools.cache
    def listed(folder: Path) -> dict[str, sidecars.Photo]:
        photos = sidecars.listing(folder)[0] if folder.is_dir() else []
        return {name: photo for photo in photos for name in photo.pictures}

    paths = {image: root / image for image in images}
    return {
        image: photo
        for image, path in paths.items()
        if (photo := listed(path.parent).get(path.name))
    }


def _usual_kind(photos: Iterable[sidecars.Photo], collection: Collection) -> str:
    """Text files if most of the tagged photos have their tags in one, and otherwise XMP."""
    in_text = sum(any(map(_holds_tags, (p.folder / n for n in p.named("txt")))) for p in photos)
    return "txt" if 2 * in_text > (collection.tags.sum(axis=1) > 0).sum() else "xmp"


def _holds_tags(path: Path) -> bool:
    try:
        return bool(tag_files.read(collect.read_file(path, tag_files.MAX_BYTES), path))
    except InputError:
        return False


def _merge(
    path: Path, kind: str, collection: Collection, chosen: Tagged, data: bytes
) -> tuple[bytes, list[str]]:
    """A table of the source's tags, those that earlier applies put in it, and the chosen ones."""
    earlier = tables.parse(data, path, []) if data else {}
    merged, added = {}, []
    for row, image in enumerate(collection.images):
        columns = collection.tags.indices[slice(*collection.tags.indptr[row : row + 2])]
        tags = [collection.vocabulary[column] for column in columns]
        tags += collect.lacking(tags, earlier.pop(image, ()))
        new = collect.lacking(tags, chosen.get(image, ()))
        merged[image] = tags + new
        added += new
    return data if data and not added else _TABLES[kind](merged | earlier), added


def _carry_out(
    folder: Path,
    source: Path | str,
    kind: str,
    edits: list[_Edit],
    dry_run: bool,
    problems: list[str],
) -> dict[Path, list[str]]:
    """The files that were changed, and the tags that each gained."""
    log, added = journal.begin(folder), {}
    for change in [] if dry_run else log.unsettled():
        path = _path(folder, source, change)
        journal.remove_draft(path, change)
        if change.made(journal.current(path)):
            log.mark(change, "done")
    try:
        for path, add in tqdm(edits, "Adding tags", delay=2, leave=False, unit="file"):
            try:
                before = journal.current(
                    path, collect.MAX_BYTES if kind in _TABLES else xmp.MAX_BYTES
                )
                after, tags = add(before or b"")
                if after == (before or b""):
                    continue
                journal.check_writable(path)
                if not dry_run:
                    base = folder if kind in _TABLES else _root(source)
                    name = path.relative_to(base) if path.is_relative_to(base) else path
                    log.write(path, kind, name.as_posix(), tags, before, after)
                added[path] = tags
            except journal.StoppedError:
                raise
            except InputError as error:
                problems.append(f"Skipped: {error}")
    except journal.StoppedError as error:
        raise InputError(
            f"{str(error).rstrip('.')}; stopped after {_count(len(added), 'file')}, all whole, so "
            "apply again to go on, or undo."
        ) from error
    if not dry_run:
        log.finish()
    return added


def _path(folder: Path, source: Path | str, change: journal.Change) -> Path:
    return (folder if change.kind in _TABLES else _root(source)) / change.name


def _take_back(path: Path, change: journal.Change, state: str | None, problems: list[str]) -> str:
    """Says how: "restored", "edited", or "" if there was nothing to do."""
    if not path.parent.is_dir():  # Its disk may be unplugged.
        raise InputError(f"The folder {path.parent} is missing.")
    journal.remove_draft(path, change)
    now = journal.current(path)
    if change.made(now):
        journal.replace(path, now, change.earlier, change)
        return "restored"
    if state != "done" or now == change.earlier:  # If the tags are there, someone else added them.
        return ""
    if now is None or change.kind in _TABLES:
        fate = "moved or deleted" if now is None else "changed"
        problems.append(f"{path} has been {fate} since, and is left so.")
        return ""
    if (edited := _REMOVE[change.kind](now, path, change.tags)) == now:
        return ""
    journal.replace(path, now, edited, change)
    return "edited"


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
