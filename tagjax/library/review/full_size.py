"""Images at full size, in a format that a browser can show."""

import contextlib
import io
from pathlib import PurePath

from PIL import Image

from tagjax.io.photos import images

_NATIVE_SUFFIXES = images.JPEG_SUFFIXES | {".png", ".webp", ".gif", ".bmp", ".avif"}
_NATIVE_FORMATS = ("JPEG", "PNG", "WEBP", "GIF")
_MAX_SIDE = 16384  # Of a converted image.


def for_browser(data: bytes, name: str) -> tuple[bytes, str]:
    """An image file as it is, or else as a JPEG, and its media type. Other files are refused."""
    if PurePath(name).suffix.lower() in _NATIVE_SUFFIXES:
        with contextlib.suppress(OSError, ValueError, Image.DecompressionBombError):
            kind = Image.open(io.BytesIO(data), formats=_NATIVE_FORMATS).format or ""
            return data, f"image/{kind.lower().replace('mpo', 'jpeg')}"
    image, encoded = images.decode(data, name, _MAX_SIDE), io.BytesIO()
    image.thumbnail((_MAX_SIDE, _MAX_SIDE))
    image.save(encoded, "JPEG", quality=88)
    return encoded.getvalue(), "image/jpeg"
