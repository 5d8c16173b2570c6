"""Images look as they do in a viewer."""

import io
import itertools
import struct
import subprocess
import sys
import threading
import types

import numpy as np
import pytest
from PIL import Image, ImageCms, ImageOps, TiffImagePlugin

import tagjax
from tagjax.io.photos import containers, images
from tests.camera_files import dng
from tests.libraries import FIXTURES, picture


def saved(image, kind, **options):
    data = io.BytesIO()
    image.save(data, kind, **options)
    return data.getvalue()


def decoded(image, kind, side=50, **options):
    return np.asarray(images.decode(saved(image, kind, **options), "x", side))


def half_white():
    image = Image.new("RGB", (128, 64))
    image.paste("white", (0, 0, 64, 64))
    return image


def is_turned_right(image):
    pixels = np.asarray(image)
    return pixels.shape == (128, 64, 3) and pixels[9, 9, 0] > 240 and pixels[-9, 9, 0] < 15


def oriented(orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return exif


def clear_inks():
    """A printer's profile in which every mixture of inks leaves the paper white."""
    ramp = bytes(range(256))
    table = (
        b"mft1"
        + bytes(4)
        + bytes([4, 3, 2, 0])
        + struct.pack(">9i", *np.eye(3, dtype=int).ravel() << 16)
    )
    table += ramp * 4 + bytes([255, 128, 128]) * 16 + ramp * 3
    header = struct.pack(">I4xI12s12x4s88x", 144 + len(table), 0x02100000, b"prtrCMYKLab ", b"acsp")
    return header + struct.pack(">I4sII", 1, b"A2B0", 144, len(table)) + table


@pytest.mark.parametrize(
    ("image", "kind", "options", "colour"),
    [
        (Image.new("RGBA", (8, 8), (255, 0, 0, 128)), "PNG", {}, (255, 127, 127)),
        (Image.new("P", (8, 8), 0), "GIF", {"transparency": 0}, (255, 255, 255)),
        (Image.new("LA", (8, 8), (0, 0)), "PNG", {}, (255, 255, 255)),
        (Image.new("I;16", (8, 8), 0x8000), "PNG", {}, (128, 128, 128)),
        (Image.new("F", (8, 8), 0.5), "TIFF", {}, (128, 128, 128)),
        (Image.new("1", (8, 8), 1), "BMP", {}, (255, 255, 255)),
        (Image.new("CMYK", (8, 8), (255, 0, 0, 0)), "JPEG", {}, (0, 255, 255)),
        (
            Image.new("CMYK", (8, 8), (255, 0, 0, 0)),
            "JPEG",
            {"icc_profile": clear_inks()},
            (255, 255, 255),
        ),
        (Image.new("CMYK", (8, 8), (255, 0, 0, 0)), "TIFF", {"icc_profile": b"?"}, (0, 255, 255)),
        (Image.new("RGB", (8, 8), "red"), "PNG", {"exif": b"damaged"}, (255, 0, 0)),
    ],
)
def test_an_image_looks_as_in_a_viewer(image, kind, options, colour):
    np.testing.assert_allclose(decoded(image, kind, **options)[4, 4], colour, atol=2)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "WEBP", "AVIF"])
def test_orientation_is_applied_once(kind):
    assert is_turned_right(decoded(half_white(), kind, exif=oriented(6)))


@pytest.mark.parametrize("orientation", range(1, 9))
def test_an_image_turns_and_shrinks_in_strips_as_it_would_whole(monkeypatch, orientation):
    monkeypatch.setattr(images, "_STRIP_PIXELS", 500)
    noise = Image.fromarray(np.random.default_rng(0).integers(0, 255, (91, 31, 3), np.uint8))
    data = saved(noise, "PNG", exif=oriented(orientation))
    whole = ImageOps.exif_transpose(Image.open(io.BytesIO(data))).reduce(3)
    np.testing.assert_array_equal(images.decode(data, "x", 5), whole)


@pytest.mark.parametrize(("side", "size"), [(64, (64, 96)), (65, (128, 192))])
def test_a_heic_thumbnail_stands_in_if_it_is_large_enough(side, size):
    pytest.importorskip("pillow_heif", "1.9").register_heif_opener()
    data = saved(
        half_white().resize((192, 128)), "HEIF", exif=oriented(6).tobytes(), thumbnails=[96]
    )
    assert (image := images.decode(data, "x.heic", side)).size == size
    assert is_turned_right(image.resize((64, 128)))


