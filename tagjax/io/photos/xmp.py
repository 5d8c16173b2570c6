"""Reading the keywords of an XMP packet.

A keyword with a path is spelt `Places|France|Paris`, whichever list it comes from.

Packets are decoded here, since edits are spliced into the text and lxml's own detection rejects
three forms that tagjax reads: undeclared Windows-1252, UTF-8 that declares UTF-16, and UTF-16 with
neither a byte-order mark nor a declaration.
"""

import contextlib
import html
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from lxml import etree

from tagjax.errors import InputError
from tagjax.io import collect, texts
from tagjax.io.photos.tiff import MAX_BYTES

_MAX_DEPTH = 256
_IS_TOO_DEEP = etree.XPath(f"boolean({'/*' * (_MAX_DEPTH + 1)})")
RDF_NAMESPACE = "http://www.w3.org/1999/02/22-rdf-syntax-ns#"
RDF = f"{{{RDF_NAMESPACE}}}"
DARKTABLE_NAMESPACE = "http://darktable.sf.net/"
CAMERA_RAW_NAMESPACE = "http://ns.adobe.com/camera-raw-settings/1.0/"  # Lightroom's edits.
_DECLARED = re.compile(rb"""\s*<\?xml[^>]*encoding\s*=\s*["'](?!utf)([\w.-]+)""", re.IGNORECASE)
_BARE_AMPERSAND = re.compile(r"&(?!#?\w+;)")
# Without `huge_tree`, libxml2 refuses 10 MB of text, which a depth map or a mask can have.
_PARSERS = {
    recover: etree.XMLParser(
        encoding="utf-8", recover=recover, resolve_entities=False, huge_tree=True
    )
    for recover in (False, True)
}
_BOOKKEEPING = ("darktable|", "_digikam_internal_tags_|")


class Property(NamedTuple):
    """An XMP property that holds keywords."""

    prefix: str
    namespace: str
    name: str
    container: str = "Bag"
    separator: str = "|"  # Between the levels of a path. A list of flat keywords has none.

    @property
    def tag(self) -> str:
        """The element's name, in lxml's `{namespace}name` notation."""
        return f"{{{self.namespace}}}{self.name}"


_ACDSEE, _MICROSOFT = "http://ns.acdsee.com/iptc/1.0/", "http://ns.microsoft.com/photo/1.0/"
_MWG = "http://www.metadataworkinggroup.com/schemas/regions/"
SUBJECT = Property("dc", "http://purl.org/dc/elements/1.1/", "subject", "Bag", "")
HIERARCHY = Property("lr", "http://ns.adobe.com/lightroom/1.0/", "hierarchicalSubject")
TAGS_LIST = Property("digiKam", "http://www.digikam.org/ns/1.0/", "TagsList", "Seq", "/")
WINDOWS = Property("MicrosoftPhoto", _MICROSOFT, "LastKeywordXMP", "Bag", "/")
SETS = Property("mediapro", "http://ns.iview-multimedia.com/mediapro/1.0/", "CatalogSets")
ACDSEE = Property("acdsee", _ACDSEE, "keywords")
CATEGORIES = Property("acdsee", _ACDSEE, "categories", "")  # A tree of XML, as a text.
JOINED = Property("pdf", "http://ns.adobe.com/pdf/1.3/", "Keywords", "", "")  # One text.
PEOPLE = Property("", "http://iptc.org/std/Iptc4xmpExt/2008-02-29/", "PersonInImage", "Bag", "")
FACES = Property("mwg-rs", _MWG, "Name", "", "")
LISTS = {x.tag: x for x in (SUBJECT, HIERARCHY, TAGS_LIST, WINDOWS, SETS, ACDSEE, CATEGORIES)} | {
    JOINED.tag: JOINED,
    f"{{{_MICROSOFT}}}LastKeywordIPTC": Property("", _MICROSOFT, "LastKeywordIPTC", "Bag", ""),
    "{http://ns.adobe.com/xap/1.0/}Keywords": JOINED,
    WINDOWS.tag.replace("/}", "}"): WINDOWS,
    "{http://ns.microsoft.com/expressionmedia/1.0/}CatalogSets": SETS,
}
_BY_TAG = LISTS | {PEOPLE.tag: PEOPLE}
_REGIONS = {  # A property with regions -> the field that has a face's name.
    f"{{{_MWG}}}Regions": FACES.tag,
    "{http://ns.acdsee.com/regions/}Regions": "{http://ns.acdsee.com/regions/}Name",
    "{http://ns.microsoft.com/photo/1.2/}RegionInfo": (
        "{http://ns.microsoft.com/photo/1.2/t/Region#}PersonDisplayName"
    ),
}
_EDITORS = tuple(f"{{{x}}}" for x in (DARKTABLE_NAMESPACE, CAMERA_RAW_NAMESPACE, TAGS_LIST[1]))


