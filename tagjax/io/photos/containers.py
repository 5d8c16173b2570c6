"""The parts of an image's file, and the blocks of metadata among them. Damage is a `ValueError`.

Pillow reaches a PNG's later chunks only by decoding it, reads a WebP or an AVIF whole, and opens
no RAW file. Walking the containers has none of these limits.
"""

import io
import re
import struct
import zlib
from collections.abc import Iterator
from typing import BinaryIO

from tagjax.io.photos import tiff
from tagjax.io.photos.tiff import MAX_BYTES, read_exactly

Blocks = Iterator[tuple[str, bytes]]  # "XMP", "EXIF", "IPTC" or "Photoshop", and its bytes.
Parts = Iterator[tuple[bytes, int, int]]  # A type and its content's span, with the file there.

# What a JPEG's segments start with.
XMP, _MORE_XMP = b"http://ns.adobe.com/xap/1.0/\0", b"http://ns.adobe.com/xmp/extension/\0"
EXIF, PHOTOSHOP, MPF = b"Exif\0", b"Photoshop 3.0\0", b"MPF\0"
_KINDS = re.compile(
    rb"(?P<JPEG>\xff\xd8\xff)|(?P<PNG>\x89PNG)|(?P<WEBP>RIFF....WEBP)|(?P<GIF>GIF8)"
    rb"|(?P<ISO>....ftyp)|(?P<RAF>FUJIFILMCCD-RAW )|(?P<TIFF>%b)"
    % b"|".join(map(re.escape, tiff.SIGNATURES)),
    re.DOTALL,
)
_PNG_PROFILES = {b"xmp": "XMP", b"exif": "EXIF", b"app1": "EXIF", b"iptc": "IPTC", b"8bim": "IPTC"}
_XMP_BOX = bytes.fromhex("be7acfcb97a942e89c71999491e3afac")


def kind_of(file: BinaryIO) -> str | None:
    """The container that a file starts as, if any."""
    file.seek(0)
    return (match := _KINDS.match(file.read(16))) and match.lastgroup


def blocks(file: BinaryIO) -> Blocks:
    """The metadata blocks of an image file. A TIFF has none, as it is its own EXIF."""
    if (kind := kind_of(file)) in ("JPEG", "RAF"):
        file.seek(84)
        yield from _jpeg(file, _number(file, 4) if kind == "RAF" else 0)
    elif kind == "ISO":
        yield from _iso(file)
    elif kind == "GIF":
        _, _, rest = file.read(MAX_BYTES).partition(b"\x21\xff\x0bXMP DataXMP")
        yield "XMP", rest.partition(b"\x01\xff\xfe")[0]
    elif kind in ("PNG", "WEBP"):
        for name, start, end in png_chunks(file) if kind == "PNG" else webp_chunks(file):
            if name.upper() in (b"XMP ", b"EXIF"):
                yield name.decode().strip().upper(), read_exactly(file, end - start)
            elif name in (b"iTXt", b"tEXt", b"zTXt"):
                yield from _png_text(name, read_exactly(file, end - start))


def jpeg_segments(file: BinaryIO, start: int = 0) -> Parts:
    """A JPEG's segments, up to the header of its first scan."""
    file.seek(start + 2)
    while (pair := file.read(2)) not in (b"", b"\xff\xd9"):
        if pair == b"\xff":
            raise ValueError("a block is cut short")
        if pair[0] != 0xFF or pair[1] == 0xFF:  # Stray bytes, or padding.
            file.seek(1 - len(pair), io.SEEK_CUR)
        elif pair[1] >= 0xC0 and not 0xD0 <= pair[1] <= 0xD8:
            size, start = max(_number(file, 2) - 2, 0), file.tell()
            yield pair, start, start + size
            if pair == b"\xff\xda":
                return
            file.seek(start + size)


def jpeg_pieces(data: bytes) -> list[bytes]:
    """A JPEG cut up: its first marker, each segment or padding, and all from the first scan on."""
    pieces, position = [data[:2]], 2
    for marker, start, end in jpeg_segments(io.BytesIO(data)):
        if (padding := data[position : start - 4]).strip(b"\xff"):
            raise ValueError("it has stray bytes between its segments")
        pieces += [padding] if padding else []
        if marker == b"\xff\xda":
            return [*pieces, data[start - 4 :]]
        pieces.append(data[start - 4 : (position := end)])
    raise ValueError("it has no pixels")


def jpeg_images(index: bytes) -> list[tuple[int, int, int, int]]:
    """The entries of a JPEG's list of images (MPF): each one's place, type, size and offset."""
    reader = tiff.Reader(io.BytesIO(index))
    if not (field := reader.directory(reader.first)[0].get(0xB002)):
        return []
    data, start = reader.data(field), reader.span(field).start
    places = range(0, len(data) - 15, 16)
    return [(start + n, *struct.unpack_from(reader.order + "3I", data, n)) for n in places]


def png_chunks(file: BinaryIO) -> Parts:
    """A PNG's chunks."""
    end = file.seek(8)
    while len(header := file.read(8)) == 8 and header[4:] != b"IEND":
        yield header[4:], end + 8, (end := end + 8 + int.from_bytes(header[:4]))
        end = file.seek(end + 4)


def webp_chunks(file: BinaryIO) -> Parts:
    """A WebP's chunks."""
    end = file.seek(12)
    while len(header := file.read(8)) == 8 and header[:4].isascii() and all(header[:4]):
        yield header[:4], end + 8, (end := end + 8 + int.from_bytes(header[4:], "little"))
        end = file.seek(end + end % 2)


