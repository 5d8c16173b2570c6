"""Answers and the journal follow their images when a library is renamed, moved or copied."""

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageEnhance

from tagjax.library.catalogue import opening
from tagjax.library.catalogue.store import Catalogue
from tagjax.library.learning.reader import open_reader
from tagjax.library.review.session import Session
from tests.commands import CHEAP, command, in_tmp_path, status_of, suggested  # noqa: F401
from tests.io.photos.test_images import saved
from tests.libraries import FIXTURES, fill, snapshot, subjects, tags_of
from tests.library.owner import answer, answers, apply, catalogue_of, store, undo

NOON = "2020:01:01 12:00:00"


def jpeg(colour, taken="", **options):
    exif = Image.Exif()
    exif[ExifTags.Base.DateTime] = taken
    return saved(Image.new("RGB", (8, 8), colour), "JPEG", exif=exif, **options)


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
    files = {"a/1.jpg": jpeg("red", NOON), "b/1.jpg": jpeg("blue"), "b/1.jpg.xmp": subjects("own")}
    out = suggest(files, {"a/1.jpg": ["sea", "red"], "b/1.jpg": ["sea", "blue"]})
    apply(out, fill(out, {"r.csv": "image,tag,decision\na/1.jpg,sea,reject"}) / "r.csv")
    return out


MOVES = [
    (lambda x: move(x, "a", "2024/c"), "2024/c/1.jpg", "b/1.jpg"),
    (lambda x: move(x, "a", "c", "b", "a", "c", "b"), "b/1.jpg", "a/1.jpg"),
    (lambda x: [f.rename(x / f.name.replace("1", "x")) for f in x.glob("a/*")], "x.jpg", "b/1.jpg"),
    (copy_and_delete, "c/1.jpg", "b/1.jpg"),
    (lambda x: fill(x, {"a/1.jpg": jpeg("pink", NOON)}), "a/1.jpg", "b/1.jpg"),
]


@pytest.mark.parametrize(("change", "red", "blue"), MOVES, ids=range(len(MOVES)))
def test_suggestions_and_rejections_follow_their_images(out, photos, change, red, blue):
    change(photos)
    assert apply(out).problems == [] and answers(out, "no") == {(red, "sea")}
    assert tags_of(photos) == {red: {"red"}, blue: {"own", "sea", "blue"}}


@pytest.mark.parametrize(("change", "red", "blue"), MOVES, ids=range(len(MOVES)))
def test_undo_follows_the_images(out, photos, change, red, blue):
    apply(out)
    change(photos)
    assert undo(out).problems == [] and tags_of(photos) == {red: set(), blue: {"own"}}
    assert set(snapshot(photos)) == {red, blue, f"{blue}.xmp"}
    assert answers(out) == {(red, "sea"): "no"}


def test_a_new_image_under_an_old_name_inherits_nothing(out, photos):
    move(photos, "a", "old")
    fill(photos, {"a/1.jpg": jpeg("green")})
    apply(out)
    assert tags_of(photos)["a/1.jpg"] == set() and tags_of(photos)["old/1.jpg"] == {"red"}
    answer(out, "no", ["a/1.jpg"], "sky")
    assert answers(out, "no") == {("old/1.jpg", "sea"), ("a/1.jpg", "sky")}


@pytest.mark.parametrize("taken", ["", "2021:02:02 09:00:00"])
def test_a_new_photo_that_takes_a_deleted_ones_name_inherits_nothing(out, photos, taken):
    answer(out, "yes", ["a/1.jpg"], "Anna")
    original = (photos / "a/1.jpg").read_bytes()
    fill(photos, {"a/1.jpg": jpeg("green", taken)})
    assert "No accepted tag" in command("apply", photos).out
    fill(photos, {"restored.jpg": original})
    command("apply", photos)
    assert tags_of(photos) == {"a/1.jpg": set(), "b/1.jpg": {"own"}, "restored.jpg": {"Anna"}}