def test_heic_is_turned_once():
    pytest.importorskip("pi_heif")
    assert is_turned_right(images.decode((FIXTURES / "turned.heic").read_bytes(), "x.heic", 99))


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_raw_preview_is_turned_once(orientation):
    pytest.importorskip("rawpy")
    corner = half_white()
    corner.paste("black", (0, 32, 128, 64))
    for options in ({}, {"exif": oriented(orientation)}):
        preview = images.decode(dng(saved(corner, "JPEG", **options), orientation), "x.DNG", 99)
        np.testing.assert_array_equal(
            preview, decoded(corner, "JPEG", 99, exif=oriented(orientation))
        )


@pytest.mark.parametrize(
    ("size", "fields", "is_used"),
    [
        ((60, 40), {}, True),
        ((45, 30), {}, False),  # Too small.
        ((60, 45), {}, False),  # Another crop.
        ((60, 40), {50969: 7}, False),  # Made with other edits.
        ((60, 40), {262: 52527}, False),  # A mask.
    ],
)
def test_a_raw_files_smaller_preview_stands_in_only_if_it_is_current(size, fields, is_used):
    pytest.importorskip("rawpy")
    large, small = (
        saved(Image.new("RGB", *x), "JPEG") for x in (((240, 160), "red"), (size, "blue"))
    )
    image = images.decode(dng(large, 6, (240, 160), small, fields), "x.dng", 40)
    assert image.height > image.width and (image.getpixel((0, 0))[2] > 200) == is_used


def sensor_only(orientation):
    """A DNG with no preview, whose left half is white."""
    sensor = np.zeros((64, 128), np.uint16)
    sensor[:, :64] = 0xFFFF
    tags = TiffImagePlugin.ImageFileDirectory_v2()
    for tag, value in {50706: b"\1\4\0\0", 33422: b"\0\1\1\2"}.items():
        tags.tagtype[tag], tags[tag] = 1, value
    tags[33421], tags[274] = (2, 2), orientation
    grey = saved(Image.fromarray(sensor), "TIFF", tiffinfo=tags)
    return grey.replace(*(struct.pack("<HHII", 262, 3, 1, kind) for kind in (1, 32803)))


def test_a_raw_file_with_no_usable_preview_is_developed():
    pytest.importorskip("rawpy")
    assert is_turned_right(images.decode(sensor_only(6), "x.dng", 99).resize((64, 128)))
    assert images.decode(dng(b"\xff\xd8" + bytes(500), 6), "x.dng", 99).size == (64, 128)
    with pytest.raises(tagjax.InputError, match="not a RAW file"):
        images.decode(picture("TIFF"), "x.dng", 99)


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"restart_marker_rows": 1}])
@pytest.mark.parametrize("trailer", [b"", b"\xff", b"\0\0Pano\xff\x01\xff\xda\0\3\xff\x99SEFT"])
def test_a_jpeg_needs_all_its_pixels_but_no_end_marker(options, trailer):
    noise = Image.fromarray(np.random.default_rng(0).integers(0, 255, (48, 96, 3), np.uint8))
    whole = saved(noise, "JPEG", exif=oriented(6), **options)
    assert images.decode(whole[:-2] + trailer, "x", 99) == images.decode(whole, "x", 99)
    with pytest.raises(tagjax.InputError, match="cannot be decoded"):
        images.decode(whole[:-100], "x", 99)


@pytest.mark.parametrize(("kind", "ending"), [("PNG", 12), ("GIF", 1)])
def test_other_formats_need_no_end_marker_either(kind, ending):
    assert images.decode(picture(kind)[:-ending], "x", 9).size == (8, 8)


@pytest.mark.parametrize(("version", "warnings"), [("1.23.4", 1), ("1.23.5", 0), ("1.23.10", 0)])
def test_a_vulnerable_heic_decoder_is_warned_of(monkeypatch, recwarn, version, warnings):
    plugin = types.SimpleNamespace(register_heif_opener=list, libheif_version=lambda: version)
    monkeypatch.setitem(sys.modules, "pillow_heif", plugin)
    assert images._register_heic.__wrapped__() and len(recwarn) == warnings


@pytest.mark.parametrize(
    ("size", "side", "kind", "is_edited", "is_used"),
    [
        ((60, 40), 40, 1, False, True),
        ((60, 40), 41, 1, False, False),
        ((60, 45), 20, 1, False, False),
        ((60, 40), 20, 0, False, False),  # A gain map, or a second view.
        ((60, 40), 20, 1, True, False),
    ],
)
def test_a_preview_stands_in_only_if_it_is_large_and_current(size, side, kind, is_edited, is_used):
    more = {"save_all": True, "append_images": [Image.new("RGB", size, "blue")]}
    data = bytearray(saved(Image.new("RGB", (120, 80), "red"), "MPO", exif=oriented(6), **more))
    index = data.index(containers.MPF) + 4
    (first, *_), (second, _, _, offset) = containers.jpeg_images(bytes(data[index:]))
    struct.pack_into("<I", data, index + first + 4, index + offset + 9 * is_edited)
    struct.pack_into("<I", data, index + second, kind * 0x010002)
    image = images.decode(bytes(data), "a.jpg", side)
    assert image.height > image.width and (image.getpixel((0, 0))[2] > 200) == is_used


