"""The context of files whose EXIF ExifTool wrote, and the facts of generated pixels."""

import json
import shutil
import struct
import subprocess

import numpy as np
import pytest
from PIL import Image, ImageOps
from PIL.TiffImagePlugin import IFDRational

import tagjax
from tagjax.io.photos import context, sidecars
from tests.libraries import fill, packet, picture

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


def fields(tmp_path, files):
    photo = sidecars.photo_finder(fill(tmp_path, {"a.jpg": picture()} | files))("a.jpg")
    found = context.camera_fields(photo)
    return found.get("time"), found.get("latitude"), found.get("longitude")


def in_xmp(**values):
    attributes = " ".join(f'e:{name}="{value}"' for name, value in values.items())
    return packet(attributes=f'xmlns:e="http://ns.adobe.com/exif/1.0/" {attributes}')


def with_exif(time=None, gps=(), **options):
    exif = Image.Exif()
    exif[0x0132] = "2024:01:01 10:00:00"
    exif.get_ifd(0x8769).update({0x9003: time or "", 0x9004: "2014:09:21 15:08:44"})
    exif.get_ifd(0x8825).update(dict(gps))
    return picture(exif=exif, **options)


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("2017:06:10 24:17:33", "2017-06-10T00:17:33"),
        ("2017/6/1 7:05", "2017-06-01T07:05:00"),
        ("20170610_071733", "2017-06-10T07:17:33"),
        ("2017:06:10 12:17:60 AM", "2017-06-10T00:17:59"),
        ("2017-06-10T07:17:33.25+09:00", "2017-06-10T07:17:33"),
        ("2017:06:10   :  :  ", "2017-06-10T00:00:00"),
        *((x, "2014-09-21T15:08:44") for x in ("0000:00:00 00:00:00", "    :  :     :  :  ")),
        *((x, "2014-09-21T15:08:44") for x in ("1970:01:01 00:00:00", "2017:13:40 01:01:01")),
    ],
)
def test_odd_clocks(tmp_path, written, expected):
    assert fields(tmp_path, {"a.jpg": with_exif(written)})[0] == expected


def test_the_places_that_give_a_time_and_a_position_in_their_order(tmp_path):
    record = {"photoTakenTime": {"timestamp": "1560518710"}, "geoData": {"latitude": 0.0}}
    files = {"a.jpg.json": json.dumps(record)}
    assert fields(tmp_path, files) == ("2019-06-14T13:25:10", None, None)
    record["geoDataExif"] = {"latitude": -33.87, "longitude": 151.21}  # Sydney, in winter.
    files = {"a.jpg.json": json.dumps(record)}
    assert fields(tmp_path, files) == ("2019-06-14T23:25:10", -33.87, 151.21)
    inside = in_xmp(DateCreated="1975-06-07", GPSLatitude="1,30,0S", GPSLongitude="-2.25").encode()
    assert fields(tmp_path, {"a.jpg": with_exif(xmp=inside)}) == (
        "1975-06-07T00:00:00",
        -1.5,
        -2.25,
    )
    unused = (57.0, 30.0, IFDRational(0, 0))
    files = {"a.jpg": with_exif("2001:02:03 04:05:06", {2: unused, 4: unused}, xmp=inside)}
    assert fields(tmp_path, files) == ("2001-02-03T04:05:06", 57.5, 57.5)
    place = {"GPSLatitude": "46,30.0N", "GPSLongitude": "6,45.0E"}
    files["a.xmp"] = in_xmp(DateTimeOriginal="2009-07-18T16:42:05Z", **place)
    assert fields(tmp_path, files) == ("2009-07-18T18:42:05", 46.5, 6.75)


def test_exifs_own_type_for_utf8_is_read(tmp_path):
    make = "Zoë 東".encode() + b"\0"
    exif = b"Exif\0\0II*\0" + struct.pack("<IHHHIII", 8, 1, 0x010F, 129, len(make), 26, 0) + make
    fill(tmp_path, {"a.jpg": picture(exif=exif)})
    assert tagjax.read(tmp_path).context["camera"].tolist() == ["Zoë 東"]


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
