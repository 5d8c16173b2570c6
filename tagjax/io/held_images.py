"""Images that a program holds in memory, as the bytes of files."""

import functools
import io
from collections.abc import Callable
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from tagjax.errors import InputError


def is_image(value: object) -> bool:
    """Whether `value` is a PIL image, a file's bytes, or an array with a height and a width."""
    return isinstance(value, Image.Image | bytes) or getattr(value, "ndim", 0) > 1


def loader(image: Any) -> Callable[[], bytes]:
    """The function that gives the file of such an image. Nothing is encoded until then."""
    return functools.partial(_encode, image)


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
