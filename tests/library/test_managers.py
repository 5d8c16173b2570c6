"""After `apply`, photo managers show all that they showed before, and the new tags."""

import shutil
import subprocess

import pytest

import tagjax
from tagjax.io.photos import xmp
from tests import managers
from tests.camera_files import dng
from tests.commands import command
from tests.libraries import (
    exiftool,
    fill,
    judged,
    listing,
    needs_exiftool,
    packet,
    picture,
    snapshot,
    subjects,
    tags_of,
)
from tests.library.owner import apply, store, undo

NEW = {"new", "Places|Paris"}
_DARKTABLE = f'xmlns:darktable="{xmp.DARKTABLE_NAMESPACE}" darktable:xmp_version="5"'
_RATED = 'xmlns:xmp="http://ns.adobe.com/xap/1.0/" xmp:Rating="3"'
_CAMERA = ["-EXIF:DateTimeOriginal=2020:01:02 03:04:05", "-EXIF:Orientation#=6", "-EXIF:Make=Nikon"]
_CAMERA += ["-EXIF:GPSLatitude=10", "-EXIF:GPSLatitudeRef=N"]
_CAMERA += ["-EXIF:GPSLongitude=20", "-EXIF:GPSLongitudeRef=E"]
_XMP = ["-XMP:Rating=5", "-XMP:Label=Red", "-XMP:Description=Été", "-XMP:Creator=Me"]
_XMP += ["-XMP:Title=A & B", "-XMP:Rights=Mine", "-XMP:Subject=own", "-XMP:Subject=Paris"]
_IPTC = ["-IPTC:Keywords=Anna", "-IPTC:Keywords=beach"]
_TREE = '<Categories><Category Assigned="0">Pets<Category Assigned="1">Rex</Category>'
_TREE += "</Category></Categories>"
# What ExifTool writes into each image.
INSIDE = {
    "xmp.jpg": [*_XMP, *_CAMERA],
    "xmp.png": _XMP,
    "xmp.tif": [*_XMP, *_IPTC, "-XMP:HierarchicalSubject=People|Anna"],
    "stale.jpg": [
        *(*_CAMERA, "-XMP-tiff:Orientation#=1", "-XMP-tiff:ImageWidth=99", "-XMP-tiff:Make=Old"),
        *("-XMP-xmp:CreateDate=2024:05:06 07:08:09", "-XMP-crs:Exposure2012=2", "-XMP:Rating=2"),
    ],
    "exif.jpg": ["-EXIF:Rating=4", "-EXIF:Artist=Zoë", "-EXIF:Copyright=Z", "-UserComment=Été"],
    "iptc.jpg": [*_IPTC, "-IPTC:Caption-Abstract=Été", "-IPTC:By-line=Me", "-IPTC:City=Rome"],
    "holiday.jpg": _IPTC,
    "deleted.jpg": [*_IPTC, "-XMP:Subject=Anna", "-XMP:Subject=beach"],
    "cleared.jpg": ["-XMP:Subject=old", "-XMP:HierarchicalSubject=old"],
    "listed.jpg": ["-XMP:TagsList=People/Anna", "-XMP:Subject=Anna"],
    "outranked.jpg": ["-XMP:TagsList=People/Anna"],
    "windows.jpg": ["-XMP:LastKeywordXMP=People/Anna", "-XMP:Subject=Anna"],
    "through.jpg": ["-XMP:LastKeywordXMP=People/Anna"],
    "acdsee.jpg": [f"-XMP-acdsee:Categories={_TREE}"],
    "dated.jpg": [*_CAMERA, "-XMP-photoshop:DateCreated=2024:05:06 07:08:09"],
    "placed.jpg": [
        *("-EXIF:GPSVersionID=2.2.0.0", "-XMP:GPSLatitude=10", "-XMP:GPSLongitude=20"),
        *("-EXIF:CreateDate=2020:01:02 03:04:05", "-XMP:DateTimeOriginal=1975:06:07 08:09:10"),
    ],
    "last.jpg": ["-XMP:Rating=1"],
    "upper.jpg": ["-XMP:Subject=own"],
    "rated.jpg": [*_IPTC, "-XMP:Subject=Anna"],
    "pair.jpg": _XMP,
    "both.jpg": ["-XMP:Creator=Me"],
    "bare/pair.jpg": _XMP,
}


