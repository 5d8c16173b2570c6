"""Reading the tags of a folder."""

import os
import struct
import zlib

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import ImageFile

import tagjax
from tagjax.io.photos import folders, tag_files, xmp
from tests.libraries import (
    FIXTURES,
    MANAGED,
    MANAGERS,
    exiftool,
    fill,
    needs_exiftool,
    packet,
    picture,
    sidecar,
    subjects,
    tags_of,
)

KINDS = {"jpg": "JPEG", "png": "PNG", "webp": "WEBP", "tif": "TIFF", "gif": "GIF", "avif": "AVIF"}


def with_segment(marker, data, jpeg=None):
    jpeg = jpeg or picture()
    return jpeg[:2] + struct.pack(">BBH", 0xFF, marker, len(data) + 2) + data + jpeg[2:]


def with_iptc(fields, jpeg=None):
    resource = b"8BIM\x04\x04\0\0" + struct.pack(">I", len(fields)) + fields
    return with_segment(0xED, b"Photoshop 3.0\0" + resource, jpeg)


def keyword(value):
    return b"\x1c\x02\x19" + struct.pack(">H", len(value)) + value


def png_chunk(kind, data):
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


@needs_exiftool
def test_we_read_what_exiftool_writes(tmp_path, monkeypatch):
    images = {suffix: picture(kind) for suffix, kind in KINDS.items()}
    images["heic"] = (FIXTURES / "turned.heic").read_bytes()
    in_xmp = {"sky", "café", "東京", "Paris, France", "1999", "R&D <1>"}
    subject = [f"-XMP-dc:Subject={tag}" for tag in in_xmp]
    old, with_exif = ["jpg", "png", "tif"], ["jpg", "png", "tif", "webp", "avif", "heic"]
    groups = {
        "xmp": ([*subject, "-HierarchicalSubject=a|b"], images, in_xmp | {"a|b"}),
        "latin": (["-IPTC:Keywords=café", "-IPTC:Keywords=sky"], old, {"café", "sky"}),
        "utf8": (["-CodedCharacterSet=UTF8", "-IPTC:Keywords=東京"], old, {"東京"}),
        "windows": (["-XMP:all=", "-XPKeywords=東京;new york"], with_exif, {"東京", "new york"}),
        "all": (["-Subject=a", "-IPTC:Keywords=b", "-XPKeywords=c"], old, {"a", "b", "c"}),
        # So much that the keywords go to a JPEG's extended XMP, and to several IPTC segments.
        "many": (
            [f"-Subject={n:060}" for n in range(1200)],
            ["jpg"],
            {f"{n:060}" for n in range(1200)},
        ),
        "more": (
            [f"-Keywords={n:060}" for n in range(1200)],
            ["jpg"],
            {f"{n:060}" for n in range(1200)},
        ),
    }
    commands, expected = [[*subject, "bare.xmp"]], {"bare.bmp": in_xmp}
    fill(tmp_path, {"bare.bmp": picture("BMP")})
    for group, (arguments, suffixes, tags) in groups.items():
        names = {f"{group}-{suffix}.{suffix}": images[suffix] for suffix in suffixes}
        fill(tmp_path, names)
        commands.append(["-overwrite_original", *arguments, *names])
        expected |= dict.fromkeys(names, tags)
    exiftool(tmp_path, *commands)
    monkeypatch.setattr(ImageFile.ImageFile, "load", None)
    assert tags_of(tmp_path) == expected
    assert tagjax.read(tmp_path).problems == ()


def test_all_places_are_merged(tmp_path):
    inside = with_iptc(keyword("thé".encode()), picture(xmp=subjects("Sea").encode()))
    files = {"a.JPG": inside, "a.XMP": subjects("short"), "a.jpg.xmp": subjects("long", " sea ")}
    files |= {"a.txt": 'sea, "Paris, France"', "a.nef": b"", "a.nef.xmp": subjects("raw")}
    files |= {"é.jpg": b"", "e\u0301.xmp": subjects("sea"), "b.CR3": b"", "b.xmp": subjects("lone")}
    files |= {"@eaDir/a.JPG/thumb.jpg": b"", "Previews.lrdata/1.jpg": b"", "orphan.xmp": "<"}
    assert tags_of(fill(tmp_path, files)) == {
        "a.JPG": {"thé", "sea", "short", "long", "Paris, France", "raw"},
        "b.CR3": {"lone"},
        "é.jpg": {"sea"},
    }
    assert (
        folders.photo_key("d/x.jpg") == folders.photo_key("d/x.NEF") != folders.photo_key("d/x.png")
    )


@pytest.mark.parametrize("manager", MANAGERS)
def test_paths_are_kept_and_bookkeeping_is_not(tmp_path, manager):
    assert tags_of(fill(tmp_path, {"a.jpg": b"", "a.xmp": sidecar(manager)})) == {"a.jpg": MANAGED}


