"""`rename` and `remove` change all of a file's lists and no other byte, and can be undone."""

import html

import pytest

from tagjax.io.photos import tag_files, xmp
from tagjax.library.catalogue import opening
from tagjax.library.writing import upkeep
from tagjax.library.writing.formats import xmp_edits
from tests.commands import command, status_of
from tests.libraries import (
    MANAGERS,
    fill,
    listing,
    packet,
    picture,
    sidecar,
    snapshot,
    subjects,
    tags_of,
)
from tests.library.owner import answer, answers, apply, shown, store

TREE = '<Categories><Category Assigned="0">Places<Category Assigned="1">Paris</Category></Category>'
TREE += '<Category Assigned="1">R&amp;D</Category></Categories>'
OTHERS = (
    f'xmlns:a="{xmp.ACDSEE.namespace}" a:categories="{html.escape(TREE)}" '
    f'xmlns:pdf="{xmp.JOINED.namespace}" pdf:Keywords="sky; Paris; R&amp;D"'
)
EVERY_LIST = listing(
    OTHERS,
    subject=["Paris", "sky"],
    hierarchy=["Places|Paris", "sky"],
    tags_list=["Places/Paris", "sky"],
    windows=["Places/Paris", "sky"],
)


@pytest.fixture
def library(photos):
    files = {f"{name}.xmp": sidecar(name) for name in MANAGERS} | {"every.xmp": EVERY_LIST}
    files |= {"wide.xmp": subjects("Paris", "é").encode("utf-16"), "text.txt": "sky, Paris,sea\n"}
    files |= {name.partition(".")[0] + ".jpg": name for name in files}
    return snapshot(fill(photos, files))


@pytest.mark.parametrize(("old", "new"), [("Paris", "Lyon"), ("places", "Orte"), ("sky", "Sky")])
def test_a_rename_changes_the_name_wherever_it_stands_and_nothing_else(library, photos, old, new):
    assert "Would rename" in command("rename", photos, old, new, "--dry_run").out
    assert snapshot(photos) == library
    command("rename", photos, old, new)
    for name, data in snapshot(photos).items():
        codec = "utf-16-le" if name == "wide.xmp" else "utf-8"
        was = ("Places" if old == "places" else old).encode(codec)
        assert data == library[name].replace(was, new.encode(codec)), name
    assert not any(status_of(photos)["written"].values())
    assert "last rename" in command("undo", photos).out and snapshot(photos) == library
    assert shown(photos) == tags_of(photos) and not answers(photos)


def test_a_removed_tag_leaves_every_list(library, photos):
    before = tags_of(photos)
    command("remove", photos, "paris")
    assert tags_of(photos) == {x: before[x] - {"Paris", "Places|Paris"} for x in before}
    assert not any(b"Paris" in data for data in snapshot(photos).values())
    assert (photos / "text.txt").read_text() == "sky,sea\n"
    apply(store(photos, [("text.jpg", "Paris", 1)]))
    command("undo", photos)
    assert snapshot(photos) == library and shown(photos) == before


@pytest.mark.parametrize(
    ("command_", "expected"),
    [
        (
            ["rename", "Places|Paris", "Places|Lyon"],
            "Places|Lyon Lyon Places|Lyon|Louvre Louvre sky",
        ),
        (
            ["rename", "sky", "Nature|Sky"],
            "Places|Paris Paris Places|Paris|Louvre Louvre Nature|Sky Sky",
        ),
        (["rename", "sky", "louvre"], "Places|Paris Paris Places|Paris|Louvre Louvre"),
        (["remove", "Places|Paris|Louvre"], "Places|Paris Paris sky"),
        (["remove", "Places|Paris"], "Paris Places|Paris|Louvre Louvre sky"),
    ],
    ids=range(5),
)
def test_a_path_and_its_end_change_together(photos, command_, expected):
    paths = ["Places|Paris", "Places|Paris|Louvre", "sky"]
    fill(
        photos,
        {"a.jpg": b"", "a.xmp": listing(subject=["Paris", "Louvre", "sky"], hierarchy=paths)},
    )
    command(command_[0], photos, *command_[1:])
    assert shown(photos)["a.jpg"] == tags_of(photos)["a.jpg"] == set(expected.split())
    assert "no" in command(command_[0], photos, *command_[1:], status=2).err.lower()


@pytest.mark.parametrize("beside", [{}, {"a.xmp": subjects("cat")}, {"a.xmp": packet()}], ids=len)
def test_a_tag_in_a_file_that_is_not_written_is_overruled(photos, beside):
    files = {"a.jpg": picture(xmp=subjects("cat", "dog").encode()), "a.json": '{"tags": ["owl"]}'}
    before = snapshot(fill(photos, files | beside))
    assert "--to=embedded" in command("rename", photos, "dog", "puppy").out
    command("remove", photos, "owl")
    assert (
        shown(photos)["a.jpg"] == {"cat", "puppy"} and snapshot(photos)["a.jpg"] == files["a.jpg"]
    )
    (written,) = photos.glob("*.xmp")
    assert xmp.read(written.read_bytes(), "", []) == ["cat", "puppy"]
    for expected in ({"cat", "puppy", "owl"}, {"cat", "dog", "owl"}):
        command("undo", photos)
        assert shown(photos)["a.jpg"] == expected
    assert snapshot(photos) == before


def test_a_tag_is_back_once_the_sidecar_that_overruled_it_is_gone(photos):
    fill(photos, {"a.jpg": picture(xmp=subjects("cat", "dog").encode())})
    command("remove", photos, "dog")
    (photos / "a.jpg.xmp").unlink()
    assert shown(photos) == {"a.jpg": {"cat", "dog"}}


