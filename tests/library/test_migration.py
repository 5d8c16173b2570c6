"""A DIR of either earlier release is imported once and whole, or not at all."""

import json
import os
import shutil
from pathlib import Path

import pytest

from tagjax.library.catalogue import opening
from tests.commands import CHEAP, command, in_tmp_path, status_of  # noqa: F401
from tests.libraries import FIXTURES, fill, snapshot, subjects, tags_of
from tests.library.owner import answer, answers, undo
from tests.library.test_moves import move

OUT, PHOTOS = Path("out"), Path("photos")


def lay_out(version):
    shutil.copytree(FIXTURES / f"applied_v{version}", ".", dirs_exist_ok=True)
    if version == 1:  # It does not say where it was.
        source = json.loads((OUT / "source.json").read_text()) | {"source": str(PHOTOS.resolve())}
        fill(OUT, {"source.json": json.dumps(source)})


def test_a_dir_of_the_first_release_keeps_its_rejections_and_its_undo():
    lay_out(1)
    before = snapshot(OUT)
    assert "Imported out" in command("apply", OUT).err
    assert "Imported" not in command("apply", OUT).err
    assert snapshot(OUT) | {"source.json": before["source.json"]} == before
    shutil.rmtree(OUT)
    assert answers(PHOTOS) == {("a.jpg", "sea"): "no"}
    assert status_of(PHOTOS)["written"] == {"person": 0, "bulk": 0, "unattended": 2}
    assert undo(PHOTOS).lines[1:] == ["Restored 2 files."]
    assert snapshot(PHOTOS) == {"a.jpg": b"", "a.xmp": subjects("sky").encode(), "b.jpg": b""}


def test_its_journal_follows_a_renamed_folder():
    lay_out(1)
    move(Path(), "photos", "trip", "trip", "photos/trip")
    assert undo(OUT).problems == [] and tags_of(PHOTOS)["trip/a.jpg"] == {"sky"}
    assert len(snapshot(PHOTOS)) == 3


def test_a_dir_of_the_second_release_follows_its_images():
    """It was applied as trip/, and saved after that became old/ and a new trip/ had an answer."""
    lay_out(2)
    move(PHOTOS, "old", "older")
    expected = {("older/a.jpg", "sea"): "no", ("trip/a.jpg", "sky"): "no"}
    assert answers(OUT) == expected | {("older/a.jpg", "café"): "yes"}
    assert status_of(OUT)["written"]["person"] == 1
    assert undo(OUT).problems == [] and snapshot(PHOTOS).keys() == {"older/a.jpg", "trip/a.jpg"}


def test_every_kind_of_answer_and_the_settings_come_along():
    lay_out(1)
    shutil.rmtree(OUT / "journal")
    shutil.copytree(FIXTURES / "answers_v1", OUT, dirs_exist_ok=True)
    assert answers(OUT) == {
        ("a.jpg", "sea"): "no",
        ("a.jpg", "ocean"): "yes",
        ("b.jpg", "ocean"): "no",
        ("c.jpg", "café"): "bulk",
        ("d.jpg", "café"): "removed",
    }
    with opening.opened(PHOTOS) as library:
        state, settings, (a, b) = library.state, library.settings, library.in_scope
    assert (state.finished, state.ignored, state.kept) == ({a}, {"2019"}, {(b, "sky")})
    assert state.new_tags == {"café": "Café"} and state.distinct == {frozenset({"cat", "car"})}
    assert (settings.backbone, settings.ignore_tags) == ("siglip_base", ("19??",))


def test_a_late_import_overrules_no_newer_answer():
    lay_out(1)
    os.utime(OUT / "rejected.json", (1e9, 1e9))
    answer(PHOTOS, "yes", ["a.jpg"], "sea")
    assert answers(OUT) == {("a.jpg", "sea"): "yes"}


def test_a_dir_inside_its_source_is_found_unasked_and_an_edited_table_stays():
    lay_out(1)
    move(Path(), "out", "photos/review")
    assert answers(PHOTOS) == {("a.jpg", "sea"): "no"}
    edited = (PHOTOS / "review/suggestions.csv").read_bytes()
    command("suggest", PHOTOS, "--out=photos/review", CHEAP)
    assert (PHOTOS / "review/suggestions.csv").read_bytes() == edited


def test_another_sources_dir_is_refused(photo_folder):
    photo_folder.rename("other")
    lay_out(2)
    assert "choose another --out" in command("suggest", "other", "--out=out", status=2).err


@pytest.mark.parametrize(
    ("name", "old", "new", "cause"),
    [
        ("journal/1.jsonl", '"kind": "xmp"', '"kind": xmp', "Line 2 of out/journal/1.jsonl"),
        ("journal/1.jsonl", '"before": null', '"before": "AAAA"', "The copy of trip/a.jpg.xmp"),
        ("journal/1.jsonl", '383fa030d3fb26b5e", "kind', '", "kind', "a change that is not there"),
        ("answers.jsonl", '"kind": "yes"', '"kind": "ye', "Line 3 of out/answers.jsonl"),
        ("answers.jsonl", '"kind": "yes"', '"kind": "yet"', "not a kind of step"),
        ("answers.jsonl", '"format_version": 1', '"format_version": 2', "upgrade tagjax"),
        ("images.json", '"old/a.jpg"', "7", "images.json is damaged"),
        ("images.json", "", None, "images.json is missing"),
        ("rejected.json", '["trip/a.jpg", "sea"]', "7", "rejected.json is damaged"),
        ("source.json", '"format_version": 2', '"format_version": 9', "upgrade tagjax"),
    ],
)
def test_damage_is_named_and_nothing_is_imported_or_changed(tmp_path, name, old, new, cause):
    lay_out(2)
    text = (OUT / name).read_text()
    (OUT / name).unlink() if new is None else fill(OUT, {name: text.replace(old, new)})
    before = snapshot(tmp_path)
    assert cause in command("undo", OUT, status=2).err and snapshot(tmp_path) == before
    fill(OUT, {name: text})
    assert "Restored 1 file" in command("undo", OUT).out and len(answers(PHOTOS, "no")) == 2
