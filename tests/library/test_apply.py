"""Applying only adds tags, and to the files that the owner's manager reads."""

import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

import tagjax
from tagjax.io import collect
from tagjax.io.photos import tag_files, xmp
from tagjax.io.tables.spreadsheets import as_text
from tagjax.library.writing.formats import keyword_lists, xmp_edits
from tests.commands import command, read_csv, status_of
from tests.libraries import (
    MANAGED,
    MANAGERS,
    fill,
    judged,
    needs_exiftool,
    packet,
    picture,
    sidecar,
    snapshot,
    subjects,
    tags_of,
)
from tests.library.owner import answer, answers, apply, undo

AWKWARD = ["=1+1", "R&D <1>", "Paris, France", "東京", "007", "AC/DC"]


def only_grew(before, after):
    rest = iter(after)
    return all(byte in rest for byte in before)


@needs_exiftool
def test_exiftool_reads_what_we_write_and_all_else_survives(suggest, photos):
    files = {f"{name}.jpg.xmp": sidecar(name) for name in MANAGERS}
    files["wide.jpg.xmp"] = (
        sidecar("digikam").decode().replace("''", "'\ufeff'", 1).encode("utf-16-le")
    )
    files["bare.jpg.xmp"] = packet(attributes='dc:subject="sky" dc:format="image/jpeg"')
    files |= {name.removesuffix(".xmp"): picture() for name in files}
    files["new.jpg"] = picture(xmp=sidecar("lightroom"))
    images = [name for name in files if name.endswith(".jpg")]
    out = suggest(files, {image: [*AWKWARD, "Animals|dog"] for image in images})
    before, original = judged(photos, "-ext", "xmp", "."), snapshot(photos)
    lines, problems, _ = apply(out)
    assert lines[0] == f"Added 42 tags to 6 xmp sidecars in {photos}." and len(problems) == 2
    assert "Lightroom" in lines[1] and "--to=embedded" in lines[1]
    after = judged(photos, "-ext", "xmp", ".")
    before["./new.jpg.xmp"] = judged(photos, "new.jpg")["new.jpg"]
    del before["./new.jpg.xmp"]["XMPToolkit"]
    before["./new.jpg.xmp"]["Label"] = "a > b\nc"  # ExifTool misses it as an attribute.
    before["./bare.jpg.xmp"]["Subject"] = ["sky"]  # It becomes a list.
    for name, fields in after.items():
        expected = dict(before[name], Subject=before[name]["Subject"] + AWKWARD + ["dog"])
        if "TagsList" in expected:
            expected["TagsList"] = [*expected["TagsList"], *AWKWARD, "Animals/dog"]
        paths = fields.pop("HierarchicalSubject")
        assert {*expected.pop("HierarchicalSubject", ()), *AWKWARD, "sky", "Animals|dog"} <= set(
            paths
        )
        assert fields == expected, name
    assert tags_of(photos)["digikam.jpg"] == MANAGED | {*AWKWARD, "Animals|dog", "dog"}
    applied = snapshot(photos)
    assert all(applied[image] == original[image] for image in images)
    assert apply(out)[:2] == (["No file was changed."], []) and snapshot(photos) == applied
    assert undo(out).lines[1] == "Restored 6 files." and snapshot(photos) == original
    assert undo(out).lines == ["There is nothing to undo."]


SIDECARS = [
    *map(sidecar, MANAGERS),
    sidecar("digikam").replace(b"\n", b"\r\n"),
    *(subjects("café").encode(codec) for codec in ("utf-8-sig", "utf-16", "utf-16-be", "cp1252")),
    b'<?xml version="1.0" encoding="ISO-8859-1"?>' + subjects("sky").encode(),
    subjects("sky").replace("rdf:", "").replace(":rdf", "").encode(),
    packet().replace("http://purl.org/dc/elements/1.1/", "urn:other").encode(),
    packet("<dc:subject><rdf:Bag></rdf:Bag></dc:subject>").encode(),
    packet("<dc:subject/>").encode(),
]
TAGS = st.lists(
    st.text(st.sampled_from("aé猫🐈 ,&<>\"']"), min_size=1).map(collect.tidy).filter(bool),
    min_size=1,
    max_size=3,
)