class Entry(NamedTuple):
    """A text that holds keywords: that of an element, or of one of its attributes."""

    prop: Property
    text: str
    holder: etree._Element
    attribute: str = ""


class Held(NamedTuple):
    """The keywords of one file: as tagjax reads them, and by the list that holds them."""

    every: tuple[str, ...] = ()
    subject: tuple[str, ...] = ()
    hierarchy: tuple[str, ...] = ()
    tags_list: tuple[str, ...] = ()
    windows: tuple[str, ...] = ()
    iptc: tuple[str, ...] = ()
    is_managed: bool = False  # Whether it shows that a photo manager has written its lists.

    def is_edit_of(self, inside: Iterable[str]) -> bool:
        """Whether this sidecar's writer knew the keywords `inside`, so deleted any it lacks."""
        own = set(map(collect.tag_key, self.every))
        return self.is_managed or not own.isdisjoint(map(collect.tag_key, inside))


def load(data: bytes, name: object, problems: list[str]) -> list[etree._Element]:
    """A packet's root, or none if it is blank. A broken one is salvaged, and is a problem."""
    text, _ = decode(data, name)
    try:
        return [] if is_blank(text) else [parse(text, name)]
    except InputError as error:
        whole_tags = _BARE_AMPERSAND.sub("&amp;", text[text.find("<") : text.rfind(">") + 1])
        try:
            root = parse(whole_tags, name, recover=True)
        except InputError:
            raise error from None
        problems.append(f"{str(error).rstrip('.')}; keywords salvaged: {len(held(root).every)}.")
        return [root]


def read(data: bytes, name: object, problems: list[str]) -> list[str]:
    """A packet's keywords."""
    return list(held(*load(data, name, problems)).every)


def decode(data: bytes, name: object) -> tuple[str, str]:
    """As `texts.decode`, but in the encoding that the XML declares if that is not Unicode."""
    if not (declared := _DECLARED.match(data)):
        return texts.decode(data, name)
    codec = declared[1].decode()
    try:
        return data.decode(codec), codec
    except (LookupError, UnicodeError) as error:
        raise InputError(f"{name} is not text in {codec}, as it declares.") from error


def peek(path: Path, *names: str) -> list[str]:
    """Some properties of a sidecar. Every folder's listing asks this, so it is not parsed."""
    text = ""
    with contextlib.suppress(InputError):
        text, _ = decode(collect.read_file(path, MAX_BYTES), path)
    found = (re.search(rf"""{name}\s*(?:=\s*["']|>)\s*([^"<]*?)\s*["'<]""", text) for name in names)
    return [match[1] if match else "" for match in found]


def is_blank(text: str) -> bool:
    """Whether a text holds nothing but whitespace and a byte-order mark."""
    return not text.strip("\ufeff \t\r\n")


def parse(text: str, name: object, recover: bool = False) -> etree._Element:
    """The root element of a packet."""
    if "<!DOCTYPE" in text:  # XMP has none, and entities can be declared nowhere else.
        raise InputError(f"{name} has a DOCTYPE, which XMP does not allow.")
    data = texts.legible(text).strip("\0 \t\r\n").encode(errors="replace")
    try:
        root = etree.fromstring(data, _PARSERS[recover])
    except etree.XMLSyntaxError as error:
        raise InputError(f"{name} is broken XML ({' '.join(error.msg.split())}).") from error
    if root is None or not (
        root.tag.endswith("}xmpmeta") or any(True for _ in root.iter(RDF + "RDF"))
    ):
        raise InputError(f"{name} is not XMP.")
    if data.count(b"<") > _MAX_DEPTH and _IS_TOO_DEEP(root):
        raise InputError(f"{name} nests deeper than the limit of {_MAX_DEPTH} elements.")
    return root


def descriptions(*roots: etree._Element) -> list[etree._Element]:
    """The image's `rdf:Description` elements. Nested ones describe a face or a source file."""
    found = (rdf for root in roots for rdf in root.iter(RDF + "RDF"))
    return [child for rdf in found for child in rdf.iterchildren(etree.Element)]


def values(*roots: etree._Element) -> dict[str, str]:
    """The text of each property, by its name without a prefix."""
    found: dict[Any, str] = {}
    for each in descriptions(*roots):
        found |= dict(each.items()) | {x.tag: _value(x) for x in each.iterchildren(etree.Element)}
    return {str(name).rpartition("}")[2]: text.strip() for name, text in found.items()}


