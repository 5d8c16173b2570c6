"""Which of a packet's lists get which keywords, so that no photo manager loses or gains one.

darktable reads a sidecar in place of the image: `lr:hierarchicalSubject`, or else `dc:subject`.
digiKam does too, and takes the first there is of `digiKam:TagsList`, Windows's `LastKeywordXMP`,
`lr:hierarchicalSubject`, `CatalogSets`, ACDSee's categories, `dc:subject` and IPTC's keywords.
Immich reads a sidecar on top of the image, field by field, and then takes the first there is of
`digiKam:TagsList`, `lr:hierarchicalSubject` and IPTC's keywords.

A list that is there only gains the new tags. It is not filled up from the others, since a manager
deletes a keyword only from the lists that it knows. For the same reason a TagsList is started only
where it is needed: darktable and Lightroom leave it stale, and Immich would read nothing else.
"""

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from lxml import etree

from tagjax.errors import InputError
from tagjax.io.collect import lacking, tag_key
from tagjax.io.photos import xmp
from tagjax.io.photos.xmp import HIERARCHY, SUBJECT, TAGS_LIST, WINDOWS, Held, Property
from tagjax.library import tag_lists
from tagjax.library.writing.formats import xmp_edits


class Setting(NamedTuple):
    """What stands around a packet."""

    images: Sequence[Held] = ()  # The keywords inside the image files that it is about.
    inherited: Sequence[str] = ()  # Those of the photo's other sidecars, for one that has none yet.
    properties: Sequence[etree._Element] = ()  # What a new one starts from.
    rejected: Collection[str] = ()  # The keys of flat tags that no path is to bring.
    deleted: Collection[str] = ()  # The keys of keywords that must not be copied from anywhere.
    # Whether it must have lists of its own even with no new tag, to stand in for the image's.
    must_list: bool = False


_ALONE = Setting()


def add(
    data: bytes, name: object, tags: Sequence[str], setting: Setting = _ALONE
) -> tuple[bytes, list[str]]:
    """The packet, which is empty if it is new, with the tags that it lacked; and those tags.

    A path also brings the flat tag that it ends in.
    """
    own = held(data, name)
    lists, added = _plan(own, tags, setting)
    if not lists:
        return data, []
    edited = xmp_edits.extend(data, name, lists, setting.properties)
    kept = (tag for tag in own.every if tag_key(tag) not in setting.deleted)
    if lacking(held(edited, name).every, [*kept, *added]):
        raise InputError(f"{name} keeps its keywords in a form that tagjax cannot add to.")
    return edited, added


def held(data: bytes, name: object) -> Held:
    """The keywords of a packet. One that is broken is an error, as it cannot be edited."""
    text, _ = xmp.decode(data, name)
    return Held() if xmp.is_blank(text) else xmp.held(xmp.parse(text, name))


def misreadings(tags: Iterable[str], own: Held) -> list[str]:
    """A sentence for each of a packet's tags that a manager will show otherwise."""
    found = []
    for tag in tags:
        if "," in tag:
            found.append(
                f"darktable cuts a tag at a comma: {tag!r} is {tag.split(',')[0]!r} there."
            )
        if "/" in tag and tag in own.tags_list:
            found.append(f"digiKam and Immich take the slash in {tag!r} for the end of a level.")
    return found


def _plan(
    own: Held, tags: Sequence[str], setting: Setting
) -> tuple[dict[Property, list[str]], list[str]]:
    """What each list is to gain; and the new tags, with the flat ones that their paths end in."""

    def usable(found: Iterable[str]) -> list[str]:
        return lacking(setting.deleted, xmp.usable(found))

    images, known = setting.images, usable(own.every)
    inside = usable(tag for image in images for tag in image.every)
    in_immich = usable(
        tag
        for x in images
        for tag in own.tags_list or x.tags_list or own.hierarchy or x.hierarchy or x.iptc
    )
    in_darktable = usable(
        own.subject
        or (tag for x in images if not known for tag in (*(x.hierarchy or x.subject), *x.iptc))
    )
    hidden = lacking(known, in_immich)
    if is_edited := own.is_edit_of(inside):
        in_darktable, start = usable(own.subject), []
    else:
        start = hidden if known else lacking([], [*inside, *in_darktable, *hidden])
    start = lacking(tags, start) if setting.must_list else start
    if not (added := lacking(known + start, tags)) and (is_edited or not setting.must_list):
        return {}, []
    if not (known or is_edited):
        start += lacking(start + added, usable(setting.inherited))
    leaves = [leaf for leaf in _leaves(added) if tag_key(leaf) not in setting.rejected]
    added += lacking(known + start + added, leaves)

    whole = known + start + added
    levels = xmp.components(whole)

    def for_paths(found: Iterable[str]) -> list[str]:
        """A flat tag is left out of a list of paths if one of them has it as a level."""
        return [tag for tag in found if tag_key(tag) not in levels]

    older = start if own.subject else known + start
    flat = [tag for tag in (*older, *usable(_leaves(older)), *added) if "|" not in tag]
    lists = {SUBJECT: lacking(own.subject, flat)}
    lists[HIERARCHY] = lacking(own.hierarchy, for_paths(added))
    if not own.hierarchy:
        shown = [*in_darktable, *(() if is_edited else in_immich)]
        lists[HIERARCHY] = lacking([], shown + for_paths(whole))
    if own.windows:
        lists[WINDOWS] = lacking(own.windows, for_paths(added))
    if own.tags_list:
        lists[TAGS_LIST] = lacking(own.tags_list, for_paths(added))
    elif any(image.tags_list for image in images) or (is_edited and hidden):
        lists[TAGS_LIST] = lacking([], in_immich + for_paths(whole))
    return {prop: new for prop, new in lists.items() if new or not whole}, added


def _leaves(tags: Iterable[str]) -> list[str]:
    return [leaf for tag in tags if (leaf := tag_lists.leaf(tag)) != tag]