@pytest.mark.parametrize("data", SIDECARS, ids=range(len(SIDECARS)))
@given(TAGS)
def test_a_sidecar_only_grows(data, tags):
    known, problems = set(xmp.read(data, "x", [])), []
    edited, added = keyword_lists.add(data, "x", tags)
    assert only_grew(data, edited) and set(added) == set(tags)
    assert set(xmp.read(edited, "x", problems)) == known | set(tags) and not problems
    removed = xmp_edits.rename(edited, "x", dict.fromkeys(map(collect.tag_key, added)))
    assert set(xmp.read(removed, "x", [])) == known
    assert removed == data or b"hierarchicalSubject" not in data  # A list that is new stays.


@pytest.mark.parametrize(
    "text",
    [
        "",
        '<x:xmpmeta xmlns:x="adobe:ns:meta/"/>',
        f'<rdf:RDF xmlns:rdf="{xmp.RDF_NAMESPACE}"></rdf:RDF>',
        packet(),
    ],
)
def test_a_sidecar_with_no_keywords_starts_from_the_images(text):
    edited, added = keyword_lists.add(
        text.encode(), "x", ["Own", "new"], keyword_lists.Setting([xmp.Held(("own",))])
    )
    assert xmp.read(edited, "x", []) == ["own", "new"] and added == ["new"]


@pytest.mark.parametrize(
    ("before", "after", "codec"),
    [
        ("a, b", 'a, b, é, "c, d"', "utf-8"),
        ("a,b,\n", 'a,b,é,"c, d"\n', "utf-8-sig"),
        ("a\r\nb\r\n", 'a\r\nb\r\né\r\n"c, d"\r\n', "utf-16"),
        ("thé\n", 'thé, é, "c, d"\n', "cp1252"),
    ],
)
def test_a_text_file_keeps_its_style(before, after, codec):
    edited, added = tag_files.add(before.encode(codec), "x", ["é", "c, d"])
    assert edited == after.encode(codec)
    assert tag_files.rename(edited, "x", dict.fromkeys(added)) == before.replace(
        ",\n", "\n"
    ).encode(codec)


@pytest.mark.parametrize(
    ("files", "image", "written"),
    [
        ("x.jpg", "x.jpg", "x.jpg.xmp"),
        ("x.NEF", "x.NEF", "x.xmp x.NEF.xmp"),
        ("x.jpg x.nef", "x.jpg", "x.xmp x.jpg.xmp x.nef.xmp"),
        ("x.jpg x.nef x.nef.xmp", "x.jpg", "x.jpg.xmp x.nef.xmp"),
        ("x.jpg x.nef y.nef y.xmp", "x.jpg", "x.xmp"),
        ("x.nef y.nef y.xmp y.nef.xmp", "x.nef", "x.xmp x.nef.xmp"),
        ("x.jpg x.nef x.xmp", "x.nef", "x.xmp"),
        ("x.jpg y.jpg y.xmp", "x.jpg", "x.xmp"),
        ("x.jpg d/y.jpg d/y.xmp", "x.jpg", "x.xmp"),
        ("x.jpg y.jpg y.jpg.xmp d/a.jpg d/a.xmp d/b.jpg d/b.xmp", "x.jpg", "x.jpg.xmp"),
        ("x.jpg x.nef y.nef y.nef.xmp", "x.jpg", "x.jpg.xmp x.nef.xmp"),
        ("x.JPG x.XMP x.JPG.xmp", "x.JPG", "x.XMP x.JPG.xmp"),
        ("x.jpg x.jpg.XMP", "x.jpg", "x.jpg.XMP x.jpg.xmp"),
        ("x.jpg x.XMP", "x.jpg", "x.XMP x.jpg.xmp"),
        ("x.jpg y.jpg y.caption", "x.jpg", "x.caption"),
        ("x.jpg x.png y.jpg y.xmp", "x.png", "x.png.xmp"),
        ("x.jpg x.png x.xmp", "x.jpg", "x.jpg.xmp"),
        ("x.jpg x.jpg.png y.jpg y.xmp", "x.jpg.png", "x.jpg.png.xmp"),
        ("x.jpg y.jpg y.txt", "x.jpg", "x.txt"),
        ("x.jpg y.jpg y.jpg.txt", "x.jpg", "x.jpg.txt"),
        ("caf\udce9.jpg", "caf\udce9.jpg", "caf\udce9.jpg.xmp"),
    ],
    ids=range(21),
)
def test_sidecars_are_named_as_the_folder_names_them(suggest, photos, files, image, written):
    contents = {"xmp": subjects("sky"), "txt": "sky", "ion": "sky"}
    out = suggest({name: contents.get(name[-3:].lower(), "") for name in files.split()}, {})
    fill(out, {"r.csv": f"image,tag\n{as_text(image)},new\n"})
    before = snapshot(photos)
    apply(out, out / "r.csv")
    assert {name for name, data in snapshot(photos).items() if data != before.get(name)} == set(
        written.split()
    )
    assert sum("new" in tags for tags in tags_of(photos).values()) == 1
    undo(out)
    assert snapshot(photos) == before


