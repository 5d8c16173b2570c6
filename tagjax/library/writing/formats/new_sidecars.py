"""What a new sidecar starts from. Managers read it in place of the image, so it must hide nothing.

It gets the image's XMP, and the XMP equivalents of its IPTC and EXIF descriptions, as the Metadata
Working Group maps them. Left out is what would do harm in a sidecar: edits that the pixels have
had already, the file's layout, and copies of the EXIF, which may be stale and would outrank it.
"""

import contextlib
import copy
from collections.abc import Iterator, Mapping, Sequence

from lxml import etree

from tagjax.io.photos import context, embedded, images, tiff, xmp
from tagjax.io.photos.xmp import RDF, Property

_NAMESPACES = {
    "dc": xmp.SUBJECT.namespace,
    "xmp": "http://ns.adobe.com/xap/1.0/",
    "photoshop": "http://ns.adobe.com/photoshop/1.0/",
    "Iptc4xmpCore": "http://iptc.org/std/Iptc4xmpCore/1.0/xmlns/",
}
# A property and its container, if it has one -> its IPTC dataset and its EXIF tags, the best first.
_EQUIVALENTS: dict[tuple[str, str], tuple[int | None, tuple[str, ...]]] = {
    ("dc:title", "Alt"): (5, ("XPTitle",)),
    ("dc:description", "Alt"): (120, ("UserComment", "ImageDescription", "XPComment")),
    ("dc:creator", "Seq"): (80, ("Artist", "XPAuthor")),
    ("dc:rights", "Alt"): (116, ("Copyright",)),
    ("xmp:Rating", ""): (None, ("Rating",)),
    ("photoshop:Instructions", ""): (40, ()),
    ("photoshop:AuthorsPosition", ""): (85, ()),
    ("photoshop:City", ""): (90, ()),
    ("Iptc4xmpCore:Location", ""): (92, ()),
    ("photoshop:State", ""): (95, ()),
    ("Iptc4xmpCore:CountryCode", ""): (100, ()),
    ("photoshop:Country", ""): (101, ()),
    ("photoshop:TransmissionReference", ""): (103, ()),
    ("photoshop:Headline", ""): (105, ()),
    ("photoshop:Credit", ""): (110, ()),
    ("photoshop:Source", ""): (115, ()),
    ("photoshop:CaptionWriter", ""): (122, ()),
}
_EXIF_NAMESPACES = ("http://ns.adobe.com/tiff/", "http://ns.adobe.com/exif/", "http://cipa.jp/exif")
# Depth maps, gain maps, videos within the file, and where the rest of a long packet is.
_LAYOUT_NAMESPACES = (
    "http://ns.google.com/photos/",
    "http://ns.adobe.com/hdr-gain-map/",
    "http://ns.adobe.com/xmp/note/",
)
_LAYOUT_NAMES = {
    *("ImageWidth", "ImageLength", "PixelXDimension", "PixelYDimension", "format", "Thumbnails"),
    *("SidecarForExtension", "EmbeddedXMPDigest", "LegacyIPTCDigest", "NativeDigest"),
}
_LANGUAGE = "{http://www.w3.org/XML/1998/namespace}lang"


def of_image(image: embedded.Contents) -> list[etree._Element]:
    """The properties that an image's file passes on, the most trusted first."""
    is_raw = image.path.suffix.lower() in images.RAW_SUFFIXES
    found = [x for x in of_packets(image.packets, is_raw) if not _is_in_exif(x, image.exif)]
    return [x for x in found if not image.problems or _is_whole(x)] + list(_equivalents(image))


