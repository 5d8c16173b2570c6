"""Answers and the journal follow their images when a library is renamed, moved or copied."""

import json
import shutil
import subprocess
import sys
from pathlib import Path
from unittest import mock

import pytest
from PIL import Image

import tagjax
from tagjax.library import identities, journal, record, suggestions
from tagjax.library.apply import apply
from tagjax.library.review.session import Session
from tagjax.library.undo import undo
from tests.commands import CHEAP, command, in_tmp_path, page_data, suggested  # noqa: F401
from tests.io.photos.test_images import saved
from tests.libraries import FIXTURES, fill, snapshot, subjects, tags_of


def jpeg(colour, **options):
    return saved(Image.new("RGB", (8, 8), colour), "JPEG", **options)


def move(folder, *names):
    """Renames the first to the second, the third to the fourth, and so on."""
    for old, new in zip(names[::2], names[1::2], strict=True):
        (folder / new).parent.mkdir(parents=True, exist_ok=True)
        (folder / old).rename(folder / new)


def copy_and_delete(photos):
    """As a move to another disk does, while a manager writes a keyword into the image."""
    shutil.copytree(photos / "a", photos / "c")
    shutil.rmtree(photos / "a")
    fill(photos, {"c/1.jpg": jpeg("red", xmp=subjects().encode())})


@pytest.fixture
def out(suggest, photos):
    """Two folders with the same names in them. `sea` was rejected for the first one's image."""
    files = {"a/1.jpg": jpeg("red"), "b/1.jpg": jpeg("blue"), "b/1.jpg.xmp": subjects("own")}
    out = suggest(files, {"a/1.jpg": ["sea", "red"], "b/1.jpg": ["sea", "blue"]})
    apply(out, fill(out, {"r.csv": "image,tag,decision\na/1.jpg,sea,reject"}) / "r.csv")
    return out


MOVES = [
    (lambda x: move(x, "a", "2024/c"), "2024/c/1.jpg", "b/1.jpg"),
    (lambda x: move(x, "a", "c", "b", "a", "c", "b"), "b/1.jpg", "a/1.jpg"),
    (lambda x: [f.rename(x / f.name.replace("1", "x")) for f in x.glob("a/*")], "x.jpg", "b/1.jpg"),
    (copy_and_delete, "c/1.jpg", "b/1.jpg"),
    (lambda x: fill(x, {"a/1.jpg": jpeg("pink")}), "a/1.jpg", "b/1.jpg"),
]


@pytest.mark.parametrize(("change", "red", "blue"), MOVES, ids=range(len(MOVES)))
def test_suggestions_and_rejections_follow_their_images(out, photos, change, red, blue):
    change(photos)
    assert apply(out).problems == [] and suggestions.rejected(out) == {(red, "sea")}
    assert tags_of(photos) == {red: {"red"}, blue: {"own", "sea", "blue"}}


@pytest.mark.parametrize(("change", "red", "blue"), MOVES, ids=range(len(MOVES)))
def test_undo_follows_the_images(out, photos, change, red, blue):
    apply(out)
    change(photos)
    assert undo(out).problems == [] and tags_of(photos) == {red: set(), blue: {"own"}}
    assert set(snapshot(photos)) == {red, blue, f"{blue}.xmp"}
    assert {x.kind for x in record.read(out).answers.values()} == {"no", "undone"}


def test_a_new_image_under_an_old_name_inherits_nothing(out, photos):
    move(photos, "a", "old")
    fill(photos, {"a/1.jpg": jpeg("green")})
    apply(out)
    assert tags_of(photos)["a/1.jpg"] == set() and tags_of(photos)["old/1.jpg"] == {"red"}
    record.append(out, [record.new_step("no", [("a/1.jpg", "sky")])])
    refused = {pair for pair, x in record.read(out).answers.items() if x.kind == "no"}
    assert refused == {("old/1.jpg", "sea"), ("a/1.jpg", "sky")}


def test_an_image_that_was_away_gets_its_answers_back(out, photos):
    move(photos, "a", "../away", "b", "a")
    assert "not an image of the source" in apply(out).problems[0]
    assert tags_of(photos) == {"a/1.jpg": {"own", "sea", "blue"}}
    move(photos, "../away", "back")
    assert apply(out).problems == [] and tags_of(photos)["back/1.jpg"] == {"red"}


def test_a_sidecar_that_was_left_behind_is_undone(out, photos):
    apply(out)
    move(photos, "a/1.jpg", "c/1.jpg")
    (photos / "b/1.jpg").unlink()
    assert undo(out).problems == [] and snapshot(photos).keys() == {"c/1.jpg", "b/1.jpg.xmp"}
    assert (photos / "b/1.jpg.xmp").read_text() == subjects("own")


@pytest.mark.parametrize(
    "others", [{}, {"b/1.jpg": jpeg("green"), "b/1.jpg.xmp": subjects("sea")}], ids=range(2)
)
def test_the_journal_stays_while_another_folder_stands_in(out, photos, others):
    before = snapshot(photos)
    apply(out)
    move(photos.parent, "photos", "away")
    photos.mkdir()
    standing_in = snapshot(fill(photos, others))
    assert "2 files could not be undone" in command("undo", out, status=1).err
    assert snapshot(photos) == standing_in and len(journal.made(out)) == 2
    shutil.rmtree(photos)
    move(photos.parent, "away", "photos")
    assert "Restored 2 files" in command("undo", out).out and snapshot(photos) == before


