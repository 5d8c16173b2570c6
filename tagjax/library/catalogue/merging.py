"""Merging a photo's files three ways: each list of keywords now, against what it said last time.

A photo's tags are those of all its files, less the deleted ones. A keyword is deleted once any list
has lost it, since a manager edits only the files and lists that it knows, and is back once any list
gains it. Where the evidence is in doubt, the keyword stays.
"""

import time
import unicodedata
from collections.abc import Collection, Iterable, Mapping, Sequence

from tagjax.io.collect import lacking, tag_key
from tagjax.io.photos import folders, sidecars, xmp
from tagjax.library.catalogue.records import Change, Deletion, Memory, Said


def ending(name: str, stem: str) -> str:
    """What a photo's file is known by, whatever the photo is called: such as ".jpg.xmp"."""
    name, stem = (unicodedata.normalize("NFC", x) for x in (name, stem))
    return name.removeprefix(stem)


def unsettled(last: Memory, states: Mapping[str, str]) -> list[str]:
    """The ids of tagjax's changes to a photo that may have touched its files since `last`."""
    ids, settled = {*states, *last.changes}, ({"done"}, {"set aside"})
    return [x for x in ids if {states.get(x), last.changes.get(x)} not in settled]


def merge(
    last: Memory,
    photo: sidecars.Photo,
    reading: folders.Reading,
    left: Collection[str],
    states: Mapping[str, str],
    own: Sequence[Change],
) -> tuple[tuple[str, ...], Memory]:
    """A photo's tags, and what to remember of its files.

    Args:
        last: What was remembered.
        photo: Its files.
        reading: What they say now.
        left: The files that it has left behind in moving.
        states: Those of tagjax's changes to its files that are not undone, by their ids.
        own: The `unsettled` changes, the earliest first. Their work is not the owner's.
    """
    images = {ending(name, photo.stem) for name in photo.images}
    now = {ending(name, photo.stem): _said(photo, reading, name) for name in reading.files}
    before = {file: said for file, said in last.files.items() if file not in left}
    now |= {x: before[x] for name in reading.damaged if (x := ending(name, photo.stem)) in before}
    ours = _keys(row.tag for change in own for row in change.added)
    # An undo restores bytes, and with them more than the tags that it knows of.
    if any(states.get(change.id, "undoing") == "undoing" for change in own):
        ours |= _keys(x for said in (*before.values(), *now.values()) for x in said.every)
    anywhere = _keys(tag for said in last.files.values() for tag in said.every)
    inside = _keys(tag for file in images & before.keys() for tag in before[file].every)
    deleted = {
        tag_key(x.tag): x._replace(by="") if x.by in left else x
        for x in (*last.deleted, *(x for x, change in last.lifted if change not in states))
        if x.by in now or x.by in states or x.by in left or not x.by
    }

    gained, owed = set[str](), list(last.owed)
    for file, said in now.items():
        if (was := before.get(file)) is None:
            was = Said(tuple(x for x in said.every if tag_key(x) in anywhere))
        omitted = lacking(was.omitted, said.omitted) if not (own or file in left) else []
        lost = _lost(was, said, file in images) + [x for x in omitted if tag_key(x) in inside]
        for tag in lacking(ours, lost):
            deleted.setdefault(tag_key(tag), Deletion(tag, file, time.time()))
        gained |= _keys(new := lacking(ours, _gained(was, said)))
        if file in images & before.keys() and any(x.lower().endswith(".xmp") for x in before):
            owed += new
    deleted = {key: x for key, x in deleted.items() if key not in gained}
    for file in last.files.keys() - (before.keys() & now.keys()):  # Left behind, or thrown away.
        tags = last.files[file].every
        if file in left:
            owed += lacking(reading.tags, tags)
        else:
            owed = lacking(lacking(ours, tags), owed)
            if sidecars.kind_of(file) and not own:  # It overrules the image no longer.
                deleted = {key: x for key, x in deleted.items() if x.by not in states}
    lifted = [x for x in last.lifted if x[1] in states and tag_key(x[0].tag) not in gained]
    for change in own:
        added = [row for row in change.added if row.origin != "removed"]
        if change.id not in states:
            owed = lacking((row.tag for row in added if row.origin != "copied"), owed)
        elif change.id not in last.changes:
            back = _keys(row.tag for row in added)
            lifted += ((deleted.pop(key), change.id) for key in sorted(back & deleted.keys()))
            for tag in lacking(back, (row.tag for row in change.added)):
                deleted.setdefault(tag_key(tag), Deletion(tag, change.id, time.time()))
    owed = lacking(deleted, owed)
    memory = Memory(now, tuple(deleted.values()), tuple(owed), dict(states), tuple(lifted))
    return (*lacking(deleted, reading.tags),), memory


def _said(photo: sidecars.Photo, reading: folders.Reading, name: str) -> Said:
    held, omitted = reading.files[name], []
    # Immich writes a TagsList alone, and does not read all the lists that the image may have.
    if name.lower().endswith(".xmp") and (held.subject or not held.tags_list):
        image = reading.files[photo.described(name)[0]]
        shown = image.hierarchy or image.subject or image.iptc
        shown += tuple(x for x in image.subject if tag_key(x) in xmp.components(shown))
        omitted = lacking(held.every, shown) if held.is_edit_of(image.every) else []
    return Said(held.every, held.subject, held.hierarchy, held.tags_list, tuple(omitted))


def _lost(was: Said, said: Said, is_image: bool) -> list[str]:
    """The keywords that the owner has taken out of a file."""
    if is_image and not said.every and len(was.every) > 1:
        return []  # Its metadata was stripped, which says nothing against any one keyword.
    lost = lacking(said.every, was.every) + lacking(said.subject, was.subject)
    for old, new in ((was.hierarchy, said.hierarchy), (was.tags_list, said.tags_list)):
        if new:  # A program may drop a list that it does not know.
            lost += lacking([*new, *xmp.components(new)], old)
    # dc:subject repeats the levels of paths in some programs, and not in others.
    levels = xmp.components(said.every) & _keys(said.every)
    return [x for x in lost if tag_key(x) in _keys(was.every) - levels]


def _gained(was: Said, said: Said) -> list[str]:
    """Those that the owner has put into it. A list that is new only copies the others."""
    lists = zip(was[1:4], said[1:4], strict=True)
    gained = [tag for old, new in lists if old for tag in lacking(old, new)]
    return [x for x in lacking(was.every, said.every) + gained if x in said.every]


def _keys(tags: Iterable[str]) -> set[str]:
    return set(map(tag_key, tags))
