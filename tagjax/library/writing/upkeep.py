"""Renaming and removing tags in a library's files."""

import collections
import contextlib
import difflib
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from tagjax.errors import InputError
from tagjax.io.collect import lacking, tag_key, tidy
from tagjax.io.photos import xmp
from tagjax.library import tag_lists
from tagjax.library.catalogue.library import Library
from tagjax.library.catalogue.records import Added, Image, Origin, Step
from tagjax.library.writing import apply, journal
from tagjax.library.writing.journal import Report

_Rule = Callable[[str], str | None]  # A tag -> its new name, or None to remove it.


def rename(library: Library, names: Mapping[str, str], **options: Any) -> Report:
    """Gives some tags new names, which other tags may have already. Their answers follow them.

    A flat name is renamed as a level of any path too, and a path with all that is below it. The
    `options` are the fields of `apply.Options`.
    """
    for name in (*names, *names.values()):
        if not all(tidy(name).split("|")):
            raise InputError(f"{name!r} is not a tag: it is empty, or one of its levels is.")
    levels = [(tag_key(old).split("|"), tidy(new).split("|")) for old, new in names.items()]

    def renamed(tag: str) -> str:
        parts, keys = tag.split("|"), tag_key(tag).split("|")
        for old, new in levels:
            if keys[: len(old)] == old:
                return "|".join(new + parts[len(old) :])
            if len(old) == 1 and old[0] in keys:
                place = keys.index(old[0])
                return "|".join((new if new[1:] else parts[:place] + new) + parts[place + 1 :])
        return tag

    chosen = apply.Options(**options)
    with contextlib.nullcontext(library) if chosen.dry_run else journal.locked(library) as library:
        rules = dict.fromkeys(library.in_scope, renamed)
        work = _work(library, "rename", rules, names)
        return apply.carry_out(library, work._replace(steps=_steps(library, renamed)), chosen)


def remove(library: Library, pairs: Iterable[tuple[int, str]], **options: Any) -> Report:
    """Takes tags off images, by their ids. A flat tag takes along any path that ends in it."""
    keys, names = collections.defaultdict[int, set[str]](set), dict[str, None]()
    for image, tag in pairs:
        keys[image].add(tag_key(tag))
        names[tag] = None

    def without(keys: set[str]) -> _Rule:
        return lambda x: x if keys.isdisjoint((tag_key(x), tag_key(tag_lists.leaf(x)))) else None

    chosen = apply.Options(**options)
    with contextlib.nullcontext(library) if chosen.dry_run else journal.locked(library) as library:
        rules = {image: without(keys[image]) for image in keys if image in library.in_scope}
        work = _work(library, "remove", rules, names)
        if not library.is_folder:  # For a folder, the scan notes it.
            images, tags, _ = zip(*work.rows, strict=True)
            work = work._replace(steps=[Step("", "removed", images, tags)])
        return apply.carry_out(library, work, chosen)


def _work(
    library: Library, command: str, rules: Mapping[int, _Rule], names: Iterable[str]
) -> apply.Work:
    """What a rule for each image comes to. It is an error if that is nothing."""
    work, has = apply.Work(command, [], {}), library.tags_by_image()
    for id_, rule in rules.items():
        image, tags = library.in_scope[id_], has[id_]
        changes = _changes(library, [*tags, *_in_any_file(image), *image.memory.owed], rule)
        shown = {x: changes[x] for x in lacking([], [*tags, *image.memory.owed]) if x in changes}
        work.rows.extend(Added(id_, tag, "removed") for tag in shown)
        work.rows.extend(Added(id_, y, _origin(library, id_, x, y)) for x, y in shown.items() if y)
        # A keyword that the owner has deleted, though some file has it still, gets no new name.
        kept = {tag_key(x) for x in (*tags, *filter(None, shown.values()))}
        if found := {tag_key(x): y for x, y in changes.items() if not y or tag_key(y) in kept}:
            work.renames[id_] = found
    if not work.renames:
        name = next(iter(names), "")
        near = difflib.get_close_matches(name, library.collection.vocabulary, 1)
        hint = f"; did you mean {near[0]!r}?" if near and near[0] != name else "."
        where = library.given_source if len(rules) == len(library.in_scope) else "those named"
        raise InputError(f"No image of {where} has a tag {name!r} to {command}{hint}")
    return work


def _origin(library: Library, image: int, old: str, new: str) -> Origin:
    """A tag that tagjax wrote does not become the owner's by being renamed."""
    was = library.written.get((image, tag_key(old)))
    return was.origin if was and (image, tag_key(new)) not in library.given else "copied"


def _in_any_file(image: Image) -> list[str]:
    return [tag for said in image.memory.files.values() for tag in said.every]


def _changes(library: Library, tags: list[str], rule: _Rule) -> dict[str, str | None]:
    """What becomes of an image's tags, with the flat ones that only repeat a changed path's end."""
    layout, changes = library.settings.layout, dict[str, str | None]()
    for tag in (tags := list(dict.fromkeys(tags))):
        parts = layout.split(tag) if layout.separator and library.is_folder else [tag]
        if (names := list(map(rule, parts))) != parts:
            changes[tag] = (layout.separator or "").join(filter(None, names)) or None
    leaf = tag_lists.leaf
    ends = {tag_key(leaf(old)): new and leaf(new) for old, new in changes.items() if "|" in old}
    needed = xmp.components(changes.get(tag, tag) or "" for tag in tags)
    for tag in tags:
        if (new := changes.get(tag)) and new in tags and leaf(new) == tag:
            del changes[tag]  # It is that path's end already.
        elif tag not in changes and tag_key(tag) in ends.keys() - needed:
            changes[tag] = ends[tag_key(tag)]
    return changes


def _steps(library: Library, renamed: Callable[[str], str]) -> list[Step]:
    """What carries the owner's answers over to the new names."""
    state = library.state
    if not library.is_folder:  # The source keeps the old names.
        names = (*library.collection.vocabulary, *(row.tag for row in library.journal))
        return [Step("", "merge", (), (x, renamed(x))) for x in set(names) if renamed(x) != x]
    steps = [Step("", "ignore", (), (renamed(x),)) for x in state.ignored if renamed(x) != x]
    for (image, key), answer in state.answers.items():
        new = renamed(answer.tag)
        if image in library.in_scope and state.key(new) != key and answer.kind != "removed":
            steps.append(Step("", "open", (image,), (answer.tag,)))
            if (image, state.key(new)) not in state.answers:
                steps.append(Step("", answer.kind, (image,), (new,)))
    return steps
