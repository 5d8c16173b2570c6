"""What an owner does in a photo manager between runs is read, kept, and carried over."""

import json
import shutil

import pytest

from tests.commands import command, status_of
from tests.io.photos.test_iptc import image
from tests.libraries import fill, listing, picture, snapshot, subjects, tags_of
from tests.library.owner import answer, answers, apply, shown, store, undo


def jpeg(*tags):
    return picture(xmp=subjects(*tags).encode())


def edit(path, old, new=""):
    """Replaces a keyword's first mention, which is that in dc:subject."""
    item = f"<rdf:li>{new}</rdf:li>" if new else ""
    path.write_text(path.read_text().replace(f"<rdf:li>{old}</rdf:li>", item, 1))


def out_of_step(photos):
    return {kind: found for kind, found in status_of(photos)["out_of_step"].items() if found}


@pytest.fixture
def applied(suggest, photos):
    """A JPEG with `cat` and `dog` inside, whose sidecar `apply` has made, with `new`."""
    apply(suggest({"a.jpg": jpeg("cat", "dog"), "b.png": picture("PNG")}, {"a.jpg": ["new"]}))
    return photos / "a.jpg.xmp"


@pytest.mark.parametrize("name", ["", "puppy"])
def test_a_keyword_that_is_deleted_or_renamed_in_a_sidecar_stays_gone(applied, photos, name):
    edit(applied, "dog", name)
    expected = {"cat", "new", name} - {""}
    assert shown(photos)["a.jpg"] == expected and answers(photos, "removed") == {("a.jpg", "dog")}
    apply(store(photos, [("a.jpg", "dog", 0.9), ("a.jpg", "more", 0.9)]))
    assert shown(photos)["a.jpg"] == expected | {"more"}
    assert out_of_step(photos) == {"stale": {"a.jpg": ["dog"]}}  # In the hierarchical list.
    apply(photos, sync=True)
    assert "dog" not in applied.read_text() and not out_of_step(photos)
    rows = map(json.loads, command("tags", photos).out.splitlines())
    assert set(next(rows)["tags"]) == expected | {"more"}
    answer(photos, "yes", ["a.jpg"], "dog")
    apply(photos)
    assert "dog" in shown(photos)["a.jpg"] and applied.read_text().count("dog") == 2


@pytest.mark.parametrize(
    ("sidecar", "expected"),
    [
        (listing(subject=["cat"], hierarchy=["cat"]), {"cat"}),
        (listing(subject=["kitten"], hierarchy=["kitten"]), {"kitten"}),
        (subjects(), set()),
        (subjects("holiday"), {"cat", "dog", "holiday"}),
        (listing(tags_list=["immich"]), {"cat", "dog", "immich"}),
        ("", {"cat", "dog"}),
    ],
    ids=range(6),
)
def test_a_managers_first_sidecar_deletes_only_what_its_writer_saw(photos, sidecar, expected):
    shown(fill(photos, {"a.jpg": jpeg("cat", "dog")}))
    assert shown(fill(photos, {"a.jpg.xmp": sidecar}))["a.jpg"] == expected
    (photos / "a.jpg.xmp").unlink()
    assert shown(photos)["a.jpg"] == {"cat", "dog"}


def test_at_first_sight_nothing_counts_as_deleted(photos):
    fill(photos, {"a.jpg": jpeg("cat", "dog"), "a.xmp": listing(hierarchy=["cat"])})
    for _ in range(2):
        assert shown(photos)["a.jpg"] == {"cat", "dog"} and not out_of_step(photos)


def test_a_change_inside_the_jpeg_is_read_and_offered_to_the_sidecar(applied, photos):
    fill(photos, {"a.jpg": jpeg("cat", "owl")})
    assert shown(photos)["a.jpg"] == {"cat", "owl", "new"}
    assert out_of_step(photos) == {"behind": {"a.jpg": ["owl"]}, "stale": {"a.jpg": ["dog"]}}
    assert "--sync" in command("status", photos).out and "--sync" in command("apply", photos).out
    assert ">owl<" in applied.read_text() and ">dog<" in applied.read_text()
    assert "took out 1" in command("apply", photos, "--sync").out and not out_of_step(photos)
    assert "dog" not in applied.read_text() and status_of(photos)["written"]["person"] == 0
    for _ in range(2):
        undo(photos)
        assert shown(photos)["a.jpg"] == {"cat", "owl", "new"}
    assert out_of_step(photos).keys() == {"behind", "stale"}


