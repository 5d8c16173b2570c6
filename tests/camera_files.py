"""Generated files with the sizes and the layouts of a camera's."""

import io
import struct
from typing import Any

import numpy as np
from PIL import Image, ImageChops

from tagjax.io.photos import containers

SIZE = 6000, 4000
_DIRECTORY = 200  # The bytes that each of a DNG's two directories is given.


def grain(seed: int = 0) -> Image.Image:
    """A sensor's noise, around 128. It brings a JPEG to a camera's size, which sets its cost."""
    noise = np.random.default_rng(seed).normal(128, 5, SIZE[::-1])
    return Image.fromarray(noise.astype(np.uint8)).convert("RGB")


def enlarged(image: Image.Image, noise: Image.Image) -> Image.Image:
    """An image at 24 megapixels, with `grain`."""
    return ImageChops.add(image.resize(SIZE, Image.Resampling.BILINEAR), noise, offset=-128)


def encoded(image: Image.Image, kind: str, **options: Any) -> bytes:
    """The bytes of the image's file, in Pillow's format `kind`."""
    image.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def with_preview(image: Image.Image, preview: Image.Image, **options: Any) -> bytes:
    """A JPEG file that lists `preview` as a large thumbnail (MPF)."""
    data = bytearray(encoded(image, "MPO", save_all=True, append_images=[preview], **options))
    index = data.index(containers.MPF) + 4
    (first, *_), (second, _, _, offset) = containers.jpeg_images(bytes(data[index:]))
    struct.pack_into("<I", data, index + first + 4, index + offset)
    struct.pack_into("<I", data, index + second, 0x010002)
    return bytes(data)


def dng(
    preview: bytes,
    orientation: int,
    sensor_size: tuple[int, int] = (128, 64),
    smaller: bytes = b"",
    fields: dict[int, int] | None = None,
) -> bytes:
    """A RAW file of a JPEG preview and a black sensor, and any `smaller` one with more `fields`."""

    def directory(fields: dict[int, int], following: int = 0) -> bytes:
        kinds = {274: (3, 1), 50706: (1, 4)}  # A tag's type and count, if it is not one LONG.
        entries = (
            struct.pack("<HHII", tag, *kinds.get(tag, (4, 1)), value)
            for tag, value in sorted(fields.items())
        )
        data = struct.pack("<H", len(fields)) + b"".join(entries) + struct.pack("<I", following)
        return data.ljust(_DIRECTORY, b"\0")

    (width, height), start = sensor_size, 8 + 2 * _DIRECTORY
    sensor, size = bytes(2 * width * height), {256: width, 257: height, 278: height}
    first = size | {254: 1, 258: 8, 259: 7, 262: 6, 273: start + len(sensor), 274: orientation}
    first |= {277: 3, 279: len(preview), 330: 8 + _DIRECTORY, 50706: 0x0401}
    second = size | {254: 0, 258: 16, 259: 1, 262: 34892, 273: start, 277: 1, 279: len(sensor)}
    end = (start + len(sensor) + len(preview)) * bool(smaller)
    data = b"II*\0\x08\0\0\0" + directory(first, end) + directory(second) + sensor + preview
    third = {254: 1, 259: 6, 513: end + _DIRECTORY, 514: len(smaller)} | (fields or {})
    return data + (directory(third) + smaller) * bool(smaller)
