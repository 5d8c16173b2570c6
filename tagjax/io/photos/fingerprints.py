"""Telling images apart by their encoded pixels, so that an edit of the metadata changes nothing.

Nothing is decoded, so a fingerprint is the same with any decoder, and with none. A file of any
other format than these, or one that is damaged, is taken whole. Catalogues know their images by
these digests, so they must not change.
"""

import contextlib
import hashlib
import io
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from tagjax.io.photos import containers, embedded, tiff, xmp

_Parts = Iterator[bytes | memoryview]
_END = 1 << 18
_JPEG_COLOUR = (b"ICC_PROFILE", b"Adobe")  # The only application segments that a decoder needs.
_PNG_CHUNKS = (b"IHDR", b"PLTE", b"tRNS", b"IDAT", b"fdAT")
_WEBP_METADATA = (b"VP8X", b"ICCP", b"EXIF", b"XMP ")
_GIF_XMP = re.compile(rb"\x21\xff\x0bXMP DataXMP.*?\x03\x02\x01\x00\x00", re.DOTALL)
# Size, depth, compression, colour space, palette and profile; and those of them that are lists.
_TIFF_LAYOUT = (256, 257, 258, 259, 262, 266, 277, 284, 317, 320, 322, 323, 338, 339, 347, 34675)
_TIFF_LISTS = (258, 320, 338, 339)


class Fingerprint(NamedTuple):
    """What identifies an image file."""

    file: bytes  # The SHA-256 of its pixels' digest, and of its ends, which hold the metadata.
    pixels: bytes  # That of its encoded pixels.
    orientation: bytes  # One byte: the EXIF orientation, or else XMP's, which is 1 for upright.


def take(data: bytes) -> Fingerprint:
    """The fingerprint of an image file's bytes."""
    with contextlib.suppress(*tiff.DAMAGE, TypeError):
        pixels, size = hashlib.sha256(), 0
        for part in _pixel_data(data):
            pixels.update(part)
            if (size := size + len(part)) > 2 * len(data):
                raise ValueError("the parts overlap")
        if size:
            inside = embedded.Contents(Path(), data)
            turn = (xmp.values(*inside.packets) | inside.exif).get("Orientation") or "1"
            file = hashlib.sha256(pixels.digest() + data[:_END] + data[-_END:]).digest()
            return Fingerprint(file, pixels.digest(), bytes([int(float(turn.split()[0]))]))
    whole = hashlib.sha256(data).digest()
    return Fingerprint(whole, whole, b"\1")


def _pixel_data(data: bytes) -> _Parts:
    file, view = io.BytesIO(data), memoryview(data)
    if (kind := containers.kind_of(file)) == "JPEG":
        *header, pixels = containers.jpeg_pieces(data)
        yield from (x for x in header[1:] if _is_for_decoding(x))
        yield memoryview(pixels)[: end if (end := pixels.find(b"\xff\xd9")) >= 0 else None]
    elif kind == "PNG":
        yield from (view[a:b] for name, a, b in containers.png_chunks(file) if name in _PNG_CHUNKS)
    elif kind == "WEBP":
        end = 8 + int.from_bytes(data[4:8], "little")
        chunks = (chunk for chunk in containers.webp_chunks(file) if chunk[1] <= end)
        yield from (view[a - 8 : b] for name, a, b in chunks if name not in _WEBP_METADATA)
    elif kind == "GIF":
        yield _GIF_XMP.sub(b"", data[6:])
    elif kind == "ISO":
        yield from _iso(file, data)
    elif data.startswith(tiff.SIGNATURES[:3]):
        yield from _tiff(tiff.Reader(file), view)


def _is_for_decoding(piece: bytes) -> bool:
    return bool(piece.strip(b"\xff")) and (piece[1] < 0xE0 or piece.startswith(_JPEG_COLOUR, 4))


def _iso(file: io.BytesIO, data: bytes) -> _Parts:
    """AVIF, HEIC and CR3: the images' properties, and the media data less its metadata."""
    metadata = [block for _, block in containers.blocks(file)]
    spans = list(containers.boxes(file, 0, len(data)))
    for kind, start, end in spans if any(kind == b"mdat" for kind, _, _ in spans) else ():
        if kind == b"meta":
            inner = containers.boxes(file, start + 4, end)
            yield from (data[a:b] for name, a, b in inner if name == b"iprp")
        elif kind == b"mdat":
            media = data[start:end]
            for block in metadata:  # EXIF follows the size of its own header.
                forms = (b"\0\0\0\6Exif\0\0" + block, bytes(4) + block)
                media = media.replace(next((x for x in forms if x in media), block), b"", 1)
            yield media


def _tiff(reader: tiff.Reader, data: memoryview) -> _Parts:
    """Every directory's pixels, which in most RAW files include the previews."""

    def value(fields: dict[int, tiff.Field], tag: int) -> object:
        if numbers := reader.numbers(field := fields.get(tag)):
            return numbers if tag in _TIFF_LISTS else numbers[0]
        return field and (reader.data(field) or None)

    for fields in reader.directories():
        for spans in reader.pixels(fields):
            yield repr([value(fields, tag) for tag in _TIFF_LAYOUT]).encode()
            yield from (data[span] for span in spans)