@pytest.mark.parametrize("to", [None, "embedded"])
@pytest.mark.parametrize("way", ["yes", "rename"])
def test_a_deleted_keyword_can_come_back_while_a_sidecar_still_has_it(applied, photos, way, to):
    shown(fill(photos, {"a.jpg": jpeg("cat")}))
    if way == "yes":
        answer(photos, "yes", ["a.jpg"], "dog")
        apply(photos, to=to)
    else:
        command("rename", photos, "new", "dog", *[f"--to={to}"] * bool(to))
    assert "dog" in shown(photos)["a.jpg"] and not status_of(photos)["accepted"]


@pytest.mark.parametrize(
    "files",
    [{"a.jpg": picture()}, {"a.jpg.xmp": "<broken"}, {"a.jpg.xmp": ""}],
    ids=["stripped", "broken", "empty"],
)
def test_damage_deletes_nothing(applied, photos, files):
    whole = snapshot(photos)
    assert shown(fill(photos, files))["a.jpg"] >= {"cat", "dog"} and not out_of_step(photos)
    assert shown(fill(photos, whole))["a.jpg"] == {"cat", "dog", "new"} and not answers(photos)


def test_a_program_may_drop_a_list_that_it_does_not_know(applied, photos):
    applied.write_text(subjects("cat", "dog", "new"))
    assert shown(photos)["a.jpg"] == {"cat", "dog", "new"}


def test_a_garbled_copy_does_not_come_back_as_a_new_keyword(photos):
    shown(fill(photos, {"a.jpg": image([], [b"Gda?sk"]), "a.xmp": subjects("Gdańsk", "sea")}))
    for _ in range(2):
        assert shown(fill(photos, {"a.xmp": subjects("sea")}))["a.jpg"] == {"sea"}


@pytest.mark.parametrize("imported", [None, listing(subject=["cat"], hierarchy=["cat"])], ids=bool)
def test_the_tags_of_a_jpeg_that_moved_alone_are_reported_and_restored(applied, photos, imported):
    edit(applied, "dog", "mine")
    shown(photos)
    (photos / "a.jpg").rename(fill(photos, {"d/.keep": ""}) / "d/c.jpg")
    fill(photos, {"d/c.jpg.xmp": imported} if imported else {})
    assert out_of_step(photos) == {"lost": {"d/c.jpg": ["mine", "new"]}}
    assert "d/c.jpg, moved without" in command("status", photos).out
    before = snapshot(photos)
    command("apply", photos)
    assert shown(photos)["d/c.jpg"] == {"cat", "mine", "new"} and not out_of_step(photos)
    assert status_of(photos)["written"]["unattended"] == 1
    undo(photos)
    assert snapshot(photos) == before and out_of_step(photos).keys() == {"lost"}


def test_a_sidecar_that_follows_later_or_is_thrown_away_leaves_nothing_owed(applied, photos):
    (photos / "a.jpg").rename(photos / "c.jpg")
    assert out_of_step(photos)
    applied.rename(photos / "c.jpg.xmp")
    assert not out_of_step(photos) and shown(photos)["c.jpg"] == {"cat", "dog", "new"}
    (photos / "c.jpg.xmp").unlink()
    assert not out_of_step(photos) and answers(photos, "removed") == {("c.jpg", "new")}


def test_a_copy_of_the_library_knows_what_was_deleted(applied, photos):
    applied.write_text(subjects("cat", "new"))
    shown(photos)
    copy = shutil.copytree(photos, photos.with_name("copy"))
    assert shown(copy)["a.jpg"] == {"cat", "new"} and "dog" in tags_of(copy)["a.jpg"]
    older = fill(photos.with_name("older"), snapshot(photos) | {"a.jpg.xmp": subjects("dog")})
    assert shown(older)["a.jpg"] == {"cat", "dog"}