@pytest.mark.parametrize(
    "data",
    [
        *(
            subjects("café").encode(codec)
            for codec in ("utf-8-sig", "utf-16", "utf-16-be", "utf-32", "cp1252")
        ),
        ('\n<?xml version="1.0" encoding="macintosh"?>' + subjects("café")).encode("mac_roman"),
        '<?xml version="1.0" encoding="UTF-16"?>' + subjects("caf&#xe9;", "", " ") + "\0",
        subjects("<rdf:Description><rdf:value>café</rdf:value></rdf:Description>"),
        subjects("café").replace("Bag", "Seq").replace("dc:", "p:").replace(":dc", ":p"),
        packet(attributes='dc:subject="café"'),
        packet("<dc:subject>café</dc:subject>"),
    ],
)
def test_a_sidecar_reads_the_same_however_it_was_saved(tmp_path, data):
    read = tagjax.read(fill(tmp_path, {"a.jpg": b"", "a.xmp": data}))
    assert (read.vocabulary, read.problems) == (("café",), ())


def test_what_is_broken_is_salvaged_and_listed(tmp_path):
    entity = '<!DOCTYPE x [<!ENTITY e "expanded">]>' + subjects("&e;")
    sidecars = {
        "cut": (subjects("sky", "beach").partition("ch<")[0], {"sky"}, "broken XML"),
        "ampersand": (subjects("R&D"), {"R&D"}, "salvaged: 1"),
        "entity": (entity, set(), "DOCTYPE"),
        "wide": (entity.encode("utf-16"), set(), "DOCTYPE"),
        "deep": (packet("<a>" * 10**5), set(), "broken XML"),
        "other": ("<html/>", set(), "not XMP"),
        "zeros": (bytes(99), set(), "broken XML"),
        "huge": (b"", set(), "limit of 64 MiB"),
    }
    bomb = png_chunk(b"iTXt", b"XML:com.adobe.xmp\0\1\0\0\0" + zlib.compress(bytes(65 << 20), 1))
    exif = with_segment(0xE1, b"Exif\0\0II*\0\xff\xff\0\0", picture(xmp=subjects("sky").encode()))
    images = {
        "iptc.jpg": (with_iptc(keyword(b"sky") + keyword(b"beach")[:-2]), {"sky"}, "cut short"),
        "exif.jpg": (exif, {"sky"}, "EXIF"),
        "short.jpg": (picture(xmp=subjects("sky").encode())[:99], set(), "cut short"),
        "bomb.png": (picture("PNG")[:-12] + bomb, set(), "larger than 64 MiB"),
    }
    fill(tmp_path, {f"{name}.xmp": data for name, (data, _, _) in sidecars.items()})
    fill(tmp_path, {f"{name}.jpg": b"" for name in sidecars})
    fill(tmp_path, {name: data for name, (data, _, _) in images.items()})
    os.truncate(tmp_path / "huge.xmp", xmp.MAX_BYTES + 1)
    problems, found = tagjax.read(tmp_path).problems, tags_of(tmp_path)
    assert len(problems) == len(found)
    for name, (_, tags, message) in (sidecars | images).items():
        assert found[name if "." in name else name + ".jpg"] == tags
        assert any(f"{os.sep}{name}" in p and message in p for p in problems), name


@needs_exiftool
def test_other_programs_fields_are_read(tmp_path):
    tree = '<Categories><Category Assigned="1">a<Category Assigned="1">b</Category>'
    tree += "</Category></Categories>"
    faces = (
        "{RegionList=[{Name=Ann,Type=Face},{Name=Rex,Type=Pet},{Name=AF,Type=Focus},{Type=Face}]}"
    )
    fields = [
        (["-XMP-acdsee:Keywords=sea", "-Subject=sky"], {"sea", "sky"}),
        ([f"-XMP-acdsee:Categories={tree}"], {"a", "a|b"}),
        (["-XMP-mediapro:CatalogSets=a|b"], {"a|b"}),
        (["-LastKeywordXMP=a/b"], {"a|b"}),
        (["-LastKeywordXMP=stale", "-TagsList=a"], {"a"}),
        (["-XMP-pdf:Keywords=sea, new york"], {"sea", "new york"}),
        (["-XMP-xmp:Keywords=sea; Paris, France"], {"sea", "Paris, France"}),
        (["-XMP-pdf:Keywords=stale, sky", "-Subject=sky"], {"sky"}),
        ([f"-XMP-mwg-rs:RegionInfo={faces}"], {"Ann", "Rex"}),
        (["-RegionPersonDisplayName=Ann", "-PersonInImage=Bo"], {"Ann", "Bo"}),
    ]
    fill(tmp_path, {f"{n}.jpg": picture() for n in range(len(fields))})
    exiftool(
        tmp_path, *([*x, "-overwrite_original", f"{n}.jpg"] for n, (x, _) in enumerate(fields))
    )
    assert list(tags_of(tmp_path).values()) == [tags for _, tags in fields]