def test_remove_keeps_to_the_images_that_are_named_and_mistakes_are_named(photos, monkeypatch):
    fill(photos, {f"d/{x}{y}": "sea, sky" for x in "abc" for y in (".jpg", ".txt")})
    monkeypatch.chdir(photos.parent)
    command("remove", photos, "sea", "d/a.jpg", "--to=txt", "photos/d/b.jpg")
    assert [x for x, tags in tags_of(photos).items() if "sea" in tags] == ["d/c.jpg"]
    assert "did you mean 'sky'" in command("remove", photos, "skyy", status=2).err
    assert "z.jpg is not an image" in command("remove", photos, "sky", "z.jpg", status=2).err
    assert "not a tag" in command("rename", photos, "sky", "a|", status=2).err


def test_answers_and_origins_follow_a_rename(suggest, photos):
    files = {f"{x}.jpg": x for x in "abcde"} | {"a.xmp": subjects("dog")}
    apply(suggest(files, {"b.jpg": ["dog"]}))
    answer(photos, "no", ["c.jpg"], "dog")
    answer(photos, "yes", ["d.jpg"], "dog")
    store(photos, [("e.jpg", "dog", 1)])
    before = answers(photos)
    command("rename", photos, "dog", "hound")
    assert answers(photos, "no") == {("c.jpg", "hound")}
    assert status_of(photos)["written"] == {"person": 0, "bulk": 0, "unattended": 1}
    apply(photos)
    assert [*map(sorted, tags_of(photos).values())] == [["hound"], ["hound"], [], ["hound"], []]
    command("undo", photos)
    command("undo", photos)
    assert answers(photos) == before


def test_a_merge_is_written_and_keeps_its_answers(suggest, photos):
    out = suggest({"a.jpg": b"1", "b.jpg": b"2", "b.xmp": subjects("clouds", "cloud")}, {})
    answer(out, "yes", ["a.jpg"], "cloud")
    apply(out)
    answer(out, "merge", (), "cloud", "clouds")
    with opening.opened(out) as library:
        upkeep.rename(library, {"cloud": "clouds"})
    assert tags_of(photos) == {"a.jpg": {"clouds"}, "b.jpg": {"clouds"}}
    assert answers(out) == {("a.jpg", "clouds"): "yes"}
    assert (photos / "b.xmp").read_text() == subjects("clouds")


def test_undo_puts_the_name_back_in_a_file_that_has_changed_since(photos):
    fill(photos, {"a.jpg": b"1", "a.xmp": subjects("dog"), "b.jpg": b"2", "b.txt": "dog"})
    command("rename", photos, "dog", "hound")
    fill(photos, {"a.xmp": subjects("hound", "mine"), "b.txt": "hound, mine"})
    command("undo", photos)
    assert shown(photos) == {"a.jpg": {"dog", "mine"}, "b.jpg": {"dog", "mine"}}


def test_the_sidecars_of_a_run_that_skipped_a_file_are_renamed_in(suggest, photos):
    files = {"a.jpg": b"1", "b.jpg": b"2", "b.jpg.xmp": "<broken"}
    apply(suggest(files, {"a.jpg": ["dog"], "b.jpg": ["dog"]}))
    (photos / "b.jpg.xmp").rename(photos / "b.xmp")  # The vote on names would now go otherwise.
    command("rename", photos, "dog", "hound")
    assert tags_of(photos)["a.jpg"] == {"hound"}


def test_a_table_loses_a_tag_that_was_rejected(photos):
    source = fill(photos, {"t.csv": "image,tags\na.jpg,sea;sky\n"}) / "t.csv"
    answer(source, "no", ["a.jpg"], "sea")
    apply(source)
    assert tags_of(photos / "t.completed.csv") == {"a.jpg": {"sky"}}


def test_a_table_gets_a_new_table(photos):
    source = fill(photos, {"t.csv": "image,tags\na.jpg,sea;sky\nb.jpg,sea\n"}) / "t.csv"
    command("rename", source, "sea", "ocean")
    command("remove", source, "ocean", "b.jpg")
    assert tags_of(photos / "t.completed.csv") == {"a.jpg": {"ocean", "sky"}, "b.jpg": set()}
    command("undo", source)
    command("undo", source)
    assert list(snapshot(photos)) == ["t.csv"]


def test_faces_are_renamed_and_keep_their_places():
    regions = (
        '<m:Regions xmlns:m="{}"><m:RegionList><rdf:Bag>{}</rdf:Bag></m:RegionList></m:Regions>'
    )
    faces = '<rdf:li m:Name="Ann" m:Type="Face"/><rdf:li><m:Name>Bo</m:Name><m:Area/></rdf:li>'
    data = packet(regions.format(xmp.FACES.namespace, faces)).encode()
    assert xmp.read(data, "", []) == ["Ann", "Bo"]
    expected = data.replace(b"Ann", b"A &amp; B").replace(b"<m:Name>Bo</m:Name>", b"")
    assert xmp_edits.rename(data, "", {"ann": "People|A & B", "bo": None}) == expected


@pytest.mark.parametrize(
    ("text", "expected"), [("a, b, c", "c"), ("c\na\nb\n", "c\n"), ("a, a", "c")]
)
def test_a_text_file_gets_no_tag_twice(text, expected):
    assert tag_files.rename(text.encode(), "", {"a": "c", "b": None}) == expected.encode()
