"""Decoding a picture as a viewer would show it."""

import io

import numpy as np
from PIL import Image, ImageOps

from tagjax.errors import InputError

SUFFIXES = frozenset({".jpg", ".jpeg", ".png", ".webp", ".tif", ".tiff", ".gif", ".bmp", ".avif"})
RAW_SUFFIXES = frozenset(
    {".3fr", ".arw", ".cr2", ".cr3", ".crw", ".dng", ".erf", ".iiq", ".mrw", ".nef", ".nrw"}
    | {".orf", ".pef", ".raf", ".rw2", ".rwl", ".sr2", ".srw"}
)
_FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "GIF", "BMP", "AVIF")
# Part of the feature cache's key: raise it whenever `decode` gives other pixels for the same file.
DECODER_VERSION = 1


def decode(data: bytes, name: str, side: int) -> Image.Image:
    """An upright RGB picture on white. A large one shrinks, to no less than 2 x `side` a side."""
    try:
        picture: Image.Image = Image.open(io.BytesIO(data), formats=_FORMATS)
        picture.draft(None, (2 * side, 2 * side))
        ImageOps.exif_transpose(picture, in_place=True)
        return _reduce(picture, max(min(picture.size) // (2 * side), 1))
    except Image.UnidentifiedImageError as error:
        raise InputError(f"{name} is not a picture in a format that tagjax reads.") from error
    except Exception as error:  # Pillow's decoders raise many kinds of error on a damaged file.
        raise InputError(f"{name} cannot be decoded: {error}") from error


def thumbnail(data: bytes, name: str, side: int, quality: int = 75) -> bytes:
    """A WebP file of the picture, at most `side` pixels a side."""
    picture = decode(data, name, side)
    picture.thumbnail((side, side), Image.Resampling.LANCZOS)
    encoded = io.BytesIO()
    picture.save(encoded, "WEBP", quality=quality, method=6)
    return encoded.getvalue()


def _reduce(picture: Image.Image, factor: int) -> Image.Image:
    """Converts and shrinks strip by strip, so that an enormous picture is never copied whole."""
    reduced = Image.new("RGB", (-(-picture.width // factor), -(-picture.height // factor)))
    rows = factor * 128
    for top in range(0, picture.height, rows):
        strip = picture.crop((0, top, picture.width, min(top + rows, picture.height)))
        reduced.paste(_to_rgb(strip).reduce(factor), (0, top // factor))
    return reduced


def _to_rgb(picture: Image.Image) -> Image.Image:
    if picture.mode.startswith("I"):  # Pillow would clip 16-bit grey to white, not scale it.
        picture = Image.fromarray((np.asarray(picture).clip(0, 65535) >> 8).astype(np.uint8))
    if picture.has_transparency_data:
        picture = Image.alpha_composite(
            Image.new("RGBA", picture.size, "white"), picture.convert("RGBA")
        )
    return picture.convert("RGB")
