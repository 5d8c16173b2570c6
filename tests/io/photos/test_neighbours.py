"""The files and folders that stand beside a collection's images."""

import json

import pytest

import tagjax
from tagjax.io.photos import sidecars, xmp
from tagjax.library.writing.formats.naming import Naming
from tests.libraries import fill, picture, subjects, tags_of

PHOTOSHOP = 'xmlns:ps="http://ns.adobe.com/photoshop/1.0/"'


def describing(attribute):
    return subjects("gig").replace("<rdf:Description", f"<rdf:Description {PHOTOSHOP} {attribute}")


@pytest.mark.parametrize(
    "folder", ["#snapshot", "@Recently-Snapshot", "~snapshot", "$Recycle.Bin", "@GMT-2024.01.01-0"]
)
def test_snapshots_and_wastebaskets_are_not_the_collection(tmp_path, folder):
    fill(tmp_path, {"snapshots/a.jpg": b"", f"{folder}/monday/snapshots/a.jpg": b""})
    assert tagjax.read(tmp_path).images == ("snapshots/a.jpg",)


@pytest.mark.parametrize(
    ("sidecar", "files", "owners"),
    [
        (describing('ps:SidecarForExtension="MOV"'), ["x.jpg", "x.MOV"], []),
        (describing("ps:SidecarForExtension='mp4'").encode("utf-16"), ["x.heic"], []),
        (describing("><ps:SidecarForExtension>psd</ps:SidecarForExtension"), ["x.jpg"], []),
        (describing('dc:format="video/quicktime"'), ["x.jpg", "x.mov"], []),
        (describing('ps:SidecarForExtension="png"'), ["x.jpg", "x.png"], ["x.png"]),
        (describing('ps:SidecarForExtension="HEIC"'), ["x.jpg", "x.HEIC"], ["x.HEIC"]),
        (describing('ps:SidecarForExtension="NEF"'), ["x.jpg", "x.nef", "x.png"], ["x.jpg"]),
        (describing('ps:SidecarForExtension="NEF"'), ["x.jpg"], ["x.jpg"]),
        (describing(""), ["x.heic", "x.mov"], ["x.heic"]),
    ],
    ids=range(9),
)
def test_a_sidecar_belongs_to_the_file_that_it_names(tmp_path, sidecar, files, owners):
    found = tags_of(fill(tmp_path, dict.fromkeys(files, b"") | {"x.xmp": sidecar}))
    assert [image for image, tags in found.items() if tags] == owners
    photos = sidecars.listing(tmp_path)[0]
    for photo in photos:
        if photo.images[0] not in owners:
            assert tmp_path / "x.xmp" not in Naming(photos, "xmp").targets(photo)


def test_a_videos_long_sidecar_is_not_its_stills(tmp_path):
    fill(tmp_path, {"x.mov": b"", "x.mov.jpg": b"", "x.mov.xmp": subjects("gig")})
    assert tags_of(tmp_path) == {"x.mov.jpg": set()}