BESIDE = {
    "holiday.jpg.xmp": subjects("holiday"),
    "deleted.jpg.xmp": listing(_DARKTABLE, subject=["beach"], hierarchy=["beach"]),
    "cleared.jpg.xmp": listing(_DARKTABLE),
    "outranked.jpg.xmp": listing(subject=["sea"], hierarchy=["sea"]),
    "through.jpg.xmp": listing(subject=["sea"], hierarchy=["sea"]),
    "last.jpg.xmp": listing(subject=["sea"], windows=["sea"]),
    "upper.jpg.XMP": subjects("sea"),
    "rated.jpg.xmp": listing(_RATED),
    "digikam.jpg.xmp": listing(tags_list=["People/Anna", "sea"]),
    "pair.dng.xmp": listing(_DARKTABLE, subject=["raw"], hierarchy=["raw"]),
    "both.dng.xmp": subjects("raw"),
    "both.xmp": listing(_RATED, hierarchy=["raw"]),
}


@pytest.fixture(scope="module")
def work(tmp_path_factory):
    """A generated library in `before`, and in `after` with the tags applied to every image."""
    if not shutil.which("exiftool"):
        pytest.skip("needs ExifTool")
    work = tmp_path_factory.mktemp("managers").resolve()
    kinds = {"jpg": "JPEG", "png": "PNG", "tif": "TIFF"}
    images = {name: picture(kinds[name[-3:]]) for name in [*INSIDE, "digikam.jpg"]}
    raws = dict.fromkeys(["pair.dng", "both.dng", "bare/pair.dng"], dng(picture(), 1))
    before = fill(work / "before", images | raws | BESIDE)
    exiftool(before, *([*tags, "-overwrite_original", name] for name, tags in INSIDE.items()))
    after = shutil.copytree(before, work / "after")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TAGJAX_CACHE_DIR", str(work / "cache"))
        store(after, [(x, tag, 0.5) for x in images for tag in sorted(NEW)], work / "out")
        assert apply(work / "out").problems == []
    return work


def check_nothing_is_hidden(shown):
    """Returns the tags that each image gained besides the new ones."""
    names = [name.removeprefix("before/") for name in shown if name.startswith("before/")]
    assert len(names) == len(INSIDE) + 4
    gained = {}
    for name in names:
        before, after = shown[f"before/{name}"], shown[f"after/{name}"]
        tags = before.pop("tags") | NEW
        assert after["tags"] >= tags and before.items() <= after.items(), name
        gained[name] = after["tags"] - tags
    return gained


@managers.needs_darktable
def test_darktable_shows_all_that_it_did(work):
    shown = managers.darktable(work, "before", "before/bare", "after", "after/bare")
    gained = check_nothing_is_hidden(shown)
    expected = {
        "rating": 5,
        "labels": [(0,)],
        "description": "Été",
        "creator": "Me",
        "latitude": 10,
    }
    assert expected.items() <= shown["after/xmp.jpg"].items()
    assert shown["after/exif.jpg"]["rating"] == 4 and shown["after/iptc.jpg"]["creator"] == "Me"
    assert not gained["deleted.jpg"] and not gained["cleared.jpg"] and not gained["outranked.jpg"]


@pytest.mark.slow
@managers.needs_digikam
def test_digikam_shows_all_that_it_did(work):
    shown = managers.digikam(work, 2 * (len(INSIDE) + 4))
    assert shown["before/windows.jpg"]["tags"] == {"People|Anna"}
    gained = check_nothing_is_hidden(shown)
    assert shown["after/acdsee.jpg"]["tags"] == {"Pets|Rex", *NEW} and not gained["through.jpg"]


