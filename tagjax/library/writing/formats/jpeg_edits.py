"""Changing the keywords inside a JPEG. Its other segments, its pixels and its trailer are copied.

What follows the pixels moves when a segment grows. A motion photo's video and Samsung's trailer are
found from the end of the file, so they stay in reach. The offsets of a gain map or a preview, in
the list of images (MPF) or in the maker notes, are corrected.
"""

import io
import re
import struct
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from tagjax.errors import InputError
from tagjax.io.collect import lacking, tag_key
from tagjax.io.photos import containers, embedded, iptc, tiff, xmp
from tagjax.io.photos.containers import EXIF, MPF, PHOTOSHOP, XMP
from tagjax.library.writing.formats import keyword_lists, xmp_edits
from tagjax.library.writing.formats.keyword_lists import Setting

_LONGEST = 65533  # Bytes in a segment.
_XP_KEYWORDS, _EXIF_POINTER, _MAKER_NOTES = 40094, 34665, 37500
_TIFF = 10  # Where the TIFF structure starts in EXIF's segment.
_PREVIEW = re.compile(rb"\xd8\xff[\xdb\xc4\xe0\xe1]")  # Sony spoils the first byte.


def edit(
    data: bytes,
    path: Path,
    renames: Mapping[str, str | None],
    tags: Sequence[str],
    setting: Setting,
) -> bytes:
    """The JPEG with keywords renamed or removed, and `tags` added: in XMP, and in any IPTC.

    Windows's keywords in EXIF are renamed and removed too; it reads new ones from XMP. The result
    is read back, and is an `InputError` unless it has the right keywords and no new damage.
    `setting.inherited` are not added: they are the keywords that IPTC may have garbled.
    """
    known, original = [*setting.inherited, *tags], embedded.Contents(path, data)
    held = original.keywords(known)
    kept = [new for tag in held.every if (new := renames.get(tag_key(tag), tag))]
    wanted = lacking([tag for tag in held.every if tag_key(tag) not in renames], tags)
    rest = xmp.Held(tuple(kept), iptc=tuple(x for x in held.iptc if x in kept))
    setting = setting._replace(images=[rest], inherited=(), must_list=bool(wanted and not renames))
    flat = [x.rpartition("|")[2] for x in (*(() if original.iptc.values else kept), *wanted)]
    flat = lacking(lacking(tags, setting.rejected), flat) if wanted else []

    def edit_xmp(packet: bytes) -> bytes:
        name = f"The XMP in {path}"
        return keyword_lists.add(xmp_edits.rename(packet, name, renames), name, wanted, setting)[0]

    def edit_resources(block: bytes) -> bytes:
        return iptc.edit(block, [*known, *held.every], renames, flat)

    try:
        if containers.kind_of(io.BytesIO(data)) != "JPEG":
            raise ValueError("it is not a JPEG")
        edited = _edited(data, edit_xmp, edit_resources, renames)
        now = (result := embedded.Contents(path, edited)).keywords(known).every
        wrong = lacking(now, [*lacking(setting.deleted, kept), *wanted])
        wrong += [x for x in lacking([*kept, *flat, *wanted], now) if tag_key(x) in renames]
        if wrong or len(result.problems) > len(original.problems):
            raise ValueError("it keeps its keywords in a form that tagjax cannot edit")
    except (*tiff.DAMAGE, struct.error) as error:
        raise InputError(f"Cannot write into {path}: {str(error).rstrip('.')}.") from error
    return edited


def _edited(
    data: bytes,
    edit_xmp: Callable[[bytes], bytes],
    edit_resources: Callable[[bytes], bytes],
    renames: Mapping[str, str | None],
) -> bytes:
    before = containers.jpeg_pieces(data)
    after = list(before)  # A new segment joins the piece before it, so the places stay the same.
    if any(x.startswith(b"\xff\xeb") and b"c2pa" in x for x in before[:-1]):
        raise ValueError("its content credentials would no longer hold")
    exif, packets = _places(before, 0xE1, EXIF), _places(before, 0xE1, XMP)
    for n in exif[:1] if renames else ():
        after[n] = _segment(0xE1, before[n][4:_TIFF] + _renamed(before[n][_TIFF:], renames))
    if places := _places(before, 0xED, PHOTOSHOP):
        block = b"".join(before[n][4 + len(PHOTOSHOP) :] for n in places)
        if (edited := edit_resources(block)) != block:
            size = _LONGEST - len(PHOTOSHOP)
            parts = (PHOTOSHOP + edited[n : n + size] for n in range(0, len(edited), size))
            after = [b"" if n in places else x for n, x in enumerate(after)]
            after[places[0]] = b"".join(_segment(0xED, part) for part in parts)
    if packet := edit_xmp(before[packets[0]][4 + len(XMP) :] if packets else b""):
        place = packets[0] if packets else max(exif or _places(before, 0xE0, b"JF"), default=0)
        after[place] = (b"" if packets else after[place]) + _segment(0xE1, XMP + packet)
    if sum(map(len, after)) != len(data) and data[-12:-9] == b"AXS":
        raise ValueError("its AFCP trailer cannot be moved")
    for n in _places(before, 0xE2, MPF)[:1]:
        after[n] = before[n][:8] + _moved_images(before[n][8:], *_growth(before, after, n))
    for n in exif[:1]:
        after[n] = _moved_previews(before, after, n)
    return b"".join(after)