def test_the_usual_spelling_is_written_and_a_path_brings_its_end(suggest, photos):
    files = {"a.jpg": b"", "b.jpg": b"", "b.xmp": sidecar("lightroom")}
    apply(suggest(files, {"a.jpg": ["SKY ", "places|paris"]}))
    assert tags_of(photos)["a.jpg"] == MANAGED


def test_a_path_does_not_bring_an_end_that_was_rejected(suggest, photos):
    out = suggest({"a.jpg": b"", "r.csv": "image,tag,decision\na.jpg,c,reject"}, {"a.jpg": ["b|c"]})
    apply(out, photos / "r.csv")
    apply(out)
    assert tags_of(photos)["a.jpg"] == {"b|c"}


def test_the_status_says_if_a_write_failed_or_every_file_was_refused(suggest, photos):
    files = {"a.jpg": b"", "a.xmp": "<broken", "b.jpg": b"", "b.xmp": subjects("sky"), "c.jpg": b""}
    out = suggest(files, {image: ["new"] for image in ("a.jpg", "b.jpg", "c.jpg")})
    (photos / "b.xmp").chmod(0o444)
    assert "Added 1 tag" in command("apply", out, "--all", status=1).out
    (photos / "b.xmp").chmod(0o644)
    assert "Added 1 tag" in command("apply", out, "--all", status=0).out
    assert "No file was changed" in command("apply", out, "--all", status=1).out


def test_a_text_file_does_not_grow_past_its_limit(suggest, photos):
    full = ",".join(["sky", "sea" + " " * (tag_files.MAX_BYTES - 12), "sun"])
    out = suggest({"a.jpg": b"", "a.txt": full}, {"a.jpg": ["cloud"]})
    assert "would pass the limit of 1 MiB" in command("apply", out, "--all", status=1).err
    assert tags_of(photos)["a.jpg"] == {"sky", "sea", "sun"} and not status_of(out)["applies"]


@pytest.mark.parametrize(
    ("column", "values", "added"),
    [
        ("Status", ("Accept", "reject"), {"sea"}),
        ("my choice", ("", "rejected"), set()),
        ("note", ("fine", "not sure"), {"sea", "sky"}),
        ("status", ("good", "bad"), None),
        ("fits", ("yes", "no"), None),
        ("reject", ("", "x"), None),
    ],
)
def test_decisions_under_another_name_are_not_taken_for_a_yes(
    suggest, photos, column, values, added
):
    review = "image,tag,{}\na.jpg,sea,{}\na.jpg,sky,{}".format(column, *values)
    out = suggest({"a.jpg": b"", "r.csv": review}, {})
    done = command("apply", out, f"--accepted={photos / 'r.csv'}", status=2 if added is None else 0)
    assert tags_of(photos)["a.jpg"] == (added or set())
    assert (f"The column `{column}`" in done.err) == (added is None)