def entries(*roots: etree._Element) -> list[tuple[Entry, list[str]]]:
    """Each text that holds keywords, and those keywords."""
    found = [(x, _split(x)) for each in descriptions(*roots) for x in _entries(each)]
    # digiKam separates a path with "/"; the other lists tell where a slash belongs to a name.
    sure = (tag for x, tags in found if x.prop in (SUBJECT, HIERARCHY) for tag in tags)
    if spelt := {tag.replace("/", "|"): tag for tag in sure if "/" in tag}:
        for entry, tags in found:
            if entry.prop not in (SUBJECT, HIERARCHY):
                tags[:] = (spelt.get(tag, tag) for tag in tags)
    return found


def _entries(description: etree._Element) -> Iterator[Entry]:
    for tag in filter(_BY_TAG.__contains__, description.keys()):
        yield Entry(_BY_TAG[tag], description.get(tag, ""), description, tag)
    for element in description:
        if prop := _BY_TAG.get(element.tag):
            items = [x for container in element for x in container if x.tag == RDF + "li"]
            yield from (Entry(prop, _value(item), item) for item in items or [element])
        for region in (
            element.iter(etree.Element) if (name := _REGIONS.get(element.tag, "")) else ()
        ):
            kind = name.replace("}Name", "}Type")
            if (region.get(kind) or region.findtext(kind)) not in ("Focus", "BarCode"):
                yield from (Entry(FACES, _value(y), y) for y in region if y.tag == name)
                yield from [Entry(FACES, x, region, name)] if (x := region.get(name)) else ()


def _value(item: etree._Element) -> str:
    if not len(item):
        return item.text or ""
    qualified = next(item.iter(RDF + "value"), item)
    return "".join(qualified.itertext())


def _split(entry: Entry) -> list[str]:
    tags = [entry.text.replace(entry.prop.separator or "|", "|")]
    if entry.prop == JOINED and entry.holder.tag != RDF + "li":
        tags = texts.split(entry.text, ";" if ";" in entry.text else ",")
    elif entry.prop == CATEGORIES:
        tags, path = [], list[str]()
        for closing, marks, name in re.findall("<(/?)Category(?!ies)([^<>]*)>([^<]*)", entry.text):
            path = path[:-1] if closing else [*path, html.unescape(name).strip()]
            tags += ["|".join(path)] if "1" in marks else []
    return [tag for tag in map(collect.tidy, tags) if tag]


def held(*roots: etree._Element) -> Held:
    """The keywords of some packets, less a manager's internal paths and their components."""
    if not roots:
        return Held()
    lists: dict[Property, list[str]] = {prop: [] for prop in (*_BY_TAG.values(), FACES)}
    has_subject = False
    for entry, tags in entries(*roots):
        lists[entry.prop] += tags
        has_subject |= entry.prop == SUBJECT
    flat, paths = lists[SUBJECT], lists[HIERARCHY] + lists[TAGS_LIST]
    if internal := list(filter(is_bookkeeping, flat + paths)):
        made = components(internal) - components(x for x in flat + paths if x not in internal)
        flat = [tag for tag in flat if collect.tag_key(tag) not in made]
    # The next few are mostly copies, which a manager leaves stale, so they only stand in.
    every = flat + paths + ([] if has_subject or paths else lists[JOINED])
    every += [] if lists[TAGS_LIST] else lists[WINDOWS] + lists[SETS] + lists[CATEGORIES]
    names = (x for each in descriptions(*roots) for x in (*each.keys(), *(y.tag for y in each)))
    is_managed = bool(lists[HIERARCHY]) or (has_subject and not lists[SUBJECT])
    is_managed = is_managed or any(str(name).startswith(_EDITORS) for name in names)
    main = (tuple(lists[prop]) for prop in (SUBJECT, HIERARCHY, TAGS_LIST, WINDOWS))
    every += lists[ACDSEE] + lists[PEOPLE] + lists[FACES]
    return Held._make((usable(every), *main, (), is_managed))


def usable(tags: Iterable[str]) -> tuple[str, ...]:
    """The tags, tidied, and less the blank ones and a manager's own."""
    return tuple(x for x in dict.fromkeys(map(collect.tidy, tags)) if x and not is_bookkeeping(x))


def components(tags: Iterable[str]) -> set[str]:
    """The keys of the names along the paths among `tags`."""
    return {collect.tag_key(name) for tag in tags if "|" in tag for name in tag.split("|")}


def is_bookkeeping(tag: str) -> bool:
    """Whether a keyword is one that darktable or digiKam keeps for itself."""
    return tag.lower().startswith(_BOOKKEEPING)