def _places(pieces: list[bytes], marker: int, start: bytes) -> list[int]:
    return [n for n, x in enumerate(pieces) if x[1:2] == bytes([marker]) and x.startswith(start, 4)]


def _segment(marker: int, content: bytes) -> bytes:
    if len(content) > _LONGEST:
        raise ValueError("its metadata has no room for more")
    return struct.pack(">BBH", 0xFF, marker, len(content) + 2) + content


def _growth(before: list[bytes], after: list[bytes], place: int) -> tuple[int, int]:
    """By how much the file has grown in all, and from one of its pieces on."""
    changes = [len(new) - len(old) for old, new in zip(before, after, strict=True)]
    return sum(changes), sum(changes[place:])


def _renamed(exif: bytes, renames: Mapping[str, str | None]) -> bytes:
    """EXIF with other XPKeywords. Longer ones go to its end, so that nothing else moves."""
    reader = tiff.Reader(io.BytesIO(exif))
    if not (field := reader.directory(reader.first)[0].get(_XP_KEYWORDS)):
        return exif
    tags = reader.data(field).decode("utf-16-le", "ignore").partition("\0")[0].split(";")
    if renames.keys().isdisjoint(map(tag_key, tags)):
        return exif
    names = (new.rpartition("|")[2] for x in tags if (new := renames.get(tag_key(x), x)))
    value = (";".join(lacking([], names)) + "\0").encode("utf-16-le")
    edited, old = bytearray(exif), reader.span(field)
    edited[old] = bytes(size := old.stop - old.start)
    start = old.start if len(value) <= size else len(exif) + len(exif) % 2
    inline = value if len(value) <= 4 else struct.pack(reader.order + "I", start)
    struct.pack_into(reader.order + "HI4s", edited, field.entry + 2, 1, len(value), inline)
    if len(value) > 4:
        edited = edited.ljust(start, b"\0")
        edited[start : start + len(value)] = value
    return bytes(edited)


def _moved_images(index: bytes, whole: int, behind: int) -> bytes:
    """The list of images, with the first one's size and the others' offsets corrected."""
    edited, words = bytearray(index), "<II" if index.startswith(b"II") else ">II"
    for n, (place, _, size, offset) in enumerate(containers.jpeg_images(index)):
        size, offset = size + whole * bool(size and not n), offset + behind * bool(offset)
        struct.pack_into(words, edited, place + 4, size % 2**32, offset % 2**32)
    return bytes(edited)


def _moved_previews(before: list[bytes], after: list[bytes], place: int) -> bytes:
    """EXIF's piece, with any field that points behind the pixels corrected.

    Each maker has its own fields, so they are known by their values: the offset of the trailer or
    of a preview in it, counted from the TIFF header or from the maker notes.
    """
    edited, last = bytearray(after[place]), before[-1]
    behind, trailer = _growth(before, after, place)[1], last.find(b"\xff\xd9") + 2
    if not behind or not 1 < trailer < len(last) - 2:
        return after[place]
    reader, origins = tiff.Reader(io.BytesIO(before[place][_TIFF:])), {0}
    for offset in reader.numbers(reader.directory(reader.first)[0].get(_EXIF_POINTER))[:1]:
        notes = reader.directory(int(offset))[0].get(_MAKER_NOTES)
        origins |= {reader.span(notes).start} if notes else set()
    previews = [match.start() - 1 for match in _PREVIEW.finditer(last, trailer)][:8]
    targets = {
        trailer,
        *previews,
        *(x - 32 for x in previews if x - 32 >= trailer),
    }  # Sony's header.
    distance = sum(map(len, before[place:-1])) - _TIFF
    for offset in {distance + target - origin for target in targets for origin in origins}:
        for order in "<>":
            for match in re.finditer(re.escape(struct.pack(order + "I", offset)), before[place]):
                kind, count = struct.unpack(order + "HI", before[place][: match.start()][-6:])
                if (kind, count) not in ((4, 1), (13, 1)) and not (kind == 7 and count < len(last)):
                    raise ValueError("a preview may be lost, as its maker notes are not understood")
                struct.pack_into(order + "I", edited, match.start(), offset + behind)
    return bytes(edited)
