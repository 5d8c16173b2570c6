"""Which tags an `apply` is to add: those that were accepted, and no others unless it is told to."""

import unicodedata
from collections.abc import Callable, Iterable
from pathlib import Path

from tagjax.errors import InputError
from tagjax.io import collect
from tagjax.io.photos import folders
from tagjax.library import exports
from tagjax.library.catalogue.library import Library
from tagjax.library.catalogue.records import Added, Pair, Step, new_step
from tagjax.library.writing import decisions


def additions(library: Library, least: float | None, problems: list[str]) -> list[Added]:
    """The accepted tags that the files lack, and the unanswered suggestions from `least` up.

    A run that did not finish may have left a tag in only some of a photo's sidecars, and a table's
    tags are in files that are not its source. Those count as lacking.
    """
    partly = {(x.image, collect.tag_key(x.tag)) for x in library.journal if not x.is_finished}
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
        if kind == "no" and pair in library.in_files:
            problems.append(still_there(name, tag, pair in library.written))
    kinds = dict.fromkeys(kind for kind, _ in found.values())
    return [new_step(x, ((p[0], tag) for p, (y, tag) in found.items() if x == y)) for x in kinds]


def still_there(image: str, tag: str, was_applied: bool) -> str:
    """The warning for a no on a tag that is in the image's files."""
    remedy = "undo the apply that added it, or " if was_applied else ""
    return (
        f"{image} already has the rejected tag {tag!r}, and keeps it, as tagjax never removes a "
        f"tag; {remedy}remove it in your photo manager."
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
