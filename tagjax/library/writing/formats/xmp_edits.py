"""Adding, renaming and removing the keywords of an XMP packet.

The edits are spliced into the text, so all else stays byte for byte. Writing the parsed tree
out again would respell attributes, quotes, line ends and padding.
"""

import functools
import html
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from lxml import etree

from tagjax.errors import InputError
from tagjax.io import texts
from tagjax.io.collect import tag_key
from tagjax.io.photos import xmp
from tagjax.io.photos.xmp import RDF, Property
from tagjax.library.writing.formats import new_sidecars

_MARKUP = re.compile(
    r"""<!--.*?-->|<\?.*?\?>|<!\[CDATA\[.*?]]>|<(?P<closing>/?)(?:[^>"']++|"[^"]*"|'[^']*')++>""",
    re.DOTALL,
)
_ATTRIBUTE = re.compile(r"""\s+([^\s=]+)\s*=\s*("[^"]*"|'[^']*')""")


def extend(
    data: bytes,
    name: object,
    lists: Mapping[Property, list[str]],
    properties: Sequence[etree._Element] = (),
) -> bytes:
    """The packet with more keywords in some lists. A blank one starts from `properties`."""
    values = {x: [tag.replace("|", x.separator or "|") for tag in new] for x, new in lists.items()}
    text, codec = xmp.decode(data, name)
    if xmp.is_blank(text):
        return new_sidecars.packet(properties, values).encode()
    (packet := _Packet(text, codec, name)).extend(values)
    return packet.encode()


def rename(data: bytes, name: object, renames: Mapping[str, str | None]) -> bytes:
    """The packet with new names, or none, for the keywords with these keys, in all its lists."""
    text, codec = xmp.decode(data, name)
    if xmp.is_blank(text):
        return data
    packet, edits = _Packet(text, codec, name), []
    entries = xmp.entries(packet.root)
    taken = {(x.prop, k) for x, tags in entries for k in map(tag_key, tags) if k not in renames}
    for entry, tags in entries:
        kept = []
        for tag in tags:
            if new := renames.get(tag_key(tag), tag):
                new = new if entry.prop.separator or "|" in tag else new.rpartition("|")[2]
                is_twice = tag_key(tag) in renames and (entry.prop, tag_key(new)) in taken
                kept += [] if is_twice and entry.prop != xmp.FACES else [new]
                taken.add((entry.prop, tag_key(new)))
        if kept != tags:
            edits.append(packet.replacement(entry, _joined(entry, kept) if kept else None))
    packet.splice(*edits)
    return packet.encode()


def _joined(entry: xmp.Entry, tags: list[str]) -> str:
    """The text in which an entry holds these keywords."""
    if entry.prop == xmp.CATEGORIES:
        return f"<Categories>{_categories([tag.split('|') for tag in tags])}</Categories>"
    if entry.prop == xmp.JOINED:
        return ("; " if ";" in entry.text else ", ").join(texts.quote(tag, ",;") for tag in tags)
    return tags[0].replace("|", entry.prop.separator or "|")


def _categories(paths: list[list[str]]) -> str:
    return "".join(
        f'<Category Assigned="{int([name] in paths)}">{html.escape(name, quote=False)}'
        f"{_categories([x[1:] for x in paths if x[0] == name and x[1:]])}</Category>"
        for name in dict.fromkeys(path[0] for path in paths)
    )


class _Span(NamedTuple):
    """Where an element stands. One with no closing tag has its content at its end."""

    start: int
    content: int
    content_end: int
    end: int


class _Edit(NamedTuple):
    """A part of the text, and what replaces it."""

    start: int
    end: int
    text: str