def test_suggest_and_the_pages_follow_a_source_that_has_moved(photo_folder):
    for name in ("8.txt", "9.txt"):
        (photo_folder / name).write_text("red" if name == "8.txt" else "blue")
    flags = "--out=o", "--top=1", CHEAP
    command("suggest", photo_folder, *flags)
    out, ids = Path("o"), {item[-1] for item in page_data(Path("o"))["suggested"]}
    session = Session(out)
    move(photo_folder, "8.png", "d/8.png", "8.txt", "d/8.txt")
    session.refresh()
    session.save([{"id": "1", "kind": "no", "images": ["8.png"], "tags": ["warm"]}])
    now = session.snapshot()
    assert session.file_name(8) == "d/8.png" and ("8.png", "red") in now.files.in_files
    assert list(now.state.answers) == [("8.png", "warm")]

    move(Path(), "photos", "moved")
    assert "run `tagjax suggest` on it" in command("apply", out, status=2).err
    command("suggest", "moved", *flags)
    assert suggested(out)["d/8.png"] != ["warm"] and suggested(out)["9.png"] == ["cold"]
    assert len(ids & {item[-1] for item in page_data(out)["suggested"]}) == 9
    shutil.copytree("moved", "copy")
    assert "choose another folder" in command("suggest", "copy", *flags, status=2).err


@pytest.mark.parametrize(
    ("source", "folder", "version"),
    [("s", "s/review", 2), ("s", "s/review", 1), ("s/photos", "s/review", 2)],
)
def test_a_copy_of_a_library_with_its_review_changes_the_copy(tmp_path, source, folder, version):
    fill(Path(source), {"a.jpg": b"", "b.jpg": b""})
    suggestions.write(Path(folder), Path(source), [("a.jpg", "new", 1), ("b.jpg", "new", 1)])
    if version == 1:
        old = {"format": "tagjax source", "format_version": 1, "source": str(tmp_path / source)}
        fill(Path(folder), {"source.json": json.dumps(old)})
    shutil.copytree("s", "copy")
    before, copied = snapshot(Path("s")), tmp_path / source.replace("s", "copy", 1)
    assert f"sidecars in {copied}." in command("apply", "copy/review").out
    assert snapshot(Path("s")) == before and tags_of(copied)["a.jpg"] == {"new"}
    move(tmp_path, "s/review", "review")  # On its own, it keeps its source.
    assert suggestions.source_of(Path("review")) == tmp_path / source


def test_a_copy_is_known_by_its_images_whatever_their_names(out, photos, tmp_path):
    move(tmp_path, "out", "photos/review")
    apply(photos / "review", only_accepted=True)
    before, copy = snapshot(photos), shutil.copytree(photos, tmp_path / "copy")
    move(copy, "a", "c", "b", "d")
    apply(copy / "review")
    assert snapshot(photos) == before and tags_of(copy)["c/1.jpg"] == {"red"}
    others = fill(tmp_path / "others", {"a/1.jpg": jpeg("green")})
    move(tmp_path, "photos/review", "others/review")
    assert suggestions.source_of(others / "review") == photos


def test_a_change_that_a_kill_left_unmarked_is_kept_while_its_image_is_away(
    suggest, photos, monkeypatch
):
    out = suggest({"a/1.jpg": jpeg("red"), "2.jpg": b""}, {"a/1.jpg": ["red"]})
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(journal.Journal, "mark", mock.Mock(side_effect=KeyboardInterrupt))
        apply(out)
    move(photos, "a", "../away")
    apply(out, only_accepted=True)
    move(photos, "../away", "a")
    assert undo(out).problems == [] and snapshot(photos).keys() == {"a/1.jpg", "2.jpg"}


def test_a_journal_of_version_1_follows_a_renamed_folder(tmp_path):
    shutil.copytree(FIXTURES / "applied_v1", tmp_path, dirs_exist_ok=True)
    out, photos = tmp_path / "out", tmp_path / "photos"
    source = json.loads((out / "source.json").read_text()) | {"source": str(photos)}
    fill(out, {"source.json": json.dumps(source)})
    move(tmp_path, "photos", "trip", "trip", "photos/trip")
    assert undo(out).problems == [] and tags_of(photos)["trip/a.jpg"] == {"sky"}
    assert len(snapshot(photos)) == 3


def test_a_folder_of_version_2_opens(tmp_path):
    """It was applied as trip/, and saved after that became old/ and a new trip/ had an answer."""
    shutil.copytree(FIXTURES / "applied_v2", tmp_path, dirs_exist_ok=True)
    out, photos = tmp_path / "out", tmp_path / "photos"
    assert suggestions.rejected(out) == {("old/a.jpg", "sea"), ("trip/a.jpg", "sky")}
    move(photos, "old", "older")
    assert undo(out).problems == [] and snapshot(photos).keys() == {"older/a.jpg", "trip/a.jpg"}
    text = (out / identities.FILE).read_text()
    fill(out, {identities.FILE: text.replace('"old/a.jpg"', "7")})
    with pytest.raises(tagjax.InputError, match=r"images\.json is damaged"):
        apply(out)


def test_real_kills_with_renames_in_between_lose_nothing():
    command = [sys.executable, "-m", "tests.library.kills", "6"]
    done = subprocess.run(command, cwd=FIXTURES.parent.parent, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    counts = json.loads(done.stdout)
    assert counts["apply"] and counts["undo"] and counts["apply"] + counts["undo"] == 6
