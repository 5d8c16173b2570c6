"""The directories of a TIFF structure: a TIFF, most RAW files, EXIF, or a JPEG's list of images.

Pillow's reader loads every value, which for a camera's EXIF takes longer than all the rest of
writing a sidecar, and skips those in UTF-8. This one reads a value when it is asked for.
"""

import contextlib
import math
import struct
from collections.abc import Iterator
from typing import Any, BinaryIO, NamedTuple

from PIL import ExifTags

from tagjax.io import collect, texts

MAX_BYTES = 64 << 20  # Of a block of metadata.
DAMAGE = (ValueError, OverflowError)  # The second is an offset that no file can have.
SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+", b"IIRO", b"IIRS", b"IIU\0")
_TEXTS, _RATIONALS = (2, 129), (5, 10)  # Types of field.
_NUMBERS = {3: "H", 4: "I", 5: "II", 8: "h", 9: "i", 10: "ii", 11: "f", 12: "d", 13: "I", 16: "Q"}
_PIXELS = ((273, 279), (324, 325), (513, 514))  # The tags of their offsets and of their sizes.
_MAX_DIRECTORIES = 1000
_BRIEF = ExifTags.Base.Orientation, ExifTags.Base.XPKeywords
_WANTED = {
    *("Make", "Model", "LensModel", "DateTime", "DateTimeOriginal", "DateTimeDigitized", "Flash"),
    *("ExposureTime", "FocalLength", "FocalLengthIn35mmFilm", "ISOSpeedRatings", "Orientation"),
    *("GPSLatitude", "GPSLatitudeRef", "GPSLongitude", "GPSLongitudeRef", "Rating", "XPKeywords"),
    *("ImageDescription", "UserComment", "Artist", "Copyright", "XPTitle", "XPComment", "XPAuthor"),
}


class Field(NamedTuple):
    """An entry of a directory."""

    entry: int  # Where it stands.
    kind: int  # Its type.
    length: int
    value: bytes  # Or, where that does not fit, its offset.


class Reader:
    """The structure that starts at the beginning of `file`. `order` is as `struct` spells it."""

    def __init__(self, file: BinaryIO) -> None:
        file.seek(0)
        self._file, header = file, read_exactly(file, 8)
        self.order = {b"II": "<", b"MM": ">"}.get(header[:2], "")
        if not self.order:
            raise ValueError("it has no TIFF header")
        is_big = header[:4] in (b"II+\0", b"MM\0+")
        formats = ("Q", "Q", "HHQ8s") if is_big else ("I", "H", "HHI4s")
        self._word, self._count, self._field = (struct.Struct(self.order + x) for x in formats)
        (self.first,) = self._word.unpack(read_exactly(file, 8) if is_big else header[4:])

    def directory(self, offset: int) -> tuple[dict[int, Field], int]:
        """The fields of a directory by their tags, and the offset of the next."""
        start, size = self._file.seek(offset) + self._count.size, self._field.size
        (count,) = self._count.unpack(read_exactly(self._file, self._count.size))
        entries = self._field.iter_unpack(read_exactly(self._file, count * size))
        fields = {x[0]: Field(start + n * size, *x[1:]) for n, x in enumerate(entries)}
        following = self._file.read(self._word.size).ljust(self._word.size, b"\0")
        return fields, self._word.unpack(following)[0]

    def directories(self) -> Iterator[dict[int, Field]]:
        """The fields of every image's directory, among them a RAW file's previews."""
        waiting, seen = [self.first], {0}
        while waiting:
            if (offset := waiting.pop()) in seen:
                continue
            seen.add(offset)
            if len(seen) > _MAX_DIRECTORIES:
                raise ValueError("there are too many directories")
            fields, following = self.directory(offset)
            waiting += [following, *self.numbers(fields.get(ExifTags.Base.SubIFDs))]
            yield fields

    def pixels(self, fields: dict[int, Field]) -> Iterator[list[slice]]:
        """Where a directory's strips stand, its tiles and its JPEG file, if it has any of each."""
        for tags in _PIXELS:
            if spans := list(zip(*(self.numbers(fields.get(x)) for x in tags), strict=True)):
                yield [slice(start, start + size) for start, size in spans]

    def span(self, field: Field) -> slice:
        """Where a field's value stands."""
        size = field.length * struct.calcsize(self.order + _NUMBERS.get(field.kind, "B"))
        inline = field.entry + self._field.size - self._word.size
        start = inline if size <= self._word.size else self._word.unpack(field.value)[0]
        return slice(start, start + size)

    def data(self, field: Field) -> bytes:
        """The bytes of a field's value."""
        span = self.span(field)
        return read_exactly(self._file, span.stop - self._file.seek(span.start))

    def numbers(self, field: Field | None) -> tuple[Any, ...]:
        """The numbers of a field, or none if it is of another type. 0/0 is NaN."""
        if field is None or field.kind not in _NUMBERS:
            return ()
        values = struct.iter_unpack(self.order + _NUMBERS[field.kind], self.data(field))
        if field.kind in _RATIONALS:
            return tuple(a / b if b else math.nan for a, b in values)
        return tuple(x for (x,) in values)

    def exif(self, first: dict[int, Field], is_brief: bool) -> dict[str, str]:
        """The names of the tags in EXIF, with the text of those that tagjax uses, or of two."""
        if is_brief:
            first = {tag: first[tag] for tag in _BRIEF if tag in first}
        fields = {ExifTags.TAGS.get(tag, ""): field for tag, field in first.items()}
        for pointer, names in (("ExifOffset", ExifTags.TAGS), ("GPSInfo", ExifTags.GPSTAGS)):
            with contextlib.suppress(*DAMAGE, TypeError):
                for offset in self.numbers(fields.get(pointer))[:1]:
                    fields |= {
                        names.get(tag, ""): x for tag, x in self.directory(offset)[0].items()
                    }
        found = dict.fromkeys(fields, "")
        for name in _WANTED.intersection(fields):
            with contextlib.suppress(*DAMAGE):
                found[name] = tidy(self._text(name, fields[name]))
        return found

    def _text(self, name: str, field: Field) -> str:
        if field.kind in _NUMBERS:
            return " ".join(map(str, self.numbers(field)))
        value = self.data(field)
        if name.startswith("XP"):
            return value.decode("utf-16-le", "ignore").partition("\0")[0]
        if name == "UserComment" and field.kind not in _TEXTS:  # After its encoding's name.
            if value.startswith(b"UNICODE"):
                is_big = value[8::2].count(0) > value[9::2].count(0) or value[8:10] == b"\xfe\xff"
                return value[8:].decode("utf-16-be" if is_big else "utf-16-le", "ignore")
            value = value[8:]
        return value.decode("utf-8", "surrogateescape")


def tidy(text: str) -> str:
    """Text that XML can hold, with its lines."""
    return "\n".join(map(collect.tidy, texts.legible(text).splitlines())).strip()


def read_exactly(file: BinaryIO, size: int, limit: int = MAX_BYTES) -> bytes:
    """The next `size` bytes, which must be there, and be no more than `limit`."""
    if not 0 <= size <= limit:
        raise ValueError(f"a block is larger than {MAX_BYTES >> 20} MiB")
    if len(data := file.read(size)) < size:
        raise ValueError("a block is cut short")
    return data