def test_takeouts_json_files_are_found_under_all_their_names(tmp_path):
    long = "Screenshot_2021-03-04-05-06-07-089_com.example.gallery"
    files = {
        "a.jpg": "a.jpg.json",
        "a(1).jpg": "a.jpg(1).json",
        "b.JPG": "b.JPG.supplemental-metadata.json",
        "b(2).JPG": "b.JPG.supplemental-metadata(2).json",
        "c.png": "c.png.supplemen.json",
        "d(1).jpg": "d(1).jpg.json",
        "e.heic": "e.json",
        f"{long}.jpg": f"{long[:46]}.json",
        f"{long[2:40]} (17).jpg": f"{long[2:40]} (17).jp.json",
        f"{long[3:44]} (17).jpg": f"{long[3:44]} (17).json",
        f"{long[4:]}1.jpg": f"{long[4:50]}.json",
        f"{long[4:]}2.jpg": f"{long[4:50]}(1).json",
        "773.jpg": "773.supplemental-metadata.json",
    }
    for image, name in files.items():
        record = {"title": image, "people": [{"name": image}], "photoTakenTime": {}}
        fill(tmp_path, {image: b"", name: json.dumps(record)})
    copies = {"a-edited.jpg": "a.jpg", "a-bewerkt(1).jpg": "a(1).jpg", "e-編集済み.jpg": "e.heic"}
    copies |= {"d(1)-editat.jpg": "d(1).jpg", "773-edited.jpg": "773.jpg"}
    copies |= {f"{long}-edited.jpg": f"{long}.jpg"}
    others = {"f.jpg": b"", "a-2.jpg": b"", "g-night.jpg": b""}
    fill(tmp_path, dict.fromkeys(copies, b"") | others | {"f.mp4.json": '{"tags": ["video"]}'})
    fill(tmp_path, {"g.jpg.json": '{"tags": ["day"]}'})
    expected = {image: {image} for image in files} | {x: {copies[x]} for x in copies}
    assert tags_of(tmp_path) == expected | {name: set() for name in others}


def test_darktables_duplicates_and_captions_by_other_names_are_read(tmp_path):
    def version(tag, source):
        attributes = f'xmlns:darktable="{xmp.DARKTABLE_NAMESPACE}" ps:DerivedFrom="{source}"'
        return describing(attributes).replace("gig", tag)

    files = dict.fromkeys(["a.jpg", "b.jpg", "b_01.jpg", "c.nef"], b"") | {"c.caption": "sea, sky"}
    files |= {"a_01.jpg.xmp": version("one", "a.jpg"), "a_02.jpg.xmp": version("x", "a_02.jpg")}
    files |= {"a_03.jpg.xmp": subjects("x"), "b_01.jpg.xmp": version("own", "b_01.jpg")}
    files |= {"c_12.nef.xmp": version("two", "c.nef")}
    expected = [{"one"}, set(), {"own"}, {"two", "sea", "sky"}]
    assert list(tags_of(fill(tmp_path, files)).values()) == expected


@pytest.mark.parametrize(
    ("record", "tags", "problem"),
    [
        ('{"tags": ["new york", 1999], "title": "a"}', {"new york", "1999"}, ""),
        ('{"tags": [{"tag": "sea"}], "people": []}', {"sea"}, ""),
        ('[{"SourceFile": "a.jpg", "IPTC:Keywords": "new york"}]', {"new york"}, ""),
        ('{"tag_string": "sea long_hair"}', {"sea", "long_hair"}, ""),
        ('{"caption": "A dog.", "subject": "A dog", "people": 3}', set(), ""),
        ('{"tags": "new york"}', set(), "no separator"),
        ('{"tags": [["sea"]]}', set(), "not a list of names"),
        ('{"tags": [', set(), "not JSON"),
    ],
)
def test_what_a_json_sidecar_gives(tmp_path, record, tags, problem):
    read = tagjax.read(fill(tmp_path, {"a.jpg": b"", "a.jpg.json": record}))
    assert set(read.vocabulary) == tags
    assert [problem in text for text in read.problems] == [True] * bool(problem)


def test_an_image_that_is_not_read_is_named(tmp_path):
    fill(tmp_path, {"b.jxl": b"", "sub/c.JXL": b"", "d.psd": b"", "e.jpg_large": picture()})
    fill(tmp_path, {"f": picture("PNG"), "a.jpg_original": picture(), "notes.md": "", "g.mov": ""})
    with pytest.raises(tagjax.InputError, match=r"holds no images .* Passed over"):
        tagjax.read(tmp_path)
    assert tagjax.read(fill(tmp_path, {"a.jpg": b""})).problems == (
        f"Passed over, as tagjax does not read .jxl images: {tmp_path / 'b.jxl'} and 1 more.",
        f"Passed over, as tagjax does not read .psd images: {tmp_path / 'd.psd'}.",
        f"Passed over, as tagjax knows an image by its suffix: {tmp_path / 'e.jpg_large'} "
        "and 1 more.",
    )