def test_what_must_not_be_written_is_skipped_and_listed(suggest, photos):
    files = {f"{name}.jpg": picture() for name in "abcdef"} | {"../outside.jpg": b""}
    files |= {"a.xmp": subjects("sky")[:-9], "b.xmp": subjects("sky"), "e.txt": "A dog on a beach."}
    rows = [f"{image},new" for image in files if image.endswith("jpg") and image != "f.jpg"]
    rows += ["f.jpg,???", f"{photos.parent / 'outside.jpg'},new"]
    out = fill(suggest(files, {}), {"r.csv": "\n".join(["image,tag", *rows])})
    (photos / "b.xmp").chmod(0o444)
    (photos / "c.xmp").symlink_to("gone.xmp")
    (photos / "d.xmp").symlink_to("empty.jpg")
    before = snapshot(fill(photos, {"empty.jpg": b""}))
    problems = " ".join(apply(out, out / "r.csv").problems)
    for cause in ("broken XML", "read-only", "c.xmp", "another kind", "../outside.jpg", "spoilt"):
        assert cause in problems
    answer(out, "yes", ["e.jpg"], "more")
    assert "e.txt holds a caption" in " ".join(apply(out, to="txt").problems)
    after = snapshot(photos)
    assert {name: after[name] for name in before} == before
    assert after.keys() - before.keys() == {"e.xmp", "a.txt", "b.txt", "c.txt", "d.txt"}
    assert sorted(path.name for path in photos.parent.iterdir()) == ["out", "outside.jpg", "photos"]


def test_a_tag_that_a_manager_also_uses_for_itself_is_still_added():
    edited, _ = keyword_lists.add(sidecar("darktable"), "x", ["format"])
    assert set(xmp.read(edited, "x", [])) == MANAGED | {"format"}
    assert edited.count(b">format<") == 2


def test_two_images_may_share_a_sidecar(suggest, photos):
    long = "n" * 251 + ".jpg"  # Its sidecar's name would be too long.
    files = {"a.jpg": b"", "a.jpg.xmp": subjects("sky"), "album/a.jpg": b"", long: b""}
    out = suggest(files, {"a.jpg": ["one"], "album/a.jpg": ["two"], long: ["sky"]})
    (photos / "album/a.jpg.xmp").symlink_to("../a.jpg.xmp")
    before = snapshot(photos)
    assert len(apply(out).problems) == 1 and tags_of(photos)["a.jpg"] == {"sky", "one", "two"}
    assert undo(out).problems == [] and snapshot(photos) == before


def test_links_and_permissions_stay(suggest, photos):
    out = suggest({"a.jpg": b"", "../store/a.xmp": subjects("sky")}, {"a.jpg": ["new"]})
    real = photos.parent / "store" / "a.xmp"
    (photos / "a.xmp").symlink_to(real)
    real.chmod(0o640)
    os.utime(real, (0, 0))
    for step, tags in [(apply, {"sky", "new"}), (undo, {"sky"})]:
        step(out)
        assert (photos / "a.xmp").is_symlink() and tags_of(photos)["a.jpg"] == tags
        assert real.stat().st_mode & 0o777 == 0o640 and real.stat().st_mtime > 0


def test_a_dry_run_writes_nothing(suggest, photos, tmp_path):
    out = suggest(
        {"a.jpg": b"", "r.csv": "image,tag,decision\na.jpg,new,accept\na.jpg,no,reject"}, {}
    )
    before = snapshot(tmp_path)
    lines = apply(out, photos / "r.csv", dry_run=True).lines
    assert lines[0] == f"{photos / 'a.jpg.xmp'}: new" and lines[1].startswith("Would add 1 tag ")
    assert snapshot(tmp_path) == before and not answers(out)


def test_a_rejection_holds_until_it_is_accepted(suggest, photos):
    reviews = {
        "no.csv": "image,tag,decision\na.jpg,Sea,reject",
        "yes.csv": "image,tag\n./a.jpg,sea",
    }
    out = suggest({"a.jpg": b""} | reviews, {"a.jpg": ["sea", "sky"]})
    apply(out, photos / "no.csv")
    apply(out)
    assert answers(out, "no") == {("a.jpg", "sea")} and tags_of(photos)["a.jpg"] == {"sky"}
    apply(out, photos / "yes.csv")
    assert answers(out, "no") == set() and tags_of(photos)["a.jpg"] == {"sky", "sea"}
    for left in ({"sky"}, set()):
        undo(out)
        assert tags_of(photos)["a.jpg"] == left


