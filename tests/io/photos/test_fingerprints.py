"""A fingerprint changes with an image's pixels, and not with its keywords."""

import hashlib

import numpy as np
import pytest
from PIL import Image

from tagjax.io.photos import fingerprints, images
from tests.camera_files import dng
from tests.io.photos.test_images import oriented, saved
from tests.libraries import FIXTURES, exiftool, fill, needs_exiftool, packet, snapshot

KINDS = {"jpg": "JPEG", "png": "PNG", "webp": "WEBP", "tif": "TIFF", "gif": "GIF", "avif": "AVIF"}


def noise(seed):
    return Image.fromarray(np.random.default_rng(seed).integers(0, 256, (16, 24, 3), np.uint8))


def files_of(image):
    files = {f"a.{suffix}": saved(image, kind) for suffix, kind in KINDS.items()}
    files["progressive.jpg"] = saved(image, "JPEG", progressive=True, exif=oriented(6))
    return files | {"a.dng": dng(saved(image, "JPEG"), 1)}


FILES = files_of(noise(0)) | {"a.heic": (FIXTURES / "turned.heic").read_bytes()}


@needs_exiftool
def test_exiftool_changes_no_fingerprint_by_writing_keywords(tmp_path):
    tags = ["-XMP:Subject=sea", "-IPTC:Keywords=sea", "-XPKeywords=sea", "-Rating=5"]
    exiftool(fill(tmp_path, FILES), [*tags, "-m", "-overwrite_original", *FILES])
    for name, data in snapshot(tmp_path).items():
        before, after = fingerprints.take(FILES[name]), fingerprints.take(data)
        assert before.file != after.file and before[1:] == after[1:], name


def test_other_pixels_have_another_fingerprint():
    every = [*FILES.values(), *files_of(noise(1)).values()]
    every += [
        saved(Image.new("L", size), kind) for size in ((2, 8), (4, 4)) for kind in ("TIFF", "BMP")
    ]
    assert len({fingerprints.take(data).pixels for data in every}) == len(every)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF"])
def test_the_orientation_is_the_one_that_the_decoder_uses(kind):
    in_xmp = packet(attributes='xmlns:tiff="http://ns.adobe.com/tiff/1.0/" tiff:Orientation="6"')
    for options in ({}, {"exif": oriented(6)}, {"xmp": in_xmp.encode()}):
        data = saved(noise(0), kind, **options)
        is_turned = images.decode(data, "a", 50).size == (16, 24)
        assert fingerprints.take(data).orientation == (b"\6" if is_turned else b"\1")


def test_the_digests_that_catalogues_hold_do_not_change():
    files = (dng(b"preview", 1, (2, 2)), FILES["a.heic"])
    assert [fingerprints.take(data).pixels.hex()[:12] for data in files] == [
        "6d1c522013c7",
        "8e363a1a2448",
    ]


def test_the_decoder_gives_the_pixels_of_its_version():
    """If this fails, cached features are stale: raise DECODER_VERSION, and note its digest here."""
    values = (np.arange(40 * 60 * 4) ** 2 % 251).astype(np.uint8).reshape(40, 60, 4)
    sources = [
        Image.fromarray(x) for x in (values, values[..., :3], values[..., 0] * np.uint16(200))
    ]
    digest = hashlib.sha256()
    for data in (saved(image, "PNG", exif=oriented(6)) for image in sources):
        digest.update(b"".join(images.decode(data, "a", side).tobytes() for side in (5, 50)))
    assert digest.hexdigest()[:16] == {2: "aa662c1ceed4f375"}[images.DECODER_VERSION]