def test_an_undated_image_is_known_by_its_looks_after_an_edit(photos):
    rng = np.random.default_rng(0)
    scenes = [Image.fromarray(x).resize((96, 64)) for x in rng.integers(0, 200, (3, 4, 6, 3), "u1")]
    fill(photos, {f"{x}.png": saved(scenes[x], "PNG") for x in (0, 1)})
    answer(photos, "yes", ["0.png", "1.png"], "sea", "sea")
    with opening.opened(photos) as library, open_reader(library, library.images) as reader:
        assert all(reader.thumbnails(["0.png", "1.png"]))
    brighter = ImageEnhance.Brightness(scenes[0]).enhance(1.2)
    fill(photos, {"0.png": saved(brighter, "PNG"), "1.png": saved(scenes[2], "PNG")})
    command("apply", photos)
    assert tags_of(photos) == {"0.png": {"sea"}, "1.png": set()}


def test_a_raw_file_that_gains_a_jpeg_keeps_its_answers(photos):
    answer(fill(photos, {"x.nef": b"sensor"}), "no", ["x.nef"], "sea")
    assert answers(fill(photos, {"x.jpg": jpeg("red")})) == {("x.jpg", "sea"): "no"}


def test_an_image_that_was_away_gets_its_answers_back(out, photos):
    move(photos, "a", "../away", "b", "a")
    apply(out)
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
    command("undo", out, status=0 if others else 2)
    assert snapshot(photos) == standing_in
    shutil.rmtree(photos)
    move(photos.parent, "away", "photos")
    assert "Restored 2 files" in command("undo", out).out and snapshot(photos) == before


def test_a_page_and_suggest_follow_a_library_that_has_moved(photo_folder):
    for name in ("8.txt", "9.txt"):
        (photo_folder / name).write_text("red" if name == "8.txt" else "blue")
    command("suggest", photo_folder, "--out=o", "--top=1", CHEAP)
    out, catalogue = Path("o"), catalogue_of(photo_folder)
    with opening.opened(out) as library:
        session = Session(library)
        session.close()
        move(photo_folder, "8.png", "d/8.png", "8.txt", "d/8.txt")
        session.rescan()
        session.save({"id": "1", "kind": "no", "images": ["8.png"], "tags": ["warm"]})
        assert session.snapshot().photos.shown[9].name == "d/8.png"
        assert answers(out) == {("d/8.png", "warm"): "no"}

    shutil.copytree("photos", "moved")  # As to another disk.
    shutil.rmtree("photos")
    assert "run `tagjax suggest` on it" in command("apply", out, status=2).err
    assert status_of("moved")["catalogue"] == str(catalogue)
    command("suggest", out, "--top=1")
    assert suggested(out)["d/8.png"] != ["warm"] and suggested(out)["9.png"] == ["cold"]


@pytest.mark.parametrize("through", ["", "review"])
def test_a_copy_has_its_own_catalogue_and_never_changes_the_original(out, photos, through):
    move(photos.parent, "out", "photos/review")
    answer(photos / "review", "yes", ["a/1.jpg"], "Anna")
    original = snapshot(photos)
    apply(photos)
    applied, copy = snapshot(photos), Path(shutil.copytree(photos, "copy")).resolve()
    move(copy, "a", "c")
    assert answers(copy / through, "no") == {("c/1.jpg", "sea")}
    assert catalogue_of(copy) != catalogue_of(photos)
    assert "Restored 2 files" in command("undo", copy / through).out
    assert tags_of(copy) == {"c/1.jpg": set(), "b/1.jpg": {"own"}} and snapshot(photos) == applied
    assert answers(photos, "yes") and undo(photos).problems == [] and snapshot(photos) == original


def test_a_copy_from_before_an_apply_is_not_taken_to_have_lost_its_tags(out, photos):
    copy = Path(shutil.copytree(photos, "copy"))
    answer(photos, "yes", ["a/1.jpg"], "Anna")
    command("apply", photos)
    assert "nothing to undo" in command("undo", copy).out
    assert "Added 1 tag" in command("apply", copy).out


def test_an_undo_in_a_copy_while_the_original_is_unplugged_leaves_it_its_own(out, photos):
    before = snapshot(photos)
    apply(photos)
    shutil.copytree(photos, "copy")
    photos.rename("unplugged")
    undo(Path("copy"))
    Path("unplugged").rename(photos)
    assert undo(photos).problems == [] and snapshot(photos) == before