def linear_profile(space):
    """An ICC profile with sRGB's primaries and no gamma, in which 128 is sRGB's 188."""
    white, line = b"XYZ \0\0\0\0" + struct.pack(">3i", 63190, 65536, 54061), b"curv" + bytes(8)
    primaries = {b"r": (28578, 14581, 912), b"g": (25241, 46981, 6362), b"b": (9376, 3972, 46799)}
    tags = {b"wtpt": white, b"kTRC": line} | {x + b"TRC": line for x in primaries}
    tags |= {x + b"XYZ": white[:8] + struct.pack(">3i", *primaries[x]) for x in primaries}
    table, data = struct.pack(">I", len(tags)), b""
    for name, value in tags.items():
        table += struct.pack(">4sII", name, 132 + 12 * len(tags) + len(data), len(value))
        data += value
    header = 128 + len(table + data), 0x02100000, b"mntr" + space + b"XYZ ", b"acsp"
    return struct.pack(">I4xI12s12x4s88x", *header) + table + data


@pytest.mark.parametrize(
    "form", ["JPEG RGB", "JPEG L", "PNG RGBA", "PNG P", "TIFF RGB", "WEBP RGB"]
)
def test_a_colour_profile_is_applied_and_srgb_changes_nothing(form):
    kind, mode = form.split()

    def decoded(profile):  # It may have kept the name of the RAW file that it was made from.
        image = Image.new("RGB", (8, 8), (128,) * 3).convert(mode, palette=Image.Palette.ADAPTIVE)
        return images.decode(saved(image, kind, icc_profile=profile), "a.dng" * (kind != "TIFF"), 8)

    assert np.allclose(decoded(linear_profile(b"GRAY" if mode == "L" else b"RGB ")), 188, atol=2)
    standard = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    assert decoded(standard).tobytes() == decoded(b"damaged").tobytes() == decoded(b"").tobytes()


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "rawpy", None)
    monkeypatch.setattr(images, "_register_heic", lambda: False)
    for name, extra in [("x.nef", "raw"), ("x.heic", "heic")]:
        with pytest.raises(tagjax.InputError, match=f"{name} .* extra `{extra}`"):
            images.decode((FIXTURES / "turned.heic").read_bytes() * (extra == "heic"), name, 9)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "not an image"),
        (picture("PNG")[:45], "cannot be decoded"),
        (
            picture("BMP")[:18] + struct.pack("<II", 16000, 16000) + picture("BMP")[26:],
            "250 million",
        ),
    ],
    ids=["empty", "cut", "huge"],
)
def test_a_broken_or_huge_image_is_refused(data, message):
    with pytest.raises(tagjax.InputError, match=f"^x .*{message}"):
        images.decode(data, "x", 9)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "GIF", "BMP", "AVIF"])
def test_pillows_pixel_limit_does_not_apply(monkeypatch, kind):
    data = saved(half_white(), kind)
    monkeypatch.setattr(images, "_STRIP_PIXELS", 500)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 500)
    assert images.decode(data, "x", 50).size == (128, 64)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("mode", "kind"), [("L", "JPEG"), ("1", "PNG")])
def test_200_megapixels_are_read(mode, kind):
    image = images.decode(saved(Image.new(mode, (16320, 12240), "white"), kind), "x", 255)
    assert image.size == (680, 510) and image.getextrema() == ((255, 255),) * 3


def test_importing_the_decoder_leaves_pillows_settings_alone():
    script = """
import warnings
from PIL import Image
limit = Image.MAX_IMAGE_PIXELS
import tagjax.io.photos.images
assert Image.MAX_IMAGE_PIXELS == limit
assert Image.DecompressionBombWarning not in [entry[2] for entry in warnings.filters]
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_threads_do_not_hold_more_pixels_than_the_budget(monkeypatch):
    monkeypatch.setattr(images, "_BUDGET", images._PixelBudget(1))
    reduce, steps = images._reduce, []

    def watched(*arguments):
        steps.append(1)
        threading.Event().wait(0.01)
        steps.append(-1)
        return reduce(*arguments)

    monkeypatch.setattr(images, "_reduce", watched)
    threads = [threading.Thread(target=images.decode, args=(picture(), "x", 9)) for _ in range(4)]
    for step in (threading.Thread.start, threading.Thread.join):
        list(map(step, threads))
    assert list(itertools.accumulate(steps)) == [1, 0] * 4
