"""Keywords written into JPEGs, as ExifTool and Exiv2 judge them."""

import json
import struct
import subprocess

import pytest
from PIL import Image

from tagjax.io.photos import fingerprints
from tests.commands import command
from tests.io.photos.test_iptc import image
from tests.io.photos.test_keywords import with_segment
from tests.libraries import (
    exiftool,
    fill,
    needs_exiftool,
    packet,
    picture,
    snapshot,
    subjects,
    tags_of,
)
from tests.library.owner import apply, catalogue_of, shown, store, undo
from tests.managers import needs_exiv2

NEW = ["Places|Zürich", "東京"]
VIDEO = (
    b"\0\0\0\x14ftypisom\0\0\0\0isom" + struct.pack(">I4s", 5128, b"mdat") + bytes(range(256)) * 20
)
MOTION = 'xmlns:GCamera="http://ns.google.com/photos/1.0/camera/" GCamera:MicroVideo="1"'
_CHANGING = ("Subject", "Keywords", "IPTCDigest", "CodedCharacterSet", "EnvelopeRecordVersion")
_CHANGING += ("ImageStart", "MPImage1:MPImageLength", "TagsList", "LastKeywordXMP", "Warning")


def with_preview(preview):
    """A JPEG whose maker notes point to a preview behind its pixels, as Pentax's do."""

    def made(offset):
        notes = b"AOC\0MM\0\2" + struct.pack(">HHIIHHII", 3, 4, 1, len(preview), 4, 4, 1, offset)
        exif = Image.Exif()
        exif[0x010F] = "PENTAX Corporation"
        exif.get_ifd(0x8769)[0x927C] = notes + bytes(4)
        return picture(exif=exif)

    return made(len(made(0)) - made(0).index(b"MM\0*")) + preview


def with_second_image(**options):
    return picture("MPO", save_all=True, append_images=[Image.new("L", (4, 4))], **options)


def generated():
    windows = Image.Exif()
    windows[0x9C9E] = "old;sky\0".encode("utf-16-le")
    motion = packet(attributes=f'{MOTION} GCamera:MicroVideoOffset="{len(VIDEO)}"')
    return {
        "motion.jpg": picture(xmp=motion.encode()) + VIDEO,
        "two.jpg": with_second_image(),
        "late.jpg": with_second_image(xmp=subjects("old").encode()),  # After its list of images.
        "preview.jpg": with_preview(picture(quality=10)),
        "windows.jpg": picture(exif=windows),
        "iptc.jpg": image([], [b"old", b"caf\xe9"]),
        "current.jpg": image(["old", "Gdańsk"], [b"old,Gda?sk"], "current"),
        "stale.jpg": image(["old", "gone"], [b"old"], "stale"),
    }


def described(folder):
    """ExifTool's warnings, and all else that it finds, with the bytes of previews and videos."""
    common = ["-json", "-a", "-G1", "-n", "-m", "-ext", "jpg", "."]
    rows = json.loads(exiftool(folder, ["-b", "-u", "--System:all", *common]))
    listed = exiftool(folder, ["-a", "-s2", "-validate", "-warning", "-error", "-ext", "jpg", "."])
    parts = (part.splitlines() for part in listed.decode().split("======== ")[1:])
    warnings = {x[0]: {line for line in x if line.startswith(("Warn", "Error"))} for x in parts}
    return {row["SourceFile"]: row for row in rows}, warnings


