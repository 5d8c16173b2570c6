"""The context of files whose EXIF ExifTool wrote, and the facts of generated pixels."""

import shutil
import subprocess

import numpy as np
import pytest
from PIL import Image, ImageOps

import tagjax

COLOR = Image.fromarray(np.random.default_rng(0).integers(0, 256, (6, 9, 3), np.uint8)).resize(
    (90, 60)
)
CAMERA = ["-Make=NIKON CORPORATION", "-Model=NIKON D90 ", "-LensModel=50mm f/1.8"]
CAMERA += ["-ExposureTime=1/250", "-FocalLength=50", "-FocalLengthIn35mmFormat=75", "-ISO=400"]
CAMERA += ["-EXIF:Flash#=25"]
PLACE = ["-GPSLatitude=33.5", "-GPSLatitudeRef=S", "-GPSLongitude=70.25", "-GPSLongitudeRef=W"]


def write_exif(*arguments):
    if not shutil.which("exiftool"):
        pytest.skip("needs exiftool on PATH")
    subprocess.run(["exiftool", "-q", "-overwrite_original", *arguments], check=True)


def test_time_place_and_gear_are_read_from_every_container(tmp_path):
    (folder := tmp_path / "trip").mkdir()
    for suffix in ("jpg", "png", "tif", "webp"):
        COLOR.save(folder / f"{suffix}.{suffix}")
    write_exif("-EXIF:DateTimeOriginal=2019:04:05 06:07:08", *CAMERA, *PLACE, *folder.iterdir())
    expected = np.datetime64("2019-04-05T06:07:08").item(), -33.5, -70.25
    expected += 0.004, 75.0, 400.0, 1.0, folder.as_posix()
    expected += "NIKON CORPORATION NIKON D90", "50mm f/1.8", "color", "landscape", "medium"
    assert tagjax.read(tmp_path).context.tolist() == [expected] * 4


def test_what_is_unset_damaged_or_absent_is_missing(tmp_path):
    COLOR.save(tmp_path / "unset.jpg")
    zeros = "-DateTimeOriginal#=0000:00:00 00:00:00", "-GPSLatitude=0", "-GPSLongitude=0"
    write_exif(*zeros, "-Model=Phone", tmp_path / "unset.jpg")
    COLOR.save(tmp_path / "damaged.jpg", exif=b"Exif\0\0II*\0\xff\xff\xff\x7f")
    (tmp_path / "t.csv").write_text("image,tags\nunset.jpg,a\ndamaged.jpg,a\ngone.jpg,a")
    context = tagjax.read(tmp_path / "t.csv").context
    assert np.isnat(context["time"]).all() and np.isnan(context["latitude"]).all()
    assert context[["camera", "color"]].tolist() == [("Phone", "color"), ("", "color"), ("", "")]


def test_facts_of_the_pixels(tmp_path):
    grey, turned = COLOR.convert("L"), Image.Exif()
    turned[0x0112] = 6
    grey.resize((200, 60)).save(tmp_path / "0.jpg")
    ImageOps.colorize(grey, "#201005", "#ffe8c8").resize((64, 64)).save(tmp_path / "1.png")
    COLOR.point(lambda value: value // 6).save(tmp_path / "2.jpg", exif=turned)
    assert tagjax.read(tmp_path).context[["color", "shape", "tone"]].tolist() == [
        ("grey", "panorama", "medium"),
        ("toned", "square", "medium"),
        ("color", "portrait", "dark"),
    ]


def test_a_benchmark_has_none():
    assert not any(tagjax.read("sample").context["folder"])