def test_immichs_rule_shows_all_that_it_did(work):
    shown = managers.immich(work, "before", "after")
    gained = check_nothing_is_hidden(shown)
    assert shown["after/holiday.jpg"]["tags"] == {"Anna", "beach", "holiday", *NEW}
    assert shown["after/both.jpg"]["Rating"] == 3 and not gained["deleted.jpg"]
    assert shown["after/stale.jpg"]["date"] == "2020:01:02 03:04:05"


@managers.needs_exiv2
def test_exiv2_reads_every_sidecar_and_its_lists_are_in_step(work):
    names = [name for name in snapshot(work / "after") if name.endswith(".xmp")]
    done = subprocess.run(["exiv2", "-PXkv", *names], cwd=work / "after", capture_output=True)
    assert done.returncode == 0 and not done.stderr
    found = {name: {} for name in names}
    for name, key, *value in (line.split(None, 2) for line in done.stdout.decode().splitlines()):
        found[name][key.rpartition(".")[2]] = set("".join(value).split(", "))
    for name, fields in found.items():
        assert fields["subject"] >= {"new", "Paris"} and fields["hierarchicalSubject"] >= NEW, name
        assert "TagsList" not in fields or fields["TagsList"] >= {"new", "Places/Paris"}
    assert found["digikam.jpg.xmp"]["subject"] == {"Anna", "sea", "new", "Paris"}
    assert found["holiday.jpg.xmp"]["subject"] == {"holiday", "Anna", "beach", "new", "Paris"}
    assert found["iptc.jpg.xmp"]["City"] == {"Rome"} and "TagsList" not in found["xmp.jpg.xmp"]
    assert (
        "DateCreated" not in found["dated.jpg.xmp"] and "sea" in found["upper.jpg.xmp"]["subject"]
    )
    assert {"GPSLatitude", "DateTimeOriginal"} <= found["placed.jpg.xmp"].keys()
    assert found["last.jpg.xmp"]["LastKeywordXMP"] == {"sea", "new", "Places/Paris"}
    assert "LastKeywordXMP" not in found["windows.jpg.xmp"]  # digiKam would read nothing else.
    assert "Pets|Rex" in found["acdsee.jpg.xmp"]["hierarchicalSubject"]
    assert not {"Exposure2012", "CreateDate", "Orientation"} & found["stale.jpg.xmp"].keys()


@needs_exiftool
@pytest.mark.parametrize(
    ("inside", "field", "expected"),
    [
        (["-XPTitle=東京", "-XPAuthor=Me"], "Title", "東京"),
        (["-ImageDescription=Été", "-UserComment=  "], "Description", "Été"),
        (["-ExifByteOrder=II", "-UserComment=東京 x"], "Description", "東京 x"),
        (["-IPTC:By-line=A", "-IPTC:By-line=B", "-Artist=C"], "Creator", ["A", "B"]),
        (["-XMP:DateTimeOriginal=2001:02:03 04:05:06"], "DateTimeOriginal", "2001:02:03 04:05:06"),
    ],
    ids=range(5),
)
def test_a_new_sidecar_has_what_only_one_block_holds(suggest, photos, inside, field, expected):
    out = suggest({"a.jpg": picture()}, {"a.jpg": ["new"]})
    exiftool(photos, [*inside, "-overwrite_original", "a.jpg"])
    apply(out)
    assert judged(photos, "a.jpg.xmp")["a.jpg.xmp"][field] == expected


@pytest.mark.parametrize(
    "broken",
    ["<x:xmpmeta", packet("<a:b>c</a:b><xmp:x/>", f'u:v="w" {_RATED}'), "\0"],
    ids=range(3),
)
@pytest.mark.filterwarnings("ignore:Corrupt EXIF")
def test_damaged_metadata_does_not_spoil_a_new_sidecar(suggest, photos, broken):
    data = picture(xmp=broken.encode(), exif=b"Exif\0\0II*\0\xff\xff\xff\xff")
    apply(suggest({"a.jpg": data}, {"a.jpg": ["new"]}))
    problems, written = [], (photos / "a.jpg.xmp").read_bytes()
    assert xmp.read(written, "", problems) == ["new"] and not problems
    assert (b"Rating>3<" in written) == ("Rating" in broken)