def packet(properties: Sequence[etree._Element], lists: Mapping[Property, list[str]]) -> str:
    """An XMP packet of `lists` and the first of each of `properties`. Empty or 0 gives way."""
    chosen: dict[object, etree._Element] = {}
    for element in properties:
        earlier = chosen.get(element.tag)
        if earlier is None or (not _has_value(earlier) and _has_value(element)):
            chosen[element.tag] = element
    prefixes = {prop.prefix: prop.namespace for prop in lists}
    prefixes |= {k: v for element in chosen.values() for k, v in element.nsmap.items() if k}
    root = etree.Element("{adobe:ns:meta/}xmpmeta", nsmap={"x": "adobe:ns:meta/"})
    rdf = etree.SubElement(root, RDF + "RDF", nsmap={"rdf": xmp.RDF_NAMESPACE})
    description = etree.SubElement(rdf, RDF + "Description", {RDF + "about": ""}, prefixes)
    for element in chosen.values():
        description.append(copied := copy.deepcopy(element))
        copied.tail = None
    for prop, values in lists.items():
        spaces = {prop.prefix: prop.namespace}
        _filled(etree.SubElement(description, prop.tag, None, spaces), prop, values)
    etree.cleanup_namespaces(root)
    etree.indent(root, " ")
    return (
        '<?xpacket begin="\ufeff" id="W5M0MpCehiHzreSzNTczkc9d"?>\n'
        f'{etree.tostring(root, encoding="unicode")}\n<?xpacket end="w"?>\n'
    )


def of_packets(roots: list[etree._Element], keeps_edits: bool = False) -> Iterator[etree._Element]:
    """The properties that belong in a sidecar, each as an element, but no list of keywords."""
    for description in xmp.descriptions(*roots):
        elements = list(description.iterchildren(etree.Element))
        for tag, value in description.items():
            with contextlib.suppress(ValueError):  # A salvaged packet's prefix may be undeclared.
                elements.append(etree.Element(tag, nsmap=description.nsmap))
                elements[-1].text = value
        for element in elements:
            space, _, name = str(element.tag).lstrip("{").rpartition("}")
            is_edit = (space == xmp.CAMERA_RAW_NAMESPACE and not keeps_edits) or (
                space == xmp.DARKTABLE_NAMESPACE and name != "colorlabels"
            )
            is_layout = name in _LAYOUT_NAMES or space.startswith(_LAYOUT_NAMESPACES)
            is_syntax = not space or space.startswith("http://www.w3.org/")
            if not (is_edit or is_layout or is_syntax or element.tag in xmp.LISTS):
                yield element


def _is_whole(element: etree._Element) -> bool:
    """What was salvaged from a broken packet may not be XML."""
    with contextlib.suppress(etree.XMLSyntaxError):
        return etree.fromstring(etree.tostring(element, with_tail=False)) is not None
    return False


def _is_in_exif(element: etree._Element, exif: dict[str, str]) -> bool:
    """Any date in a sidecar makes Immich drop the image's, and its time zone."""
    space, _, name = str(element.tag).lstrip("{").rpartition("}")
    if name in ("DateTimeOriginal", "DateCreated"):
        return bool(context.time_in(exif, "DateTimeOriginal"))
    if name in ("CreateDate", "GPSTimeStamp"):
        return bool(context.time_in(exif, "DateTimeOriginal", "DateTimeDigitized"))
    is_there = context.position_in(exif) if name.startswith("GPS") else name in exif
    return bool(is_there) and space.startswith(_EXIF_NAMESPACES)


def _equivalents(image: embedded.Contents) -> Iterator[etree._Element]:
    for (name, container), (dataset, tags) in _EQUIVALENTS.items():
        in_iptc = image.iptc.others.get(dataset or 0, ())
        values = [text for x in in_iptc if (text := tiff.tidy(x.decode(errors="surrogateescape")))]
        if values := values or [image.exif[tag] for tag in tags if image.exif.get(tag)][:1]:
            prefix, _, local = name.partition(":")
            prop = Property(prefix, _NAMESPACES[prefix], local, container)
            yield _filled(etree.Element(prop.tag, nsmap={prefix: prop.namespace}), prop, values)


def _filled(element: etree._Element, prop: Property, values: list[str]) -> etree._Element:
    if not prop.container:
        element.text = values[0]
        return element
    container = etree.SubElement(element, RDF + prop.container, nsmap={"rdf": xmp.RDF_NAMESPACE})
    is_text = prop.container == "Alt"
    for value in values[:1] if is_text else values:
        etree.SubElement(
            container, RDF + "li", {_LANGUAGE: "x-default"} if is_text else {}
        ).text = value
    return element


def _has_value(element: etree._Element) -> bool:
    return "".join(map(str, element.itertext())).strip() not in ("", "0")