@needs_exiftool
@needs_exiv2
@pytest.mark.parametrize("kind", ["generated", "cameras"])
def test_only_the_keywords_change_and_undo_restores_every_byte(photos, real_data, kind):
    files = generated()
    if kind == "cameras":
        files = {path.name: path.read_bytes() for path in real_data("cameras").glob("*.jpg")}
    own, (before, warned) = tags_of(fill(photos, files)), described(photos)
    report = apply(store(photos, [(x, tag, 1) for x in files for tag in NEW]), to="embedded")
    assert not report.problems and snapshot(photos).keys() == files.keys()
    assert tags_of(photos) == {x: own[x] | {*NEW, "Zürich"} for x in files}
    after, warnings = described(photos)
    for name, was in before.items():
        now, data = after[name], (photos / name).read_bytes()
        assert warnings[name] <= warned[name], name
        same = [key for key in was.keys() | now.keys() if not key.endswith(_CHANGING)]
        assert {x: now.get(x) for x in same} == {x: was.get(x) for x in same}, name
        assert {"Zürich", "東京"} <= set(now["XMP-dc:Subject"])
        assert ("IPTC:Keywords" in now) == any(x.startswith("IPTC:") for x in was)
        assert fingerprints.take(data)[1:] == fingerprints.take(files[name[2:]])[1:]
        for key in now.keys() & {"MPImage1:MPImageLength"}:
            assert now[key] - was[key] == len(data) - len(files[name[2:]])
    if kind == "generated":
        assert (photos / "motion.jpg").read_bytes().endswith(VIDEO)
        assert (
            "Pentax:PreviewImage" in after["./preview.jpg"]
            and "MPImage2:MPImage2" in after["./late.jpg"]
        )
        assert after["./iptc.jpg"]["IPTC:Keywords"] == ["old", "café", "Zürich", "??"]
        current = after["./current.jpg"]
        assert current["File:CurrentIPTCDigest"] == current["Photoshop:IPTCDigest"]
    found = subprocess.run(
        ["exiv2", "-q", "-K", "Xmp.dc.subject", "-Pv", *files], cwd=photos, capture_output=True
    )
    assert found.returncode == 0 and found.stdout.decode().count("東京") == len(files)
    assert catalogue_of(photos).stat().st_size < 500_000  # It keeps no pixels.
    assert not undo(photos).problems and snapshot(photos) == files


@pytest.mark.parametrize("new", [None, "a", "a much longer name"])
def test_every_list_inside_changes_together(photos, new):
    files = generated()
    own = tags_of(fill(photos, files))
    command(
        *(["rename", photos, "old", new] if new else ["remove", photos, "old"]), "--to=embedded"
    )
    expected = {x: {new if tag == "old" else tag for tag in own[x]} - {None} for x in own}
    expected["stale.jpg"] |= set() if new else {"gone"}  # IPTC no longer overrules it.
    assert tags_of(photos) == expected and snapshot(photos).keys() == files.keys()
    for data in snapshot(photos).values():
        first = data[: data.index(b"\xff\xda")]
        assert b"old" not in first and "old".encode("utf-16-le") not in first
    undo(photos)
    assert snapshot(photos) == files and shown(photos) == own


def test_what_cannot_be_written_into_gets_a_sidecar_and_a_message(suggest, photos):
    files = {"a.png": picture("PNG"), "named.jpg": picture("PNG"), "broken.jpg": picture(xmp=b"<x")}
    files["signed.jpg"] = with_segment(0xEB, b"JP\0\0jumbc2pa")
    files["full.jpg"] = picture(xmp=packet(f"<dc:x>{'x' * 65_200}</dc:x>").encode())
    out = suggest(files | {"b.jpg": picture(), "b.nef": b""}, dict.fromkeys([*files, "b.jpg"], NEW))
    problems = " ".join(apply(out, to="embedded").problems)
    for cause in ("1 other photo", "not a JPEG", "broken XML", "credentials", "no room"):
        assert cause in problems
    after = snapshot(photos)
    assert after.items() >= files.items() and "東京".encode() in after["b.jpg"]
    assert {x for x in after if x.endswith("xmp")} == {
        *(f"{x}.xmp" for x in files),
        "b.xmp",
        "b.nef.xmp",
    }


def test_what_went_to_a_sidecar_can_follow_into_the_jpeg(suggest, photos):
    files = {"a.jpg": picture(), "a.xmp": subjects("mine"), "Catalog.lrcat": ""}
    assert "--to=embedded" in command("apply", suggest(files, {"a.jpg": ["new"]}), "--all").out
    for flags, expected in [([], b"new"), (["--sync"], b"mine")]:
        assert expected not in (photos / "a.jpg").read_bytes()
        command("apply", photos, "--to=embedded", *flags)
        assert expected in (photos / "a.jpg").read_bytes()
    assert "No file was changed" in command("apply", photos, "--to=embedded", "--sync").out
    undo(photos)
    undo(photos)
    assert snapshot(photos)["a.jpg"] == picture() and shown(photos) == {"a.jpg": {"mine", "new"}}


def test_undo_finds_a_jpeg_that_was_renamed_and_edited(suggest, photos):
    apply(suggest({"a.jpg": image(["old"], [b"old"])}, {"a.jpg": ["new"]}), to="embedded")
    path = (photos / "a.jpg").rename(photos / "b.JPEG")
    path.write_bytes(with_segment(0xFE, b"mine", path.read_bytes()))
    assert not undo(photos).problems and tags_of(photos) == {"b.JPEG": {"old"}}
    assert b"mine" in path.read_bytes() and b"new" not in path.read_bytes()
