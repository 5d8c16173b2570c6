"""Applying changes to a table: a copy of the source in its own form, and a list of the changes."""

import csv
import functools
import hashlib
import io
from collections.abc import Sequence
from pathlib import Path

from tagjax.errors import InputError
from tagjax.io import collect, texts
from tagjax.io.tables import writing
from tagjax.io.tables.spreadsheets import from_text
from tagjax.library.catalogue.library import Library
from tagjax.library.catalogue.records import Added, Pair
from tagjax.library.writing.edits import Edit
from tagjax.reports.wording import counted


def kind_of(library: Library, to: str | None) -> str | None:
    """The suffix of the table that `--to` asks for, without its dot. None if it is no table."""
    if to is None and not library.is_folder:
        return (library.source.suffix[1:] if isinstance(library.source, Path) else "") or "csv"
    return to if to in ("csv", "jsonl") else None


def edits(
    library: Library,
    kind: str,
    out: Path | None,
    changes: Sequence[Added],
    include_test: bool,
    problems: list[str],
) -> list[Edit]:
    """The edits of the table and of its list. Both have what earlier runs changed, and `changes`.

    Where `kind` is not the source's, the table has just the images, their tags and their split.
    """
    listing = writing.change_list_path(path := _path(library, kind, out))
    earlier = [x for x in library.journal if x.table == str(path) and x.state == "done"]
    names = {image.id: image.name for image in library.images}
    rows = [Added(*x[:3]) for x in earlier if x.image in names] if path.exists() else []
    if (held := library.tested) and not include_test:
        if left := sum(x.image in held for x in changes):
            problems.append(
                f"Left out {counted(left, 'change')} to the test split; --include_test makes them."
            )
        changes = [x for x in changes if x.image not in held]
    if not (new := _effective(library.in_source, [*rows, *changes], len(rows))):
        return []
    rows += new
    ours = {x.after for x in library.catalogue.changes(ids={x.change for x in earlier})}

    is_own = library.root and kind == kind_of(library, None)
    contents = library.collection.contents() if is_own and library.collection.contents else None

    @functools.cache
    def table() -> bytes:
        if path.exists() and hashlib.sha256(collect.read_file(path)).hexdigest() not in ours:
            raise InputError(f"{path} is not as tagjax wrote it; move it away.")
        listed = [writing.Change(names[x.image], x.tag, x.origin != "removed") for x in rows]
        if contents:
            return writing.rewritten(contents, listed)
        return writing.plain(library.collection, listed, f".{kind}")

    def change_list(data: bytes) -> tuple[bytes, list[Added]]:
        table()  # There is no list without it.
        ids, before = contents.ids if contents else {}, _confidences(data, listing)
        stored = (*library.suggested, *library.catalogue.doubts())
        now = {(x.image, collect.tag_key(x.tag)): x.confidence for x in stored}
        listed = []
        for pair, (image, tag, origin) in {
            (x.image, collect.tag_key(x.tag)): x for x in rows
        }.items():
            if (is_added := origin != "removed") != (pair in library.in_source):
                name, by = names[image], origin if origin in ("bulk", "unattended") else "person"
                confidence = before.get((ids.get(name, name), pair[1]), now.get(pair))
                listed.append(writing.Change(name, tag, is_added, confidence, by))
        return writing.change_list(listed, ids), []

    return [Edit(path, lambda _: (table(), new)), Edit(listing, change_list)]


def _effective(in_source: set[Pair], rows: Sequence[Added], first: int) -> list[Added]:
    """Those of `rows`, from the `first` on, that change anything when they are made in turn."""
    now, found = dict[Pair, bool](), []
    for place, row in enumerate(rows):
        pair, is_added = (row.image, collect.tag_key(row.tag)), row.origin != "removed"
        if now.get(pair, pair in in_source) != is_added and place >= first:
            found.append(row)
        now[pair] = is_added
    return found


def _confidences(data: bytes, path: Path) -> dict[tuple[str, str], float]:
    """Those of an earlier list, as the suggestions that they came from are gone."""
    try:
        rows = csv.DictReader(io.StringIO(texts.read(data, path), newline=""), restval="")
        return {
            (from_text(x["image"]), collect.tag_key(from_text(x["tag"]))): float(x["confidence"])
            for x in rows
            if x["change"] and x["confidence"]
        }
    except (KeyError, ValueError, csv.Error) as error:
        raise InputError(f"{path} is not as tagjax wrote it; move it away.") from error


def _path(library: Library, kind: str, out: Path | None) -> Path:
    """In DIR if there is one, or else beside the source's table, or else in the current folder."""
    source = Path(library.source)
    if folder := out or library.catalogue.facts().exports:
        path = Path(folder).resolve() / f"completed.{kind}"
    else:
        beside = source.parent if library.root and not library.is_folder else Path.cwd()
        path = beside / f"{source.stem.replace(':', '_')}.completed.{kind}"
    if source.resolve() in (path.resolve(), writing.change_list_path(path).resolve()):
        raise InputError(f"{path} is the source itself; choose another --out.")
    return path