class _Packet:
    """A text and its tree. Each edit parses the text again, so none can leave it broken."""

    def __init__(self, text: str, codec: str, name: object) -> None:
        self._codec, self._name = codec, name
        self._newline = "\r\n" if "\r\n" in text else "\n"
        self._is_unicode = codec.startswith("utf") and not texts.is_windows(text)
        self._load(text)

    def encode(self) -> bytes:
        return texts.encode(self._text, self._codec)

    def extend(self, values: Mapping[Property, list[str]]) -> None:
        """Appends values to lists, and starts the lists that are missing."""
        missing = [prop for prop in values if self._container(prop) is None]
        started = {prop: self._take_single_values(prop) + values[prop] for prop in missing}
        edits = self._new_lists(started) if started else []
        for prop, new in values.items():
            if (container := self._container(prop)) is not None:
                edits.append(self._insertion(container, _items(container, new)))
        self.splice(*edits)
        if any(self._container(prop) is None for prop in missing):
            raise InputError(f"{self._name} has namespaces that tagjax cannot add to.")

    def replacement(self, entry: xmp.Entry, text: str | None) -> _Edit:
        """The edit that gives an entry another text, or cuts it out."""
        span = self._spans[entry.holder]
        for match in _ATTRIBUTE.finditer(self._text, span.start, span.content):
            prefix, _, name = match[1].partition(":")
            if f"{{{entry.holder.nsmap.get(prefix)}}}{name}" == entry.attribute:
                value = _Edit(match.start(2) + 1, match.end() - 1, html.escape(text or ""))
                return value if text else _Edit(*match.span(), "")
        if text:
            return _Edit(span.content, span.content_end, html.escape(text, quote=False))
        return _Edit(len(self._text[: span.start].rstrip(" \t\r\n")), span.end, "")

    def _load(self, text: str) -> None:
        self._text, self.root = text, xmp.parse(text, self._name)
        vars(self).pop("_spans", None)

    @functools.cached_property
    def _spans(self) -> dict[etree._Element, _Span]:
        spans, elements = {}, self.root.iter(etree.Element)
        unclosed: list[tuple[etree._Element, re.Match[str]]] = []
        for match in _MARKUP.finditer(self._text):
            if (closing := match["closing"]) == "/":
                element, opening = unclosed.pop()
                spans[element] = _Span(*opening.span(), *match.span())
            elif closing == "" and match[0].endswith("/>"):
                spans[next(elements)] = _Span(*match.span(), match.end(), match.end())
            elif closing == "":
                unclosed.append((next(elements), match))
        return spans

    def splice(self, *edits: _Edit) -> None:
        """Makes edits that do not overlap."""
        text = self._text
        for start, end, new in sorted(edits, reverse=True):
            if not self._is_unicode:
                new = new.encode("ascii", "xmlcharrefreplace").decode()
            text = text[:start] + new + text[end:]
        self._load(text)

    def _container(self, prop: Property) -> etree._Element | None:
        found = (
            container
            for description in xmp.descriptions(self.root)
            for element in description
            if xmp.LISTS.get(element.tag) == prop
            for container in element.iterchildren(RDF + "Bag", RDF + "Seq", RDF + "Alt")
        )
        return next(found, None)

    def _take_single_values(self, prop: Property) -> list[str]:
        """Cuts out a property that is a bare attribute or element, where a list should be."""
        found = [entry for entry, _ in xmp.entries(self.root) if entry.prop == prop]
        if any(not x.attribute and (len(x.holder) or x.holder.tag == RDF + "li") for x in found):
            raise InputError(f"{self._name} has a {prop.name} that is not a list.")
        if found:
            self.splice(*(self.replacement(entry, None) for entry in found))
        return [entry.text for entry in found if entry.text.strip()]

    def _new_lists(self, values: Mapping[Property, list[str]]) -> list[_Edit]:
        description, lines, declarations = self._description(), [], ""
        rdf = description.getparent()
        for prop, new in values.items():
            prefix = prop.prefix
            while description.nsmap.get(prefix, prop.namespace) != prop.namespace:
                prefix += "_"
            if prefix not in description.nsmap:
                declarations += f' xmlns:{prefix}="{prop.namespace}"'
            name, container = f"{prefix}:{prop.name}", _name(rdf, prop.container)
            items = [f"  {item}" for item in _items(rdf, new)]
            lines += [f"<{name}>", f" <{container}>", *items, f" </{container}>", f"</{name}>"]
        span = self._spans[description]
        end = span.content - (2 if span.content == span.end else 1)
        return [_Edit(end, end, declarations), self._insertion(description, lines)]

    def _description(self) -> etree._Element:
        """The first description of the image, which is added if there is none."""
        if next(self.root.iter(RDF + "RDF"), None) is None:
            self.splice(self._insertion(self.root, [f'<rdf:RDF xmlns:rdf="{xmp.RDF_NAMESPACE}"/>']))
        if not xmp.descriptions(self.root):
            rdf = next(self.root.iter(RDF + "RDF"))
            line = f'<{_name(rdf, "Description")} {_name(rdf, "about")}=""/>'
            self.splice(self._insertion(rdf, [line]))
        return xmp.descriptions(self.root)[0]

    def _insertion(self, parent: etree._Element, lines: list[str]) -> _Edit:
        """The edit that adds lines after the last child, indented as it is."""
        span, children = self._spans[parent], list(parent.iterchildren(etree.Element))
        outer = self._line_start(parent)
        inner = self._line_start(children[-1]) if children else outer and outer + " "
        text = "".join(inner + line for line in lines)
        if span.content == span.end:
            name = _name(parent, etree.QName(parent).localname)
            return _Edit(span.end - 2, span.end, f">{text}{outer}</{name}>")
        end = len(self._text[: span.content_end].rstrip(" \t\r\n"))
        return _Edit(end, end, text)

    def _line_start(self, element: etree._Element) -> str:
        """The line break and indent before an element, or nothing if it does not start a line."""
        start = self._spans[element].start
        line = self._text.rfind("\n", 0, start)
        indent = self._text[line + 1 : start]
        return self._newline + indent if line >= 0 and not indent.strip(" \t") else ""


def _items(element: etree._Element, values: list[str]) -> list[str]:
    """List items, under the prefix that `element` has."""
    item = _name(element, "li")
    return [f"<{item}>{html.escape(value, quote=False)}</{item}>" for value in values]


def _name(element: etree._Element, name: str) -> str:
    """`name` under the prefix that `element` has."""
    return f"{element.prefix}:{name}" if element.prefix else name