def test_png_xmp_after_the_pixels_is_found(tmp_path):
    chunk = png_chunk(
        b"iTXt", b"XML:com.adobe.xmp\0\1\0\0\0" + zlib.compress(subjects("sky").encode())
    )
    png = picture("PNG")
    assert tags_of(fill(tmp_path, {"a.png": png[:-12] + chunk + png[-12:]})) == {"a.png": {"sky"}}


@pytest.mark.parametrize(
    "text",
    [
        "A dog on a beach.",
        "a photo of a cat",
        "dog running on the beach\n",
        "Sunset over the bay, taken from the pier.",
        "On the beach, at dusk, with friends.",
        "a woman standing in a field, sunset, golden hour",
        "一只狗在海滩上奔跑。",
    ],
)
def test_a_caption_is_not_learnt(tmp_path, text):
    read = tagjax.read(fill(tmp_path, {"a.jpg": b"", "a.txt": text}))
    assert read.vocabulary == () and "prose" in read.problems[0]


@pytest.mark.parametrize(
    "tags",
    [
        ["statue of liberty"],
        ["new york", "Washington D.C."],
        ["museum of modern art", "Martin Luther King Jr."],
        ["1girl", "looking at viewer", "hand on own hip", "!?"],
        ["the lord of the rings", "book", "old paper", "map", "candle light"],
        ["€5"],
        ["2019", "2020", "2021", "2022", "family"],
    ],
)
@pytest.mark.parametrize("separator", [", ", "\r\n"])
def test_long_tags_are_not_a_caption(tmp_path, tags, separator):
    assert tags_of(fill(tmp_path, {"a.jpg": b"", "a.txt": separator.join(tags)})) == {
        "a.jpg": set(tags)
    }


@given(
    st.lists(
        st.sampled_from(["<", ">", "&", "&#0;", "</rdf:li>", "<a>", "<!--", "\0", '"', "é"])
    ).map("".join)
)
def test_any_text_in_a_packet_gives_keywords_or_an_input_error(text):
    try:
        assert "sky" in xmp.read(subjects("sky", text).encode(), "a.xmp", [])
    except tagjax.InputError as error:
        assert "a.xmp" in str(error)


def test_links_and_pipes_end(tmp_path):
    root = fill(tmp_path / "root", {"z/a.jpg": b"", "b.jpg": b"", "../beside.jpg": b""})
    for name, target in {"album": "z", "up": "..", "self.jpg": "self.jpg", "b.xmp": "gone"}.items():
        (root / name).symlink_to(target)
    for name in ("pipe.jpg", "b.txt", "b.nef"):
        os.mkfifo(root / name)
    read = tagjax.read(root)
    assert read.images == ("b.jpg", "z/a.jpg") and len(read.problems) == 4


@pytest.mark.parametrize(
    "text",
    [
        "castle, dusk\nNegative prompt: text, people",
        "castle, dusk\r\nSteps: 30, Sampler: DDIM, Seed: 1",
        "Prompt: castle\nSeed: 1\nWidth: 512",
        "castle, dusk --ar 3:2 --v 6",
        "File Name     : a.jpg\nISO           : 100",
        '{"prompt": "castle", "cfg": 7}',
        "https://example.org/a.jpg",
        "12,34,56,78,1\n2,3,5,7,0",
        "4,6,18,6,18,14,4,14,STOP\n2,16,28,16,28,22,2,22,###",
        '38, 43, 920, 215, "Open"',
        "Car 0.00 0 -1.58 587.01 173.33 614.12 200.12",
        "imagesource:GoogleEarth\ngsd:0.14\n10 20 30 20 30 40 10 40 plane 0",
    ],
)
def test_a_programs_settings_are_not_tags(tmp_path, text):
    read = tagjax.read(fill(tmp_path, {"a.jpg": b"", "a.txt": text}))
    assert read.vocabulary == () and "not tags" in read.problems[0]


@pytest.mark.parametrize(
    "text",
    [
        "rating:safe, steps ||| seed",
        "rating:safe|||steps, seed, |||",
        "rating:safe, |||, steps;;;seed",
        "rating:safe\tsteps\tseed",
    ],
)
def test_dividers_belong_to_no_tag_and_outlast_edits(text):
    assert tag_files.read(text.encode(), "a") == ["rating:safe", "steps", "seed"]
    edited, added = tag_files.add(text.encode(), "a", ["sky", "seed"])
    restored = tag_files.rename(edited, "a", dict.fromkeys(added))
    assert added == ["sky"] and restored.count(b"|") == text.count("|")
    assert tag_files.read(restored, "a") == ["rating:safe", "steps", "seed"]


def test_the_limits_on_xmp_are_the_stated_ones():
    def beside(body):
        return subjects("sky").replace("<dc:subject>", body + "<dc:subject>").encode()

    problems = []
    for body in (f"<dc:mask>{'x' * 10_000_001}</dc:mask>", "<a>" * 253 + "</a>" * 253):
        assert xmp.read(beside(body), "a", problems) == ["sky"] and not problems
    with pytest.raises(tagjax.InputError, match="limit of 256"):
        xmp.read(beside("<a>" * 254 + "</a>" * 254), "a", [])
