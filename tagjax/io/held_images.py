"""Images that a program holds in memory, as the bytes of files."""

import functools
import io
import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from tagjax import types
from tagjax.errors import InputError
from tagjax.io import collect


def is_image(value: object) -> bool:
    """Whether `value` is a PIL image, a file's bytes, or an array with a height and a width."""
    return isinstance(value, Image.Image | bytes) or getattr(value, "ndim", 0) > 1


def loader(image: Any) -> Callable[[], bytes]:
    """The function that gives the file of such an image. Nothing is encoded until then."""
    return functools.partial(_encode, image)


def as_collection(images: Any) -> types.Collection:
    """Some paths and such images, with no tags. A path is its image's name, and may be repeated."""
    if isinstance(images, Mapping) or hasattr(images, "columns") or hasattr(images, "features"):
        raise InputError("Give a table to tagjax.read first, or give its column of images.")
    is_one = getattr(images, "ndim", 0) == 3 and images.shape[2] <= 4
    if is_one or isinstance(images, str | bytes) or not isinstance(images, Iterable):
        raise InputError("embed takes what tagjax.read returns, or a list of images.")
    names, loaders, seen = [], dict[str, Callable[[], bytes]](), dict[int, str]()
    for row, image in enumerate(list(images)):
        if isinstance(image, str | os.PathLike):
            names.append(name := os.fspath(image))
            loaders[name] = functools.partial(collect.read_file, Path(name).expanduser())
        elif is_image(image):  # Two threads must not decode one PIL image at once.
            names.append(name := seen.setdefault(id(image), f"image {row}"))
            loaders[name] = loader(image)
        else:
            raise InputError(f"Item {row} is a {type(image).__name__}, not a path or an image.")
    return types.Collection(tuple(names), types.no_tags(len(names), 0), (), lambda x: loaders[x]())


def _encode(image: Any) -> bytes:
    if isinstance(image, bytes):
        return image
    try:
        pixels = image if isinstance(image, Image.Image) else _from_array(np.asarray(image))
        pixels = ImageOps.exif_transpose(pixels)
        if pixels.mode not in ("1", "L", "LA", "P", "RGB", "RGBA", "I;16"):
            pixels = pixels.convert("RGB")
        pixels.save(file := io.BytesIO(), "PNG", compress_level=0)
    except OSError as error:
        raise InputError(f"An image cannot be decoded: {error}.") from error
    return file.getvalue()


def _from_array(array: np.ndarray) -> Image.Image:
    array = array[..., 0] if array.shape[2:] == (1,) else array
    if array.shape[2:] not in ((), (3,), (4,)) or not array.size:
        raise InputError(f"An image must be [height, width, 3], not {list(array.shape)}.")
    top = 255 if array.dtype.kind in "iu" else 1
    if not (array.min() >= 0 and array.max() <= top):
        raise InputError(
            f"An image of {array.dtype} must be from 0 to {top}, not from {array.min()} to "
            f"{array.max()}; give it as it was before it was normalised."
        )
    return Image.fromarray((np.rint(array * 255.0) if top == 1 else array).astype(np.uint8))
