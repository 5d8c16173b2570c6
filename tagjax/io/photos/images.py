"""Decoding an image as a viewer would show it.

Pillow refuses images of over 179 megapixels, and its limit can only be changed for the whole
process. So files are opened through Pillow's plugins and checked against `MAX_PIXELS` instead. The
WebP plugin, and the GIF plugin for animations, apply Pillow's limit all the same.
"""

import contextlib
import functools
import importlib
import io
import re
import struct
import threading
import warnings
from collections.abc import Iterable, Iterator
from pathlib import PurePath

import numpy as np
from PIL import ExifTags, Image, ImageCms, ImageOps
from PIL.TiffImagePlugin import TiffImageFile

from tagjax.errors import InputError
from tagjax.io.photos import containers, previews

JPEG_SUFFIXES = frozenset({".jpg", ".jpeg", ".jpe", ".jfif"})
HEIC_SUFFIXES = frozenset({".heic", ".heif", ".hif"})
RAW_SUFFIXES = frozenset(
    {".3fr", ".arw", ".cr2", ".cr3", ".crw", ".dng", ".erf", ".iiq", ".mrw", ".nef", ".nrw"}
    | {".orf", ".pef", ".raf", ".rw2", ".rwl", ".sr2", ".srw"}
)
SUFFIXES = (
    JPEG_SUFFIXES
    | HEIC_SUFFIXES
    | RAW_SUFFIXES
    | {".png", ".webp", ".tif", ".tiff", ".gif", ".bmp", ".avif"}
)
_FORMATS = ("PNG", "WEBP", "TIFF", "GIF", "BMP", "AVIF")  # And JPEG.
# Part of the feature cache's key: raise it whenever `decode` gives other pixels for the same file.
DECODER_VERSION = 2
_SAFE_LIBHEIF = "1.23.5"  # Its latest security release.
MAX_PIXELS = 250_000_000  # A gigabyte. Phones take images of 200 million.
_STRIP_PIXELS = 1 << 21
# Full-size copies held at once: turning makes one, and some decoders hand over whole frames.
_COPIES = {"PNG": 2, "TIFF": 2, "WEBP": 4, "AVIF": 3, "HEIF": 3, "RAW": 5}
_MARKER = re.compile(rb"\xff[^\x00\xd0-\xd7\xff]")  # Not a stuffed byte, a restart or padding.
_BETWEEN_SCANS = (b"\xff\xda", b"\xff\xc4", b"\xff\xdb", b"\xff\xdd")
_RAW_ORIENTATIONS = (1, 2, 4, 3, 5, 8, 6, 7)  # By LibRaw's `flip`.


class _PixelBudget:
    """Makes threads wait while the images being decoded would hold too many pixels together."""

    def __init__(self, pixels: int) -> None:
        self._total = self._free = pixels
        self._changed = threading.Condition()

    @contextlib.contextmanager
    def holding(self, pixels: int) -> Iterator[None]:
        pixels = min(pixels, self._total)
        with self._changed:
            self._changed.wait_for(lambda: self._free >= pixels)
            self._free -= pixels
        try:
            yield
        finally:
            with self._changed:
                self._free += pixels
                self._changed.notify_all()


_BUDGET = _PixelBudget(MAX_PIXELS)


def decode(data: bytes, name: str, side: int) -> Image.Image:
    """Decodes the file `data` to an upright sRGB image, with transparency flattened onto white.

    A large image shrinks by an integer factor, to no less than 2 x `side` pixels a side, or
    gives way to a preview of at least `side`. `name` tells RAW files apart and appears in the
    `InputError` for a file that cannot be decoded.
    """
    try:
        if (kind := containers.kind_of(io.BytesIO(data))) == "JPEG":
            return _decode_jpeg(data, previews.of_jpeg(data), None, name, side)
        is_plain = kind in ("PNG", "WEBP", "GIF") or (kind == "ISO" and data[8:11] != b"crx")
        if PurePath(name).suffix.lower() in RAW_SUFFIXES and not is_plain:
            return _decode_raw(data, name, side)
        return _render(*_open(data, name), name, side)
    except InputError:
        raise
    except Image.UnidentifiedImageError as error:
        raise InputError(f"{name} is not an image in a format that tagjax reads.") from error
    except Exception as error:  # Pillow's decoders raise many kinds of error on a damaged file.
        raise InputError(f"{name} cannot be decoded: {error}") from error


def thumbnail(data: bytes, name: str, side: int, quality: int = 75) -> bytes:
    """A WebP file of the image, at most `side` pixels a side."""
    image = decode(data, name, side)
    image.thumbnail((side, side), Image.Resampling.LANCZOS)
    encoded = io.BytesIO()
    image.save(encoded, "WEBP", quality=quality, method=6)
    return encoded.getvalue()