@pytest.mark.parametrize("kind", ["csv", "jsonl"])
def test_a_table_gets_a_new_merged_table(suggest, photos, kind):
    files = {"t.csv": "image,tags\nb.jpg,sky\na.jpg,\n", "a.jpg": b""}
    out = suggest(files, {"a.jpg": [*AWKWARD, "a;b"]}, photos / "t.csv")
    before = snapshot(photos)
    apply(out, to=None if kind == "csv" else kind)
    apply(suggest({}, {"b.jpg": ["sea"]}, photos / "t.csv"), to=kind)
    merged = tags_of(out / f"completed.{kind}")
    assert list(merged.items()) == [("b.jpg", {"sky", "sea"}), ("a.jpg", {*AWKWARD, "a;b"})]
    assert apply(out, to=kind).lines == ["No file was changed."] and snapshot(photos) == before
    undo(out)
    undo(out)
    assert not (out / f"completed.{kind}").exists()
    fill(out, {"completed.csv": "image,tags,note\na.jpg,sky,mine\n"})
    assert "move it away" in apply(out).problems[0]


def test_a_table_keeps_its_form_and_its_test_split_and_gets_a_list(suggest, photos):
    text = "n,image,sky,sea,split\n1,a.jpg,0,0,train\n2,b.jpg,1,0,train\n3,c.jpg,0,0,test\n"
    out = suggest({"t.tsv": text}, {"a.jpg": ["sea"], "c.jpg": ["sky"]}, photos / "t.tsv")
    assert "--include_test" in apply(out).problems[0]
    text = text.replace("a.jpg,0,0", "a.jpg,0,1")
    assert (out / "completed.tsv").read_text() == text
    out = suggest({}, {"c.jpg": ["sky"]}, photos / "t.tsv")
    command("apply", out, "--all", "--include_test")
    assert (out / "completed.tsv").read_text() == text.replace("c.jpg,0", "c.jpg,1")
    assert read_csv(out / "completed.changes.csv") == [
        [image, tag, "added", "0.5000", "unattended"]
        for image, tag in [("a.jpg", "sea"), ("c.jpg", "sky")]
    ]
    answer(out, "no", ["b.jpg"], "sky")
    command("apply", out)
    assert read_csv(out / "completed.tsv")[1] == ["2", "b.jpg", "0", "0", "train"]
    assert read_csv(out / "completed.changes.csv")[2] == ["b.jpg", "sky", "removed", "", "person"]
    for _ in range(3):
        undo(out)
    assert not list(out.glob("completed*"))


def test_a_tables_images_can_get_sidecars(suggest, photos):
    files = {"t.csv": "image,tags\na.jpg,\nb.jpg,\n", "a.jpg": b""}
    out = suggest(files, {"a.jpg": ["sky"], "b.jpg": ["sky"]}, photos / "t.csv")
    assert "no image" in apply(out, to="xmp").problems[0]
    assert tags_of(photos) == {"a.jpg": {"sky"}}


def test_mistakes_are_named(suggest, photos, tmp_path):
    files = {
        "a.jpg": b"",
        "x.csv": "image,tag\nz.jpg,a",
        "cut.csv": "image,tag,confidence\na.jpg,ta",
        "cut too.csv": "image,tag\na.jpg,sky\na.jpg,ne",
        "y.csv": "image,tag,decision\na.jpg,a,maybe",
    }
    out = suggest(files, {"a.jpg": ["new"]})
    apply(out)
    for message, mistake in {
        "Cannot read": lambda: apply(out, photos / "none.csv"),
        "names no image": lambda: apply(out, photos / "x.csv"),
        "line 2: the decision 'maybe'": lambda: apply(out, photos / "y.csv"),
        "cut short in line 2": lambda: apply(out, photos / "cut.csv"),
        "cut short in line 3": lambda: apply(out, photos / "cut too.csv"),
        "is missing": lambda: (photos.rename(tmp_path / "moved"), undo(out)),
    }.items():
        with pytest.raises(tagjax.InputError, match=message):
            mistake()