def test_a_dir_that_has_moved_alone_keeps_its_source(out, photos, tmp_path):
    fill(tmp_path, {"others/photos/a/1.jpg": jpeg("green")})
    move(tmp_path, "out", "others/out")
    assert status_of("others/out")["source"] == str(photos)


def test_a_subfolder_is_a_part_of_its_library(out, photos):
    assert status_of(photos / "a")["catalogue"] == str(catalogue_of(photos))
    command("apply", photos / "a", "--all")
    assert tags_of(photos) == {"a/1.jpg": {"red"}, "b/1.jpg": {"own"}}
    apply(photos)
    undo(photos / "a")
    assert tags_of(photos) == {"a/1.jpg": set(), "b/1.jpg": {"own", "sea", "blue"}}


def test_a_folder_takes_in_the_libraries_inside_it(photos):
    before = snapshot(fill(photos, {"a/1.jpg": jpeg("red"), "b/1.jpg": jpeg("blue")}))
    for part in "ab":
        answer(photos / part, "yes", ["1.jpg"], part)
    command("apply", photos / "a")
    status = status_of(photos)
    assert status["catalogue"] is None and status["answers"]["yes"] == 2  # It only looked.
    assert "Added 1 tag" in command("apply", photos).out
    assert catalogue_of(photos / "a") == catalogue_of(photos)
    assert undo(photos).problems == undo(photos).problems == [] and snapshot(photos) == before


def test_answers_in_a_part_of_a_moved_library_reach_the_whole(out, photos):
    photos.rename("moved")
    answer(Path("moved/b"), "yes", ["1.jpg"], "Anna")
    assert answers(Path("moved")) == {("a/1.jpg", "sea"): "no", ("b/1.jpg", "anna"): "yes"}


def test_a_catalogue_beside_the_photos_travels_with_them(out, photos, monkeypatch, tmp_path):
    command("apply", photos, "--all", f"--catalogue={photos / 'tags.db'}")
    assert catalogue_of(photos) == photos / "tags.db" and answers(photos, "no")
    copy = Path(shutil.copytree(photos, "copy"))
    assert "catalogue of" in command("undo", copy, "--catalogue=photos/tags.db", status=2).err
    monkeypatch.setenv("TAGJAX_CATALOGUE_DIR", str(tmp_path / "another computer"))
    assert "Restored 2 files" in command("undo", copy, "--catalogue=copy/tags.db").out
    assert tags_of(copy)["a/1.jpg"] == set() and tags_of(photos)["a/1.jpg"] == {"red"}


def test_a_table_of_answers_means_the_names_of_its_export(out, photos):
    fill(out, {"r.csv": "image,tag\na/1.jpg,Anna\n"})
    os.utime(out / "r.csv", (time.time() - 1,) * 2)
    move(photos, "a", "c", "b", "a", "c", "b")
    store(photos, [], out)
    apply(out, out / "r.csv")
    assert tags_of(photos) == {"b/1.jpg": {"Anna"}, "a/1.jpg": {"own"}}


def test_a_change_that_a_kill_left_unmarked_is_kept_while_its_image_is_away(
    suggest, photos, monkeypatch
):
    out = suggest({"a/1.jpg": jpeg("red"), "2.jpg": b""}, {"a/1.jpg": ["red"]})
    interrupt = mock.Mock(side_effect=KeyboardInterrupt)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Catalogue, "mark", lambda _, states: states and interrupt())
        apply(out)
    move(photos, "a", "../away")
    apply(out, least=None)
    move(photos, "../away", "a")
    assert undo(out).problems == [] and snapshot(photos).keys() == {"a/1.jpg", "2.jpg"}


def test_real_kills_with_renames_in_between_lose_nothing():
    command = [sys.executable, "-m", "tests.library.kills", "12"]
    done = subprocess.run(command, cwd=FIXTURES.parent.parent, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    counts = json.loads(done.stdout)
    assert sum(counts.values()) - counts["rounds"] - counts["renames"] == 12