def _render(image: Image.Image, orientation: int | None, name: str, side: int) -> Image.Image:
    """Decodes, turns and shrinks an opened image."""
    _check_size(pixels := image.width * image.height, name)
    # For HEIF, pillow-heif takes a thumbnail that has the image's shape, crop and orientation.
    image.draft(None, (side, side) if image.format == "HEIF" else (2 * side, 2 * side))
    if not image.info.get("progressive"):  # Such a JPEG is held at full size even so.
        pixels = image.width * image.height
    held = pixels * _COPIES.get(image.format or "", 1) + 4 * min(pixels, _STRIP_PIXELS)
    with _BUDGET.holding(held), contextlib.closing(image):
        _load_upright(image, orientation)
        reduced = _reduce(image, max(min(image.size) // (2 * side), 1))
        for mode in ("RGB", "L") if image.mode != "CMYK" else ():
            if transform := _transform(image.info.get("icc_profile"), mode):
                return _applied(transform, reduced.convert(mode))
        return reduced


def _check_size(pixels: int, name: str) -> None:
    if pixels > MAX_PIXELS:
        raise InputError(f"{name} has more than {MAX_PIXELS // 10**6} million pixels.")


def _from_preview(
    smaller: Iterable[bytes], data: bytes, orientation: int | None, name: str, side: int
) -> Image.Image | None:
    """The JPEG `data` from the first `smaller` one with its shape, and `side` pixels a side."""
    with contextlib.suppress(OSError, ValueError, OverflowError, SyntaxError, TypeError):
        for preview in (_open_as(x, "JPEG") for x in smaller):
            whole = _open_as(data, "JPEG")
            is_alike = abs(preview.width * whole.height / (preview.height * whole.width) - 1) < 0.01
            if is_alike and side <= min(preview.size) < min(whole.size):
                preview.info["icc_profile"] = whole.info.get("icc_profile")
                turn = orientation or int(whole.getexif().get(ExifTags.Base.Orientation, 1))
                return _render(preview, turn, name, side)
    return None


def _decode_jpeg(
    data: bytes, smaller: Iterable[bytes], orientation: int | None, name: str, side: int
) -> Image.Image:
    if quick := _from_preview(smaller, data, orientation, name, side):
        return quick
    image = _open_as(data, "JPEG")
    try:
        return _render(image, orientation, name, side)
    except OSError:
        first, second = (
            _render(_open_as(whole, "JPEG"), orientation, name, side)
            for whole in _completions(data, "progressive" in image.info)
        )
        if first.tobytes() != second.tobytes():
            raise
        return first


def _completions(data: bytes, is_progressive: bool) -> list[bytes]:
    """Two ways to end a JPEG that lacks its end marker, as some phones' panoramas do.

    Given the marker, libjpeg paints any missing pixels grey, so that a file which is cut short
    would pass too. These two have other filler, so they decode alike only if none is missing.
    """
    *_, (_, _, position) = containers.jpeg_segments(io.BytesIO(data))
    while (marker := _MARKER.search(data, position)) and is_progressive:
        if marker[0] not in _BETWEEN_SCANS:
            break
        position = marker.end() + int.from_bytes(data[marker.end() : marker.end() + 2])
    pixels = data[: marker.start() if marker else None].rstrip(b"\xff")  # A video may follow.
    return [pixels + filler + b"\xff\xd9" for filler in (bytes(256), bytes(range(254, 0, -1)))]


def _open(data: bytes, name: str) -> tuple[Image.Image, int | None]:
    """The image, and its orientation where that overrides the image's own EXIF."""
    try:
        return _open_as(data, *_FORMATS), None
    except Image.UnidentifiedImageError:
        if data[4:8] != b"ftyp" or data[8:12] in (b"avif", b"avis"):
            raise
    if not _register_heic():
        raise InputError(f"{name} is a HEIC image, which needs tagjax's extra `heic`.")
    return _open_as(data, "HEIF"), 1  # libheif has turned it.


def _open_as(data: bytes, *formats: str) -> Image.Image:
    """`Image.open` without its check of the process-wide pixel limit."""
    Image.init()
    for plugin, accepts in (Image.OPEN[name] for name in formats):
        with contextlib.suppress(SyntaxError, IndexError, TypeError, struct.error):
            if accepts is None or accepts(data[:16]) is True:
                return plugin(io.BytesIO(data), "")
    raise Image.UnidentifiedImageError


@functools.cache
def _register_heic() -> bool:
    for module in ("pillow_heif", "pi_heif"):  # The same plugin, with and without its encoder.
        with contextlib.suppress(ImportError):
            plugin = importlib.import_module(module)
            plugin.register_heif_opener()
            if _numbers(found := plugin.libheif_version()) < _numbers(_SAFE_LIBHEIF):
                warnings.warn(
                    f"{module} has libheif {found}, with flaws that a crafted HEIC file can use; "
                    f"for strangers' files, install a pillow-heif with {_SAFE_LIBHEIF} or later.",
                    stacklevel=1,
                )
            return True
    return False


def _numbers(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)]


def _decode_raw(data: bytes, name: str, side: int) -> Image.Image:
    """The camera's preview, or where there is none that can be read, the developed sensor data."""
    try:
        import rawpy
    except ImportError as error:
        raise InputError(f"{name} is a RAW file, which needs tagjax's extra `raw`.") from error
    with contextlib.suppress(rawpy.LibRawError, OSError):
        with rawpy.imread(io.BytesIO(data)) as raw:
            preview, orientation = raw.extract_thumb().data, _RAW_ORIENTATIONS[raw.sizes.flip]
        if isinstance(preview, np.ndarray):
            return _render(Image.fromarray(preview), orientation, name, side)
        return _decode_jpeg(preview, previews.of_raw(data), orientation, name, side)
    try:
        with rawpy.RawPy() as raw:
            raw.open_buffer(io.BytesIO(data))
            _check_size(pixels := raw.sizes.raw_width * raw.sizes.raw_height, name)
            with _BUDGET.holding(pixels * _COPIES["RAW"]):
                developed = raw.postprocess(half_size=True, use_camera_wb=True)  # And upright.
    except rawpy.LibRawError as error:
        raise InputError(f"{name} is not a RAW file that LibRaw can develop.") from error
    return _render(Image.fromarray(developed.squeeze()), 1, name, side)


def _load_upright(image: Image.Image, orientation: int | None) -> None:
    """Decodes the pixels and turns them by `orientation`, or else by the image's EXIF."""
    if isinstance(image, TiffImageFile):  # It would check Pillow's limit when it allocates this.
        size = image.tag_v2[ExifTags.Base.ImageWidth], image.tag_v2[ExifTags.Base.ImageLength]
        image.im = Image.new(image.mode, size, None).im
    image.load()  # This turns a TIFF upright, and drops its orientation.
    if orientation:
        image.info.pop("exif", None)
    with contextlib.suppress(Exception):  # Damaged EXIF does not spoil the pixels.
        exif = image.getexif()
        exif[ExifTags.Base.Orientation] = orientation or int(exif[ExifTags.Base.Orientation])
        ImageOps.exif_transpose(image, in_place=True)


def _reduce(image: Image.Image, factor: int) -> Image.Image:
    """Converts to RGB and shrinks strip by strip, so that no conversion copies the whole image."""
    width, height = image.size
    if width * height <= _STRIP_PIXELS:
        (reduced := _to_rgb(image).reduce(factor)).info.clear()
        return reduced
    reduced = Image.new("RGB", (-(-width // factor), -(-height // factor)))
    rows = factor * max(_STRIP_PIXELS // (width * factor), 1)
    for top in range(0, height, rows):
        strip = image.crop((0, top, width, min(top + rows, height)))
        reduced.paste(_to_rgb(strip).reduce(factor), (0, top // factor))
    return reduced


def _to_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I"):  # Pillow would clip 16-bit grey to white, not scale it.
        image = Image.fromarray((np.asarray(image).clip(0, 65535) >> 8).astype(np.uint8))
    elif image.mode == "F":  # White is 1.
        image = Image.fromarray(
            (np.nan_to_num(np.asarray(image)).clip(0, 1) * 255).astype(np.uint8)
        )
    elif image.mode == "CMYK" and (transform := _transform(image.info.get("icc_profile"), "CMYK")):
        return _applied(transform, image)
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


@functools.lru_cache(32)
def _transform(profile: bytes | None, mode: str) -> ImageCms.ImageCmsTransform | None:
    """From a colour profile to sRGB. None if it is for another mode, is damaged, or is sRGB."""
    try:
        source, target = io.BytesIO(profile or b""), ImageCms.createProfile("sRGB")
        flags = ImageCms.Flags.NOCACHE  # Threads share it.
        transform = ImageCms.buildTransform(source, target, mode, "RGB", flags=flags)
    except (ImageCms.PyCMSError, TypeError):
        return None
    colours = np.indices((6, 6, 6), np.uint8).reshape(3, 1, -1).T * np.uint8(51)
    probe = Image.fromarray(colours).convert(mode)
    change = np.asarray(_applied(transform, probe), int) - np.asarray(probe.convert("RGB"))
    return transform if np.abs(change).max() > 2 else None


def _applied(transform: ImageCms.ImageCmsTransform, image: Image.Image) -> Image.Image:
    (converted := transform.apply(image)).info.clear()  # Or a thumbnail would carry a profile.
    return converted
