"""The smaller JPEG files that cameras store in an image's file, unless they are out of date."""

import io
from collections.abc import Iterator

from tagjax.io.photos import containers, tiff

_PHOTOMETRIC, _COLOURS = 262, ((), (2,), (6,))  # None, RGB or YCbCr; not a sensor's, nor a mask.
_SETTINGS = 50969  # A DNG's digest of the edits that a preview was made with.


def of_jpeg(data: bytes) -> Iterator[bytes]:
    """Its large previews (MPF), if the first image still has the size that it listed with them."""
    for _, start, end in containers.jpeg_segments(io.BytesIO(data)):
        if data.startswith(containers.MPF, start):
            found = containers.jpeg_images(data[start + 4 : end])
            if found and data.endswith(b"\xff\xd9", 0, found[0][2]):
                spans = ((start + 4 + x[3], x[2]) for x in found[1:] if x[1] >> 16 & 0xFF == 1)
                yield from (data[first : first + size] for first, size in spans)


def of_raw(data: bytes) -> Iterator[bytes]:
    """Those of a RAW file that is a TIFF, if they were all made with the same edits."""
    reader, found, settings = tiff.Reader(io.BytesIO(data)), [], set()
    for fields in reader.directories():
        for span, *others in reader.pixels(fields):
            is_picture = reader.numbers(fields.get(_PHOTOMETRIC)) in _COLOURS
            if is_picture and not others and data.startswith(b"\xff\xd8\xff", span.start):
                found.append(span)
                settings.add(_SETTINGS in fields and reader.data(fields[_SETTINGS]))
    found.sort(key=lambda span: span.stop - span.start)
    yield from (data[span] for span in found if len(settings) == 1)