def lists_of(path):
    return tuple(map(list, xmp.held(xmp.parse(path.read_text(), path))[1:4]))


@pytest.mark.parametrize(
    "sidecar",
    [subjects("kept"), subjects(), listing(_DARKTABLE), listing(subject=["x"], hierarchy=["x"])],
    ids=range(4),
)
def test_a_keyword_that_was_deleted_from_a_sidecar_stays_out(suggest, photos, sidecar):
    files = {"a.jpg": picture(xmp=subjects("kept", "deleted").encode()), "a.jpg.xmp": sidecar}
    apply(suggest(files, {"a.jpg": ["new"]}))
    assert ">new<" in (text := (photos / "a.jpg.xmp").read_text()) and "deleted" not in text


def test_a_keyword_that_was_deleted_from_one_list_stays_out_of_it(suggest, photos):
    sidecar = listing(subject=["a", "b"], hierarchy=["a"], tags_list=["a", "c"])
    apply(suggest({"a.jpg": b"", "a.xmp": sidecar}, {"a.jpg": ["new"]}))
    assert lists_of(photos / "a.xmp") == (["a", "b", "new"], ["a", "new"], ["a", "c", "new"])


@pytest.mark.parametrize("accepted", [None, "r.csv"])
def test_an_applied_tag_that_was_deleted_stays_out(suggest, photos, accepted):
    files = {"a.jpg": b"", "a.nef": b"", "b.jpg": b"", "r.csv": "image,tag\na.jpg,sea\nb.jpg,sea"}
    out = suggest(files, {"a.jpg": ["sea"], "b.jpg": ["sea"]})
    apply(out, accepted and photos / accepted)
    before = snapshot(fill(photos, {"a.jpg.xmp": subjects("x"), "b.jpg.xmp": subjects("x")}))
    problems = apply(out, accepted and photos / accepted).problems
    assert snapshot(photos) == before and ("stays out" in "".join(problems)) == bool(accepted)


def test_a_tag_that_a_manager_will_misread_is_named_once(suggest, photos):
    files = {"a.jpg": b"", "b.jpg": b"", "b.xmp": listing(tags_list=["sea"])}
    out = suggest(files, {"a.jpg": ["Paris, France", "f/2"], "b.jpg": ["Paris, France", "AC/DC"]})
    comma, slash = apply(out, dry_run=True).problems
    assert "darktable" in comma and "is 'Paris' there" in comma and "'AC/DC'" in slash
    assert apply(out).problems == [comma, slash]
    assert tags_of(photos)["b.jpg"] == {"sea", "Paris, France", "AC/DC"}


@pytest.mark.parametrize("bundle", ["Photos.photoslibrary", "Lightroom Library.LRLIBRARY"])
def test_a_managers_own_library_is_neither_read_nor_written(suggest, photos, bundle):
    inside = f"{bundle}/originals/a.jpg"
    fill(photos, {inside: b"", "b.jpg": b"", "t.csv": f"image,tags\n{inside},\n"})
    (photos / "link").symlink_to(bundle)
    done = command("tags", photos)
    assert "a.jpg" not in done.out and f"own library: {photos / bundle}." in done.err
    before = snapshot(photos)
    for source, image in [(photos / "t.csv", inside), (photos / bundle, "originals/a.jpg")]:
        out = suggest({}, {image: ["new"]}, source)
        assert (
            "belongs to a photo manager" in command("apply", out, "--all", "--to=xmp", status=1).err
        )
        assert snapshot(photos) == before and undo(out).lines == ["There is nothing to undo."]
        shutil.rmtree(out)
    assert tagjax.read(photos / bundle).images == ("originals/a.jpg",)
