"""Which tags an `apply` is to add: those that were accepted, and no others unless it is told to."""

import unicodedata
from collections.abc import Callable, Iterable
from pathlib import Path

from tagjax.errors import InputError
from tagjax.io import collect
from tagjax.io.photos import folders
from tagjax.library import exports
from tagjax.library.catalogue.library import Library
from tagjax.library.catalogue.records import Added, Pair, Said, Step, new_step
from tagjax.library.writing import decisions, edits


def additions(library: Library, least: float | None, problems: list[str]) -> list[Added]:
    """The accepted tags that the files lack, and the unanswered suggestions from `least` up.

    A run that did not finish may have left a tag in only some of a photo's sidecars, and a table's
    tags are in files that are not its source. Those count as lacking.
    """
    partly = {pair for pair, x in library.written.items() if not x.is_finished}
    there = library.merged(library.in_source - partly)
    found = [
        Added(image, library.spelt(tag), "person" if kind == "yes" else "bulk")
        for (image, _), (tag, kind) in library.accepted(there).items()
    ]
    if least is None:
        return found
    last = library.catalogue.facts().outcome
    later = library.catalogue.steps(last.revision[1]) if last.inputs else []
    if any(step.kind in ("yes", "no") for step in later):
        problems.append(
            "The suggestions are older than some answers; `tagjax suggest` learns them."
        )
    rest = (x for x in library.unanswered(there) if x.confidence >= least)
    return found + [Added(image, tag, "unattended") for image, tag, _ in rest]


def rejected(library: Library) -> list[Added]:
    """The tags of a table that have been answered with a no. Its copy is to lack them."""
    noes = ((x, y.tag) for x, y in library.state.answers.items() if y.kind == "no")
    there = ((pair[0], tag) for pair, tag in noes if pair in library.in_files)
    return [Added(image, tag, "removed") for image, tag in there if image in library.in_scope]


def copies(library: Library, rows: list[Added], is_embedded: bool, sync: bool) -> list[Added]:
    """The tags, besides `rows`, that one of a photo's files has or had, and the others are to get.

    Sidecars get those that a move lost and those that were added inside the image. JPEGs get those
    that tagjax wrote earlier, or with `sync` all the photo's.
    """
    lost, behind, _ = library.out_of_step()
    found = [(image, tag) for owed in (lost, behind) for image in owed for tag in owed[image]]
    written = {(x.image, collect.tag_key(x.tag)) for x in library.journal}
    for image in library.in_scope.values() if is_embedded else ():
        if edits.is_jpeg(image.name):
            inside = image.memory.files.get("." + image.name.rpartition(".")[2], Said())
            lacking = collect.lacking(inside.every, image.tags)
            found += (
                (image.id, x) for x in lacking if sync or (image.id, collect.tag_key(x)) in written
            )
    planned = {(x.image, collect.tag_key(x.tag)) for x in rows}
    return [Added(x, tag, "copied") for x, tag in found if (x, collect.tag_key(tag)) not in planned]


def deletions(library: Library, is_embedded: bool) -> dict[int, edits.Renames]:
    """The keywords that the owner has deleted from one file, and that another still has."""
    ids = {*library.out_of_step().stale, *(library.deleted_inside() if is_embedded else ())}
    deleted = {x: library.in_scope[x].memory.deleted for x in sorted(ids)}
    return {x: {collect.tag_key(each.tag): None for each in deleted[x]} for x in deleted}


def steps_of(library: Library, path: Path, problems: list[str]) -> list[Step]:
    """The answers in a table. Rows that cannot be used go into `problems`.

    A suggestions.csv is accepted in bulk, and overrules no answer. No table overrules the owner's
    deleting a tag that was applied, as it may be the same table.
    """
    state, spellings = library.state, library.spellings
    known = {*spellings, *(collect.tag_key(row.tag) for row in library.suggested)}
    rows, find = decisions.read(path, known), _image_finder(library, path.stat().st_mtime)
    if rows and all(find(row.image) is None for row in rows):
        raise InputError(f"{path} names no image of {library.given_source}.")
    found: dict[Pair, tuple[str, str]] = {}
    for name, tag, kind in rows:
        if (image := find(name)) is None:
            problems.append(f"{name} is in {path}, but is not an image of the source.")
            continue
        earlier = state.answers.get(pair := (image, state.key(tag)))
        kind = "bulk" if kind == "yes" and path.name == exports.SUGGESTIONS else kind
        if collect.tag_key(tag) not in known and _is_garbled(tag):
            problems.append(
                f"A spreadsheet seems to have spoilt the tag {tag!r}; save {path} as UTF-8."
            )
        elif kind in ("yes", "bulk") and earlier and earlier.kind == "removed":
            problems.append(
                f"{tag!r} was deleted from {name} after it was applied, and stays out; to have it "
                "back, accept it in `tagjax review` or add it in your photo manager."
            )
        elif not (earlier and earlier.kind == kind):
            found[pair] = kind, tag
        if kind == "no" and pair in library.in_files and library.is_folder:
            problems.append(still_there(name, tag, pair in library.written))
    kinds = dict.fromkeys(kind for kind, _ in found.values())
    return [new_step(x, ((p[0], tag) for p, (y, tag) in found.items() if x == y)) for x in kinds]


def still_there(image: str, tag: str, was_applied: bool) -> str:
    """The warning for a no on a tag that is in the image's files."""
    remedy = "undo the apply that added it, or " if was_applied else ""
    return (
        f"{image} already has the rejected tag {tag!r}, and keeps it; {remedy}use `tagjax remove`."
    )


def image_matcher(names: Iterable[str]) -> Callable[[str], str | None]:
    """From a name, as another system may have spelt it, to the one of `names` that it can mean."""

    def loose(name: str) -> str:
        name = unicodedata.normalize("NFC", name.strip()).replace("\\", "/")
        return folders.photo_key(name.removeprefix("./"))

    exact, near = set(names), dict[str, str | None]()
    for image in exact:
        near[loose(image)] = None if loose(image) in near else image
    # " a.jpg" may be an image beside "a.jpg", or that name with a stray space.
    return lambda name: next((n for n in (name, name.strip()) if n in exact), near.get(loose(name)))


def _image_finder(library: Library, saved: float) -> Callable[[str], int | None]:
    """A name means the image that was last exported under it before the table was `saved`."""
    ids = {image.name: image.id for image in library.in_scope.values()}
    ids |= {name: image for name, image, since in library.catalogue.listed() if since <= saved}
    ids = {x.removeprefix(library.scope): ids[x] for x in ids if x.startswith(library.scope)}
    match = image_matcher(ids)
    return lambda name: x if (x := ids.get(match(name) or "")) in library.in_scope else None


def _is_garbled(tag: str) -> bool:
    """Whether letters that an encoding lacks have become "?", or a formula its error."""
    return "?" in tag or "\ufffd" in tag or tag == "#VALUE!"