def _jpeg(file: BinaryIO, position: int) -> Blocks:
    resources, more_xmp = [], {}  # Either may run over several segments.
    for marker, start, end in jpeg_segments(file, position):
        segment = read_exactly(file, end - start) if marker in (b"\xff\xe1", b"\xff\xed") else b""
        if segment.startswith(EXIF):
            yield "EXIF", segment[6:]
        elif segment.startswith(XMP):
            yield "XMP", segment[len(XMP) :]
        elif segment.startswith(_MORE_XMP):  # Then a digest, a length and this part's offset.
            more_xmp[segment[len(_MORE_XMP) :][:40]] = segment[len(_MORE_XMP) + 40 :]
        elif segment.startswith(PHOTOSHOP):
            resources.append(segment[len(PHOTOSHOP) :])
    yield "Photoshop", b"".join(resources)
    packet = b"".join(part for _, part in sorted(more_xmp.items()))
    if re.search(b"[sS]ubject|TagsList|Regions", packet):  # It mostly holds a phone's depth map.
        yield "XMP", packet


def _png_text(kind: bytes, chunk: bytes) -> Blocks:
    key, _, text = chunk.partition(b"\0")
    profile = _PNG_PROFILES.get(key.lower().partition(b"raw profile type ")[2])
    if not profile and key != b"XML:com.adobe.xmp":
        return
    if kind == b"zTXt":
        text = _inflate(text[1:])
    elif kind == b"iTXt":
        is_packed, text = text.startswith(b"\1"), text[2:].split(b"\0", 2)[-1]
        text = _inflate(text) if is_packed else text
    if not profile:
        yield "XMP", text
        return
    block = bytes.fromhex(text.strip().split(b"\n", 2)[-1].decode())  # After a name and a length.
    profile = "XMP" if block.startswith(XMP) else profile
    block = block.removeprefix(XMP).removeprefix(PHOTOSHOP)
    yield "Photoshop" if block.startswith(b"8BIM") else profile, block


def _iso(file: BinaryIO) -> Blocks:
    """AVIF and HEIC keep their blocks as items of the `meta` box, and CR3 in a box of its own."""
    for kind, start, end in boxes(file, 0, file.seek(0, io.SEEK_END)):
        if kind == b"uuid" and file.read(16) == _XMP_BOX:
            yield "XMP", read_exactly(file, end - start - 16)
        elif kind == b"meta":
            meta = io.BytesIO(read_exactly(file, end - start))
            parts = {kind: read_exactly(meta, b - a) for kind, a, b in boxes(meta, 4, end - start)}
            if not {b"iinf", b"iloc"} <= parts.keys():
                continue
            kinds = dict(_item_kinds(parts[b"iinf"]))
            for item, is_inline, extents in _item_places(parts[b"iloc"]):
                if item in kinds:
                    holder, block = io.BytesIO(parts.get(b"idat", b"")) if is_inline else file, b""
                    for offset, size in extents:
                        holder.seek(offset)
                        block += read_exactly(holder, size, MAX_BYTES - len(block))
                    skipped = 4 + int.from_bytes(block[:4]) if kinds[item] == "EXIF" else 0
                    yield kinds[item], block[skipped:]


def boxes(file: BinaryIO, position: int, end: int) -> Parts:
    """The boxes of AVIF, HEIC or CR3 between two positions."""
    while position + 8 <= end:
        file.seek(position)
        size, kind = _number(file, 4), read_exactly(file, 4)
        size = _number(file, 8) if size == 1 else size or end - position
        if position + size < file.tell():
            return
        yield kind, file.tell(), position + size
        position += size


def _item_kinds(iinf: bytes) -> Iterator[tuple[int, str]]:
    file = io.BytesIO(iinf)
    for _, _, end in boxes(file, 8 if _number(file, 1) else 6, len(iinf)):
        version = _number(file, 4) >> 24
        item = _number(file, 4 if version > 2 else 2)
        entry = iinf[file.tell() + 2 : end]
        if entry.startswith(b"Exif"):
            yield item, "EXIF"
        elif entry.startswith(b"mime") and b"application/rdf+xml" in entry:
            yield item, "XMP"


def _item_places(iloc: bytes) -> Iterator[tuple[int, bool, list[tuple[int, int]]]]:
    """Each item, whether it lies in the `idat` box, and its offsets and sizes."""
    file = io.BytesIO(iloc)
    version, widths = _number(file, 4) >> 24, _number(file, 2)
    offset, size, base, index = (widths >> shift & 15 for shift in (12, 8, 4, 0))
    counter = 4 if version == 2 else 2
    for _ in range(_number(file, counter) if size else 0):
        item = _number(file, counter)
        is_inline = version > 0 and _number(file, 2) & 15 == 1
        read_exactly(file, 2)
        origin, extents = _number(file, base), []
        for _ in range(_number(file, 2)):
            read_exactly(file, index if version else 0)
            extents.append((origin + _number(file, offset), _number(file, size)))
        yield item, is_inline, extents


def _inflate(data: bytes) -> bytes:
    inflater = zlib.decompressobj()
    try:
        text = inflater.decompress(data, MAX_BYTES)
    except zlib.error as error:
        raise ValueError("a compressed block is damaged") from error
    if inflater.unconsumed_tail:
        raise ValueError(f"a block is larger than {MAX_BYTES >> 20} MiB")
    return text


def _number(file: BinaryIO, size: int) -> int:
    return int.from_bytes(read_exactly(file, size))
